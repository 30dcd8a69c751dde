"""Read and write vector files, in one canonical layout."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import expand, is_short, plain
from logitcheck.model.cases import Stored
from logitcheck.model.requests import Request

FORMAT = 1
DIGESTS = "SHA256SUMS"
DIGESTS_HEADING = "# Written by `logitcheck vectors build`.\n"


_fields = functools.cache(structs.fields)


class _File(msgspec.Struct):
    cases: list[Stored]


def find(paths: Iterable[Path]) -> list[Path]:
    """Each file, and the .json files below each folder."""
    files: list[Path] = []
    for path in paths:
        found = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not found:
            raise CannotCheck(f"{path} holds no .json vector files")
        files += found
    return list({file.resolve(): file for file in files}.values())


def decode(text: str) -> list[Stored]:
    """The cases of a file that has passed the schema."""
    return msgspec.json.decode(
        text, type=_File, strict=False, dec_hook=lambda kind, fields: Request(**fields)
    ).cases


def listed(sums: str) -> dict[str, str]:
    """Each name in a SHA256SUMS that a build wrote, with its digest."""
    lines = sums.splitlines()[1:] if sums.startswith(DIGESTS_HEADING) else []
    return {line[66:]: line[:64] for line in lines}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def require_unique(files: dict[Path, list[Stored]]) -> None:
    homes: dict[str, Path] = {}
    for file, cases in files.items():
        for case in cases:
            if case.id in homes:
                raise CannotCheck(f"{file}: case {case.id}: id: also used in {homes[case.id]}")
            homes[case.id] = file


def document(item: Any, *, expanded: bool = False) -> Any:
    """A case, or a part of one, as JSON values."""
    if isinstance(item, Request):
        return {name: document(value, expanded=expanded) for name, value in item.fields().items()}
    if isinstance(item, msgspec.Struct):
        fields = ((field, getattr(item, field.name)) for field in _fields(type(item)))
        return {
            field.name: document(value, expanded=expanded)
            for field, value in fields
            if type(value) is not type(field.default) or value != field.default
        }
    if isinstance(item, tuple):
        return [document(each, expanded=expanded) for each in item]
    if expanded and is_short(item):
        return plain(expand(item).astype(int if isinstance(item["fill"], int) else float))
    return plain(item)


def encode(cases: Iterable[Stored], *, expanded: bool = False) -> str:
    """One case to a line, so that a diff shows the cases that changed."""
    import json  # its floats are Python's repr, which is the same everywhere

    lines = (
        json.dumps(document(case, expanded=expanded), separators=(",", ":"), allow_nan=False)
        for case in cases
    )
    return f'{{"format":{FORMAT},"cases":[\n' + ",\n".join(lines) + "\n]}\n"
