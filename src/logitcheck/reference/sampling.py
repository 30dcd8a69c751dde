"""The filters and the sampler of spec/sampling.md, for one row."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import InvalidFilter
from .operations import gaps_of, quiet, softmax
from .rows import Array, floats, like, rows_and_peaks

__all__ = ["filter", "sample", "survivors"]

STEPS = ("temperature", "top_k", "top_p", "min_p")


@quiet
def survivors(
    logits: ArrayLike,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    order: Sequence[str] = STEPS,
    masked: bool = False,
) -> Array:
    """The indexes that the filters keep, most probable first. Of tied ones the earliest stay."""
    row, _ = rows_and_peaks(floats(logits), temperature, -1, masked)
    if row.ndim != 1:
        raise TypeError(f"filters take one row of logits, not an array of shape {row.shape}")
    _check_settings(top_k, top_p, min_p, order)

    row = row.astype(np.float64)
    ranking = np.argsort(-row, kind="stable")
    left = row[ranking]
    left = left[left > -np.inf]
    seen = 1.0  # FIL-5: the temperature that a step sees
    for step in order:  # every step keeps a prefix of the ranking; FIL-6 says which are off
        if step == "temperature":
            seen = temperature
        elif step == "top_k" and top_k > 0:  # FIL-2
            left = left[:top_k]
        elif step == "top_p" and top_p < 1:  # FIL-3
            mass = np.cumsum(softmax(left, temperature=seen))
            left = left[: np.searchsorted(mass, top_p) + 1]
        elif step == "min_p" and min_p > 0:  # FIL-4
            left = left[np.exp(gaps_of(left, left[:1], seen)) >= min_p]
    return ranking[: len(left)]


def _check_settings(top_k: int, top_p: float, min_p: float, order: Sequence[str]) -> None:
    """ERR-6."""
    if not isinstance(top_k, Integral) or top_k < 0:
        raise InvalidFilter(f"top_k must be an integer, 0 or more, not {top_k}")
    if not 0 < top_p <= 1:
        raise InvalidFilter(f"top_p must be above 0 and at most 1, not {top_p}")
    if not 0 <= min_p <= 1:
        raise InvalidFilter(f"min_p must be from 0 to 1, not {min_p}")
    if len(order) != len(STEPS) or set(order) != set(STEPS):
        raise InvalidFilter(f"order must hold each of {', '.join(STEPS)} once, not {order}")


@quiet
def filter(
    logits: ArrayLike,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    order: Sequence[str] = STEPS,
    masked: bool = False,
) -> Array:
    """FIL-1: the probabilities after filtering, and 0 for what was removed."""
    logits = floats(logits)
    settings: Any = {"top_k": top_k, "top_p": top_p, "min_p": min_p, "order": order}
    kept = survivors(logits, temperature=temperature, masked=masked, **settings)
    result = np.zeros(len(logits))
    result[kept] = softmax(logits[kept], temperature=temperature)
    return like(logits, result)


def sample(
    logits: ArrayLike,
    draws: int = 1,
    *,
    seed: int | None = None,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    order: Sequence[str] = STEPS,
    masked: bool = False,
) -> Array:
    """SAM-1, SAM-2: `draws` indexes, drawn independently from `filter`'s result."""
    settings: Any = {"top_k": top_k, "top_p": top_p, "min_p": min_p, "order": order}
    wide = floats(logits).astype(np.float64)  # narrow probabilities would not sum to 1
    probabilities = filter(wide, temperature=temperature, masked=masked, **settings)
    return np.random.default_rng(seed).choice(len(probabilities), size=draws, p=probabilities)
