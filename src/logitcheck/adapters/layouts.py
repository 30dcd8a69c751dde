"""Lay an array out in memory as kernels really get them: as a view of a larger buffer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class View:
    """The offset and the strides count elements."""

    buffer: NDArray[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def of(self, buffer: NDArray[Any]) -> NDArray[Any]:
        """The same view of a copy of the buffer, in any dtype."""
        size = buffer.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, buffer.dtype, buffer, self.offset * size, strides)


def laid_out(values: NDArray[Any], layout: str, filler: float) -> View:
    """`filler` lies wherever the view does not look, so that code that looks there goes wrong."""
    if layout == "transposed" and values.ndim < 2:
        layout = "strided"  # as a column of a matrix is
    if layout == "transposed":
        buffer = np.empty(values.shape[::-1], values.dtype)
        view = buffer.T
    elif layout in ("sliced", "strided") and values.ndim:
        *others, n = values.shape
        step = 2 if layout == "strided" or not others else 1
        buffer = np.full((*others, step * n + 3), filler, values.dtype)
        view = buffer[..., 1 : 1 + step * n : step]
    elif layout == "broadcast":  # along each axis on which the values do not change
        buffer = np.full(values.shape, filler, values.dtype)
        steps = [s * bool(np.diff(values, axis=at).any()) for at, s in enumerate(buffer.strides)]
        view = np.ndarray(values.shape, values.dtype, buffer, 0, steps)
    else:
        buffer = view = np.empty(values.shape, values.dtype)
    view[...] = values
    offset = (view.ctypes.data - buffer.ctypes.data) // values.itemsize
    strides = tuple(stride // values.itemsize for stride in view.strides)
    return View(buffer.reshape(-1), values.shape, strides, offset)
