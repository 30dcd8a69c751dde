"""BND-12: a bound from the formula itself, by one rule for a product and one for a sum."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any
from weakref import proxy

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.precision import DTYPES
from logitcheck.model.requests import Request

from .bounds import Bounds, Quantities, Real, Role, floor
from .formula import Formula
from .reductions import as_float

Value = Callable[[Quantities], Real]
# How far each log p_i may be off, if a backward pass reads it from what the forward one stored.
Stored = Callable[[Bounds], Real]


def composed(value: Value, stored: Stored | None = None) -> Formula:
    return Formula(value, partial(composed_bound, value, stored=stored))


def gradient(
    pulled: Value,
    stored: Stored = lambda b: b.row.surprise * b.out,
    carried: Callable[[Quantities, Real], Real] | None = None,
) -> Formula:
    """`pulled` is the gradient with respect to z/T. For the sieve, `carried` takes how far each
    p_i may be off, and gives no more than the rules below make of that."""

    def scaled(row: Quantities, values: Real) -> Real:
        t = row.request["temperature"]
        return values if t == 1 else values * row.constant(1 / Fraction(t), "factor")

    def least(b: Bounds, size: Real) -> Real:
        assert carried
        return scaled(b.row, carried(b.row, b.e(b.x(stored(b))))) + least_rounded(b, size)

    formula = composed(lambda row: scaled(row, pulled(row)), stored)
    return replace(formula, is_sieved=True, least=least) if carried else formula


def _roundings(b: Bounds) -> float:
    return 4 * b.u + 2 * b.out * (b.grade == "accurate")


def least_rounded(b: Bounds, size: Real) -> Real:
    """For the sieve: what the last steps cost a result of this size, if its terms do not cancel."""
    across = 2 * b.across if b.row.request.shares else 0.0
    return size * (_roundings(b) + across + b.out) + b.floor


def composed_bound(value: Value, b: Bounds, size: Real, stored: Stored | None = None) -> Real:
    is_backward = stored is not None and b.grade != "strict"
    row: Any = _RoughRow(b, stored(b) if stored and is_backward else None)
    result = value(row)
    bound = result.error + (result.size + result.error) * _roundings(b) + b.stored(size)
    return bound + row.left_on_the_peak(result) if is_backward else bound


def factors(request: Request) -> list[Any]:
    """What multiplies a whole row, in whatever order an implementation likes."""
    found: list[Any] = [as_float(request.shares.loss)] if request.shares else []
    if request.operation.forward:
        found += [1 / request["temperature"], _largest(request.rows("upstream"))]
    return found


def _largest(values: Floats) -> Any:
    return np.abs(values).max(axis=1, keepdims=True)


def _below_1(factor: Any) -> Any:
    return np.where(factor == 0, 1, np.minimum(factor, 1))


@dataclass(frozen=True)
class _Rough:
    """A value that an implementation computes, the size of its terms, and how far it may be off."""

    row: "_RoughRow"
    value: Real
    size: Real
    error: Real
    shrunk: Any = 1.0  # the product of the factors below 1 that it has been multiplied by

    def __neg__(self) -> "_Rough":
        return replace(self, value=-self.value)

    def __add__(self, other: "_Rough") -> "_Rough":
        size, shrunk = self.size + other.size, np.maximum(self.shrunk, other.shrunk)
        error = self.error + other.error + size * self.row.b.u
        return _Rough(self.row, self.value + other.value, size, error, shrunk)

    def __sub__(self, other: "_Rough") -> "_Rough":
        return self + -other

    def __mul__(self, other: "_Rough") -> "_Rough":
        size, shrunk = self.size * other.size, self.shrunk * other.shrunk
        error = self.error * (other.size + other.error) + other.error * self.size
        error = error + size * self.row.b.u + self.row.underflow(size, shrunk)
        return _Rough(self.row, self.value * other.value, size, error, shrunk)


class _RoughRow:
    """The `Quantities` of a row, each with its bound."""

    def __init__(self, b: Bounds, stored: Real | None) -> None:
        self.b, self._row, self.request, self._stored = b, b.row, b.row.request, stored
        self._slips = iter(b.other_slips)
        self._itself: _RoughRow = proxy(self)  # a cycle would keep each block in memory
        # Above `stable` only a backward pass stores anything in 16 bits on the way.
        is_wide = b.grade != "stable" and stored is None
        self._floor = min(b.floor, floor(DTYPES["float32"], b.grade)) if is_wide else b.floor
        self._shrunk = np.maximum(math.prod(map(_below_1, factors(self.request))), 2.0**-800)

    def _of(
        self, value: Real, relative: Any = 0.0, absolute: Real = 0.0, shrunk: Any = 1.0
    ) -> _Rough:
        size = abs(value)
        return _Rough(self._itself, value, size, size * relative + absolute, shrunk)

    def underflow(self, size: Real, shrunk: Any = 1.0) -> Real:
        """Code may apply the factors that are still to come first, and then more underflows."""
        least = self._floor * np.maximum(shrunk / self._shrunk, 1)
        return self._row.least(size * 2, self._row.of_rows(least))

    @cached_property
    def p(self) -> _Rough:
        b, row, extra = self.b, self._row, 0.0
        if self._stored is not None:  # from the forward result, or from a logsumexp in float32
            extra = (abs(row.level) + row.log_total) * (2 * b.acc) + self._stored
        # The weight and then the quotient can each round up to twice itself.
        return _Rough(self._itself, row.p, row.p, b.e(b.x(extra)) + self.underflow(row.p * 1.5))

    @cached_property
    def surprise(self) -> _Rough:
        return self._of(self._row.surprise, self.b.u, self.b.a + self.b.log_total)

    @property
    def log_total(self) -> _Rough:
        return self._of(self._row.log_total, 0.0, self.b.log_total)

    @property
    def level(self) -> _Rough:
        relative = (10 if self.request.is_on("softcap") else 2) * self.b.u
        return self._of(self._row.level, relative, self.b.cap)

    @property
    def tanh(self) -> _Rough:
        return self._of(self._row.tanh, 8 * self.b.u, 4 * self.b.acc)

    def constant(self, number: Fraction | float, role: Role = None) -> _Rough:
        """A share also pays for the sums over the rows: that of the losses, and its own divisor."""
        value, shrunk = self._row.constant(number), _below_1(as_float(number)) if role else 1.0
        relative = 2 * self.b.u + (2 * self.b.across if role == "share" else 0)
        return self._of(value, relative, self.underflow(value, shrunk), shrunk)

    def given(self, name: str) -> _Rough:
        shrunk = _below_1(_largest(self.request.rows(name))) if name == "upstream" else 1.0
        return self._of(self._row.given(name), shrunk=shrunk)

    def log(self, name: str) -> _Rough:
        return self._of(self._row.log(name), 4 * self.b.u)

    def every(self, values: _Rough) -> _Rough:
        row = self._row
        total, terms = row.every(values.value), row.every(values.size)
        error = self._summing(values.size, terms, abs(total), next(self._slips, 0.0))
        return self._of(total, self.b.u, row.every(values.error) + error, values.shrunk)

    def _summing(self, sizes: Real, terms: Real, total: Real, slip: Any) -> Real:
        b, row = self.b, self._row
        if b.grade == "strict":
            return terms * b.depth
        worst = row.every(row.least(sizes, terms * b.acc)) * 2
        if b.grade == "accurate":  # terms of mixed signs leave the running sums small
            worst = row.least(
                worst, (total * np.sqrt(row.count) + terms) * (2 * b.acc) + terms * (2 * slip)
            )
        return terms * b.depth + worst

    def left_on_the_peak(self, result: _Rough) -> Real:
        """Differentiating through the maximum adds a sum to it that is 0 but for rounding."""
        b, row = self.b, self._row
        terms = row.every(result.size)
        left = (terms * (8 * b.u) + self._summing(result.size, terms, terms, b.slip)) * 2
        if b.grade == "stable":
            return row.is_peak * left
        return row.least(row.is_top + row.is_peak / row.every(row.is_peak), 1.0) * left
