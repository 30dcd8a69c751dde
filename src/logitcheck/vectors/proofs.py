"""Remember which files have been validated, and by which code."""

import hashlib
from pathlib import Path

from logitcheck.host.folders import SPEC, cache

from .vectorfile import digest

_PACKAGE = Path(__file__).parents[1]


def require_proved(texts: dict[Path, str], *, afresh: bool = False) -> None:
    """Raises CannotCheck for an invalid file. One that this very code has passed is not redone."""
    sources = [
        f for part in ("model", "truth", "vectors") for f in _PACKAGE.glob(f"{part}/**/*.py")
    ]
    sources += [*SPEC.glob("*.md"), *SPEC.glob("schemas/*.json")]
    code = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(sources)))
    passed = cache("validated", code.hexdigest()[:16])
    if new := {
        f: text for f, text in texts.items() if afresh or not (passed / digest(text)).exists()
    }:
        from .validation import require_valid

        require_valid(new)
        for text in new.values():
            (passed / digest(text)).touch()
