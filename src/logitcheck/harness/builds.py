"""Build a port into the user's cache, unless the same content was built before."""

import atexit
import glob
import hashlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec

from logitcheck.host.errors import CannotCheck
from logitcheck.host.folders import cache

from . import groups
from .manifest import Manifest
from .toolchains import Tools, provide


def built(folder: Path, manifest: Manifest, *, download: bool) -> tuple[list[str], dict[str, str]]:
    """The command that runs the port, and its environment."""
    if manifest.build and not (manifest.sources and any("{build}" in w for w in manifest.run)):
        # Nothing says what the build reads, or where it writes, so no earlier one can be trusted.
        output = Path(tempfile.mkdtemp(dir=cache("builds")))
        atexit.register(shutil.rmtree, output, ignore_errors=True)
        tools = _build(folder, manifest, output, download)
    else:
        output = cache("builds") / _fingerprint(folder, manifest)
        tools = _finished(output) or _build_once(folder, manifest, output, download)
    return tools.command(_filled(manifest.run, output)), tools.environment()


def _filled(command: list[str], output: Path) -> list[str]:
    return [
        part.replace("{python}", sys.executable).replace("{build}", str(output)) for part in command
    ]


def sources(folder: Path, pattern: str) -> list[str]:
    names = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    return [name for name in names if (folder / name).is_file()]


def _fingerprint(folder: Path, manifest: Manifest) -> str:
    digest = hashlib.sha256(msgspec.json.encode(manifest))
    for pattern in manifest.sources:
        if not (files := sources(folder, pattern)):
            raise CannotCheck(f"{folder / 'port.toml'}: sources: {pattern} matches no file")
        for name in files:
            digest.update(os.fsencode(name) + hashlib.sha256((folder / name).read_bytes()).digest())
    named = set(re.findall(r"\w+", str(manifest.build))) | {"CC", "CXX"}
    variables = {n: value for n, value in os.environ.items() if n in named or n.endswith("FLAGS")}
    digest.update(ascii(sorted(variables.items())).encode())
    for toolchain in manifest.toolchain:  # another compiler gives another build
        if program := shutil.which(toolchain.check[0]):
            digest.update(f"{os.path.realpath(program)!a} {os.stat(program).st_mtime_ns}".encode())
    return digest.hexdigest()[:20]


def _finished(output: Path) -> Tools | None:
    stamp = output / ".built"
    tools = msgspec.json.decode(stamp.read_bytes(), type=Tools) if stamp.exists() else None
    return tools if tools and all(map(os.path.isdir, tools.prefixes)) else None


def _build_once(folder: Path, manifest: Manifest, output: Path, download: bool) -> Tools:
    from filelock import FileLock

    with FileLock(f"{output}.lock"):
        if tools := _finished(output):  # by another run, while this one waited
            return tools
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        before = _state(folder)
        tools = _build(folder, manifest, output, download)
        # What a build writes beside its sources, a build of other sources may overwrite.
        is_apart = all(f.resolve().is_relative_to(output.resolve()) for f in output.rglob("*"))
        if is_apart and _state(folder) == before and _fingerprint(folder, manifest) == output.name:
            (output / ".stamp").write_bytes(msgspec.json.encode(tools))
            (output / ".stamp").rename(output / ".built")
        return tools


def _state(folder: Path) -> dict[Path, int]:
    own = cache()
    files = (file for file in folder.rglob("*") if not file.is_relative_to(own))
    return {file: file.stat().st_mtime_ns for file in files if file.is_file()}


def _build(folder: Path, manifest: Manifest, output: Path, download: bool) -> Tools:
    tools = provide(manifest.toolchain, folder, download=download)
    if manifest.build:
        sys.stderr.write(f"building {folder}\n")
    for step in manifest.build:
        command = tools.command(_filled(step, output))
        status, printed = groups.run(command, cwd=folder, env=tools.environment())
        if status:
            raise CannotCheck(f"the build failed: {shlex.join(command)}\n{printed[-4000:]}")
    return tools
