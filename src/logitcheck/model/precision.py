"""The grades, and the four dtypes. Values travel as float64, which holds each exactly."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from .arrays import Floats

Grade = Literal["stable", "accurate", "strict"]
GRADES: tuple[Grade, ...] = get_args(Grade)  # the loosest first
STORED_GRADES: tuple[Grade, ...] = ("stable", "strict")  # whose intervals a vector holds


@dataclass(frozen=True)
class Standard:
    """What answers are held to."""

    grade: Grade = "stable"
    result_dtype: str | None = None  # if it is not that of the logits
    rtol: float = 0.0
    atol: float = 0.0
    own_rows: bool = False  # whether the rows are a user's, where a bound may say nothing

    @cached_property
    def is_stored(self) -> bool:
        return self.grade in STORED_GRADES and self == Standard(self.grade)

    @property
    def is_widened(self) -> bool:
        return bool(self.rtol or self.atol)

    def qualifiers(self) -> list[str]:
        """What a verdict must say beside the grade."""
        said = [f"with results in {self.result_dtype}"] if self.result_dtype else []
        wider = [f"{name} {value:g}" for name in ("rtol", "atol") if (value := getattr(self, name))]
        return said + ([f"widened by {' and '.join(wider)}"] if wider else [])


class Dtype:
    def __init__(self, name: str, bits: int, max_exponent: int) -> None:
        self.name, self.bits, self.max_exponent = name, bits, max_exponent
        self.out = math.ldexp(1, -bits)  # the relative error of one rounding
        self.largest = math.ldexp(2 - 2 * self.out, max_exponent)
        self.tiny = math.ldexp(1, 1 - max_exponent)  # the smallest normal value
        self.subnormal = self.tiny * 2 * self.out  # the smallest positive value

    def __str__(self) -> str:
        return self.name

    @property
    def computing(self) -> "Dtype":
        """The type that a kernel computes in, for logits of this one."""
        return DTYPES["float32"] if self.bits < 16 else self

    @cached_property
    def numpy(self) -> Any:
        import numpy as np

        if self.name == "bfloat16":
            import ml_dtypes  # noqa: F401 - it teaches NumPy the name
        return np.dtype(self.name)

    def round(self, values: Any) -> "Floats":
        """The nearest values of this dtype, as float64."""
        import numpy as np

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


_SIZES = {"float64": (53, 1023), "float32": (24, 127), "float16": (11, 15), "bfloat16": (8, 127)}
DTYPES = {name: Dtype(name, *sizes) for name, sizes in _SIZES.items()}
DTYPE_NAMES = tuple(DTYPES)


def dtype_name(dtype: Any) -> str:
    """Of a name, or of a NumPy, PyTorch or JAX dtype."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
