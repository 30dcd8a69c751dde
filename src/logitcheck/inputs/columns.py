"""Which columns of a table are logits. What could be a header or an index is refused."""

import re
from itertools import pairwise

from logitcheck.model.operations import SETTINGS

TARGET_NAMES = ("target", *SETTINGS["target"].aliases)
LABELS = re.compile(r"|index|idx|id|row|unnamed: \d+|tokens?|\w+_(ids?|idx|index)")
_NUMBER = re.compile(r"\W*(\d.*|inf|infinity|∞)")  # in any spelling
_MISSING = re.compile(r"\W*(nan?(\(\w*\))?|n/a|null|none|missing|err:\d+|#.*)?\W*")
_COUNTERS = re.compile(r"step|epoch|batch|pos|position|rank|class|y|pred|time\w*")


def is_header(cells: list[str]) -> bool:
    """Names, or pandas' numbers from 0 beside names."""
    names = [cell.strip().lower() for cell in cells]
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    if not numbers:
        return not all(map(_MISSING.fullmatch, names))
    known = LABELS.fullmatch(names[0]) or names[-1] in TARGET_NAMES or _COUNTERS.fullmatch(names[0])
    return bool(known) and numbers == [str(each) for each in range(len(numbers))]


def chosen_columns(
    header: list[str], rows: list[list[str]], asked: str | None, *, is_comment: bool
) -> dict[str, tuple[str, list[int]]]:
    """The columns of any `logits` and any `targets`, each in words and as numbers from 0."""
    width, names = len(rows[0]), [name.strip().lower() for name in header]
    rows = [row for row in rows if len(row) == width]
    if not header and _could_be_a_header(rows):
        raise ValueError(
            "its first line holds rising whole numbers, so it could be a header or logits. "
            f"Delete it, or if it is logits write {rows[0][0]} as {rows[0][0]}.0"
        )
    # In a vocabulary, "label" and "id" are two more tokens unless they stand at an end.
    ends = range(width) if width < 100 else (0, 1, 2, width - 1)
    targets = [at for at in ends if names and names[at] in TARGET_NAMES and width > 1]
    if asked:
        logits = [column for part in asked.split(",") for column in _range(part, names, width)]
        targets = [at for at in targets if at not in logits and _NUMBER.fullmatch(rows[0][at])]
    else:
        # A comment may be prose whose first word is "row", so no column is left out on its word.
        labels = [at for at in ends if names and not is_comment and LABELS.fullmatch(names[at])]
        logits = [at for at in range(width) if at not in (*targets, *labels) or width == 1]
        for at in {*logits[:3], *logits[-3:]} if width > 1 else ():
            if why := _doubt(rows, at, names[at] if names else None):
                raise ValueError(f"column {at + 1} {why}. Name the logits with --columns")
    if len(targets) > 1:
        raise ValueError("several of its columns could be the targets")
    found = {"logits": logits, "targets": targets}
    return {name: (_in_words(each, header), each) for name, each in found.items() if each}


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return 0.0  # it is refused later, with its line


def _has_fractions(rows: list[list[str]]) -> bool:
    return any(_value(cell) % 1 > 0 for row in rows for cell in row)


def _could_be_a_header(rows: list[list[str]]) -> bool:
    first = [int(cell) for cell in rows[0] if cell.strip().isdecimal()]
    rises = len(first) == len(rows[0]) and first == sorted(set(first))
    return rises and (len(first) > 1 or first == [0]) and _has_fractions(rows[1:2])


def _doubt(rows: list[list[str]], column: int, name: str | None) -> str:
    cells = [row[column].strip() for row in rows]
    values = list(map(_value, cells))
    if len(rows[0]) == 2 and name is None and not any("." in "".join(row) for row in rows):
        is_signed, others = any(row[0][:1] == "-" for row in rows), [row[1] for row in rows]
        odd = any(re.fullmatch(r"0\d+|\d{3,}", cell) for cell in others)
        if all(map(str.isdecimal, others)) and (is_signed or odd):
            return "could be half of a number with a decimal comma"
    if not all(value >= 0 and value % 1 == 0 for value in values):
        return ""
    steps = {after - before for before, after in pairwise(values)}
    counts = column == 0 and len(steps) == 1 and min(steps) > 0 and (len(rows) > 2 or steps == {1})
    is_bare = all(map(str.isdecimal, cells)) and len(set(cells)) > 1
    is_bare &= column == 0 or max(values) < len(rows[0])  # as an id or a class would be
    is_odd = counts or (len(set(values)) > 1 and len(rows) > 7) or (is_bare and name is not None)
    if _COUNTERS.fullmatch(name or "") or (is_odd and _has_fractions(rows)):
        return "holds only whole numbers, so it could be an index or logits"
    return ""


def _range(part: str, names: list[str], width: int) -> range:
    """A column, or FIRST:LAST. An end that is left out is the table's own."""
    numbered = [str(at + 1) for at in range(width)]
    words = names if any(map(str.isdecimal, names)) else [*names, *numbered]
    part = part.strip().lower()
    first, colon, last = (part, "", "") if part in names else part.partition(":")
    ends = first.strip(), last.strip() if colon else first
    if unknown := [word for word in ends if (word or not colon) and word not in words]:
        raise ValueError(f"--columns: it has no column {unknown[0]}")
    start = words.index(ends[0]) % width if ends[0] else 0
    stop = words.index(ends[1]) % width if ends[1] else width - 1
    if start > stop:
        raise ValueError(f"--columns: {part} runs backwards")
    return range(start, stop + 1)


def _in_words(columns: list[int], header: list[str]) -> str:
    names = [header[each].strip() if header else str(each + 1) for each in columns]
    shown = names if len(names) < 7 else [*names[:3], "…", names[-1]]
    return f"column{'s' if names[1:] else ''} {', '.join(shown)}"
