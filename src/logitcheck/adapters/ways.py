"""What every way of calling a function has."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitcheck.model.messages import MISSHAPEN, Calling
from logitcheck.model.runs import Run

from .finding import Function
from .frameworks import Framework, to_numpy
from .guessing import Binding
from .serving import Refusal


@dataclass(frozen=True)
class Way:
    function: Function
    op: str  # that the function computes
    binding: Binding
    framework: Framework
    run: Run  # with what the harness has assumed
    calling: Calling

    def call(self, given: dict[str, Any]) -> Any:
        """A keyword that `given` lacks keeps its default."""
        result = self.function(
            *(given[key] for key in self.binding.positional),
            **{name: given[key] for key, name in self.binding.keywords.items() if key in given},
        )
        if result is not None and self.run.result_index is not None:
            result = result[self.run.result_index]
        if isinstance(result, tuple) and not all(isinstance(each, float | int) for each in result):
            raise Refusal(MISSHAPEN, f"the function returned a tuple of {len(result)}")
        return result


def numbers(result: Any) -> NDArray[Any]:
    array = to_numpy(result)
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise Refusal(MISSHAPEN, f"the function returned {result!r:.80}, not numbers")
    return array


def shape_of(result: Any) -> tuple[int, ...]:
    """Also of an array that is being traced, and so has no numbers yet."""
    return tuple(result.shape) if hasattr(result, "shape") else np.shape(numbers(result))
