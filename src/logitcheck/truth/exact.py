"""One row in ball arithmetic: its correctly rounded result and its accepted intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb

from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request

from .bounds import Bounds, Real, Role, of_total, probability_range
from .formula import widened
from .lanes import slips
from .operations import FORMULAS
from .rounding import Ball, interval, nearest, prove

# A gap is a ratio of doubles, so it lies on a rounding midpoint or over 2^-4400 from it. Any
# weight below that only breaks the tie, so a larger stand-in rounds every result the same way,
# and keeps the precision finite when the true weight is exp(-1e300). This one still vanishes when
# a gradient multiplies it by five doubles.
_DEEPEST_GAP = -5000

_least = np.frompyfunc(lambda first, second: first.min(second), 2, 1)


def _balls(values: Sequence[Ball]) -> Real:
    return np.fromiter(values, dtype=object, count=len(values))


@dataclass(frozen=True)
class Groups:
    """A row's unmasked candidates, with those whose inputs are all equal taken together."""

    logits: Floats  # the largest first
    repeats: Indexes
    # Each group's value of a setting. That of an index is 1 for the candidate that it names.
    settings: dict[str, Any] = field(default_factory=dict)

    def first(self, count: int) -> "Groups":
        """The largest so many candidates."""
        ends = self.repeats.cumsum()
        stop = int(np.searchsorted(ends, count)) + 1
        repeats = np.diff(np.minimum(ends[:stop], count), prepend=0)
        return Groups(self.logits[:stop], repeats, {n: v[:stop] for n, v in self.settings.items()})


def grouped(row: Request) -> tuple[Groups, Indexes]:
    """Also gives the group of each candidate. The masked have the number after the last."""
    keys = {name: row.array(name) for name, per in row.arrays.items() if per != "row"}
    if row.is_on("target"):
        keys["target"] = (np.arange(row.size) == row["target"]).astype(float)
    logits = keys.pop("logits")
    if row.operation.forward:
        keys["top"] = (np.arange(row.size) == logits.argmax()).astype(float)
    ranking = np.lexsort((*keys.values(), -logits)) if keys else np.argsort(-logits)
    ranking = ranking[: np.count_nonzero(logits > -np.inf)]
    opens = np.arange(len(ranking)) == 0
    for ranked in (each[ranking] for each in (logits, *keys.values())):
        opens[1:] |= ranked[1:] != ranked[:-1]
    firsts = ranking[opens]
    places = np.full(len(logits), len(firsts))
    places[ranking] = opens.cumsum() - 1
    settings = {name: values[firsts] for name, values in keys.items()}
    return Groups(logits[firsts], np.bincount(places)[: len(firsts)], settings), places


class ExactRow:
    """Each array has one ball for each group."""

    def __init__(self, groups: Groups, request: Request) -> None:
        self.request, self.dtype, self._groups = request, request.dtype, groups
        self.temperature = temperature = request["temperature"]
        self.count = int(groups.repeats.sum())
        self._repeats = groups.repeats.astype(object)
        self._others = self._repeats.copy()
        self._others[0] -= 1
        self._logits = _balls([arb(logit) for logit in groups.logits.tolist()])
        self.is_peak = _balls([arb(int(each)) for each in groups.logits == groups.logits[0]])
        if cap := request["softcap"]:
            self.tanh = np.tanh(self._logits / cap)
            self._logits = self.tanh * cap
        self.level = self._logits[0] / temperature
        self.distance = (self._logits[0] - self._logits) / temperature
        weights = _balls([(-distance).max(_DEEPEST_GAP).exp() for distance in self.distance])
        rest = self.others(weights)
        self.p = weights / (rest + 1)
        self.log_total = rest.log1p()

    @cached_property
    def surprise(self) -> Real:
        return self.distance + self.log_total

    @property
    def reach(self) -> Real:
        return (abs(self._logits) / self.temperature + abs(self.level)) * (1 - self.is_peak)

    @property
    def blur(self) -> Real:
        own = self.given("blur")
        return (own + own[0]) * (np.arange(len(own)) > 0).astype(object) / self.temperature

    @property
    def is_top(self) -> Real:
        return self.given("top")

    def constant(self, number: Fraction | float, role: Role = None) -> Real:
        numerator, denominator = number.as_integer_ratio()
        return arb(numerator) / denominator

    def of_rows(self, values: Floats) -> Real:
        return arb(values.item())

    def given(self, name: str) -> Real:
        if name not in self._groups.settings:
            return self.of_rows(self.request.array(name))
        return _balls([arb(value) for value in self._groups.settings[name].tolist()])

    def log(self, name: str) -> Real:
        return _balls([arb(value or 1).log() for value in self._groups.settings[name].tolist()])

    def at(self, name: str, values: Real) -> Real:
        return values[self._groups.settings[name].argmax()]

    def every(self, values: Real) -> Real:
        return values.dot(self._repeats)

    def others(self, values: Real) -> Real:
        return values.dot(self._others)

    def grow(self, exponents: Real) -> Real:
        return np.exp(exponents - self.surprise) * -np.expm1(-exponents)

    def least(self, first: Real, second: Real) -> Real:
        return _least(first, second)

    exp, log1p = staticmethod(np.exp), staticmethod(np.log1p)


def solve(row: Request, standards: Sequence[Standard], at: Indexes | slice = slice(None)) -> Floats:
    """A table whose lines are the result, then the low and high ends of each standard.

    It has a column for each element of the result, or for each index in `at`.
    """
    formula, whole_row = FORMULAS[row.op], row.operation.result == "row"
    groups, places = grouped(row)
    places = np.zeros(1, np.intp) if whole_row else places[at]
    decided = formula.decided(row)[0, at]
    needed = places[np.isnan(decided)]
    table = np.zeros((1 + 2 * len(standards), len(groups.logits) + 1))

    def fill() -> None:
        results, bounds = _worked(row, groups, standards)
        if whole_row:
            results, bounds = [results], [[bound] for bound in bounds]
        for place in np.bincount(needed).nonzero()[0].tolist():
            own = [bound[place] for bound in bounds]
            table[:, place] = _column(row, results[place], own, standards)

    if len(needed):
        prove(fill)
    table = np.where(np.isnan(decided), table.take(places, axis=1), _points(decided, standards))
    if formula.is_probability:
        table = table.clip(*probability_range(row.dtype, standards[0]))
    return table


def solve_total(parts: Iterable[Request], standards: Sequence[Standard]) -> Floats:
    """The same table for a reduction, from all its rows. It has one column."""
    rows: list[tuple[Request, int]] = []
    for part in parts:
        decided = FORMULAS[part.op].decided(part)[:, 0]
        if np.isinf(decided).any():
            return _points(np.array([np.inf]), standards)
        firsts, counts = np.unique(twins(part)[np.isnan(decided)], return_counts=True)
        rows += zip(map(part.take, firsts.tolist()), counts.tolist(), strict=True)
    if not rows:
        return _points(np.zeros(1), standards)

    def add() -> list[float]:
        total, sums = arb(0), [arb(0)] * len(standards)
        for row, count in rows:
            value, bounds = _worked(row, grouped(row)[0], standards)
            total += value * count
            sums = [so_far + bound * count for so_far, bound in zip(sums, bounds, strict=True)]
        dtype, pairs = rows[0][0].dtype, zip(sums, standards, strict=True)
        bounds = [of_total(each, abs(total), dtype, standard.grade) for each, standard in pairs]
        return _column(rows[0][0], total, bounds, standards)

    return np.array(prove(add))[:, None]


def twins(request: Request) -> Indexes:
    """For each row, the first that has the same inputs. An array of many rows repeats most."""
    inputs = np.hstack(
        [request.rows(name) for name, per in request.arrays.items() if per != "class"]
    )
    firsts: dict[bytes, int] = {}
    return np.array([firsts.setdefault(row.tobytes(), index) for index, row in enumerate(inputs)])


def _worked(row: Request, groups: Groups, standards: Sequence[Standard]) -> tuple[Real, list[Real]]:
    formula, exact = FORMULAS[row.op], ExactRow(groups, row)
    w = slips(row).ravel().tolist() if any(s.grade == "accurate" for s in standards) else [0.0]
    results = formula.value(exact)
    return results, [formula.bound(Bounds(exact, s.grade, w), abs(results)) for s in standards]


def _column(
    row: Request, value: Ball, bounds: list[Ball], standards: Sequence[Standard]
) -> list[float]:
    column = [nearest(value, row.dtype)]
    for bound, standard in zip(bounds, standards, strict=True):
        column += interval(value, widened(bound, abs(value), standard), row.dtype)
    return column


def _points(values: Floats, standards: Sequence[Standard]) -> Floats:
    return np.array([values, *(values + way * s.atol for s in standards for way in (-1, 1))])
