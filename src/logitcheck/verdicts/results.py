"""What a run found out about one port."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from msgspec import Struct

from logitcheck.model.cases import Batch
from logitcheck.model.ids import Ids
from logitcheck.model.precision import Grade, Standard
from logitcheck.model.requests import Request
from logitcheck.truth.screen import Comparison

from .measures import Worst
from .misses import Kind

Status = Literal["passed", "failed", "known", "skipped"]
STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(slots=True)
class Failure:
    id: str
    op: str
    clauses: tuple[str, ...]  # the first is the one to name
    note: str
    size: int
    detail: str
    kind: Kind
    output: str = ""
    inputs: str = ""
    error: float = math.inf  # as a share of the result's scale, which is at least 1 for a logarithm
    off: float = math.inf  # the same, as it is
    layout: str = ""  # in which a function got the arrays
    request: Request | None = None  # these two are kept for only so many failures
    seen: Comparison | None = None
    block: Request | None = None  # in fuzzing, all the rows that it was sent with
    row: int = 0  # of the request's parts, the one that is seen
    reason: str | None = None  # why it meets only a lower grade
    cause: str | None = None
    is_predicted: bool = False  # whether that fault gives this very answer
    extent: str = ""  # of the failures that it stands for, if it was shrunk from them
    known: bool = False


@dataclass(frozen=True, slots=True)
class Entry:
    """Cases that passed together, or were skipped for one reason."""

    ids: Ids
    op: str
    clauses: tuple[str, ...]
    skip: str = ""
    batch: Batch | None = None  # some of those that passed, to try causes on


class Called(Struct, frozen=True, omit_defaults=True):
    """How a function was called."""

    array: str
    ranks: tuple[int, ...]
    parameters: dict[str, str]  # for the logits and for each setting
    gradient: str = ""  # "checked", or "not checked: " and why; empty if the operation has none
    attention: str = ""  # the layout, if it is a function of q, k and v


@dataclass
class PortResult:
    name: str
    standard: Standard
    replay: Callable[[str], str]  # from an id to the command that runs that case again
    called: Called | None = None
    entries: list[Entry] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # these fail the run
    obstacles: list[str] = field(default_factory=list)  # these prevent a verdict
    unmet: list[str] = field(default_factory=list)  # what was named, and had no judged case
    faults: Counter[Any] = field(default_factory=Counter)  # fitted, with their telling answers
    explanations: dict[str, str] = field(default_factory=dict)  # of each cause
    settle: str = ""  # the command that would clear the obstacles, if options can
    # How many answers used what share of their bound: (op, log2 of length, 4 × log10 of share).
    shares: Counter[tuple[str, int, int]] = field(default_factory=Counter)
    worst: dict[tuple[str, str], Worst] = field(default_factory=dict)  # by operation and dtype
    is_cut_short: bool = False  # by -x, so that the other cases have no entry
    seconds: float = 0  # from starting the port to its last answer

    @property
    def grade(self) -> Grade:
        return self.standard.grade

    @property
    def exit_status(self) -> int:
        if self.problems or not all(failure.known for failure in self.failures):
            return 1
        return 2 if self.obstacles or self.unmet else 0

    @property
    def closest(self) -> tuple[float, str]:
        """The largest share of its bound that an answer used, and its case."""
        return max(worst[2:] for worst in self.worst.values())

    @property
    def verdict(self) -> str:
        return ("conforms", "fails", "unchecked")[self.exit_status]

    def tally(self, by: Literal["op", "clause", "all"] = "all") -> dict[str, Counter[Status]]:
        """Counts of cases. A case counts under each clause that it tests."""
        tallies: dict[str, Counter[Status]] = defaultdict(Counter)

        def count(item: Entry | Failure, status: Status, cases: int) -> None:
            for key in item.clauses if by == "clause" else [item.op if by == "op" else "all"]:
                tallies[key][status] += cases

        for entry in self.entries:
            count(entry, "skipped" if entry.skip else "passed", len(entry.ids))
        for failure in self.failures:
            count(failure, "known" if failure.known else "failed", 1)
        return tallies

    @property
    def totals(self) -> Counter[Status]:
        return self.tally()["all"]

    @property
    def skips(self) -> Counter[str]:
        reasons: Counter[str] = Counter()
        for entry in self.entries:
            if entry.skip:
                reasons[entry.skip] += len(entry.ids)
        return reasons

    def reasons_unchecked(self) -> list[str]:
        unmet = [f"no case was judged for {', '.join(self.unmet)}"] if self.unmet else []
        return self.obstacles + unmet

    def passed_ids(self) -> Iterator[str]:
        return (each for entry in self.entries if not entry.skip for each in entry.ids)


def exit_status(results: Sequence[PortResult]) -> int:
    """A failure outranks a port that could not be checked."""
    statuses = {result.exit_status for result in results}
    return 1 if 1 in statuses else max(statuses, default=2)
