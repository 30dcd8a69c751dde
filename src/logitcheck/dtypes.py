"""The four dtypes. Their values travel as float64, which holds each of them exactly."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from logitcheck.names import DtypeName

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Dtype:
    name: DtypeName
    bits: int
    max_exponent: int

    @cached_property
    def out(self) -> float:
        """The relative error of one rounding."""
        return math.ldexp(1, -self.bits)

    @cached_property
    def largest(self) -> float:
        return math.ldexp(2 - 2 * self.out, self.max_exponent)

    @cached_property
    def tiny(self) -> float:
        """The smallest normal value."""
        return math.ldexp(1, 1 - self.max_exponent)

    @cached_property
    def subnormal(self) -> float:
        """The smallest positive value."""
        return self.tiny * 2 * self.out

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import ml_dtypes  # noqa: F401 - it teaches NumPy the name
        return np.dtype(self.name)

    def round(self, values: ArrayLike) -> Floats:
        """The nearest values of this dtype, as float64."""
        wide = np.asarray(values, dtype=np.float64)
        if self.name == "float64":
            return wide
        with np.errstate(over="ignore", invalid="ignore"):
            if self.name == "float32":
                return wide.astype(np.float32).astype(np.float64)
            # ml_dtypes casts through float32, which rounds twice, and NumPy's float16 cast is
            # slow. Adding a number whose last place is the dtype's own rounds once.
            binade = (wide.view(np.int64) & 0x7FF0_0000_0000_0000).view(np.float64)
            magic = np.clip(binade, self.tiny, 2.0**self.max_exponent) * (3 * 2.0**52 * self.out)
            rounded = (wide + magic) - magic
            return np.where(np.abs(rounded) > self.largest, rounded * np.inf, rounded)


DTYPES: dict[str, Dtype] = {
    dtype.name: dtype
    for dtype in (
        Dtype("float64", 53, 1023),
        Dtype("float32", 24, 127),
        Dtype("float16", 11, 15),
        Dtype("bfloat16", 8, 127),
    )
}
