"""Round Arb's balls to a dtype in one step. Going through float64 would round twice."""

import math
import threading
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from flint import arb, ctx

from logitcheck.model.precision import Dtype

Ball = Any  # flint.arb, whose stubs leave out most mixed arithmetic
Proved = TypeVar("Proved")

_PRECISIONS = (192, 768, 2304, 10240, 24576)
_TIE = 10000  # bits to which a value must match a midpoint to count as one
_precision_lock = threading.RLock()  # Arb's precision is global, and ports are judged in threads


class Unproved(Exception):
    """The ball is too wide to decide. More precision will narrow it."""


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


def settled(value: Ball) -> Ball:
    """A value of about 1 or less, once its ball is narrow enough to compute and compare with."""
    if not value.rad() < 2.0**-100:
        raise Unproved
    return value


def nearest(value: Ball, dtype: Dtype) -> float:
    """The correctly rounded value."""
    if not value.is_finite():
        raise Unproved
    below, above = (_round(end, dtype, "nearest") for end in (value.lower(), value.upper()))
    if below == above:
        return below
    # A gradient such as 3·(1/3 - 1)·g can be an exact tie, which no ball ever leaves.
    if not value.rad() * arb(2) ** _TIE < abs(value):
        raise Unproved
    tie = (arb(max(below, -dtype.largest)) + min(above, dtype.largest)) / 2
    return _round(tie, dtype, "nearest") if math.isfinite(above - below) else below + above


def interval(value: Ball, bound: Ball, dtype: Dtype) -> tuple[float, float]:
    """BND-1: the first and last values of the dtype within `bound` of `value`."""
    low, high = value - bound, value + bound
    if not (low.rad() + high.rad()) * 2.0**66 < bound:
        raise Unproved
    return _end(low.lower(), dtype, "up"), _end(high.upper(), dtype, "down")


def _end(point: Ball, dtype: Dtype, direction: Literal["up", "down"]) -> float:
    if abs(point) > dtype.largest:
        return math.inf if point > 0 else -math.inf
    return _round(point, dtype, direction)


def _round(point: Ball, dtype: Dtype, direction: Literal["up", "down", "nearest"]) -> float:
    mantissa, exponent = map(int, point.man_exp())
    width = mantissa.bit_length()
    last_place = max(exponent + width, 2 - dtype.max_exponent) - dtype.bits
    shift = min(last_place - exponent, width + 2)  # a longer shift would round the same way
    if shift <= 0:
        units = mantissa << -shift
    elif direction == "down":
        units = mantissa >> shift
    elif direction == "up":
        units = -(-mantissa >> shift)
    else:
        odd = (mantissa >> shift) & 1
        units = (mantissa + (1 << (shift - 1)) - 1 + odd) >> shift
    if units.bit_length() + last_place > dtype.max_exponent + 1:
        return math.inf if units > 0 else -math.inf
    return math.ldexp(units, last_place)
