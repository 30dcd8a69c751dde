"""What every report shows: a table of ports by operation, and failures grouped by cause."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from logitcheck.model.clauses import titles
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import OPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.reports.text import printable, printable_lines
from logitcheck.verdicts.results import STATUSES, Failure, PortResult, Status


@dataclass(frozen=True)
class Group:
    cause: str | None
    failures: list[Failure]  # the smallest first

    @property
    def explanation(self) -> str:
        return explanation(self.cause)


def explanation(cause: str | None) -> str:
    from logitcheck.causes import CAUSES

    return CAUSES[cause].explanation if cause else ""


def groups(result: PortResult) -> list[Group]:
    """The cause that explains most comes first. Failures with no cause follow, by clause."""
    members = defaultdict(list)
    for failure in result.failures:
        if not failure.known:
            members[failure.cause, None if failure.cause else failure.clauses[0]].append(failure)
    for failures in members.values():
        failures.sort(key=lambda each: (not each.inputs, each.size, len(each.inputs)))
    found = [Group(cause, failures) for (cause, _), failures in members.items()]
    return sorted(found, key=lambda group: (group.cause is None, -len(group.failures)))


def clause_of(failure: Failure) -> str:
    return f"{failure.clauses[0]}: {titles()[failure.clauses[0]]}"


def describe(failure: Failure, *, with_output: bool = True) -> list[str]:
    """The lines between a failure's heading and its replay."""
    lines = [printable(line) for line in (failure.inputs, failure.detail) if line]
    if failure.output and with_output:
        lines += [f"| {line}" for line in printable_lines(failure.output)[-15:]]
    if failure.cause:
        lines.append(f"likely cause: {explanation(failure.cause)}")
    return lines


def cell(counts: Counter[Status] | None) -> str:
    if not counts or counts.total() == counts["skipped"]:
        return "-"
    ran = counts.total() - counts["skipped"]
    return f"{'FAIL ' * bool(counts['failed'])}{counts['passed']}/{ran}"


def verdict_of(result: PortResult) -> str:
    is_known = result.failures and not result.exit_status
    verdict = "known failures only" if is_known else result.verdict
    return ", ".join([verdict, *result.standard.qualifiers()])


def overview(results: Sequence[PortResult]) -> list[list[str]]:
    """A heading row, then each port's passed/run for each operation that some port ran."""
    tallies = [result.tally("op") for result in results]
    ops = [op for op in OPS if any(cell(tally.get(op)) != "-" for tally in tallies)]
    table = [["port", "grade", *ops, "verdict"]]
    for result, tally in zip(results, tallies, strict=True):
        cells = [cell(tally.get(op)) for op in ops]
        table.append([printable(result.name), result.grade, *cells, verdict_of(result)])
    return table


def totals_line(result: PortResult) -> str:
    totals = result.totals
    counts = [f"{totals[each]:,} {each}" for each in STATUSES if totals[each] or each != "known"]
    skips = result.skips
    undeclared = {op: skips.pop(key) for op in OPS if (key := f"{op} not declared") in skips}
    if undeclared:
        named = ", ".join(undeclared) if len(undeclared) <= 3 else f"{len(undeclared)} operations"
        skips[f"{named} not declared"] = sum(undeclared.values())
    reasons = "; ".join(f"{reason}: {n:,}" for reason, n in skips.most_common())
    return printable(", ".join(counts) + f" ({reasons})" * bool(reasons))


def called_line(result: PortResult) -> str:
    """How a function was called, as in `called with torch input of rank 1, 2; logits as x`."""
    if not (called := result.called):
        return ""
    ranks = ", ".join(map(str, called.ranks))
    given = ", ".join(f"{setting} as {name}" for setting, name in called.parameters.items())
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
