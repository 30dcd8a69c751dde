"""The report that a run prints. Our own prose is wrapped, and a command or a row never is."""

import textwrap
from collections.abc import Sequence

from logitcheck.model.operations import GRADIENTS, OPERATIONS
from logitcheck.reports.text import columns, inert, printable, printable_lines
from logitcheck.verdicts.results import PortResult

from .grouping import (
    accuracy,
    called_line,
    cell,
    clause_of,
    describe,
    groups,
    overview,
    totals_line,
    unchecked_line,
    verdict_of,
)

_WIDTH = 80
_GROUPS = 10
_ACCURACY_ROWS = 8
_INDENT = " " * 6


def report(results: Sequence[PortResult]) -> str:
    table = overview(results)
    for row, above in zip(table[1:], table, strict=False):
        row[0] = "  its gradient" if GRADIENTS.get(above[0]) == row[0] else row[0]
    together = columns(table)
    is_together = len(results) > 1 and max(map(len, together)) <= _WIDTH
    lines = [*together, ""] if is_together else []
    for result in results:
        lines += _wrapped(f"{printable(result.name)}: {_summary(result)}", "")
        lines += [] if is_together else [f"  {line}" for line in _table(result)]
        for line in (called_line(result), unchecked_line(result)) if result.totals else ():
            lines += _wrapped(line, "  ")
        lines += [*_accuracy(result), *([] if is_together else [""])]
    lines = lines if is_together else lines[:-1]
    for result in results:
        lines += findings(result)
    return "\n".join(map(inert, lines)).rstrip()


def _wrapped(text: str, indent: str = _INDENT) -> list[str]:
    later = indent if indent == _INDENT else f"{indent}  "
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=later,
        break_long_words=False, break_on_hyphens=False,
    )  # fmt: skip


def _summary(result: PortResult) -> str:
    totals = f": {totals_line(result)}" if result.totals else ""
    return f"{verdict_of(result)} at {result.grade}{totals}"


def _table(result: PortResult) -> list[str]:
    tally = result.tally("op")
    forward = (name for name, operation in OPERATIONS.items() if not operation.forward)
    rows = [
        [op, cell(tally.get(op)), "gradient", cell(tally.get(GRADIENTS.get(op, "")))]
        for op in forward
    ]
    rows = [row if row[3] != "-" else [*row[:2], "", ""] for row in rows if row[1::2] != ["-", "-"]]
    return columns(rows)


def _accuracy(result: PortResult) -> list[str]:
    """The table if it is short and no failure needs the room. The other reports always have it."""
    if not result.worst:
        return []
    if len(result.worst) <= _ACCURACY_ROWS and not result.exit_status:
        rows = [
            [what.replace("_backward", "'s gradient"), *figures]
            for what, *figures in accuracy(result)
        ]
        whole = columns(rows, left=(0, 2, 4))
        narrow = columns([[*row[:2], *row[3:]] for row in rows], left=(0, 3))
        return [f"  {line}" for line in (whole if max(map(len, whole)) < _WIDTH - 1 else narrow)]
    share, case = result.closest
    said = f"worst error: {share:.3g} of its bound, at {case}"
    return [] if result.exit_status == 1 else _wrapped(said, "  ")


def findings(result: PortResult) -> list[str]:
    lines, name = [], printable(result.name)
    found = groups(result)
    for group in found[:_GROUPS]:
        first = group.failures[0]
        lines += ["", f"FAIL  {name}  {first.id}", *_wrapped(clause_of(first))]
        lines += [_INDENT + line for line in describe(first)]
        if group.cause:
            lines += _wrapped(f"likely cause: {group.explanation}")
        elif first.kind in ("value", "draws") and not result.is_cut_short:
            lines.append(f"{_INDENT}no known fault predicts these answers")
        lines += [*_wrapped(group.extent), f"{_INDENT}replay: {printable(result.replay(first.id))}"]
    rest_of = "more, listed by --json."
    if hidden := sum(len(group.failures) for group in found[_GROUPS:]):
        lines += ["", f"{_INDENT}and {hidden:,} {rest_of}"]
    for heading, notes in (("FAIL", result.problems), ("UNCHECKED", result.reasons_unchecked())):
        for note in notes[:_GROUPS]:
            first_line, *rest = printable_lines(note)
            lines += ["", f"{heading}  {name}  {first_line}"]
            lines += [f"{_INDENT}| {each}" for each in rest[-15:]]
        if len(notes) > _GROUPS:
            lines += ["", f"{_INDENT}and {len(notes) - _GROUPS:,} {rest_of}"]
    if result.settle:
        lines += ["", "If all that is meant, say so:", _INDENT + printable(result.settle)]
    return lines
