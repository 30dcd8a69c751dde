"""Turn a caller's logits into valid rows along the last axis, and results back again."""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import AllMasked, EmptyLogits, InvalidTemperature, NonFiniteLogit

Array = NDArray[Any]


def floats(logits: ArrayLike) -> Array:
    """An array in the dtype of the result: its own if it has a float type, else float64."""
    array = np.asarray(logits)
    if array.ndim == 0:
        raise TypeError(f"logits must be a list or an array of numbers, not {logits!r}")
    if array.dtype.kind == "f" or array.dtype.name == "bfloat16":
        return array
    if array.dtype.kind not in "iub":
        raise TypeError(f"logits must be real numbers, not {array.dtype}")
    return array.astype(np.float64)


def rows_and_peaks(
    logits: Array, temperature: float, axis: int, masked: bool, *, allow_all_masked: bool = False
) -> tuple[Array, Array]:
    """The rows in the type to compute in, and the peak of each. Raises in the order of ERR-7."""
    if logits.size == 0:  # ERR-1
        raise EmptyLogits("there are no logits")
    if not 0 < temperature < inf:  # ERR-2
        raise InvalidTemperature(f"the temperature must be finite and above 0, not {temperature}")

    rows = logits if axis == -1 else np.moveaxis(logits, axis, -1)
    if not 1e-30 < temperature < 1e30:  # T itself might not survive a cast to float32
        rows = rows.astype(np.float64)
    elif rows.itemsize < 4:  # ALG-5
        rows = rows.astype(np.float32)

    peaks = np.maximum.reduce(rows, axis=-1, keepdims=True)  # ALG-1; a NaN comes through
    highest = peaks.item() if peaks.size == 1 else peaks.max()
    if not highest < inf:  # ERR-3
        raise NonFiniteLogit(f"a logit is {highest}")
    if not masked and np.minimum.reduce(rows, axis=None) == -inf:
        raise NonFiniteLogit("a logit is -inf; pass masked=True if that is a removed candidate")
    if masked and not allow_all_masked and peaks.min() == -inf:  # ERR-4
        raise AllMasked("every logit of a row is masked")
    return rows, peaks


def like(logits: Array, result: Array, axis: int = -1) -> Array:
    """A result in the dtype of the logits, with its last axis back where the rows lay."""
    return (result if axis == -1 else np.moveaxis(result, -1, axis)).astype(
        logits.dtype, copy=False
    )
