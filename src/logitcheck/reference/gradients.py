"""The gradients of spec/gradients.md, with respect to the logits. They are computed in float64.

`upstream` is the gradient with respect to the forward result, and has that result's shape.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .operations import gaps_of, log_total, quiet
from .rows import Array, floats, like, rows_and_peaks

__all__ = ["entropy_backward", "log_softmax_backward", "logsumexp_backward", "softmax_backward"]


class Chain:
    """The steps from the logits to the softmax, along the last axis, and the way back."""

    def __init__(
        self, logits: ArrayLike, temperature: float, axis: int, masked: bool, cap: float = 0.0
    ) -> None:
        self.logits, self._temperature, self._axis = floats(logits), float(temperature), axis
        rows, peaks = rows_and_peaks(self.logits.astype(np.float64), temperature, axis, masked)
        self.masks = rows == -np.inf
        self._tanh = np.tanh(rows / cap) if cap else 0.0
        if cap:  # CE-8
            rows = np.where(self.masks, rows, cap * self._tanh)
            peaks = rows.max(axis=-1, keepdims=True)
        self.gaps = gaps_of(rows, peaks, temperature)
        logs = log_total(self.gaps)
        self.surprise, self.logsumexp = logs - self.gaps, peaks / self._temperature + logs

    @cached_property
    def p(self) -> Array:
        weights: Array = np.exp(self.gaps)
        weights /= weights.sum(axis=-1, keepdims=True)
        return weights

    def of_candidates(self, values: ArrayLike) -> Array:
        shaped = _shaped(values, self.logits.shape)
        return np.ascontiguousarray(np.moveaxis(shaped, self._axis, -1))

    def of_rows(self, values: ArrayLike, *, is_one: bool = False) -> Array:
        return _shaped(values, () if is_one else self.gaps.shape[:-1])[..., None]

    def back(self, pulled: Array) -> Array:
        """GRAD-8: from the gradient with respect to z/T."""
        gradient = pulled * (1 - self._tanh * self._tanh) / self._temperature
        return like(self.logits, np.where(self.masks, 0, gradient), self._axis)


def _shaped(values: ArrayLike, shape: tuple[int, ...]) -> Array:
    if np.shape(values) not in (shape, ()):
        raise TypeError(f"upstream must have the result's shape, {shape}, not {np.shape(values)}")
    return np.broadcast_to(np.asarray(values).astype(np.float64), shape)


def times(shares: Array, values: Array) -> Array:
    """ENT-2, SCE-2: a share of 0 gives 0, also of an infinite value."""
    product: Array = shares * np.where(shares > 0, values, 0)
    return product


@quiet
def softmax_backward(
    logits: ArrayLike, upstream: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
) -> Array:  # fmt: skip
    """GRAD-1: each probability times how far its upstream is from their weighted mean."""
    row = Chain(logits, temperature, axis, masked)
    g = row.of_candidates(upstream)
    return row.back(row.p * (g - (row.p * g).sum(axis=-1, keepdims=True)))


@quiet
def log_softmax_backward(
    logits: ArrayLike, upstream: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
) -> Array:  # fmt: skip
    """GRAD-2: the upstream, less each probability's share of its sum."""
    row = Chain(logits, temperature, axis, masked)
    g = np.where(row.masks, 0, row.of_candidates(upstream))
    return row.back(g - row.p * g.sum(axis=-1, keepdims=True))


@quiet
def logsumexp_backward(
    logits: ArrayLike, upstream: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
) -> Array:  # fmt: skip
    """GRAD-3: the probabilities."""
    row = Chain(logits, temperature, axis, masked)
    return row.back(row.p * row.of_rows(upstream))


@quiet
def entropy_backward(
    logits: ArrayLike, upstream: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
) -> Array:  # fmt: skip
    """GRAD-5: each probability times how far its |log p| is from the entropy."""
    row = Chain(logits, temperature, axis, masked)
    entropy = times(row.p, row.surprise).sum(axis=-1, keepdims=True)
    return row.back(times(row.p, row.surprise - entropy) * row.of_rows(upstream))
