"""`python -m logitcheck.harness.conda PREFIX PACKAGE...` installs from conda-forge."""

import asyncio
import sys
from pathlib import Path

import rattler

from logitcheck.host.folders import cache


async def install(prefix: Path, packages: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache("conda", "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, target_prefix=prefix, cache_dir=cache("conda", "packages"), show_progress=False
    )
    (prefix / ".complete").touch()


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))
