"""CSV and its kin. The file is parsed once, into a temporary file that is then mapped."""

import csv
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from logitcheck.dtypes import Floats
from logitcheck.files import not_utf8
from logitcheck.names import MAX_ROW
from logitcheck.places import cache
from logitcheck.problems import CannotCheck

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
            header, lines = _header_and_lines(file)
            names = [cell.strip().lower() for cell in header]
            skipped = int(len(names) > 1 and names[0] in _INDEX_NAMES)
            table = _mapped(lines, skipped, len(names))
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


def _header_and_lines(file: TextIO) -> tuple[list[str], Iterator[Line]]:
    """Lines with no number, above the first that has one, are titles and the header."""
    texts = _texts(file)
    header: list[str] = []
    for number, text in texts:
        separator = next((each for each in "\t;|," if each in text), " ")
        cells = _cells(text, separator)
        # A title such as "Run 7" has no separator, so only its first word counts.
        telling = cells[:1] if separator == " " else cells
        if cells[:3] == ["", "0", "1"] or cells == ["", "0"]:  # pandas, with its index
            header = cells
        elif any(_LIKE_A_NUMBER.fullmatch(cell.strip()) for cell in telling):
            lines = ((n, _cells(each, separator)) for n, each in chain([(number, text)], texts))
            return header, (line for line in lines if line[1])
        elif cells:
            header = cells
    raise _Fault("holds no numbers")


def _texts(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
        if len(text) > MAX_ROW and (
            len(text) == _LONGEST_LINE or max(map(text.count, ",;|\t")) > MAX_ROW
        ):
            raise _Fault(f"line {number} is past the limit of {MAX_ROW:,} logits in a row")
        if not text.startswith("#") or re.match(_SPREADSHEET_ERROR, text):
            yield number, text.strip("\n ").replace("−", "-")


def _cells(text: str, separator: str) -> list[str]:
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _mapped(lines: Iterator[Line], skipped: int, named: int) -> Floats:
    head = list(islice(lines, 2))
    first, width = head[0][0], len(head[0][1])
    if not named and len(head) > 1 and width > 1:
        counting = head[0][1] == [str(column) for column in range(width)]
        if counting and any("." in cell for cell in head[1][1]):
            raise _Fault(
                f"line {first} counts from 0, so it could be a header or logits. "
                "Delete it if it is a header, or write 0 as 0.0 if it is logits."
            )
    lines = chain(head, lines)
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
