"""The bias and the penalties of spec/sampling.md, which change the logits before any is removed."""

from collections.abc import Mapping, Sequence
from math import inf, isfinite
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from .errors import InvalidFilter
from .rows import Array

ADJUSTMENTS = ("logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty")


@np.errstate(over="ignore", invalid="ignore")
def adjusted(
    row: Array, order: Sequence[str] = (), temperature: float = 1.0, *,
    logit_bias: Mapping[int, float] | None = None, repetition_penalty: float = 1.0,
    presence_penalty: float = 0.0, frequency_penalty: float = 0.0, history: ArrayLike = (),
    penalty_window: int | None = None,
) -> Array:  # fmt: skip
    """A new row, in float64."""
    row, bias, history = row.astype(np.float64), dict(logit_bias or {}), np.asarray(history)
    if not (_are_indexes(np.array(list(bias)), len(row)) and all(b < inf for b in bias.values())):
        raise InvalidFilter(f"logit_bias must map indexes of the row to numbers, not {bias}")
    if not _are_indexes(history, len(row)):
        raise InvalidFilter(f"history must hold integers from 0 to {len(row) - 1}")
    window = len(history) if penalty_window is None else penalty_window
    if not isinstance(window, Integral) or window < 0:
        raise InvalidFilter(f"penalty_window must be an integer, 0 or more, not {window}")
    if not (
        0 < repetition_penalty < inf and all(map(isfinite, (presence_penalty, frequency_penalty)))
    ):
        raise InvalidFilter("each penalty must be finite, and repetition_penalty above 0")

    recent = history[max(len(history) - window, 0) :].astype(np.intp)  # ADJ-4
    seen, counts = np.unique(recent, return_counts=True)
    unit = 1.0  # ADJ-5: what is added after the temperature is not divided by it
    for step in (*(each for each in ADJUSTMENTS if each not in order), *order):
        if step == "temperature":
            unit = temperature or 1.0
        elif step == "logit_bias":  # ADJ-1
            row[list(bias)] += np.array(list(bias.values())) * unit
        elif step == "repetition_penalty":  # ADJ-2
            own = row[seen]
            row[seen] = np.where(own > 0, own / repetition_penalty, own * repetition_penalty)
        elif step == "presence_penalty":  # ADJ-3
            row[seen] -= presence_penalty * unit
        elif step == "frequency_penalty":
            row[seen] -= frequency_penalty * counts * unit
    if not isfinite(row.max()):  # ERR-6
        raise InvalidFilter("the bias and the penalties leave no finite largest logit")
    return row


def _are_indexes(values: Array, n: int) -> bool:
    is_list = values.ndim == 1 and values.dtype.kind in "iu"
    return not values.size or (is_list and bool(((values >= 0) & (values < n)).all()))
