"""The losses of spec/losses.md, and their gradients. All but the plain one compute in float64.

A target is a label of 1 on one candidate, so hard and soft labels share each formula.
"""

from math import inf

import numpy as np
from numpy.typing import ArrayLike

from .errors import InvalidLoss, InvalidTarget
from .gradients import Chain, times
from .operations import gaps_of, log_total, quiet
from .rows import Array, floats, like, rows_and_peaks

__all__ = ["cross_entropy", "kl_divergence", "soft_cross_entropy"]
__all__ += ["cross_entropy_backward", "kl_divergence_backward", "soft_cross_entropy_backward"]


class _Loss:
    """Each array has the rows along its last axis, which is 1 long for a value of the row."""

    def __init__(
        self,
        logits: ArrayLike,
        *,
        target: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        upstream: ArrayLike = 1.0,
        temperature: float = 1.0,
        axis: int = -1,
        masked: bool = False,
        ignore_index: int | None = None,
        weight: ArrayLike | None = None,
        label_smoothing: float = 0.0,
        reduction: str = "none",
        z_loss: float = 0.0,
        softcap: float | None = 0.0,
    ) -> None:
        cap = softcap if softcap and 0 < softcap < inf else 0.0  # an invalid one is refused below
        self.row = row = Chain(logits, temperature, axis, masked, cap)
        n = row.gaps.shape[-1]
        if probabilities is None:
            self.kept = _kept(np.asarray(target), row.gaps.shape, ignore_index)
            labels = (np.asarray(target)[..., None] == np.arange(n)) & self.kept
        else:
            labels, self.kept = _soft(row, probabilities), np.ones((*row.gaps.shape[:-1], 1), bool)
        weights = np.ones(n) if weight is None else np.asarray(weight).astype(np.float64)
        _check_settings(n, weights, label_smoothing, reduction, z_loss, softcap or 0.0)

        self.reduction, self.z_loss, self.upstream = reduction, z_loss, upstream
        self.divisor = self.count = 1.0
        if reduction == "mean":  # CE-6
            self.divisor = self.count = self.kept.sum()
            if probabilities is None:
                self.divisor = (labels * weights).sum(axis=-1).sum()
        if label_smoothing:  # CE-5
            labels = (labels * (1 - label_smoothing) + label_smoothing / n) * self.kept
        self.labels = labels if weight is None else labels * weights  # CE-4

    @np.errstate(invalid="ignore", divide="ignore")  # the mean of no rows is NaN
    def value(self, extra: Array | float = 0.0) -> Array:
        """`extra` is added to each candidate's |log p|."""
        row = self.row
        terms = times(self.labels, row.surprise + extra)
        losses = terms.sum(axis=-1, keepdims=True) / self.divisor
        if self.z_loss:  # CE-7
            losses += np.where(self.kept, row.logsumexp**2 * self.z_loss / self.count, 0)
        return like(
            row.logits, losses[..., 0] if self.reduction == "none" else np.array(losses.sum())
        )[()]

    @np.errstate(invalid="ignore", divide="ignore")
    def gradient(self) -> Array:
        row, labels = self.row, self.labels
        upstream = row.of_rows(self.upstream, is_one=self.reduction != "none")
        slope = (row.p * labels.sum(axis=-1, keepdims=True) - labels) / self.divisor
        if self.z_loss:
            slope += row.p * (row.logsumexp * (2 * self.z_loss) / self.count)
        return row.back(np.where(self.kept, slope * upstream, 0))


def _kept(targets: Array, shape: tuple[int, ...], ignore_index: int | None) -> Array:
    """CE-3, ERR-5: which rows count."""
    if targets.shape != shape[:-1]:
        raise InvalidTarget(f"the targets must have shape {shape[:-1]}, not {targets.shape}")
    kept = np.asarray(targets != ignore_index)
    if targets.dtype.kind not in "iu" or (kept & ((targets < 0) | (targets >= shape[-1]))).any():
        raise InvalidTarget(f"a target must be an integer from 0 to {shape[-1] - 1}, not {targets}")
    return kept[..., None]


def _soft(row: Chain, probabilities: ArrayLike) -> Array:
    if np.shape(probabilities) != row.logits.shape:
        raise InvalidTarget(f"the probabilities must have the logits' shape, {row.logits.shape}")
    labels = row.of_candidates(probabilities)
    if not ((labels >= 0) & (labels <= 1)).all():  # ERR-5
        raise InvalidTarget("each probability must be from 0 to 1")
    return labels


def _check_settings(
    n: int, weights: Array, smoothing: float, reduction: str, z_loss: float, softcap: float
) -> None:
    """ERR-8."""
    if weights.shape != (n,) or not ((weights >= 0) & (weights < inf)).all():
        raise InvalidLoss(f"weight must hold {n} numbers, each finite and 0 or more")
    if not 0 <= smoothing <= 1:
        raise InvalidLoss(f"label_smoothing must be from 0 to 1, not {smoothing}")
    if reduction not in ("none", "mean", "sum"):
        raise InvalidLoss(f"reduction must be none, mean or sum, not {reduction!r}")
    if not (0 <= z_loss < inf and 0 <= softcap < inf):
        raise InvalidLoss("z_loss and softcap must be finite, and 0 or more")


@quiet
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
    ignore_index: int | None = None, weight: ArrayLike | None = None,
    label_smoothing: float = 0.0, reduction: str = "none", z_loss: float = 0.0,
    softcap: float | None = 0.0,
) -> Array:  # fmt: skip
    """CE-1: the loss of each row. `target` holds one index for each row, counted from 0."""
    if (
        (ignore_index, reduction) != (None, "none")
        or weight is not None
        or label_smoothing
        or z_loss
        or softcap
    ):
        return _Loss(**locals()).value()
    logits, targets = floats(logits), np.asarray(target)
    gaps = gaps_of(*rows_and_peaks(logits, temperature, axis, masked), temperature)
    _kept(targets, gaps.shape, None)
    loss = log_total(gaps) - np.take_along_axis(gaps, targets[..., None], axis=-1)
    return like(logits, loss[..., 0])[()]


@quiet
def soft_cross_entropy(
    logits: ArrayLike, probabilities: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
    weight: ArrayLike | None = None, label_smoothing: float = 0.0, reduction: str = "none",
    z_loss: float = 0.0, softcap: float | None = 0.0,
) -> Array:  # fmt: skip
    """SCE-1: the loss against a probability for each candidate."""
    return _Loss(**locals()).value()


@quiet
def kl_divergence(
    logits: ArrayLike, probabilities: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False, reduction: str = "none",
) -> Array:  # fmt: skip
    """KL-1: how far the softmax is from the probabilities, in nats."""
    loss = _Loss(**locals())
    return loss.value(np.log(np.where(loss.labels > 0, loss.labels, 1)))


@quiet
def cross_entropy_backward(
    logits: ArrayLike, target: ArrayLike, upstream: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
    ignore_index: int | None = None, weight: ArrayLike | None = None,
    label_smoothing: float = 0.0, reduction: str = "none", z_loss: float = 0.0,
    softcap: float | None = 0.0,
) -> Array:  # fmt: skip
    """GRAD-4."""
    return _Loss(**locals()).gradient()


@quiet
def soft_cross_entropy_backward(
    logits: ArrayLike, probabilities: ArrayLike, upstream: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False,
    weight: ArrayLike | None = None, label_smoothing: float = 0.0, reduction: str = "none",
    z_loss: float = 0.0, softcap: float | None = 0.0,
) -> Array:  # fmt: skip
    """GRAD-6."""
    return _Loss(**locals()).gradient()


@quiet
def kl_divergence_backward(
    logits: ArrayLike, probabilities: ArrayLike, upstream: ArrayLike, *,
    temperature: float = 1.0, axis: int = -1, masked: bool = False, reduction: str = "none",
) -> Array:  # fmt: skip
    """GRAD-7: it differs from the soft cross-entropy by a constant."""
    return _Loss(**locals()).gradient()
