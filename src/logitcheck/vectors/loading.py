"""Read vector files, and validate those whose content has not passed before."""

import functools
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.host.folders import VECTORS
from logitcheck.model.cases import Stored
from logitcheck.truth.cases import needs_strict

from .proofs import require_proved
from .vectorfile import DIGESTS, decode, digest, find, listed, require_unique


def load(paths: Iterable[Path] = ()) -> list[Stored]:
    """Valid cases, by default the bundled ones."""
    sums = read_text(VECTORS / DIGESTS)
    texts = {file: read_text(file) for file in find(paths or [VECTORS])}
    if not paths and (lost := [n for n in listed(sums) if VECTORS / n not in texts]):
        raise CannotCheck(f"the bundled vectors lack {lost[0]}; install logitcheck again")
    others = {file: text for file, text in texts.items() if digest(text) not in sums}
    if others:
        require_proved(others)
    files = {
        file: list(map(_graded, decode(text))) if file in others else _bundled(text)
        for file, text in texts.items()
    }
    require_unique(files)
    return [case for cases in files.values() for case in cases]


_bundled = functools.cache(decode)  # a test suite may call `check` hundreds of times


def _graded(case: Stored) -> Stored:
    """A file may leave `strict_only` out (VEC-2)."""
    return structs.replace(case, strict_only=needs_strict(case.request, case.error))
