"""The error bounds of spec/bounds.md, written once for Arb's balls and for the screen's floats."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from logitcheck.dtypes import DTYPES, Dtype, Flags, Floats
from logitcheck.names import Grade, Op

# An array with a value for each candidate, or a value for each row, in either arithmetic.
Real = Any


class Terms(Protocol):
    """The exact quantities of a row, or of many, and the few operations that bounds need."""

    dtype: Dtype
    temperature: float
    count: Any  # n, without the masked
    distance: Real  # |d_i|
    level: Real  # |m|/T
    p: Real
    log_total: Real

    @property
    def surprise(self) -> Real:
        """|log p_i|."""

    @property
    def reach(self) -> Real:
        """(|z_i| + |m|)/T, and 0 where z_i = m."""

    def every(self, values: Real) -> Real:
        """The sum over all candidates."""

    def others(self, values: Real) -> Real:
        """The sum over all candidates but the top one."""

    def grow(self, exponents: Real) -> Real:
        """p_i·expm1(exponent_i), also where p_i underflows."""

    def least(self, first: Real, second: Real) -> Real: ...

    def log1p(self, value: Real) -> Real: ...


def divides_exactly(temperature: float) -> bool:
    return math.frexp(temperature)[0] == 0.5


@dataclass(frozen=True)
class Bounds:
    """BND-3, under the spec's names."""

    row: Terms
    grade: Grade

    @property
    def out(self) -> float:
        return self.row.dtype.out

    @property
    def acc(self) -> float:
        return min(self.out, 2.0**-24)

    @property
    def u(self) -> float:
        return self.out if self.grade == "stable" else self.acc

    @cached_property
    def levels(self) -> Real:
        """⌈log₂ n⌉, in integers: a library's log2 could change a stored byte between platforms."""
        return np.frexp(self.row.count - 1)[1]

    @cached_property
    def depth(self) -> Real:
        return np.minimum(self.row.count, self.levels + 18) * self.acc

    @property
    def floor(self) -> float:
        dtype = self.row.dtype
        may_flush = self.grade == "stable" and dtype.name != "float16"
        return 2 * (dtype.tiny if may_flush else dtype.subnormal)

    @property
    def lost(self) -> Real:
        summing = min(self.row.dtype.subnormal, DTYPES["float32"].subnormal)
        return 0.0 if self.grade == "stable" else self.row.count * summing

    @cached_property
    def a(self) -> Real:
        a = self.row.distance * (4 * self.u)
        if self.grade == "stable" and not divides_exactly(self.row.temperature):
            a = a + self.row.reach * (2 * self.u)
        return a

    @cached_property
    def absorbed(self) -> Real:
        """What a running sum of the probabilities can lose."""
        return self.row.others(self.row.least(self.row.p, self.acc))

    @cached_property
    def s(self) -> Real:
        row, rounding = self.row, 4 * self.u + self.depth
        if self.grade == "strict":
            return row.others(row.p * (self.a + rounding))
        return row.log1p(row.others(row.grow(self.a))) + 2 * self.absorbed + rounding

    def x(self, extra: float = 0.0) -> Real:
        return self.a + (self.s + (self.depth + 6 * self.u + extra))

    def e(self, x: Real) -> Real:
        return self.row.least(self.row.grow(x), 1.0)

    def of(self, op: Op, size: Real) -> Real:
        """BND-4, where `size` is |y|. cross_entropy gets a bound for each possible target."""
        row, u = self.row, self.u
        stored = size * self.out + self.floor
        if op in ("softmax", "filter"):
            return self.e(self.x(6 * u if op == "filter" else 0.0)) + stored
        if op == "entropy":
            return row.least(self._entropy(size) + stored + self.lost, self.levels + 1.0)
        logarithm = self.s + row.log_total * (4 * u) + self.lost
        if op == "logsumexp":
            return logarithm + row.level * (2 * u) + stored
        return self.a + logarithm + stored

    def _entropy(self, entropy: Real) -> Real:
        row, x = self.row, self.x()
        g = self.e(x) + row.least(row.p * 2, self.floor)
        r = self.s
        if self.grade == "stable":
            absorbed = row.others(row.least(row.p * row.surprise, entropy * self.acc))
            r = row.every(g * (x + 1)) + 2 * absorbed
        return row.every(g * row.surprise) + entropy * (self.depth + 8 * self.u) + r

    @cached_property
    def delta(self) -> Real:
        """BND-6: how far a cumulative mass can be off."""
        return self.row.every(self.of("softmax", self.row.p)) + self.absorbed + 2 * self.out


def probability_range(dtype: Dtype) -> tuple[float, float]:
    """BND-1: what a probability's interval is cut to."""
    return 0.0, 1 + 4 * dtype.out


def masked_result(op: Op) -> float:
    """MASK-1: the one accepted answer for a masked entry. MASK-2 for logsumexp."""
    return {"log_softmax": -math.inf, "logsumexp": -math.inf, "cross_entropy": math.inf}.get(op, 0)


def strict_only(dtype: Dtype, rows: Floats, temperature: float) -> Flags:
    """BND-2: which valid rows are not sent at `stable`."""
    coldest, hottest = 4 * dtype.tiny / dtype.out, 1 / dtype.tiny
    if dtype.name != "float16" and not coldest <= temperature <= hottest:
        return np.ones(len(rows), dtype=bool)
    if -dtype.largest / 2 < rows.min() and rows.max() < dtype.largest / 2:
        return np.zeros(len(rows), dtype=bool)
    lowest = rows.min(axis=1, where=rows > -np.inf, initial=np.inf)
    with np.errstate(over="ignore"):
        return np.isneginf(dtype.round(lowest - rows.max(axis=1)))
