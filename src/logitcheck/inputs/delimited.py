"""CSV and its kin. The file is parsed once, into a temporary file that is then mapped."""

import csv
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import TextIO

import numpy as np

from logitcheck.host.files import open_text
from logitcheck.host.folders import cache
from logitcheck.model.arrays import BLOCK, MAX_ROW, Floats

from .columns import TARGET_NAMES, chosen_columns, is_header

_LONGEST_LINE = 32 * MAX_ROW
# #NAME?, #NV and ### are a spreadsheet's spoilt numbers.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|(N/?[AVD]|##+)([,;\s]|$))")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}|[^,]*")

Line = tuple[int, list[str]]  # its number, and its cells


def read_delimited(path: Path, columns: str | None) -> dict[str, tuple[str, Floats]]:
    """`logits`, and `targets` if a column holds them, each with the names of its columns."""
    with open_text(path) as file:
        sample: list[tuple[int, str]] = []  # the first lines, which show the layout
        texts, size = _texts(file), 0
        while (size < 2**16 or (len(sample) < 10 and size < 2**24)) and (line := next(texts, None)):
            sample.append(line)
            size += len(line[1])
        numeric = [text for _, text in sample if re.match(r"[^#].*\d|#.*\d\.\d|\d", text)]
        counts = {each: sum(each in text for text in numeric) for each in "\t;|,"}
        separator = max(counts, key=counts.__getitem__)
        separator = separator if 2 * counts[separator] >= len(numeric) else " "
        head = [(number, _cells(text, separator)) for number, text in sample]
        above = list(takewhile(lambda line: _COMMENT.match(line[1][0]) or is_header(line[1]), head))
        rows = [cells for _, cells in head[len(above) :] if not _COMMENT.match(cells[0])]
        if not rows:
            raise ValueError("it holds no numbers")
        width, (at, header) = (
            len(rows[0]),
            _header(sample[: len(above)], rows[0], separator, columns),
        )
        is_comment = bool(header) and bool(_COMMENT.match(sample[at][1]))
        found = chosen_columns(header, rows, columns, is_comment=is_comment)
        wanted = [column for _, each in found.values() for column in each]
        if not wanted:
            raise ValueError("it has no column of logits")
        has_tokens = 0 not in wanted and not rows[0][0].strip().isdecimal()

        def kept() -> Iterator[Line]:
            start, cells = len(above) if is_comment or not header else at + 1, rows[0]
            later = ((number, _cells(text, separator)) for number, text in texts)
            for number, cells in chain(head[start:], later):
                # Among tokens, ##ing and # are no comments.
                is_token = has_tokens and len(cells) == width and " " not in cells[0].strip()
                if is_token if _COMMENT.match(cells[0]) else number >= head[len(above)][0]:
                    yield number, cells
            if has_tokens and cells[0].strip().lower() in ("total", "sum", "mean", "average"):
                raise ValueError(
                    f"its last line, {cells[0]}, could be a summary; move or delete it"
                )

        table = _mapped(kept(), width, wanted, separator)
    count = len(wanted) - ("targets" in found)  # a single column is one row
    arrays = {"logits": table[:, 0] if count == 1 else table[:, :count], "targets": table[:, -1]}
    return {name: (names, arrays[name]) for name, (names, _) in found.items()}


def _header(
    above: list[tuple[int, str]], row: list[str], separator: str, columns: str | None
) -> tuple[int, list[str]]:
    """Which of the lines above the rows names each column, and its names. The rest are titles."""
    fitting = [
        (any(name.strip().lower() in TARGET_NAMES for name in cells), at, cells)
        for at, (_, text) in enumerate(above)
        for each in {separator, " " if _COMMENT.match(text) else separator}
        if len(cells := _cells(text.lstrip("# "), each)) == len(row)
        if not (_COMMENT.match(text) and any(not _COMMENT.match(t) for _, t in above[:at]))
    ]
    if fitting:
        return max(fitting)[1:]
    for number, text in [line for line in above if not (_COMMENT.match(line[1]) or columns)][-1:]:
        count = len(_cells(text, separator))
        is_title = count != len(row) - 1 if separator == " " else count == 1
        if not (is_title and "." in "".join(row)):
            raise ValueError(
                f"the header on line {number} names {count} columns, but a row has {len(row)} "
                "values. Name each column, write a decimal point, and start a title with #"
            )
    return 0, []


def _texts(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
        if len(text) > 2 * MAX_ROW:
            past = islice(re.finditer(r"[^\s,;|]+", text), MAX_ROW, None)
            if len(text) == _LONGEST_LINE or next(past, None):
                raise ValueError(f"line {number} is past the limit of {MAX_ROW:,} logits in a row")
        if text.strip(" \t\n,;|") and not (number == 1 and text.startswith("sep=")):
            yield number, text.strip("\n ").replace("−", "-")


def _cells(text: str, separator: str) -> list[str]:
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True)) or [""]
    while len(cells) > 1 and not cells[-1].strip():
        cells.pop()
    return cells


def _mapped(lines: Iterator[Line], width: int, wanted: list[int], separator: str) -> Floats:
    with tempfile.TemporaryFile(dir=cache()) as store:
        while block := list(islice(lines, max(1, BLOCK // width))):
            for number, cells in block:
                if len(cells) != width:
                    raise ValueError(f"line {number} has {len(cells)} values, not {width}")
            texts = [cells[column] for _, cells in block for column in wanted]
            # Between semicolons a comma is a decimal point, unless it could mark thousands.
            joined = "" if separator in ", " else "".join(texts)
            if "," in joined and "." not in joined and not all(map(_THOUSANDS.fullmatch, texts)):
                texts = [text.replace(",", ".") for text in texts]
            left = iter(texts)
            try:
                store.write(np.fromiter(map(float, left), np.float64, len(texts)).data)
            except ValueError:
                row, at = divmod(bad := len(texts) - len(list(left)) - 1, len(wanted))
                hint = "Write a decimal point, and no thousands separator"
                raise ValueError(
                    f"line {block[row][0]}, column {wanted[at] + 1}: {texts[bad][:40]!r} is not a "
                    f"number. {hint if ',' in texts[bad] else 'Mend it, or give --columns'}"
                ) from None
        store.flush()
        return np.memmap(store, np.float64, "r").reshape(-1, len(wanted))
