"""The three ways to name a port, each ending in a command to start."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from logitcheck.host.errors import CannotCheck
from logitcheck.host.folders import PORTS
from logitcheck.model.runs import Run

from .builds import built, sources
from .manifest import Manifest, read_manifest

BUNDLED_PORTS = ("python", "typescript", "go", "cpp")


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    cwd: Path | None = None
    env: dict[str, str] | None = None


@dataclass(frozen=True)
class Port:
    """`arguments` name it again on a command line."""

    label: str
    arguments: list[str]
    manifest: Manifest
    folder: Path | None = None
    is_function: bool = False
    function: Callable[..., Any] | None = None  # the very object, which is called in this process

    def launch(self, *, download: bool) -> Launch:
        """Builds first, if need be."""
        if self.folder is None:
            return Launch(self.manifest.run)
        argv, env = built(self.folder, self.manifest, download=download)
        return Launch(argv, self.folder, env)

    def files(self) -> list[Path]:
        """Those that the port is known to be made of, and any word of its commands."""
        manifest, folder = self.manifest, self.folder or Path()
        words = [word for command in (manifest.run, *manifest.build) for word in command]
        words += [part for word in words for part in re.split(r"[=:\s]", word)]
        words += [name for pattern in manifest.sources for name in sources(folder, pattern)]
        return [folder / word for word in (*words, "port.toml")]


def bundled(name: str) -> Port:
    return Port(name, [name], read_manifest(PORTS / name), PORTS / name)


def named(name: str) -> Port:
    """A bundled port, or a folder with a port.toml."""
    folder = Path(name).absolute()
    if name in BUNDLED_PORTS:
        if (folder / "port.toml").exists() and not folder.samefile(PORTS / name):
            raise CannotCheck(
                f"{name} is a bundled port and also a folder here. "
                f"Write ./{name} for the folder, or {PORTS / name} for the bundled port."
            )
        return bundled(name)
    if folder.name == "port.toml":
        folder = folder.parent
    if not (folder / "port.toml").is_file():
        names = ", ".join(BUNDLED_PORTS)
        raise CannotCheck(
            f"{name} is neither a bundled port ({names}) nor a folder with a port.toml. "
            "For a program use --cmd, and for a Python function --call."
        )
    manifest = read_manifest(folder)
    return Port(manifest.name or folder.resolve().name, [name], manifest, folder)


def command(line: str) -> Port:
    try:
        argv = shlex.split(line)
    except ValueError as error:
        raise CannotCheck(f"--cmd {line}: {error}") from None
    if not argv:
        raise CannotCheck("--cmd is empty")
    return Port(line, ["--cmd", line], Manifest(run=argv))


def function(target: str, run: Run, path: Sequence[str] = ()) -> Port:
    """`path` is added to the function's sys.path."""
    adapter = [sys.executable, "-P", "-m", "logitcheck.adapters.function"]
    argv = [*adapter, target, json.dumps(vars(run)), *path]
    return Port(target, ["--call", target], Manifest(run=argv), is_function=True)
