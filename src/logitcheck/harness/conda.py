"""`python -m logitcheck.harness.conda PREFIX PACKAGE...` installs from conda-forge."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml

from logitcheck.host.files import read_text
from logitcheck.host.folders import cache


def channel() -> str:
    """conda-forge, from the mirror that conda's own configuration names, if it names one."""
    base = None
    for file in (Path.home() / ".condarc", Path(os.environ.get("CONDARC", ""))):
        if file.is_file():
            condarc = yaml.safe_load(read_text(file)) or {}
            custom = (condarc.get("custom_channels") or {}).get("conda-forge")
            base = custom or condarc.get("channel_alias") or base
    base = os.environ.get("CONDA_CHANNEL_ALIAS") or base
    return f"{base.rstrip('/')}/conda-forge" if base else "conda-forge"


async def install(prefix: Path, packages: list[str]) -> None:
    config = rattler.Config.load_from_default_locations("pixi")  # its mirrors, proxies and TLS
    records = await rattler.solve(
        [channel()],
        packages,
        gateway=rattler.Gateway.from_config(config, cache_dir=cache("conda", "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    store = cache("conda", "packages")
    await rattler.install(records, prefix, cache_dir=store, show_progress=False, config=config)
    (prefix / ".complete").touch()


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))
