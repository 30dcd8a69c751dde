"""Text files in and out, with errors that name the file."""

from pathlib import Path

from logitcheck.host.errors import CannotCheck


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8(path) from None


def not_utf8(path: Path) -> CannotCheck:
    return CannotCheck(f"{path} is not UTF-8 text; save it with the UTF-8 encoding")


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
