"""Find each toolchain on PATH, or install it from conda-forge into the cache."""

import hashlib
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import click

from logitcheck.host.errors import CannotCheck
from logitcheck.host.folders import cache

from . import groups
from .manifest import Toolchain


@dataclass
class Tools:
    """The toolchains that came from the cache, and which program each one stands in for."""

    prefixes: list[str] = field(default_factory=list)
    programs: dict[str, str] = field(default_factory=dict)

    def command(self, argv: list[str]) -> list[str]:
        return [self.programs.get(argv[0], argv[0]), *argv[1:]]

    def environment(self) -> dict[str, str]:
        """The user's PATH stays first, so a package's extras hide none of the user's programs."""
        env = dict(os.environ)
        for prefix in self.prefixes:
            env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), f"{prefix}/bin"])
            if not Path(prefix, "bin").is_dir():  # a package of headers
                headers = [f"{prefix}/include", env.get("CPLUS_INCLUDE_PATH")]
                env["CPLUS_INCLUDE_PATH"] = os.pathsep.join(filter(None, headers))
        if "go" in self.programs:
            env.pop("GOROOT", None)  # it would belong to the Go that was too old
        return env


def provide(toolchains: list[Toolchain], folder: Path, *, download: bool) -> Tools:
    tools = Tools()
    for toolchain in toolchains:
        if not (lack := _lack(toolchain, tools, folder)):
            continue
        prefix = _installed(toolchain, lack, download=download)
        tools.prefixes.append(str(prefix))
        name = toolchain.check[0]
        # For an npm package, bin/ holds a wrapper that only works in an activated environment.
        for program in (prefix / "bin" / name, *prefix.glob(f"lib/node_modules/*/bin/{name}")):
            if program.exists():
                tools.programs[name] = str(program)
        if lack := _lack(toolchain, tools, folder):
            spaced = " Or set LOGITCHECK_CACHE to a path with no spaces." * (" " in str(prefix))
            raise CannotCheck(f"{lack}, even in {prefix}. {_advice(toolchain)}{spaced}")
    return tools


def _lack(toolchain: Toolchain, tools: Tools, folder: Path) -> str:
    """Why the toolchain cannot be used as things stand, if it cannot."""
    try:
        status, output = groups.run(
            tools.command(toolchain.check), cwd=folder, env=tools.environment()
        )
    except CannotCheck:
        return f"{toolchain.name} is not on PATH"
    if status:
        return f"{toolchain.name} is missing or does not work"
    found = re.search(r"\d+(\.\d+)+", output)
    version = found[0] if found else "0"
    if [*map(int, version.split("."))] < [*map(int, toolchain.minimum.split("."))]:
        return f"{toolchain.name} {version} is older than {toolchain.minimum}"
    return ""


def _advice(toolchain: Toolchain) -> str:
    version = "" if toolchain.minimum == "0" else f" {toolchain.minimum} or newer"
    packages = f" (on conda-forge: {' '.join(toolchain.conda)})" if toolchain.conda else ""
    return f"Install {toolchain.name}{version}{packages}."


def _turned_off() -> bool:
    try:
        return bool(click.BOOL(os.environ.get("LOGITCHECK_NO_DOWNLOAD") or "0"))
    except click.BadParameter as error:
        raise CannotCheck(f"LOGITCHECK_NO_DOWNLOAD: {error}") from None


def _installed(toolchain: Toolchain, lack: str, *, download: bool) -> Path:
    from filelock import FileLock

    if not toolchain.conda:
        raise CannotCheck(f"{lack}. {_advice(toolchain)}")
    name = hashlib.sha256(" ".join(toolchain.conda).encode()).hexdigest()[:12]
    prefix = cache("toolchains") / name
    with FileLock(f"{prefix}.lock"):
        if (prefix / ".complete").exists():
            return prefix
        if not download or _turned_off():
            raise CannotCheck(f"{lack}, and downloads are turned off. {_advice(toolchain)}")
        packages = " ".join(toolchain.conda)
        sys.stderr.write(f"{lack}: installing {packages} from conda-forge into {prefix}\n")
        shutil.rmtree(prefix, ignore_errors=True)
        # In a process of its own, so that Ctrl-C stops it and its threads end with it.
        installer = [sys.executable, "-P", "-m", f"{__package__}.conda", str(prefix)]
        status, output = groups.run([*installer, *toolchain.conda])
        if not (prefix / ".complete").exists():
            reason = output.strip()[-500:] or f"exit status {status}"
            raise CannotCheck(f"{lack}, and the download failed: {reason}\n{_advice(toolchain)}")
    return prefix
