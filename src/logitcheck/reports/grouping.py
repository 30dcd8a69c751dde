"""What every report shows: a table of ports by operation, and failures grouped by cause."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from functools import cached_property
from itertools import product
from operator import itemgetter

from logitcheck.model.clauses import titles
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import OPERATIONS, OPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.reports.text import printable, printable_lines
from logitcheck.verdicts.measures import oddness
from logitcheck.verdicts.misses import NUMERIC
from logitcheck.verdicts.results import STATUSES, Failure, PortResult, Status

from .sharing import shared


@dataclass(frozen=True)
class Group:
    """The failures of one fault, as far as can be told."""

    result: PortResult
    cause: str | None
    failures: list[Failure]  # the worst first

    @property
    def explanation(self) -> str:
        return self.result.explanations.get(self.cause or "", "")

    @cached_property
    def extent(self) -> str:
        """How many fail and how badly, and with no cause, what they share."""
        if self.failures[0].extent:
            return self.failures[0].extent
        count, said = len(self.failures), [_how_badly(self.failures)]
        if not (self.cause or self.result.is_cut_short):
            said += [f"only {each}" for each in shared(self.result, self.failures)]
        return "; ".join(
            filter(None, [f"{count:,} {'case fails' if count == 1 else 'cases fail'}", *said])
        )


def _how_badly(failures: list[Failure]) -> str:
    if not (failures := [each for each in failures if each.kind in ("value", "draws")]):
        return ""
    off, share = (max(getattr(each, name) for each in failures) for name in ("off", "error"))
    if off == math.inf:
        return f"{sum(each.off == math.inf for each in failures):,} by NaN or an infinite amount"
    is_relative = off >= 10 and share <= 1
    return f"never off by more than {f'{_up(share)} of the result' if is_relative else _up(off)}"


def _up(value: float) -> str:
    return f"{float(Context(2, ROUND_CEILING).create_decimal(repr(value))):.2g}"


def _severity(failure: Failure) -> int:
    """Powers of ten of its error, less some for an input that real use seldom gives."""
    is_valid = failure.kind not in ("error", "undefined", "spread")
    size = math.log10(min(max(failure.error, 1e-20), 10))
    return round(size - (oddness(failure.request) if is_valid else 3))


def groups(result: PortResult) -> list[Group]:
    """The worst first. Wrong values with no cause are taken for one fault."""
    members = defaultdict(list)
    for failure in (each for each in result.failures if not each.known):
        is_numeric = failure.kind in (*NUMERIC, "undefined", "law")
        kind = OPERATIONS[failure.op].filters if is_numeric else failure.clauses[0]
        rank = (
            (not failure.is_predicted, failure.kind == "law", not failure.inputs),
            -_severity(failure),
            failure.size,
            len(failure.inputs),
        )
        members[failure.cause, None if failure.cause else kind].append((rank, failure))
    ranked = [sorted(each, key=itemgetter(0)) for each in members.values()]
    ranked.sort(key=lambda each: (each[0][0][1], -len(each)))
    return [Group(result, each[0][1].cause, [failure for _, failure in each]) for each in ranked]


def clause_of(failure: Failure) -> str:
    return f"{failure.clauses[0]}: {titles()[failure.clauses[0]]}"


def describe(failure: Failure) -> list[str]:
    """Its inputs, what was wrong, and what the port printed."""
    lines = [printable(line) for line in (failure.inputs, failure.detail) if line]
    return lines + [f"| {line}" for line in printable_lines(failure.output)[-15:] if failure.output]


def cell(counts: Counter[Status] | None) -> str:
    if not counts or counts.total() == counts["skipped"]:
        return "-"
    ran = counts.total() - counts["skipped"]
    if counts["failed"]:
        return f"{counts['failed']:,} of {ran:,} FAIL"
    return f"{counts['known']:,} of {ran:,} known" if counts["known"] else f"{ran:,} pass"


def verdict_of(result: PortResult) -> str:
    is_known = result.failures and not result.exit_status
    verdict = "known failures only" if is_known else result.verdict
    return ", ".join([verdict, *result.standard.qualifiers()])


def overview(results: Sequence[PortResult]) -> list[list[str]]:
    """A column for each port, and a row for its verdict, its grade and each operation."""
    tallies = [result.tally("op") for result in results]
    table = [["", *(printable(result.name) for result in results)]]
    table += [["verdict", *map(verdict_of, results)], ["grade", *(each.grade for each in results)]]
    rows = ([op, *(cell(tally.get(op)) for tally in tallies)] for op in OPS)
    return table + [row for row in rows if set(row[1:]) != {"-"}]


def totals_line(result: PortResult) -> str:
    totals = result.totals
    dtypes = [name for name in DTYPE_NAMES if any(name == dtype for _, dtype in result.worst)]
    counts = [
        f"{totals[each]:,} {each}" for each in STATUSES[:3] if totals[each] or each != "known"
    ]
    return ", ".join(counts) + (f", in {', '.join(dtypes)}" if dtypes else "")


def unchecked_line(result: PortResult) -> str:
    """What was skipped, less the operations and the error codes that nobody would expect."""
    skips = [reason for reason, _ in result.skips.most_common()]
    undeclared = [each.split()[0] for each in skips if each.endswith(" not declared")]
    features = [
        each
        for each in undeclared
        if each not in OPS and not (result.called and each == "validation")
    ]
    missing = [each.split()[1] for each in skips if each.endswith(" parameter")]
    said = [f"{', '.join(features)} (not declared)"] if features else []
    said += [f"{', '.join(missing)} (no parameter)"] if missing else []
    said += [
        f"{n:,} {'case' if n == 1 else 'cases'}: {r}"
        for r, n in result.skips.most_common()
        if not r.endswith((" not declared", " parameter"))
    ]
    said += ["all that follows the first failure (-x)"] if result.is_cut_short else []
    return printable(f"not checked: {'; '.join(said)}") if said else ""


def called_line(result: PortResult) -> str:
    """How a function was called, as in `called with torch input of rank 1, 2; logits as x`."""
    if not (called := result.called):
        return ""
    ranks = ", ".join(map(str, called.ranks))
    pairs = called.parameters.items()
    given = ", ".join(
        name if name.split()[0] == setting else f"{setting} as {name}" for setting, name in pairs
    )
    how = f"as {called.attention} attention" if called.attention else f"of rank {ranks}"
    gradient = f"; gradient {called.gradient}" if called.gradient else ""
    return printable(f"called with {called.array} input {how}; {given}{gradient}")


def accuracy(result: PortResult) -> list[list[str]]:
    """A heading row, then the worst errors of each operation and dtype."""
    table = [["worst error", "ulps", "at", "of the bound", "at"]]
    for key in product(OPS, DTYPE_NAMES):
        if worst := result.worst.get(key):
            far, near = (
                "/".join(CaseId.parse(each)[1:3]) for each in (worst.ulps_case, worst.share_case)
            )
            table.append([" ".join(key), f"{worst.ulps:.3g}", far, f"{worst.share:.3g}", near])
    return table if table[1:] else []
