"""Double-double arithmetic on arrays: a value is the unevaluated sum of two float64s.

Only +, -, * and / are trusted here, so the errors hold on any IEEE 754 machine.
docs/design.md adds them up.
"""

from functools import cache

import numpy as np

from logitcheck.dtypes import Floats

Pair = tuple[Floats, Floats]

# exp's results are scaled up by 2^LIFT, so that neither half underflows. They are only right down
# to exp(DEEPEST), which is 2^-80 of the smallest subnormal.
LIFT = 200
DEEPEST = -800.0
_STEPS = 1024


def two_sum(a: Floats, b: Floats) -> Pair:
    """a + b exactly (Knuth)."""
    high = a + b
    b_part = high - a
    return high, (a - (high - b_part)) + (b - b_part)


def split(a: Floats) -> Pair:
    """a as two halves of 26 bits, whose products are exact (Veltkamp)."""
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Floats, b: Floats) -> Pair:
    """a * b exactly (Dekker)."""
    (a1, a2), (b1, b2), high = split(a), split(b), a * b
    return high, ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2


def add(a: Pair, b: Pair) -> Pair:
    high, low = two_sum(a[0], b[0])
    return high, low + (a[1] + b[1])


def divide(a: Pair, b: Pair) -> Pair:
    high = a[0] / b[0]
    back, error = two_product(high, b[0])
    return high, (((a[0] - back) - error) + (a[1] - high * b[1])) / b[0]


def scale(a: Pair, factor: float | Floats) -> Pair:
    return a[0] * factor, a[1] * factor


def row_sums(a: Pair) -> Pair:
    """The sum of each row of values that are not negative, whatever order NumPy adds them in."""
    rounded = a[0] + a[1]
    # Adding and removing a number above the sum leaves parts on one grid, which add exactly.
    above = 4 * rounded.sum(axis=1, keepdims=True)
    rounded += above
    rounded -= above
    remainders = a[0] - rounded
    remainders += a[1]
    return two_sum(rounded.sum(axis=1, keepdims=True), remainders.sum(axis=1, keepdims=True))


@cache
def _constants() -> tuple[Floats, Floats, float, float]:
    """2^(j/1024) with a 26-bit high half, and log(2)/1024 with a 32-bit one."""
    from flint import arb

    from .exact import prove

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
    k = np.rint(x[0] * (1 / (step_high + step_low)))
    r = x[0] - k * step_high  # exact: k has 21 bits
    r += x[1] - k * step_low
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
    return high, low


def log1p(x: Pair) -> Pair:
    """log(1 + x) for x that is not negative, to 2^-57."""
    small = np.minimum(x[0], 2.0**-5)
    series = np.zeros_like(small)
    for power in range(13, 1, -1):
        series = 1 / power - small * series
    near_zero = x[1] * (1 - small) - small * small * series

    # One Newton step corrects the library's log, whose accuracy therefore does not matter.
    guess = np.log1p(x[0])
    back = scale(lifted_exp((guess, np.zeros_like(guess))), 2.0**-LIFT)
    high, low = two_sum(np.ones_like(guess), x[0])
    correction = (((high - back[0]) - back[1]) + (low + x[1])) / high
    is_small = x[0] < 2.0**-5
    return two_sum(np.where(is_small, x[0], guess), np.where(is_small, near_zero, correction))
