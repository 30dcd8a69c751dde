"""How far answers are from the truth, and whether their bound says anything."""

import math
from typing import NamedTuple

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.precision import Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.bounds import floor
from logitcheck.truth.composed import factors
from logitcheck.truth.operations import FORMULAS
from logitcheck.truth.reductions import unreduced
from logitcheck.truth.screen import Comparison


class Worst(NamedTuple):
    """The largest error of one operation and dtype, measured in two ways."""

    ulps: float
    ulps_case: str
    share: float
    share_case: str

    def merged(self, other: "Worst") -> "Worst":
        return Worst(
            *max(self[:2], other[:2], key=lambda each: each[0]),
            *max(self[2:], other[2:], key=lambda each: each[0]),
        )


@np.errstate(all="ignore")
def shares(seen: Comparison) -> Floats:
    """Of its bound, how much each answer uses. Above 1 exactly when it is wrong."""
    used = seen.error / seen.within
    inside: Floats = np.minimum(np.fmax(used, 0), 1)
    if seen.wrong.any():
        inside[seen.wrong] = np.fmin(used[seen.wrong], np.inf).clip(1 + 2**-52)
    return inside


@np.errstate(all="ignore")
def ulps(seen: Comparison, dtype: Dtype) -> Floats:
    """Each error in units of the last place of its exact result. A wrong NaN is infinitely far."""
    binade = (seen.expected.view(np.int64) & 0x7FF0_0000_0000_0000).view(np.float64)
    units: Floats = seen.error / (binade.clip(dtype.tiny, dtype.largest) * (2 * dtype.out))
    if not units.max(initial=0) < np.inf:
        units[~np.isfinite(units)] = np.where(seen.wrong, np.inf, 0)[~np.isfinite(units)]
    return units


@np.errstate(all="ignore")
def how_far(seen: Comparison, request: Request) -> tuple[float, float]:
    """The largest wrong error as a share of its result's scale, and as it is."""
    wrong = seen.wrong if seen.wrong.any() else slice(None)
    expected = seen.expected[wrong]
    off = np.fmin(np.abs(seen.got[wrong] - expected), np.inf)  # a NaN is infinitely far
    scale = request["draws"] or np.minimum(np.maximum(np.abs(expected), 1), request.dtype.largest)
    return float((off / scale).max()), float(off.max() / (request["draws"] or 1))


@np.errstate(invalid="ignore")
def says_nothing(request: Request, seen: Comparison) -> list[int]:
    """BND-10: the rows whose bound would accept a plainly wrong answer."""
    if request.operation.forward:  # a gradient may rightly be 0, so its scale counts too
        scale = math.prod(factors(unreduced(request)))
        room = np.nansum((seen.within - 16 * floor(request.dtype, "stable")).clip(0), axis=1)
        most = np.abs(seen.expected).sum(axis=1) / 2 + np.ravel(scale) / 8
        return list(np.flatnonzero(room > most).tolist())
    is_probability = FORMULAS[request.op].is_probability
    widest = np.fmax.reduce(seen.within, axis=None)
    if widest < (0.5 / seen.within.shape[1] if is_probability else 0.5):
        return []
    if is_probability:
        vague = np.fmax.reduce(seen.within, axis=1) >= seen.expected.max(axis=1) / 2
    else:
        finite = np.isfinite(seen.within)
        vague = ((seen.within > 0.5 + np.abs(seen.expected) / 16) & finite).any(axis=1)
    return list(np.flatnonzero(vague).tolist())


def oddness(request: Request | None) -> float:
    """By how many powers of ten its logits or its temperature lie outside everyday use."""
    if not (request and request.size):
        return 0
    logits = np.abs(request.array("logits"))
    t = request["temperature"] if 0 < request["temperature"] < math.inf else 1
    size = max(logits[logits < np.inf].max(initial=0) / 30, t / 4, 0.25 / t, 1)
    return min(math.log10(size), 4) + (request.size > 5000)
