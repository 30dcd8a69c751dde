"""Text files in and out. A write never leaves half a file, or loses what another run added."""

import hashlib
import io
import json
import os
import shutil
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
    content = text.encode(errors="backslashreplace")
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(content)
        return
    file = path.resolve()  # a link stays a link
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".logitcheck-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    except OSError as error:
        raise CannotCheck(f"{path} was not written: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def locked(path: Path) -> AbstractContextManager[object]:
    """Hold this while reading a file and writing it back."""
    from filelock import FileLock

    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:20]
    return FileLock(cache("locks") / name)
