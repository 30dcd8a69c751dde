"""Read vector files, and validate those whose content has not passed before."""

from collections.abc import Iterable
from pathlib import Path

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.host.folders import VECTORS, cache
from logitcheck.model.cases import Stored

from .vectorfile import DIGESTS, decode, digest, find, require_unique


def load(paths: Iterable[Path] = ()) -> list[Stored]:
    """Valid cases, by default the bundled ones."""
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
