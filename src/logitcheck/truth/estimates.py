"""Many rows at once in floating point, to a known accuracy. The screen's view of the truth."""

import math
from fractions import Fraction
from functools import cached_property
from typing import Any
from weakref import proxy

import numpy as np

from logitcheck.model.arrays import Flags, Floats
from logitcheck.model.operations import SETTINGS
from logitcheck.model.requests import Request

from . import pairs
from .bounds import Real, Role, divides_exactly
from .formula import Formula, is_composed
from .pairs import Pair
from .reductions import as_float


class PlainRows:
    """float64, which has 29 bits to spare for every narrower dtype."""

    # The estimate and the computed bound are together off by less than this share of the bound.
    margin = 2.0**-8

    def __init__(self, request: Request, logits: Any = None) -> None:
        self.dtype, self.temperature = request.dtype, request["temperature"]
        self.request, logits = request, request.rows() if logits is None else logits
        self.top = np.arange(len(logits)), logits.argmax(axis=1)
        self.peak = logits[self.top][:, None]
        self.count: Real = logits.shape[1]
        self.masked: Flags | None = None
        self.lowest = float(logits.min())  # that is not a mask
        if self.lowest == -np.inf:  # a masked entry gets a gap of 0 and a weight of 0
            self.masked = logits == -np.inf
            self.count = self.count - self.masked.sum(axis=1, keepdims=True)
            logits = np.where(self.masked, self.peak, logits)
            self.lowest = float(logits.min())
        self.uncapped = self.logits = logits
        if cap := request["softcap"]:
            self.tanh = np.tanh(logits / cap)
            self.logits = self.tanh * cap
            self.peak = self.logits[self.top][:, None]
        self.level = self.peak / self.temperature
        self._evaluate()

    def _evaluate(self) -> None:
        gaps, weights, rest = self._weighed()
        self.p: Floats = np.multiply(weights, 1 / (1 + rest), out=weights)
        self.distance: Floats = np.negative(gaps, out=gaps)
        self.log_total: Floats = np.log1p(rest)

    def _weighed(self) -> tuple[Floats, Floats, Floats]:
        """The gaps, the weights, and their sum without the top one."""
        gaps = self.logits - self.peak
        if self.temperature != 1:
            gaps /= self.temperature
        weights = self.unmasked(np.exp(gaps))
        return gaps, weights, self.others(weights)

    def unmasked(self, values: Floats) -> Floats:
        if self.masked is not None:
            np.putmask(values, self.masked, 0)
        return values

    def estimate(self, formula: Formula) -> tuple[Floats, Floats | None]:
        """The result, and what a pair adds to it."""
        return formula.value(self), None

    @property
    def trusted(self) -> Flags:
        """The rows for which `margin` holds. Past this level, a_i - |d_i| could cancel."""
        is_exact = divides_exactly(self.temperature) and not is_composed(self.request)
        level = np.maximum(np.abs(self.level[:, 0]), self.request["softcap"] / self.temperature)
        trusted: Flags = (level < 2.0**30) | is_exact
        return trusted

    @cached_property
    def surprise(self) -> Real:
        return self.distance + self.log_total

    @property
    def reach(self) -> Real:
        reach = np.abs(self.logits) / self.temperature + np.abs(self.level)
        reach *= self.uncapped != self.uncapped[self.top][:, None]
        return reach

    @property
    def blur(self) -> Real:
        own = self.given("blur")
        top = own[self.top][:, None]
        return (own + top) * ((own != top) | (self.logits != self.peak)) / self.temperature

    @cached_property
    def is_peak(self) -> Real:
        return self.unmasked((self.uncapped == self.uncapped[self.top][:, None]).astype(float))

    @property
    def is_top(self) -> Real:
        return (self.top[1][:, None] == np.arange(self.logits.shape[1])).astype(float)

    def constant(self, number: Fraction | float, role: Role = None) -> Real:
        return np.float64(as_float(number))

    def of_rows(self, values: Floats) -> Real:
        return values

    def given(self, name: str) -> Real:
        values = self.request.rows(name)
        if values.dtype.kind != "i":
            return values
        index, flags = values[:, 0].clip(0, self.logits.shape[1] - 1), np.zeros_like(self.logits)
        flags[self.top[0], index] = index == values[:, 0]  # an ignored one may lie outside
        return flags

    def log(self, name: str) -> Real:
        return np.log(np.where(self.given(name) > 0, self.given(name), 1))

    def at(self, name: str, values: Real) -> Real:
        index = self.request.rows(name).clip(0, values.shape[1] - 1)  # it may be an ignored one
        return values[self.top[0][:, None], index]

    def every(self, values: Real) -> Real:
        kept = values if self.masked is None else np.where(self.masked, 0, values)
        return np.einsum("ij->i", kept)[:, None]  # far quicker than sum() on short rows

    def others(self, values: Real) -> Real:
        top = values[self.top]
        values[self.top] = 0
        total = self.every(values)
        values[self.top] = top
        return total

    def grow(self, exponents: Real) -> Real:
        grown = exponents * 0.5  # x + x²/2 is expm1(x) to 2^-12 in this range
        grown += 1
        grown *= exponents
        grown *= self.p
        if not exponents.max() < 2.0**-5:
            large = np.nonzero(self.unmasked(exponents >= 2.0**-5))
            x = exponents[large]
            self.unmasked(grown)[large] = np.exp(x - self.surprise[large]) * -np.expm1(-x)
        return grown

    least, exp, log1p = staticmethod(np.minimum), staticmethod(np.exp), staticmethod(np.log1p)


class PairedRows(PlainRows):
    """For float64 itself: results in double-double, and their bounds in float64."""

    margin = 2.0**-4

    def _evaluate(self) -> None:
        self._pairs = paired = _Pairs(self)
        self.p = paired.weights.high + paired.weights.low
        self.p *= paired.inverse.high * 2.0**-pairs.LIFT
        self.distance, self.log_total = paired.distance.high, paired.log_total.high

    def estimate(self, formula: Formula) -> tuple[Floats, Floats]:
        result = formula.value(self._pairs)
        return result.high, result.low

    @property
    def trusted(self) -> Flags:
        """Neither Dekker's product nor log S may be near underflow. Overflow shows as NaN."""
        peak, rest = np.abs(self.peak[:, 0]), self._pairs.lifted_rest.high[:, 0]
        clear = (rest > 2.0 ** (pairs.LIFT - 960)) | (rest < 2.0 ** (pairs.LIFT - 1100))
        tame = ((peak > 2.0**-400) | (peak == 0)) & (abs(math.log2(self.temperature)) < 400)
        finite = np.isfinite(self.every(self._pairs.distance.low))[:, 0]
        trusted: Flags = super().trusted & clear & tame & finite
        return trusted & self._multiplies_safely() if is_composed(self.request) else trusted

    def _multiplies_safely(self) -> Flags:
        """What underflows must not be multiplied up again, so no factor may be far from 1."""
        request = self.request
        is_faint = (self.distance > 500) & (self.distance < -pairs.DEEPEST)
        safe = ~np.asarray(is_faint.any(axis=1))
        for name in request.settings:
            if SETTINGS[name].kind is float:
                least = 2.0**-140 if name == "probabilities" else 2.0**-50
                size = np.abs(request.rows(name))
                safe &= ((size == 0) | ((size > least) & (size < 2.0**50))).all(axis=1)
        return safe


class _Pairs:
    """Each quantity is good to 2^-56 and one subnormal."""

    def __init__(self, rows: PlainRows) -> None:
        self._rows: PlainRows = proxy(rows)  # a cycle would keep each block in memory
        self.request = rows.request
        if cap := self.request["softcap"]:
            self.tanh = pairs.tanh(pairs.exactly(rows.uncapped) / pairs.exactly(cap))
            capped = (self.tanh * pairs.exactly(cap)).tidy()
            peak = Pair(capped.high[rows.top][:, None], capped.low[rows.top][:, None])
            below = (peak - capped).tidy()
        else:
            peak, below = pairs.exactly(rows.peak), pairs.two_sum(rows.peak, -rows.logits)
        self.level, self.distance = self._over_temperature(peak), self._over_temperature(below)
        gaps = -self.distance
        if not gaps.high.min() > pairs.DEEPEST:
            deep = ~(gaps.high > pairs.DEEPEST)
            gaps.high[deep], gaps.low[deep] = pairs.DEEPEST, 0
        self.weights = weights = pairs.lifted_exp(gaps)
        rows.unmasked(weights.low)
        rows.unmasked(weights.high)[rows.top] = 0
        self.lifted_rest = pairs.row_sums(weights)
        weights.high[rows.top] = 2.0**pairs.LIFT
        one, rest = pairs.exactly(1.0), self.lifted_rest.scaled(2.0**-pairs.LIFT)
        self.inverse = one / (one + rest)
        self.log_total = pairs.log1p(rest)

    def _over_temperature(self, value: Pair) -> Pair:
        if divides_exactly(t := self._rows.temperature):
            return value if t == 1 else value.scaled(1 / t)
        return value / pairs.exactly(t)

    @property
    def p(self) -> Pair:
        return self.weights * self.inverse.scaled(2.0**-pairs.LIFT)

    @property
    def surprise(self) -> Pair:
        return self.distance + self.log_total

    def constant(self, number: Fraction | float, role: Role = None) -> Pair:
        high = as_float(number)
        low = float(number - Fraction(high)) if high < math.inf else 0.0
        return Pair(np.asarray(high), np.asarray(low))

    def given(self, name: str) -> Pair:
        return pairs.exactly(self._rows.given(name))

    def log(self, name: str) -> Pair:
        given = self._rows.given(name)
        share = pairs.exactly(np.where(given > 2.0**-141, given, 1))
        return -pairs.log1p(((pairs.exactly(1.0) - share) / share).tidy())

    def at(self, name: str, values: Pair) -> Pair:
        return Pair(self._rows.at(name, values.high), self._rows.at(name, values.low))

    def every(self, values: Pair) -> Pair:
        unmasked = self._rows.unmasked
        return pairs.row_sums(Pair(unmasked(values.high.copy()), unmasked(values.low.copy())))

    def exp(self, values: Pair) -> Pair:
        return pairs.lifted_exp(values).scaled(2.0**-pairs.LIFT)


def estimated(request: Request) -> PlainRows:
    return (PairedRows if request.dtype.name == "float64" else PlainRows)(request)
