"""Text files in and out. A write never leaves half a file, or loses what another run added."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from .errors import CannotCheck
from .folders import cache


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """UTF-8, or the UTF-16 that PowerShell writes."""
    with path.open("rb") as raw:
        try:
            yield io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
        except UnicodeError:
            raise CannotCheck(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def write_text(path: Path, text: str) -> None:
    if path.absolute().parent in map(Path, ("/dev", "/dev/fd")) or path.is_fifo():
        append_text(path, text)  # /dev/stdout may lead to a file that holds more than this
        return
    file = path.resolve()  # a link stays a link
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".logitcheck-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(text.encode(errors="backslashreplace"))
        if file.exists():
            draft.chmod(file.stat().st_mode)
        draft.replace(file)
    except OSError as error:
        raise CannotCheck(f"{path} was not written: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def append_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path), path.open("ab") as file:
        file.write(text.encode(errors="backslashreplace"))


def locked(path: Path) -> AbstractContextManager[object]:
    """Hold this while reading a file and writing it back."""
    import hashlib

    from filelock import FileLock

    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:20]
    return FileLock(cache("locks") / name)
