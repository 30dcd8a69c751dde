"""CSV and its kin. The file is parsed once, into a temporary file that is then mapped."""

import csv
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from logitcheck.host.files import open_text
from logitcheck.host.folders import cache
from logitcheck.model.arrays import BLOCK, MAX_ROW, Floats

from .columns import chosen_columns, is_header

_LONGEST_LINE = 32 * MAX_ROW
# #NAME? and ### are a spreadsheet's spoilt numbers.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|##+([,;\t]|$))")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}|[^,]*")

Line = tuple[int, list[str]]  # its number, and its cells


def read_delimited(path: Path, columns: str | None) -> dict[str, tuple[str, Floats]]:
    """`logits`, and `targets` if a column holds them, each with the names of its columns."""
    with open_text(path) as file:
        sample: list[tuple[int, str]] = []  # the first lines, which show the layout
        texts, size = _texts(file), 0
        while (len(sample) < 3 or size < 2**16) and (line := next(texts, None)):
            sample.append(line)
            size += len(line[1])
        numeric = [text for _, text in sample if re.match(r"[^#].*\d|#.*\d\.\d|\d", text)]
        counts = {each: sum(each in text for text in numeric) for each in "\t;|,"}
        separator = max(counts, key=counts.__getitem__)
        separator = separator if 2 * counts[separator] >= len(numeric) else " "

        header, is_firm, start = [], False, 0  # a comment or a title need not fit the rows
        for _, text in sample:
            cells = _cells(text.lstrip("# ") if _COMMENT.match(text) else text, separator)
            if not (_COMMENT.match(text) or is_header(cells)):
                break
            if not (is_firm and _COMMENT.match(text)):
                header, is_firm = cells, not _COMMENT.match(text)
            elif len(cells) == len(header):  # a token such as ##ing, or a comment that is as wide
                break
            start += 1
        lines = ((n, _cells(text, separator)) for n, text in chain(sample[start:], texts))
        head = list(islice(lines, len(sample) - start))
        rows = [cells for _, cells in head if not _COMMENT.match(cells[0])]
        if not rows:
            raise ValueError("it holds no numbers")
        width = len(rows[0])
        if len(header) != width and is_firm and (header[1:] or "." not in "".join(rows[0])):
            raise ValueError(
                f"the header names {len(header)} columns, but line {head[0][0]} has {width} "
                "values. Name each column, write a decimal point, and start a title with #"
            )
        found = chosen_columns(header if len(header) == width else [], rows, columns)
        wanted = [column for _, each in found.values() for column in each]
        # A line that starts with # is a row if its first column holds labels and it is as wide.
        kept = (
            (number, cells)
            for number, cells in chain(head, lines)
            if not _COMMENT.match(cells[0]) or (0 not in wanted and len(cells) == width)
        )
        table = _mapped(kept, width, wanted, separator)
    count = len(found["logits"][1])  # a single column is one row
    arrays = {"logits": table[:, 0] if count == 1 else table[:, :count], "targets": table[:, -1]}
    return {name: (names, arrays[name]) for name, (names, _) in found.items()}


def _texts(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
        if len(text) > 2 * MAX_ROW:
            past = islice(re.finditer(r"[^\s,;|]+", text), MAX_ROW, None)
            if len(text) == _LONGEST_LINE or next(past, None):
                raise ValueError(f"line {number} is past the limit of {MAX_ROW:,} logits in a row")
        if text.strip(' \t\n,;|"') and not text.startswith("sep="):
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
