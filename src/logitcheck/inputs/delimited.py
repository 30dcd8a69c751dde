"""CSV and its kin. The file is parsed once, into a temporary file that is then mapped."""

import csv
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import TextIO

import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import not_utf8
from logitcheck.host.folders import cache
from logitcheck.model.arrays import MAX_ROW, Floats

_LONGEST_LINE = 32 * MAX_ROW
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]|#N/A|###+(?=[,;\t])"  # a spoilt number, not a comment
_LIKE_A_NUMBER = re.compile(
    rf"[-+(]?(\.?\d[\d.,e+\- ]*\)?|inf|infinity|nan|∞)|{_SPREADSHEET_ERROR}", re.IGNORECASE
)
_INDEX_NAMES = ("", "index", "idx", "id", "row", "unnamed: 0", "token", "token_id")

Line = tuple[int, list[str]]  # its number, and its cells


def read_delimited(path: Path, target_names: Sequence[str]) -> dict[str, Floats]:
    """`logits`, and `targets` if the header names such a column. One column is one row."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            header, lines = _header_and_lines(file, target_names)
            head = list(islice(lines, 3))
            width = len(head[0][1])
            names = [cell.strip().lower() for cell in header] if len(header) == width else []
            if not names:
                _require_unambiguous(head)
            skipped = len(list(takewhile(_INDEX_NAMES.__contains__, names[:-1])))
            table = _mapped(chain(head, lines), head[0], skipped)
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    except (_Fault, csv.Error) as fault:
        raise CannotCheck(f"{path}: {fault}") from None

    arrays, names = {}, names[skipped:]
    for column in {0, len(names) - 1} if len(names) == table.shape[1] > 1 else ():
        if names[column] in target_names:
            arrays["targets"] = table[:, column]
    if inner := [name for name in names[1:-1] if name in target_names and len(names) < 100]:
        raise CannotCheck(f"{path}: move the column {inner[0]} to the first or last place")
    if arrays:
        table = table[:, 1:] if names[0] in target_names else table[:, :-1]
    return {"logits": table[:, 0] if table.shape[1] == 1 else table} | arrays


class _Fault(Exception):
    pass


def _header_and_lines(
    file: TextIO, target_names: Sequence[str]
) -> tuple[list[str], Iterator[Line]]:
    """Comments and lines with no number, above the first row, are titles and the header."""
    texts = _texts(file)
    header: list[str] = []
    for number, text in texts:
        separator = next((each for each in "\t;|," if each in text), " ")
        cells = _cells(text.lstrip("# ") if _is_comment(text) else text, separator)
        # A title such as "Run 7" has no separator, so only its first word counts.
        telling = cells[:1] if separator == " " else cells
        # pandas numbers its columns, which shows as a header beside an index or a label.
        numbered = cells[:3] in (["", "0", "1"], ["", "0"]) or (
            cells[:1] == ["0"] and cells[-1] in target_names
        )
        has_number = any(_LIKE_A_NUMBER.fullmatch(cell.strip()) for cell in telling)
        if has_number and not numbered and not _is_comment(text):
            rest = (line for line in chain([(number, text)], texts) if not _is_comment(line[1]))
            lines = ((n, _cells(each, separator)) for n, each in rest)
            return header, (line for line in lines if line[1])
        if cells and (len(cells) >= len(header) or not _is_comment(text)):
            header = cells
    raise _Fault("holds no numbers")


def _is_comment(text: str) -> bool:
    return text.startswith("#") and not re.match(_SPREADSHEET_ERROR, text)


def _texts(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
        if len(text) > MAX_ROW and (
            len(text) == _LONGEST_LINE or max(map(text.count, ",;|\t")) > MAX_ROW
        ):
            raise _Fault(f"line {number} is past the limit of {MAX_ROW:,} logits in a row")
        yield number, text.strip("\n ").replace("−", "-")


def _cells(text: str, separator: str) -> list[str]:
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _require_unambiguous(head: list[Line]) -> None:
    """Whole numbers that count up, among decimals, are how pandas labels columns and rows."""
    (number, first), *later = head
    column = [cells[0] for _, cells in head]
    if first == _counting(0, len(first)) and later and any("." in cell for cell in later[0][1]):
        what = f"line {number} counts from 0, so it could be a header"
    elif (
        len(head) > 2
        and column in (_counting(0, len(head)), _counting(1, len(head)))
        and all(len(cells) > 1 and not cells[1].lstrip("-").isdigit() for _, cells in head)
    ):
        what = "column 1 counts the rows, so it could be an index"
    else:
        return
    raise _Fault(
        f"{what} or logits. Delete it, or if it is logits write {first[0]} as {first[0]}.0"
    )


def _counting(start: int, count: int) -> list[str]:
    return [str(each) for each in range(start, start + count)]


def _mapped(lines: Iterator[Line], example: Line, skipped: int) -> Floats:
    first, width = example[0], len(example[1])
    with tempfile.TemporaryFile(dir=cache()) as store:
        while block := list(islice(lines, max(1, 2**15 // width))):
            for number, cells in block:
                if len(cells) != width:
                    raise _Fault(
                        f"line {number} has {len(cells)} values, but line {first} has {width}"
                    )
            store.write(_numbers(block, skipped).data)
        store.flush()
        return np.memmap(store, np.float64, "r").reshape(-1, width - skipped)


def _numbers(block: list[Line], skipped: int) -> Floats:
    try:
        return np.array([cells[skipped:] for _, cells in block], dtype=np.float64)
    except ValueError:
        for number, cells in block:
            for column, cell in enumerate(cells[skipped:], skipped + 1):
                try:
                    float(cell)
                except ValueError:
                    hint = ". Write a decimal point, and no thousands separator" * ("," in cell)
                    raise _Fault(
                        f"line {number}, column {column}: {cell[:40]!r} is not a number{hint}"
                    ) from None
        raise
