"""Many rows at once in floating point, to a known accuracy. The screen's view of the truth."""

import math
from functools import cached_property

import numpy as np

from logitcheck.dtypes import Dtype, Flags, Floats
from logitcheck.names import Op

from . import pairs
from .bounds import Real, divides_exactly
from .pairs import Pair


class PlainRows:
    """float64, which has 29 bits to spare for every narrower dtype."""

    # The estimate and the computed bound are together off by less than this share of the bound.
    margin = 2.0**-8

    def __init__(self, logits: Floats, temperature: float, dtype: Dtype) -> None:
        self.dtype, self.temperature = dtype, temperature
        self._top = np.arange(len(logits)), logits.argmax(axis=1)
        self._peak = logits[self._top][:, None]
        self.level = np.abs(self._peak) / temperature
        self.count: Real = logits.shape[1]
        self.masked: Flags | None = None
        if logits.min() == -np.inf:  # a masked entry gets a gap of 0 and a weight of 0
            self.masked = logits == -np.inf
            self.count = self.count - self.masked.sum(axis=1, keepdims=True)
            logits = np.where(self.masked, self._peak, logits)
        self._logits = logits
        self.distance, self.p, self.log_total = self._evaluate()

    def _evaluate(self) -> tuple[Floats, Floats, Floats]:
        gaps = self._logits - self._peak
        if self.temperature != 1:
            gaps /= self.temperature
        weights = self._unmasked(np.exp(gaps))
        rest = self.others(weights)
        weights *= 1 / (1 + rest)
        return np.negative(gaps, out=gaps), weights, np.log1p(rest)

    def _unmasked(self, values: Floats) -> Floats:
        if self.masked is not None:
            np.putmask(values, self.masked, 0)
        return values

    def result(self, op: Op) -> tuple[Floats, Floats | None]:
        """The estimate, and what a pair adds to it."""
        if op == "logsumexp":
            return self._peak / self.temperature + self.log_total, None
        if op == "entropy":
            return self.every(self.p * self.surprise), None
        if op == "log_softmax":
            return -self.surprise, None
        return self.surprise if op == "cross_entropy" else self.p, None

    @property
    def trusted(self) -> Flags:
        """The rows for which `margin` holds. Past this level, a_i - |d_i| could cancel."""
        trusted: Flags = (self.level[:, 0] < 2.0**30) | divides_exactly(self.temperature)
        return trusted

    @cached_property
    def surprise(self) -> Real:
        return self.distance + self.log_total

    @property
    def reach(self) -> Real:
        reach = np.abs(self._logits) / self.temperature + self.level
        reach *= self._logits != self._peak
        return reach

    def every(self, values: Real) -> Real:
        return np.einsum("ij->i", values)[:, None]  # far quicker than sum() on short rows

    def others(self, values: Real) -> Real:
        top = values[self._top]
        values[self._top] = 0
        total = self.every(values)
        values[self._top] = top
        return total

    def grow(self, exponents: Real) -> Real:
        grown = exponents * 0.5  # x + x²/2 is expm1(x) to 2^-12 in this range
        grown += 1
        grown *= exponents
        grown *= self.p
        if not exponents.max() < 2.0**-5:
            large = np.nonzero(self._unmasked(exponents >= 2.0**-5))
            x = exponents[large]
            self._unmasked(grown)[large] = np.exp(x - self.surprise[large]) * -np.expm1(-x)
        return grown

    def least(self, first: Real, second: Real) -> Real:
        return np.minimum(first, second)

    def log1p(self, value: Real) -> Real:
        return np.log1p(value)


class PairedRows(PlainRows):
    """Double-double, for float64 itself. Results are good to 2^-56 and one subnormal."""

    margin = 2.0**-4

    def _evaluate(self) -> tuple[Floats, Floats, Floats]:
        self._gaps = self._over_temperature(pairs.two_sum(self._logits, -self._peak))
        self._capped = self._gaps
        if not self._gaps[0].min() > pairs.DEEPEST:
            deep = ~(self._gaps[0] > pairs.DEEPEST)
            self._capped = (
                np.where(deep, pairs.DEEPEST, self._gaps[0]),
                np.where(deep, 0, self._gaps[1]),
            )
        high, low = map(self._unmasked, pairs.lifted_exp(self._capped))
        high[self._top] = 0
        self._lifted_rest = pairs.row_sums((high, low))
        rest = pairs.scale(self._lifted_rest, 2.0**-pairs.LIFT)
        high[self._top] = 2.0**pairs.LIFT
        self._weights = high, low
        one = np.ones_like(rest[0]), np.zeros_like(rest[0])
        self._total = pairs.add(one, rest)
        self._inverse = pairs.divide(one, self._total)
        self._log_total = pairs.log1p(rest)
        p = high + low
        p *= self._inverse[0] * 2.0**-pairs.LIFT
        return -self._gaps[0], p, self._log_total[0]

    def _over_temperature(self, value: Pair) -> Pair:
        if divides_exactly(self.temperature):
            return value if self.temperature == 1 else pairs.scale(value, 1 / self.temperature)
        return pairs.divide(value, (np.array(self.temperature), np.array(0.0)))

    def result(self, op: Op) -> Pair:
        if op == "logsumexp":
            peak = self._peak, np.zeros_like(self._peak)
            return pairs.add(self._over_temperature(peak), self._log_total)
        if op == "entropy":
            return pairs.add(self._log_total, self._mean_distance())
        if op == "softmax":
            high, low = self._weights
            head, tail = pairs.split(self._inverse[0])
            small = high * (tail + self._inverse[1]) + low * self._inverse[0]
            small *= 2.0**-pairs.LIFT
            return high * (head * 2.0**-pairs.LIFT), small  # 26 bits times 26 is exact
        logs = pairs.add(self._gaps, pairs.scale(self._log_total, -1))
        return logs if op == "log_softmax" else pairs.scale(logs, -1)

    def _mean_distance(self) -> Pair:
        (high, low), (gap, gap_low) = self._weights, self._capped
        head, tail = pairs.split(-gap)
        products = high * head, high * (tail - gap_low) - low * gap
        return pairs.scale(pairs.divide(pairs.row_sums(products), self._total), 2.0**-pairs.LIFT)

    @property
    def trusted(self) -> Flags:
        """Neither Dekker's product nor log S may be near underflow. Overflow shows as NaN."""
        peak, rest = np.abs(self._peak[:, 0]), self._lifted_rest[0][:, 0]
        clear = (rest > 2.0 ** (pairs.LIFT - 960)) | (rest < 2.0 ** (pairs.LIFT - 1100))
        tame = ((peak > 2.0**-400) | (peak == 0)) & (abs(math.log2(self.temperature)) < 400)
        finite = np.isfinite(self.every(self._gaps[1]))[:, 0]
        trusted: Flags = super().trusted & clear & tame & finite
        return trusted
