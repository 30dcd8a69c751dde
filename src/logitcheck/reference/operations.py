"""The operations of spec/operations.md.

Each takes a list or an array, and answers in the array's float type (float64 for a list).
`masked=True` makes -inf a removed candidate. Invalid input raises a `LogitError`.
"""

import numpy as np
from numpy.typing import ArrayLike

from .rows import Array, floats, like, rows_and_peaks

__all__ = ["entropy", "log_softmax", "logsumexp", "softmax"]

# A gap that overflows to -inf and a weight that underflows to 0 are the right answers.
quiet = np.errstate(over="ignore", under="ignore")


def gaps_of(rows: Array, peaks: Array, temperature: float) -> Array:
    """ALG-2, TEMP-1. The result is new and row-major, since only such rows are summed pairwise."""
    temperature = float(temperature)
    if temperature > 1:  # ALG-8: z - m can overflow where (z - m)/T does not
        rows, peaks, temperature = rows / 2, peaks / 2, temperature / 2
    gaps: Array = np.subtract(rows, peaks, order="C")
    if temperature != 1:
        gaps /= temperature
    return gaps


def log_total(gaps: Array, *, keep_gaps: bool = True) -> Array:
    """ALG-6: log S from the weights other than the top one, which 1 + rest would round away."""
    table = gaps.reshape(-1, gaps.shape[-1])
    top = np.arange(len(table)), table.argmax(axis=-1)
    weights = np.exp(table, out=None if keep_gaps else table)
    weights[top] = 0
    rest: Array = np.add.reduce(weights, axis=-1)  # ALG-7
    return np.log1p(rest).reshape(*gaps.shape[:-1], 1)


@quiet
def softmax(
    logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1, masked: bool = False
) -> Array:
    """SM-1: the probabilities, weight over total."""
    logits = floats(logits)
    gaps = gaps_of(*rows_and_peaks(logits, temperature, axis, masked), temperature)
    weights = np.exp(gaps, out=gaps)
    weights /= np.add.reduce(weights, axis=-1, keepdims=True)
    return like(logits, weights, axis)


@quiet
def log_softmax(
    logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1, masked: bool = False
) -> Array:
    """LSM-1: the log-probabilities, gap minus log total."""
    logits = floats(logits)
    gaps = gaps_of(*rows_and_peaks(logits, temperature, axis, masked), temperature)
    gaps -= log_total(gaps)
    return like(logits, gaps, axis)


@quiet
def logsumexp(
    logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1, masked: bool = False
) -> Array:
    """LSE-1: peak over temperature plus log total, for each row."""
    logits = floats(logits)
    rows, peaks = rows_and_peaks(logits, temperature, axis, masked, allow_all_masked=True)
    # MASK-2: a wholly masked row is shifted by 0, since -inf - -inf is NaN.
    shifts = np.where(peaks == -np.inf, 0, peaks) if masked else peaks
    gaps = gaps_of(rows, shifts, temperature)
    result = peaks / float(temperature) + log_total(gaps, keep_gaps=False)
    return like(logits, result[..., 0])[()]


@quiet
def entropy(
    logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1, masked: bool = False
) -> Array:
    """ENT-1: the entropy of each row, in nats. Both terms are positive, so nothing cancels."""
    logits = floats(logits)
    gaps = gaps_of(*rows_and_peaks(logits, temperature, axis, masked), temperature)
    weights = np.exp(gaps)
    weighted = weights * np.where(weights > 0, gaps, 0)  # ENT-2
    result = log_total(gaps)[..., 0] - weighted.sum(axis=-1) / weights.sum(axis=-1)
    return like(logits, np.asarray(result))[()]
