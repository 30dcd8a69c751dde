"""Double-double arithmetic on arrays: a value is the unevaluated sum of two float64s.

Only +, -, * and / are trusted here, so the errors hold on any IEEE 754 machine.
docs/design.md adds them up.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from logitcheck.model.arrays import Floats

# exp's results are scaled up by 2^LIFT, so that neither half underflows. They are only right down
# to exp(DEEPEST), which is 2^-80 of the smallest subnormal.
LIFT = 200
DEEPEST = -800.0
_STEPS = 1024


@dataclass(frozen=True, slots=True)
class Pair:
    """Each operator is right to 2^-52 of the low halves, which may be 2^-11 of the high ones."""

    high: Floats
    low: Floats

    def __neg__(self) -> "Pair":
        return Pair(-self.high, -self.low)

    def __add__(self, other: "Pair") -> "Pair":
        total = two_sum(self.high, other.high)
        return Pair(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: "Pair") -> "Pair":
        return self + -other

    def __mul__(self, other: "Pair") -> "Pair":
        first, second = _head(self.high), _head(other.high)  # 26 bits times 26 is exact
        low = ((self.high - first) + self.low) * (other.high + other.low)
        low += first * ((other.high - second) + other.low)
        return Pair(first * second, low)

    def __truediv__(self, other: "Pair") -> "Pair":
        high = self.high / other.high
        back = two_product(high, other.high)
        left = ((self.high - back.high) - back.low) + (self.low - high * other.low)
        return Pair(high, left / other.high)

    def tidy(self) -> "Pair":
        """With the low half below the high one's last place, as a divisor must have it."""
        return two_sum(self.high, self.low)

    def scaled(self, power_of_two: float) -> "Pair":
        return Pair(self.high * power_of_two, self.low * power_of_two)


def exactly(value: Floats | float) -> Pair:
    return Pair(np.asarray(value), np.zeros_like(value))


def _head(a: Floats) -> Floats:
    """The first 26 bits. Unlike `split`, this cannot overflow."""
    return (a.view(np.int64) & -(2**27)).view(np.float64)


def two_sum(a: Floats, b: Floats) -> Pair:
    """a + b exactly (Knuth)."""
    high = a + b
    b_part = high - a
    return Pair(high, (a - (high - b_part)) + (b - b_part))


def split(a: Floats) -> tuple[Floats, Floats]:
    """a as two halves of 26 bits, whose products are exact (Veltkamp)."""
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Floats, b: Floats) -> Pair:
    """a * b exactly (Dekker)."""
    (a1, a2), (b1, b2), high = split(a), split(b), a * b
    return Pair(high, ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2)


def row_sums(a: Pair) -> Pair:
    """The sum of each row, whatever order NumPy adds them in."""
    rounded = a.high + a.low
    # Adding and removing a number above the sum leaves parts on one grid, which add exactly.
    above = 4 * np.abs(rounded).sum(axis=1, keepdims=True)
    rounded += above
    rounded -= above
    remainders = a.high - rounded
    remainders += a.low
    return two_sum(rounded.sum(axis=1, keepdims=True), remainders.sum(axis=1, keepdims=True))


@cache
def _constants() -> tuple[Floats, Floats, float, float]:
    """2^(j/1024) with a 26-bit high half, and log(2)/1024 with a 32-bit one."""
    from flint import arb

    from .rounding import prove

    def compute() -> tuple[Floats, Floats, float, float]:
        step = arb(2).log() / _STEPS
        powers = [(step * j).exp() for j in range(_STEPS)]
        high = split(np.array([float(power) for power in powers]))[0]
        low = np.array([float(power - part) for power, part in zip(powers, high, strict=True)])
        step_high = round(float(step) * 2**42) / 2**42
        return high, low, step_high, float(step - step_high)

    return prove(compute)


def lifted_exp(x: Pair) -> Pair:
    """2^LIFT·exp(x) for x from DEEPEST to 100, to 2^-61. The high half has 26 bits."""
    table_high, table_low, step_high, step_low = _constants()
    k = np.rint(x.high * (1 / (step_high + step_low)))
    r = x.high - k * step_high  # exact: k has 21 bits
    r += x.low - k * step_low
    expm1 = r * (1 / 24)
    for coefficient in (1 / 6, 1 / 2):
        expm1 += coefficient
        expm1 *= r
    expm1 *= r
    expm1 += r
    steps = k.astype(np.int64)
    j = steps & (_STEPS - 1)
    high, low = table_high.take(j), table_low.take(j)
    expm1 *= high + low
    low += expm1
    steps >>= 10
    steps += 1023 + LIFT
    steps <<= 52
    power = steps.view(np.float64)
    high *= power
    low *= power
    return Pair(high, low)


def log1p(x: Pair) -> Pair:
    """log(1 + x) for x that is not negative, to 2^-57."""
    small = np.minimum(x.high, 2.0**-5)
    series = np.zeros_like(small)
    for power in range(13, 1, -1):
        series = 1 / power - small * series
    near_zero = x.low * (1 - small) - small * small * series

    # One Newton step corrects the library's log, whose accuracy therefore does not matter.
    guess = np.log1p(x.high)
    back = lifted_exp(exactly(guess)).scaled(2.0**-LIFT)
    total = exactly(1.0) + x
    correction = (((total.high - back.high) - back.low) + total.low) / total.high
    is_small = x.high < 2.0**-5
    return two_sum(np.where(is_small, x.high, guess), np.where(is_small, near_zero, correction))


def tanh(x: Pair) -> Pair:
    """To 2^-59, absolutely."""
    sign, is_near = np.sign(x.high), np.abs(x.high) < 300
    down = Pair(np.where(is_near, x.high * sign, 300), np.where(is_near, x.low * sign, 0))
    one, weight = exactly(1.0), lifted_exp(down.scaled(-2)).scaled(2.0**-LIFT)
    size = (one - weight).tidy() / (one + weight).tidy()
    return Pair(size.high * sign, size.low * sign)
