"""One self-contained page: ports by clause, each failure, and error against bound."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from logitcheck.model.clauses import titles
from logitcheck.model.operations import OPS
from logitcheck.reports.pages import render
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
    verdict_of,
)

LISTED = 10_000  # failures of one port; more than any run of the bundled vectors has
_LEFT, _COLUMN, _MIDDLE, _BAND = 64, 32, 140, 7  # the plot's pixels


def report(results: Sequence[PortResult]) -> str:
    tallies = [result.tally("clause") for result in results]
    clauses = [
        (clause, title, cells)
        for clause, title in titles().items()
        if set(cells := [cell(tally.get(clause)) for tally in tallies]) != {"-"}
    ]
    return render(
        "report.html", overview=overview(results), clauses=clauses, ports=list(map(_port, results))
    )


def _port(result: PortResult) -> dict[str, Any]:
    replay, room, listed = result.replay, LISTED, []
    for group in groups(result):
        shown = group.failures[: max(room, 1)]
        room -= len(shown)
        failures = [(each.id, clause_of(each), describe(each), replay(each.id)) for each in shown]
        heading = group.explanation or clause_of(shown[0])
        listed.append({"heading": heading, "count": len(group.failures), "failures": failures})
    known = [failure.id for failure in result.failures if failure.known]
    return {
        "result": result,
        "totals": totals_line(result),
        "verdict": verdict_of(result),
        "accuracy": accuracy(result),
        "called": called_line(result),
        "groups": listed,
        "known": known[:LISTED],
        "plot": _plot(result),
    }


def _plot(result: PortResult) -> dict[str, Any] | None:
    """A mark for each length and share of the bound, whose width grows with its cases."""
    dots: dict[tuple[int, int], Counter[str]] = {}
    for (op, length, band), cases in result.shares.items():
        dots.setdefault((length, band), Counter())[op] += cases
    if not dots:
        return None
    longest = max(18, *(length for length, _ in dots))
    step = _COLUMN * 18 / longest
    return {
        "dots": [
            {
                "x": round(_LEFT + 16 + length * step),
                "y": _MIDDLE - (band - 0.5) * _BAND,
                "width": round(3 + 3 * math.log10(ops.total()), 1),
                "outside": band > 0,
                "title": ", ".join(f"{op}: {ops[op]:,}" for op in OPS if ops[op]),
            }
            for (length, band), ops in sorted(dots.items())
        ],
        "lengths": [(round(_LEFT + 16 + n * step), f"{2**n:,}") for n in range(0, longest + 1, 3)],
        "shares": [
            (_MIDDLE - 4 * power * _BAND, label)
            for power, label in {-4: "≤0.0001", -2: "0.01", 0: "1", 2: "100", 4: "≥10,000"}.items()
        ],
    }
