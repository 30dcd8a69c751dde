"""The filters and the sampler of spec/sampling.md.

`filter` and `sample` also take a matrix, and then each setting may be a list with one for each row.
"""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .adjustments import ADJUSTMENTS, adjusted
from .errors import InvalidFilter
from .operations import gaps_of, quiet, softmax
from .rows import Array, floats, like, rows_and_peaks

__all__ = ["filter", "sample", "survivors"]

STEPS = ("temperature", "top_k", "top_p", "min_p")
Bias = Mapping[int, float] | Sequence[Mapping[int, float] | None] | None


def survivors(logits: ArrayLike, **settings: Any) -> Array:
    """The indexes that `filter` keeps of one row, most probable first. The earliest ties stay."""
    return _kept(floats(logits), **settings)[0]


@quiet
def _kept(
    logits: Array, *, temperature: float = 1.0, top_k: int = 0, top_p: float = 1.0,
    min_p: float = 0.0, order: Sequence[str] = STEPS, masked: bool = False, **adjustments: Any,
) -> tuple[Array, Array]:  # fmt: skip
    """The survivors, and their adjusted logits."""
    row, _ = rows_and_peaks(logits, temperature or 1.0, -1, masked)
    if row.ndim != 1:
        raise TypeError(f"this takes one row of logits, not an array of shape {row.shape}")
    _check_settings(top_k, top_p, min_p, order)
    row = adjusted(row, order, temperature, **adjustments)
    ranking = np.argsort(-row, kind="stable")
    left = row[ranking]
    left = left[left > -np.inf] if temperature else left[:1]  # GRE-1
    seen = 1.0  # FIL-5: the temperature that a step sees
    for step in order:  # every step keeps a prefix of the ranking; FIL-6 says which are off
        if step == "temperature":
            seen = temperature or 1.0
        elif step == "top_k" and top_k > 0:  # FIL-2
            left = left[:top_k]
        elif step == "top_p" and top_p < 1:  # FIL-3
            mass = np.cumsum(softmax(left, temperature=seen))
            left = left[: np.searchsorted(mass, top_p) + 1]
        elif step == "min_p" and min_p > 0:  # FIL-4
            left = left[np.exp(gaps_of(left, left[:1], seen)) >= min_p]
    return ranking[: len(left)], left


def _check_settings(top_k: int, top_p: float, min_p: float, order: Sequence[str]) -> None:
    """ERR-6."""
    if not isinstance(top_k, Integral) or top_k < 0:
        raise InvalidFilter(f"top_k must be an integer, 0 or more, not {top_k}")
    if not 0 < top_p <= 1:
        raise InvalidFilter(f"top_p must be above 0 and at most 1, not {top_p}")
    if not 0 <= min_p <= 1:
        raise InvalidFilter(f"min_p must be from 0 to 1, not {min_p}")
    steps = [step for step in order if step not in ADJUSTMENTS]
    if sorted(steps) != sorted(STEPS) or len(set(order)) != len(order):
        raise InvalidFilter(f"order must hold each of {', '.join(STEPS)} once, not {order}")
    if set(order[min(map(order.index, STEPS[1:])) :]) & set(ADJUSTMENTS):
        raise InvalidFilter(f"the bias and the penalties must come before each filter in {order}")


def _rows(logits: Array, settings: dict[str, Any]) -> Iterator[tuple[Array, dict[str, Any]]]:
    """ROW-1: each row with its own settings."""
    if logits.ndim != 2 or not logits.size:
        yield logits, settings
        return
    own = {name: value for name, value in settings.items() if _is_by_row(name, value)}
    if odd := [name for name, value in own.items() if len(value) != len(logits)]:
        raise InvalidFilter(f"{odd[0]} must be one value, or one for each of {len(logits)} rows")
    for index, row in enumerate(logits):
        yield row, settings | {name: value[index] for name, value in own.items()}


def _is_by_row(name: str, value: Any) -> bool:
    if name == "order" or isinstance(value, Mapping) or not np.iterable(value):
        return False
    return name != "history" or any(map(np.iterable, value))


def _probabilities(logits: Array, settings: dict[str, Any]) -> Array:
    results = []
    for row, own in _rows(logits, settings):
        kept, left = _kept(row, **own)
        results.append(np.zeros(len(row)))
        results[-1][kept] = softmax(left, temperature=own["temperature"] or 1.0)
    return np.reshape(results, logits.shape)


@quiet
def filter(
    logits: ArrayLike, *,
    temperature: ArrayLike = 1.0, top_k: ArrayLike = 0, top_p: ArrayLike = 1.0,
    min_p: ArrayLike = 0.0, order: Sequence[str] = STEPS, masked: bool = False,
    logit_bias: Bias = None, repetition_penalty: ArrayLike = 1.0,
    presence_penalty: ArrayLike = 0.0, frequency_penalty: ArrayLike = 0.0,
    history: ArrayLike = (), penalty_window: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """FIL-1: the probabilities after filtering, and 0 for what was removed. T = 0 is greedy."""
    settings = dict(locals())
    rows = floats(settings.pop("logits"))
    return like(rows, _probabilities(rows, settings))


def sample(
    logits: ArrayLike, draws: int = 1, *,
    seed: int | None = None, uniforms: ArrayLike | None = None,
    temperature: ArrayLike = 1.0, top_k: ArrayLike = 0, top_p: ArrayLike = 1.0,
    min_p: ArrayLike = 0.0, order: Sequence[str] = STEPS, masked: bool = False,
    logit_bias: Bias = None, repetition_penalty: ArrayLike = 1.0,
    presence_penalty: ArrayLike = 0.0, frequency_penalty: ArrayLike = 0.0,
    history: ArrayLike = (), penalty_window: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """SAM-1, SAM-2: `draws` indexes for each row, or one for each of the `uniforms`."""
    settings = {
        k: v for k, v in locals().items() if k not in ("logits", "draws", "seed", "uniforms")
    }
    masses = _probabilities(floats(logits), settings).cumsum(axis=-1)
    masses /= masses[..., -1:]  # so that the last candidate with any mass ends at exactly 1
    rows = masses.shape[:-1]
    if uniforms is None or not np.size(uniforms):
        uniforms = np.random.default_rng(seed).random((*rows, draws))
    variates = np.atleast_1d(np.asarray(uniforms, dtype=np.float64))
    if not ((variates >= 0) & (variates < 1)).all():
        raise InvalidFilter("each of the uniforms must be 0 or more, and below 1")
    variates = np.broadcast_to(variates, (*rows, variates.shape[-1]))
    # SAM-3: the first index whose mass passes the variate. A removed one adds none, so is not it.
    drawn = [masses[row].searchsorted(variates[row], side="right") for row in np.ndindex(rows)]
    return np.reshape(drawn, variates.shape)
