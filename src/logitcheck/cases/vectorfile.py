"""Read and write vector files, in one canonical layout."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from logitcheck.files import read_text
from logitcheck.model import Case
from logitcheck.places import VECTORS, cache
from logitcheck.problems import CannotCheck
from logitcheck.values import expand, plain

FORMAT = 1
DIGESTS = "SHA256SUMS"


_fields = functools.cache(structs.fields)


class _File(msgspec.Struct):
    cases: list[Case]


def find(paths: Iterable[Path]) -> list[Path]:
    """Each file, and the .json files below each folder."""
    files: list[Path] = []
    for path in paths:
        found = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not found:
            raise CannotCheck(f"{path} holds no .json vector files")
        files += found
    return list({file.resolve(): file for file in files}.values())


def decode(text: str) -> list[Case]:
    """The cases of a file that has passed the schema."""
    return msgspec.json.decode(text, type=_File, strict=False).cases


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def load(paths: Iterable[Path] = ()) -> list[Case]:
    """Valid cases, by default the bundled ones. Content that passed before is not checked again."""
    sums = read_text(VECTORS / DIGESTS)
    texts = {file: read_text(file) for file in find(paths or [VECTORS])}
    if not paths and (lost := [n for n in sums.split()[1::2] if VECTORS / n not in texts]):
        raise CannotCheck(f"the bundled vectors lack {lost[0]}; install logitcheck again")
    if new := {file: text for file, text in texts.items() if digest(text) not in sums}:
        passed = cache("validated", digest(sums)[:16])  # other bounds come with other sums
        new = {file: text for file, text in new.items() if not (passed / digest(text)).exists()}
    if new:
        from .validation import require_valid

        require_valid(new)
        for text in new.values():
            (passed / digest(text)).touch()
    files = {file: decode(text) for file, text in texts.items()}
    require_unique(files)
    return [case for cases in files.values() for case in cases]


def require_unique(files: dict[Path, list[Case]]) -> None:
    homes: dict[str, Path] = {}
    for file, cases in files.items():
        for case in cases:
            if case.id in homes:
                raise CannotCheck(f"{file}: case {case.id}: id: also used in {homes[case.id]}")
            homes[case.id] = file


def document(item: Any, *, expanded: bool = False) -> Any:
    """A case, or a part of one, as JSON values."""
    if isinstance(item, msgspec.Struct):
        fields = ((field, getattr(item, field.name)) for field in _fields(type(item)))
        return {
            field.name: document(value, expanded=expanded)
            for field, value in fields
            if type(value) is not type(field.default) or value != field.default
        }
    if isinstance(item, tuple):
        return [document(each, expanded=expanded) for each in item]
    if expanded and isinstance(item, dict):
        return plain(expand(item).astype(int if isinstance(item["fill"], int) else float))
    return plain(item)


def encode(cases: Iterable[Case], *, expanded: bool = False) -> str:
    """One case to a line, so that a diff shows the cases that changed."""
    import json  # its floats are Python's repr, which is the same everywhere

    lines = (
        json.dumps(document(case, expanded=expanded), separators=(",", ":"), allow_nan=False)
        for case in cases
    )
    return f'{{"format":{FORMAT},"cases":[\n' + ",\n".join(lines) + "\n]}\n"
