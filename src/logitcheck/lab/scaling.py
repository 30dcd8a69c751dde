"""Tell a rescaling of the logits from any other change to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitcheck.model.arrays import Floats

_FLOAT32_ROUNDING = 2.0**-21  # of the largest logit: a few roundings on each side
_FAR = 1000  # below the peak, where a finite stand-in for a mask would swamp the fit


@dataclass(frozen=True)
class Fit:
    """after = scale × before + a constant for each row + the remainder."""

    scale: float
    has_remainder: bool


def fit(before: Sequence[Floats], after: Sequence[Floats]) -> Fit:
    pairs = []
    for old, new in zip(before, after, strict=True):
        usable = (old > old.max() - _FAR) & (new > new.max() - _FAR)
        if usable.any():
            pairs.append((old[usable], new[usable]))
    centred = [(old - old.mean(), new - new.mean()) for old, new in pairs]
    xx, xy, yy = (
        math.fsum((p[i] * p[j]).sum() for p in centred) for i, j in ((0, 0), (0, 1), (1, 1))
    )
    slope = xy / xx if xx > 0 and xy > 0 else 1.0

    for scale in (1.0, slope):
        if all(_is_multiple(old, new, scale) for old, new in zip(before, after, strict=True)):
            return Fit(scale, has_remainder=False)

    # Another model's logits correlate with the old ones too, with a slope other than 1. So beside
    # a remainder, a scale must explain most of the change, and far more than chance would.
    explained, left = (slope - 1) ** 2 * xx, yy - slope * xy
    freedom = sum(len(old) - 1 for old, _ in pairs) - 1
    convincing = explained > left and explained * freedom > 100 * left and left < 0.36 * yy
    # A few candidates often fall near a line by luck. This is about the chance of it.
    is_fit = convincing and (max(left, 0) / (abs(left) + explained)) ** (freedom / 2) < 1e-5
    return Fit(slope if is_fit else 1.0, has_remainder=True)


def _is_multiple(old: Floats, new: Floats, scale: float) -> bool:
    """To within the rounding that applying the scale or the constant in float32 would leave."""
    near = (old > old.max() - _FAR) | (new > new.max() - _FAR)
    offsets = new[near] - scale * old[near]
    if not np.isfinite(offsets).all():
        return False
    rounding = _FLOAT32_ROUNDING * max(np.abs(new[near]).max(), scale * np.abs(old[near]).max())
    # With no scale and no constant there was nothing to round, so any difference is a change.
    moved = scale != 1 or np.abs(offsets).min() > rounding
    far_alike = np.array_equal(old[~near] == -np.inf, new[~near] == -np.inf)
    return far_alike and bool(np.ptp(offsets) <= min(rounding, 1e-3) * moved)
