"""port.toml: how to build and run a port, and what it must declare."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.model.precision import Grade
from logitcheck.model.runs import Need

Command = Annotated[list[str], msgspec.Meta(min_length=1)]


class Toolchain(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    check: Command
    minimum: Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d+)*$")] = "0"
    conda: list[str] = []


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    run: Command
    format: Literal[1] = 1
    name: str = ""
    grade: Grade | None = None
    require: list[Need] = []
    build: list[Command] = []
    sources: list[str] = []
    toolchain: list[Toolchain] = []


def read_manifest(folder: Path) -> Manifest:
    file = folder / "port.toml"
    try:
        return msgspec.toml.decode(read_text(file), type=Manifest)
    except msgspec.DecodeError as error:
        raise CannotCheck(f"{file}: {error}") from None
