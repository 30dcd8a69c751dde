"""BND-8: the laws, checked on a port's own probabilities with no oracle. A row is a line."""

import math

import numpy as np

from logitcheck.model.arrays import Flags, Floats
from logitcheck.model.precision import Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.bounds import divides_exactly, floor
from logitcheck.truth.pairs import two_sum

from .misses import Miss


def _sum_slack(n: int, dtype: Dtype) -> float:
    return 4 * n * min(dtype.out, 2.0**-24) + (12 + 12 * math.log(n)) * dtype.out


def _exceeds(first: Floats, second: Floats, dtype: Dtype, slack: float) -> list[tuple[int, int]]:
    """Each row in which `first` is above `second` by more than rounding, and the first place."""
    surprise = -np.log(np.maximum(first, dtype.subnormal))
    allowed = np.exp(slack + (16 + 8 * surprise) * dtype.out)
    least = floor(dtype, "stable")
    above = ~(first <= (second + least) * allowed + least)  # a NaN too
    return [(row, int(above[row].argmax())) for row in np.flatnonzero(above.any(axis=1)).tolist()]


def broken_alone(logits: Floats, p: Floats, dtype: Dtype) -> dict[int, Miss]:
    """LAW-1, LAW-2 and LAW-5."""
    n, misses = p.shape[1], {}
    slack, floors = _sum_slack(n, dtype), n * floor(dtype, "stable")
    rising = np.lexsort((-p, logits))  # within a tie, the largest answer first
    ranked = np.take_along_axis(p, rising, axis=1)
    for row, place in _exceeds(ranked[:, :-1], ranked[:, 1:], dtype, slack):
        i, j = rising[row, place : place + 2]
        tied = logits[row, i] == logits[row, j]
        relation = "an equal" if tied else "a larger"
        detail = f"index {i} got {p[row, i]}, but index {j}, with {relation} logit, got {p[row, j]}"
        misses[row] = Miss("law", detail, "LAW-2" if tied else "LAW-5")
    for row, total in enumerate(map(math.fsum, p.tolist())):
        if not math.exp(-slack) - floors <= total <= math.exp(slack) + floors:
            misses[row] = Miss("law", f"the probabilities sum to {total!r}", "LAW-1")
    return misses


def broken_between(p: Floats, again: Floats, dtype: Dtype, law: str) -> dict[int, Miss]:
    """LAW-3 or LAW-4, on the answers for some rows and for their twins."""
    again, change = (
        (again[:, ::-1], "with the row reversed") if law == "LAW-4" else (again, "after a shift")
    )
    slack = 2 * _sum_slack(p.shape[1], dtype)
    return {
        row: Miss("law", f"index {at} got {p[row, at]}, but {again[row, at]} {change}", law)
        for first, second in ((p, again), (again, p))
        for row, at in _exceeds(first, second, dtype, slack)
    }


@np.errstate(all="ignore")
def twins(request: Request) -> dict[str, tuple[Floats, Flags]]:
    """For LAW-4 and LAW-3, other rows that must get the same probabilities, and which there are."""
    z = request.rows()
    moved, found = z.copy(), np.zeros(len(z), bool)
    is_live = np.isfinite(z)
    first = np.take_along_axis(z, is_live.argmax(axis=1)[:, None], axis=1)
    for origin in (np.ones_like(first), z.max(axis=1, keepdims=True), first):
        less = two_sum(z, -origin)  # a shift must round nothing
        is_exact = (less.low == 0) & (request.dtype.round(less.high) == less.high)
        usable = (is_exact | ~is_live).all(axis=1) & (origin[:, 0] != 0)
        moved[usable] = less.high[usable]
        found |= usable & divides_exactly(request["temperature"])
    return {"LAW-4": (z[:, ::-1], np.ones_like(found)), "LAW-3": (moved, found)}
