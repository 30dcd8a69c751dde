"""One row in ball arithmetic: its correctly rounded result and its accepted intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb

from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.precision import Dtype, Standard
from logitcheck.model.requests import Request

from .bounds import Bounds, Real, probability_range
from .lanes import slip
from .operations import FORMULAS
from .rounding import Ball, interval, nearest, prove

# A gap is a ratio of doubles, so it lies on a rounding midpoint or over 2^-4400 from it. Any
# weight below that only breaks the tie, so a larger stand-in rounds every result the same way,
# and keeps the precision finite when the true weight is exp(-1e300).
_DEEPEST_GAP = -3200

_least = np.frompyfunc(lambda first, second: first.min(second), 2, 1)


def _balls(values: Sequence[Ball]) -> Real:
    return np.fromiter(values, dtype=object, count=len(values))


@dataclass(frozen=True)
class Groups:
    """A row's unmasked candidates, with those whose inputs are all equal taken together."""

    logits: Floats  # the largest first
    repeats: Indexes
    # For a setting of each candidate, each group's value. For an index, the group that it names.
    settings: dict[str, Any] = field(default_factory=dict)


def grouped(row: Request) -> tuple[Groups, Indexes]:
    """Also gives the group of each candidate. The masked have the number after the last."""
    keys = {name: row.array(name) for name, per in row.arrays.items() if per == "candidate"}
    logits = keys.pop("logits")
    ranking = np.lexsort((*keys.values(), -logits))[: np.count_nonzero(logits > -np.inf)]
    opens = np.arange(len(ranking)) == 0
    for ranked in (each[ranking] for each in (logits, *keys.values())):
        opens[1:] |= ranked[1:] != ranked[:-1]
    firsts = ranking[opens]
    places = np.full(len(logits), len(firsts))
    places[ranking] = opens.cumsum() - 1
    settings = {name: values[firsts] for name, values in keys.items()}
    settings |= {name: places[row[name]] for name, per in row.arrays.items() if per == "row"}
    return Groups(logits[firsts], np.bincount(places)[: len(firsts)], settings), places


class ExactRow:
    """Each array has one ball for each group."""

    def __init__(self, groups: Groups, temperature: float, dtype: Dtype) -> None:
        self.dtype, self.temperature, self._groups = dtype, temperature, groups
        self.count = int(groups.repeats.sum())
        self._repeats = groups.repeats.astype(object)
        self._others = self._repeats.copy()
        self._others[0] -= 1
        self._logits = _balls([arb(logit) for logit in groups.logits.tolist()])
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
        reach = abs(self._logits) / self.temperature + abs(self.level)
        reach[self._groups.logits == self._groups.logits[0]] = arb(0)
        return reach

    def given(self, name: str) -> Real:
        return _balls([arb(value) for value in self._groups.settings[name].tolist()])

    def at(self, name: str, values: Real) -> Real:
        return values[self._groups.settings[name]]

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
    needed = places[~formula.decided_by_masks(row)[0, at]]
    table = np.full((1 + 2 * len(standards), len(groups.logits) + 1), formula.masked)
    table[1::2] -= [[each.atol] for each in standards]
    table[2::2] += [[each.atol] for each in standards]
    w = slip(row).item() if len(needed) and any(s.grade == "accurate" for s in standards) else 0.0

    def fill() -> None:
        exact = ExactRow(groups, row["temperature"], row.dtype)
        results = formula.value(exact)
        bounds = [formula.allowed(Bounds(exact, s.grade, w), abs(results), s) for s in standards]
        if whole_row:
            results, bounds = [results], [[bound] for bound in bounds]
        for place in np.bincount(needed).nonzero()[0].tolist():
            column = [nearest(results[place], row.dtype)]
            for bound in bounds:
                column += interval(results[place], bound[place], row.dtype)
            table[:, place] = column

    if len(needed):
        prove(fill)
    if formula.is_probability:
        table = table.clip(*probability_range(row.dtype, standards[0]))
    return table.take(places, axis=1)
