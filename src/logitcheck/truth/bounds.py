"""The error bounds of spec/bounds.md, written once for every arithmetic."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from logitcheck.model.arrays import Flags, Floats
from logitcheck.model.operations import SETTINGS
from logitcheck.model.precision import DTYPES, Dtype, Grade, Standard
from logitcheck.model.requests import Request

from .adjusting import is_adjusted, prepared

# An array with a value for each candidate, or a value for each row, in some arithmetic.
Real = Any
# A factor multiplies the whole row. A share is the factor of a mean or a sum.
Role = Literal["factor", "share"] | None


class Quantities(Protocol):
    """What a result is made from, for one row or for many. They add, subtract and multiply.

    Under a soft cap, they are those of the capped logits.
    """

    request: Request
    level: Real  # m/T
    log_total: Real

    @property
    def distance(self) -> Real:
        """|d_i|."""

    @property
    def p(self) -> Real: ...

    @property
    def surprise(self) -> Real:
        """|log p_i|."""

    @property
    def tanh(self) -> Real:
        """Of z_i over the soft cap."""

    def constant(self, number: Fraction | float, role: Role = None) -> Real: ...

    def given(self, name: str) -> Real:
        """An array among the settings. An index is 1 for its candidate, and 0 for the others."""

    def log(self, name: str) -> Real:
        """Of a setting from 0 to 1, and 0 where that is 0."""

    def at(self, name: str, values: Real) -> Real:
        """The value of the candidate that this setting names."""

    def every(self, values: Real) -> Real:
        """The sum over all unmasked candidates."""

    def exp(self, values: Real) -> Real: ...


class Terms(Quantities, Protocol):
    """What a bound needs as well."""

    dtype: Dtype
    temperature: float
    count: Any  # n, without the masked

    @property
    def reach(self) -> Real:
        """(|z_i| + |m|)/T, and 0 where z_i = m."""

    @property
    def blur(self) -> Real:
        """BND-13: that of candidate i and that of the top one, over T, or 0 if they are alike."""

    @property
    def is_peak(self) -> Real:
        """1 where z_i = m, and else 0."""

    @property
    def is_top(self) -> Real:
        """1 for the first of those."""

    def of_rows(self, values: Floats) -> Real:
        """A number for each row."""

    def others(self, values: Real) -> Real:
        """The sum over all candidates but the top one."""

    def grow(self, exponents: Real) -> Real:
        """p_i·expm1(exponent_i), also where p_i underflows."""

    def least(self, first: Real, second: Real) -> Real: ...

    def log1p(self, value: Real) -> Real: ...


def divides_exactly(temperature: float) -> bool:
    return math.frexp(temperature)[0] == 0.5


def floor(dtype: Dtype, grade: Grade) -> float:
    may_flush = grade != "strict" and dtype.name != "float16"
    return 2 * (dtype.tiny if may_flush else dtype.subnormal)


class Bounds:
    """BND-3 and BND-9, under the spec's names. `slips` are W, for each sum in turn."""

    def __init__(self, row: Terms, grade: Grade, slips: Sequence[Any] = (0.0,)) -> None:
        self.slip, *self.other_slips = slips
        self.row, self.grade, self.floor = row, grade, floor(row.dtype, grade)
        self.out = row.dtype.out
        self.acc = min(self.out, 2.0**-24)
        self.u = self.out if grade == "stable" else self.acc
        # ⌈log₂ n⌉, in integers: a library's log2 could change a stored byte between platforms.
        self.levels = np.frexp(row.count - 1)[1]
        self.depth = np.minimum(row.count, self.levels + 18) * self.acc
        summing = min(row.dtype.subnormal, DTYPES["float32"].subnormal)
        self.lost = row.count * summing if grade == "strict" else 0.0

    @cached_property
    def a(self) -> Real:
        a = self.row.distance * (4 * self.u)
        if self.grade != "strict" and not divides_exactly(self.row.temperature):
            a = a + self.row.reach * (2 * self.u)
        if self.row.request.is_on("blur"):
            a = a + self.row.blur * self.u
        return (
            a + self.row.reach * (8 * self.u) + self.cap * 2
            if self.row.request.is_on("softcap")
            else a
        )

    @cached_property
    def cap(self) -> Real:
        """What a capped logit may be off by however small it is, over T."""
        ratio = Fraction(self.row.request["softcap"]) / Fraction(self.row.temperature)
        return self.row.constant(ratio) * (4 * self.acc)

    @property
    def across(self) -> float:
        """The share of itself that a sum over the rows of a reduction may lose."""
        rows = self.row.request.shares.rows if self.row.request.shares else 1
        pairwise = (rows - 1).bit_length() + 18
        most = {"stable": rows, "accurate": pairwise + math.sqrt(rows), "strict": pairwise}
        return min(rows, most[self.grade]) * self.acc

    @cached_property
    def absorbed(self) -> Real:
        """What a running sum of the probabilities can lose."""
        return self.row.others(self.row.least(self.row.p, self.acc))

    def summing(self, worst: Real, size: Real = 1.0) -> Real:
        """What a sum of this size may lose, if the worst order loses `worst`."""
        if self.grade == "stable":
            return worst
        row = self.row
        wander = (row.exp(-row.log_total) * 1.5 + 0.5) * (np.sqrt(row.count) * self.acc)
        through_logsumexp = row.least(abs(row.level), 1024.0) * self.acc
        return row.least(worst, size * (wander + 2 * self.slip + through_logsumexp))

    @cached_property
    def s(self) -> Real:
        row, rounding = self.row, 4 * self.u + self.depth
        if self.grade == "strict":
            return row.others(row.p * (self.a + rounding))
        return row.log1p(row.others(row.grow(self.a))) + self.summing(2 * self.absorbed) + rounding

    def x(self, extra: Real = 0.0) -> Real:
        return self.a + (self.s + (self.depth + 6 * self.u + extra))

    def e(self, x: Real) -> Real:
        return self.row.least(self.row.grow(x), 1.0)

    def stored(self, size: Real) -> Real:
        """What rounding a result of this size to the dtype costs."""
        return size * self.out + self.floor

    def probability(self, size: Real, extra: float = 0.0) -> Real:
        return self.e(self.x(extra)) + self.stored(size)

    @property
    def log_total(self) -> Real:
        """How far log S can be off."""
        return self.s + self.row.log_total * (4 * self.u) + self.lost

    def delta(self, running: Real | None = None) -> Real:
        """BND-6: how far a cumulative mass can be off, if its own sum loses `running`."""
        lost = self.absorbed if running is None else running
        return lost + (self.row.every(self.probability(self.row.p)) + 2 * self.out)


def of_total(rows: Real, size: Real, dtype: Dtype, grade: Grade) -> Real:
    """The bound of a reduction, from the sum of its rows'. A mean may store its sum first."""
    return rows + (size * dtype.out + floor(dtype, grade)) * 2


def probability_range(dtype: Dtype, standard: Standard) -> tuple[float, float]:
    """BND-1: what a probability's interval is cut to."""
    return 0.0, 1 + 4 * dtype.out + standard.rtol + standard.atol


def harmless(dtype: Dtype, temperature: float) -> float:
    """For logits below this size, neither z - m nor z/T can overflow."""
    return dtype.largest / 2 * min(temperature, 1)


@np.errstate(over="ignore", invalid="ignore")
def strict_only(request: Request) -> Flags:
    """BND-2: which rows are not sent at `stable`."""
    if request["per_row"]:
        return np.concatenate([strict_only(row) for row in request.parts()])
    found: Flags = past_32_bits(request) | (request["penalty_window"] == 0)
    if request["greedy"] or is_adjusted(request):
        request = prepared(request)
    dtype, rows, t = request.dtype, request.rows(), request["temperature"]
    if request.is_on("label_smoothing") or request.is_on("weight"):
        found |= _loses_by_masks(request)
    if dtype.name != "float16" and not 4 * dtype.tiny / dtype.out <= t <= 1 / dtype.tiny:
        return found | True
    safe = harmless(dtype, t)
    if -safe < rows.min() and rows.max() < safe:
        return found
    gaps = rows - rows.max(axis=1, keepdims=True)
    overflows = np.isneginf(dtype.round(gaps))
    if dtype.name != "float16" and t < 1:  # where the gap overflows too, -inf is the right answer
        most = dtype.largest * (1 - 4 * dtype.out) * t
        overflows |= (np.abs(rows) > most) & (gaps >= -dtype.largest * t)
    return found | (overflows & np.isfinite(rows)).any(axis=1)  # type: ignore[no-any-return]


def _loses_by_masks(request: Request) -> Flags:
    """The rows where smoothing reaches a mask, or a weight of 0 meets an infinite loss."""
    masks = np.isneginf(request.rows())
    if not request.is_on("label_smoothing"):
        masks &= request.rows("weight") == 0
    return np.asarray(masks.any(axis=1))


def past_32_bits(request: Request) -> Flags:
    """The rows with a count or an index that an int32 cannot hold."""
    found = np.zeros(math.prod(request.shape_of("row")), dtype=bool)
    for name, value in request.settings.items():
        if SETTINGS[name].kind is int and SETTINGS[name].error:
            found |= np.ravel(np.abs(value) >= 2**31)
    return found
