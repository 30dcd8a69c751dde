"""One row in ball arithmetic: its correctly rounded result and its accepted intervals."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from flint import arb, ctx

from logitcheck.dtypes import Dtype, Floats, Indexes
from logitcheck.names import Grade, Op

from .bounds import Bounds, Real, masked_result, probability_range
from .rounding import Ball, Unproved, interval, nearest

Proved = TypeVar("Proved")

_PRECISIONS = (192, 768, 6144, 24576)
_precision_lock = threading.RLock()  # Arb's precision is global, and ports are judged in threads

# A gap is a ratio of doubles, so it lies on a rounding midpoint or over 2^-4400 from it. Any
# weight below that only breaks the tie, so a larger stand-in rounds every result the same way,
# and keeps the precision finite when the true weight is exp(-1e300).
_DEEPEST_GAP = -3200

_least = np.frompyfunc(lambda first, second: first.min(second), 2, 1)


def prove(compute: Callable[[], Proved]) -> Proved:
    """Run `compute` at rising precision until all that it rounds is certain."""
    with _precision_lock:
        for bits in _PRECISIONS:
            try:
                with ctx.workprec(bits):
                    return compute()
            except Unproved:
                continue
    raise ArithmeticError(f"{_PRECISIONS[-1]} bits did not settle the rounding")


def _balls(values: Sequence[Ball]) -> Real:
    return np.fromiter(values, dtype=object, count=len(values))


class ExactRow:
    """A row as its distinct finite logits, largest first, and how often each occurs."""

    def __init__(self, logits: Floats, repeats: Indexes, temperature: float, dtype: Dtype) -> None:
        self.dtype, self.temperature = dtype, temperature
        self.count = int(repeats.sum())
        self._repeats = repeats.astype(object)
        self._others = self._repeats.copy()
        self._others[0] -= 1
        self._logits = _balls([arb(logit) for logit in logits.tolist()])
        self.level = abs(self._logits[0]) / temperature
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
        reach = abs(self._logits) / self.temperature + self.level
        reach[0] = arb(0)
        return reach

    def every(self, values: Real) -> Real:
        return values.dot(self._repeats)

    def others(self, values: Real) -> Real:
        return values.dot(self._others)

    def grow(self, exponents: Real) -> Real:
        return np.exp(exponents - self.surprise) * -np.expm1(-exponents)

    def least(self, first: Real, second: Real) -> Real:
        return _least(first, second)

    def log1p(self, value: Real) -> Real:
        return value.log1p()

    def result(self, op: Op) -> Real:
        """For each distinct logit, or for the row."""
        if op == "logsumexp":
            return self._logits[0] / self.temperature + self.log_total
        if op == "entropy":
            return self.every(self.p * self.surprise)
        if op == "log_softmax":
            return -self.surprise
        return self.surprise if op == "cross_entropy" else self.p


def distinct(row: Floats) -> tuple[Floats, Indexes]:
    """The unmasked logits, largest first, and how often each occurs."""
    logits, repeats = np.unique(row[row > -np.inf], return_counts=True)
    return logits[::-1], repeats[::-1]


def solve(
    op: Op,
    dtype: Dtype,
    row: Floats,
    temperature: float,
    grades: Sequence[Grade],
    at: Indexes | None = None,
) -> Floats:
    """A table whose lines are the result, then the low and high ends of each grade.

    It has a column for each index in `at`, or for all. logsumexp and entropy have one column.
    """
    logits, repeats = distinct(row)
    whole_row = op in ("logsumexp", "entropy")
    asked = row.max(keepdims=True) if whole_row else row if at is None else row[at]
    # A masked logit sorts after every distinct one, into a column of its own.
    places = np.searchsorted(-logits, -asked)
    table = np.full((1 + 2 * len(grades), len(logits) + 1), masked_result(op), dtype=np.float64)

    def fill() -> None:
        exact = ExactRow(logits, repeats, temperature, dtype)
        results = exact.result(op)
        bounds = [Bounds(exact, grade).of(op, abs(results)) for grade in grades]
        if whole_row:
            results, bounds = [results], [[bound] for bound in bounds]
        for place in np.bincount(places)[: len(logits)].nonzero()[0].tolist():
            column = [nearest(results[place], dtype)]
            for bound in bounds:
                column += interval(results[place], bound[place], dtype)
            table[:, place] = column

    if len(logits):
        prove(fill)
    if op in ("softmax", "filter"):
        table = table.clip(*probability_range(dtype))
    return table.take(places, axis=1)
