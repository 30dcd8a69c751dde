"""One self-contained page: verdicts, each fault with its fix, what was checked, and accuracy."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from logitcheck.model.clauses import titles
from logitcheck.model.operations import OPS
from logitcheck.reports.pages import render
from logitcheck.verdicts.results import Failure, PortResult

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

LISTED, FOLD = 500, 25  # cases of one fault; and those in one fold, or under one clause
_MIDDLE, _BAND = 124, 7  # the plot's pixels: to the bound, and for a quarter of a decade
_TICKS = "≤0.0001", "0.001", "0.01", "0.1", "1", "10", "100", "1,000", "≥10,000"


def report(results: Sequence[PortResult]) -> str:
    ports = [_port(result, f"port-{number}") for number, result in enumerate(results, 1)]
    tallies = [result.tally("clause") for result in results]
    clauses = [
        (clause, title, cells)
        for clause, title in titles().items()
        if set(cells := [cell(tally.get(clause)) for tally in tallies]) != {"-"}
    ]
    return render(
        "report.html",
        ports=ports,
        worst_first=sorted(ports, key=lambda port: (2, 0, 1)[port["result"].exit_status]),
        operations=overview(results)[3:],  # the verdict and the grade head each port's section
        clauses=clauses,
        titles=titles(),
        fold=FOLD,
        clause_of=clause_of,
        describe=describe,
    )


def _port(result: PortResult, anchor: str) -> dict[str, Any]:
    faults = groups(result)
    by_clause = defaultdict(list)
    for fault in faults:
        for failure in fault.failures:
            for clause in failure.clauses:
                by_clause[clause].append(failure)
    known = [failure.id for failure in result.failures if failure.known]
    return {
        "result": result,
        "anchor": anchor,
        "verdict": verdict_of(result),
        "tone": ("warn" if known else "good", "bad", "warn")[result.exit_status],
        "totals": totals_line(result),
        "called": called_line(result),
        "unchecked": unchecked_line(result),
        "faults": [(fault, _listed(fault.failures, LISTED)) for fault in faults],
        "clauses": {
            clause: (len(by_clause[clause]), _listed(by_clause[clause], FOLD))
            for clause in titles()
            if clause in by_clause
        },
        "known": (len(known), known[:LISTED]),
        "accuracy": accuracy(result),
        "plot": _plot(result),
    }


def _listed(failures: list[Failure], most: int) -> list[Failure]:
    """A run keeps the logits of only so many rows, and a row without them shows nothing new."""
    return [each for each in failures if each.inputs][:most] or failures[:1]


def _closest(result: PortResult) -> str:
    share, case = result.closest
    if share <= 1:
        return f"The closest case uses {share:.3g} of its bound: {case}"
    how_far = f"{share:.3g} times its bound" if share < math.inf else "beyond any bound"
    return f"The worst error is {how_far}: {case}"


def _plot(result: PortResult) -> dict[str, Any] | None:
    """A mark for each length and share of the bound, whose width grows with its cases.

    Across, it is in percent, so that a narrow screen shrinks the plot and not its text.
    """
    dots: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    for (op, length, band), cases in result.shares.items():
        dots[length, band][op] += cases
    if not dots:
        return None
    columns = 1 + max(18, *(length for length, _ in dots))
    across = [f"{100 * (length + 0.5) / columns:.1f}%" for length in range(columns)]
    return {
        "closest": _closest(result),
        "dots": [
            {
                "x": across[length],
                "y": _MIDDLE - (band - 0.5) * _BAND,
                "width": f"{0.8 + 0.45 * math.log10(ops.total()):.1f}%",
                "outside": band > 0,
                "title": ", ".join(f"{op}: {ops[op]:,}" for op in OPS if ops[op]),
            }
            for (length, band), ops in sorted(dots.items())
        ],
        "lengths": [(across[n], f"{2**n:,}") for n in range(0, columns, math.ceil(columns / 5))],
        "shares": [(_MIDDLE - 4 * power * _BAND, tick) for power, tick in enumerate(_TICKS, -4)],
    }
