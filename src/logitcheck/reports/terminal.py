"""The report that a run prints."""

from collections.abc import Sequence

from logitcheck.reports.text import columns, printable, printable_lines
from logitcheck.verdicts.results import PortResult

from .grouping import accuracy, called_line, clause_of, describe, groups, overview, totals_line

_GROUPS = 10
_OPERATIONS_ACROSS = 4
_ACCURACY_ROWS = 8
_INDENT = " " * 6


def report(results: Sequence[PortResult]) -> str:
    table = overview(results)
    lines = [*columns(table, left=(0, 1, len(table[0]) - 1)), ""]
    if len(table[0]) - 3 > max(len(results), _OPERATIONS_ACROSS):  # a line for each operation
        lines = [*columns([list(each) for each in zip(*table, strict=True)]), ""]
    for result in results:
        said = [totals_line(result), called_line(result)] if result.totals else []
        lines += [f"{printable(result.name)}: {line}" for line in said if line]
        lines += [_INDENT + line for line in _accuracy(result)]
    for result in results:
        lines += findings(result)
    # GitHub Actions obeys a log line that starts with :: or holds ##[.
    safe = [f"'{line}" if line.lstrip().startswith("::") else line for line in lines]
    return "\n".join(safe).replace("##[", "## [").rstrip()


def _accuracy(result: PortResult) -> list[str]:
    """The whole table if it is short. The other reports always have it."""
    if len(result.worst) <= _ACCURACY_ROWS:
        return columns(accuracy(result), left=(0, 2, 4))
    share, case = max(worst[2:] for worst in result.worst.values())
    return [f"worst error {share:.3g} of its bound, at {case}; --json and --html give each in ulps"]


def findings(result: PortResult) -> list[str]:
    lines, name = [], printable(result.name)
    found = groups(result)
    for group in found[:_GROUPS]:
        first, more = group.failures[0], len(group.failures) - 1
        body = describe(first)
        if not first.cause and not first.clauses[0].startswith("WIRE"):
            body.append(f"about this case: {printable(first.note)}")
        others = f"{more:,} more {'case fails' if more == 1 else 'cases fail'} this way.   "
        body.append(f"{others * bool(more)}replay: {printable(result.replay(first.id))}")
        lines += ["", f"FAIL  {name}  {first.id}      {clause_of(first)}"]
        lines += [_INDENT + line for line in body]
    rest_of = "more, listed by --json and --html."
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
