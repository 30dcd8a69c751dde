"""A batch is the unit of work: one stored case, or many rows that the screen will judge."""

from dataclasses import dataclass

from msgspec import Struct

from .arrays import Values
from .ids import Ids, RowIds
from .precision import Grade
from .requests import Request

# How a function gets a case's arrays (VEC-1): all as views, the upstream alone, or in another way.
VIEWS = ("transposed", "sliced", "strided", "broadcast")
UPSTREAM_VIEWS = tuple(f"upstream-{view}" for view in VIEWS)
LAYOUTS = (*VIEWS, *UPSTREAM_VIEWS, "tracked", "interleaved", "causal")


class Interval(Struct, frozen=True, gc=False):
    low: Values
    high: Values


class Range(Struct, frozen=True, gc=False):
    start: int
    stop: int
    low: int
    high: int


class Expect(Struct, frozen=True, gc=False):
    """One of the forms of VEC-2."""

    error: str | None = None
    result: Values = None
    stable: Interval | None = None
    strict: Interval | None = None
    outcomes: "tuple[Expect, ...]" = ()
    counts: Interval | None = None
    ranges: tuple[Range, ...] = ()
    kept: tuple[tuple[int, int], ...] = ()  # spans, with both ends, of how many may be kept
    rows: "tuple[Expect, ...]" = ()

    def interval(self, grade: Grade) -> Interval:
        interval: Interval = getattr(self, grade)
        return interval


class Stored(Struct, frozen=True, kw_only=True, gc=False):
    """A case as a vector file holds it, with the answers that it accepts."""

    id: str
    clauses: tuple[str, ...]
    note: str
    strict_only: bool = False
    layout: str = ""  # one of LAYOUTS
    request: Request
    expect: Expect

    @property
    def ids(self) -> Ids:
        return (self.id,)

    @property
    def error(self) -> str | None:
        return self.expect.error

    def request_at(self, index: int) -> Request:
        return self.request

    def part(self, which: slice | list[int]) -> "Stored":
        return self


@dataclass(frozen=True)
class Screened:
    """Valid rows of one kind, each a case. Their truth is computed when the answers arrive."""

    ids: RowIds
    note: str
    strict_only: bool
    request: Request  # for all the rows at once
    # If a selector chose these from a larger block: that block, and their places in it.
    among: tuple[Request, list[int]] | None = None
    error, layout = None, ""

    @property
    def clauses(self) -> tuple[str, ...]:
        return (self.request.operation.clause,)

    def request_at(self, index: int) -> Request:
        return self.request.take(index)

    def part(self, which: slice | list[int]) -> "Screened":
        return Screened(self.ids.part(which), self.note, self.strict_only, self.request.take(which))


@dataclass(frozen=True)
class Matrix:
    """Screened rows as one message. The whole block is sent, so that a replay sees the same."""

    rows: Screened
    layout = ""

    @property
    def ids(self) -> Ids:
        return (self.rows.ids[0],)

    @property
    def request(self) -> Request:
        return self.rows.among[0] if self.rows.among else self.rows.request

    def request_at(self, index: int) -> Request:
        return self.request

    def part(self, which: slice | list[int]) -> "Matrix":
        return self


Batch = Stored | Screened
Parcel = Batch | Matrix  # what is sent: one message for each of its ids
