"""Which columns of a table are logits. What could be a header or an index is refused."""

import re
from itertools import takewhile

from logitcheck.model.operations import SETTINGS

TARGET_NAMES = ("target", *SETTINGS["target"].aliases)
_LABELS = ("", "index", "idx", "id", "row", "unnamed: 0", "token", "token_id")
# A number in any spelling, or what stands for a missing or spoilt one.
_VALUE = re.compile(
    r"[-+(\[]*([.,]?\d[\d.,e+\- ]*\W?|inf|infinity|∞)|nan?|n/a|null|none|[-?.]|#\S+", re.IGNORECASE
)


def is_header(cells: list[str]) -> bool:
    """Names, or pandas' numbers from 0 beside a name that is known."""
    names = [cell.strip().lower() for cell in cells]
    others = [name for name in names if name not in (*_LABELS, *TARGET_NAMES)]
    is_numbered = len(others) < len(names) and others == _counting(len(others))
    return is_numbered or not any(map(_VALUE.fullmatch, names))


def chosen_columns(
    header: list[str], rows: list[list[str]], asked: str | None
) -> dict[str, tuple[str, list[int]]]:
    """The columns of `logits` and of any `targets`, each in words and as numbers from 0."""
    width, names = len(rows[0]), [name.strip().lower() for name in header]
    has_decimals = any("." in cell or "," in cell for row in rows for cell in row)
    if not header and rows[0][0] == "0" and rows[0] == _counting(width) and has_decimals:
        raise ValueError(
            "its first line counts from 0, so it could be a header or logits. Delete it, or if "
            "it is logits write 0 as 0.0"
        )
    # In a vocabulary, "label" is one more token unless it stands at an end.
    places = range(len(names)) if width < 100 else (0, len(names) - 1)[: len(names)]
    targets = [at for at in places if names[at] in TARGET_NAMES and width > 1]
    if asked:
        logits = [column for part in asked.split(",") for column in _range(part, names, width)]
    else:
        first = len(list(takewhile(_LABELS.__contains__, names[:-1])))
        logits = [column for column in range(first, width) if column not in targets]
        for column in {*logits[:3], *logits[-3:]} if width > 1 else ():
            cells = [row[column].strip() for row in rows if len(row) == width]
            if why := _doubt(cells, column, bool(header), has_decimals):
                raise ValueError(f"column {column + 1} {why}. Name the logits with --columns")
    if not logits or len(targets := [each for each in targets if each not in logits]) > 1:
        raise ValueError("it has no column of logits, or several of targets")
    found = {"logits": logits, "targets": targets}
    return {name: (_in_words(each, header), each) for name, each in found.items() if each}


def _doubt(cells: list[str], column: int, is_named: bool, has_decimals: bool) -> str:
    if not has_decimals:
        is_half = any(re.fullmatch(r"-0|0\d+", cell) for cell in cells)
        return "could be half of a number with a decimal comma" if is_half else ""
    if not all(map(str.isdecimal, cells)):
        return ""
    rises = column == 0 and list(map(int, cells)) == sorted(set(map(int, cells)))
    is_odd = (rises and (is_named or len(cells) > 1)) or (len(set(cells)) > 1 and len(cells) > 7)
    return "holds only whole numbers, so it could be an index or logits" if is_odd else ""


def _range(part: str, names: list[str], width: int) -> range:
    """A column, or FIRST:LAST. An end that is left out is the table's own."""

    def column(word: str, default: int) -> int:
        if word and word in names:
            return names.index(word)
        if word and not (word.isdecimal() and 1 <= int(word) <= width):
            raise ValueError(f"--columns: it has no column {word}; they go from 1 to {width}")
        return int(word) - 1 if word else default

    part = part.strip().lower()
    first, colon, last = (part, "", "") if part in names else part.partition(":")
    start = column(first.strip(), 0)
    stop = column(last.strip(), width - 1) if colon else start
    return range(start, stop + 1 if part else 0)


def _in_words(columns: list[int], header: list[str]) -> str:
    names = [header[each].strip() if header else str(each + 1) for each in columns]
    shown = names if len(names) < 7 else [*names[:3], "…", names[-1]]
    return f"column{'s' if names[1:] else ''} {', '.join(shown)}"


def _counting(count: int) -> list[str]:
    return [str(each) for each in range(count)]
