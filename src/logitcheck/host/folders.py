"""Where the bundled files and the user's cache are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries these inside the package; a checkout has them at its root.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent.parent

SPEC = _ROOT / "spec"
VECTORS = _ROOT / "vectors"
PORTS = _ROOT / "ports"


def cache(*parts: str) -> Path:
    """A folder in the user's cache, made if it is missing."""
    from platformdirs import user_cache_path

    root = os.environ.get("LOGITCHECK_CACHE") or user_cache_path("logitcheck")
    folder = Path(root, *parts).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
