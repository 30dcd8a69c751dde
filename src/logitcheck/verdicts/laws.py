"""BND-8: the laws, checked on a port's own probabilities with no oracle."""

import math

import numpy as np

from logitcheck.model.arrays import Floats, expand
from logitcheck.model.precision import Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.bounds import divides_exactly, floor

from .misses import Miss


def _sum_slack(n: int, dtype: Dtype) -> float:
    return 4 * n * min(dtype.out, 2.0**-24) + (12 + 12 * math.log(n)) * dtype.out


def _exceeds(first: Floats, second: Floats, dtype: Dtype, slack: float) -> list[int]:
    """The first index, if any, at which `first` is above `second` by more than rounding."""
    surprise = -np.log(np.maximum(first, dtype.subnormal))
    allowed = np.exp(slack + (16 + 8 * surprise) * dtype.out)
    least = floor(dtype, "stable")
    above = ~(first <= (second + least) * allowed + least)  # a NaN too
    return [int(at) for at in np.flatnonzero(above)[:1]]


def broken_alone(logits: Floats, p: Floats, dtype: Dtype) -> Miss | None:
    """LAW-1, LAW-2 and LAW-5, on one answer."""
    total = math.fsum(p)
    slack, floors = _sum_slack(len(p), dtype), len(p) * floor(dtype, "stable")
    if not math.exp(-slack) - floors <= total <= math.exp(slack) + floors:
        return Miss("law", f"the probabilities sum to {total!r}", "LAW-1")
    rising = np.lexsort((-p, logits))  # within a tie, the largest answer first
    for place in _exceeds(p[rising[:-1]], p[rising[1:]], dtype, slack):
        i, j = rising[place], rising[place + 1]
        tied = logits[i] == logits[j]
        relation = "an equal" if tied else "a larger"
        detail = f"index {i} got {p[i]}, but index {j}, with {relation} logit, got {p[j]}"
        return Miss("law", detail, "LAW-2" if tied else "LAW-5")
    return None


def broken_between(p: Floats, again: Floats, dtype: Dtype, clause: str, change: str) -> Miss | None:
    """LAW-3 or LAW-4, on two answers that should be the same."""
    slack = 2 * _sum_slack(len(p), dtype)
    for first, second in ((p, again), (again, p)):
        for index in _exceeds(first, second, dtype, slack):
            return Miss("law", f"index {index} got {p[index]}, but {again[index]} {change}", clause)
    return None


def twins(request: Request) -> dict[str, Request]:
    """For LAW-4 and LAW-3, another row that must get the same probabilities."""
    found = {"LAW-4": request.replace(logits=expand(request.logits)[::-1])}
    if divides_exactly(request["temperature"]) and (moved := _exact_shift(request)) is not None:
        found["LAW-3"] = request.replace(logits=moved)
    return found


def broken(request: Request, p: Floats, of_twins: dict[str, Floats]) -> Miss | None:
    miss = broken_alone(expand(request.logits), p, request.dtype)
    for law, again in of_twins.items():
        step, change = (-1, "with the row reversed") if law == "LAW-4" else (1, "after a shift")
        miss = miss or broken_between(p, again[::step], request.dtype, law, change)
    return miss


@np.errstate(all="ignore")
def _exact_shift(request: Request) -> Floats | None:
    """The logits less one of themselves, if that rounds nothing."""
    logits = expand(request.logits)
    finite = logits[np.isfinite(logits)]
    for origin in (finite[0], finite.max(), 1.0):
        moved = request.dtype.round(finite - origin)
        exact = np.isfinite(moved).all() and all(
            math.fsum([z, -origin, -result]) == 0
            for z, result in set(zip(finite, moved, strict=True))
        )
        if origin and exact:
            return logits - origin
    return None
