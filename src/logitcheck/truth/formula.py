"""What is particular to an operation's truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logitcheck.model.arrays import Flags
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request

from .bounds import Bounds, Quantities, Real


@dataclass(frozen=True)
class Formula:
    """Both functions serve every arithmetic. `bound` is also given |y|, the result's size."""

    value: Callable[[Quantities], Real]
    bound: Callable[[Bounds, Real], Real]
    masked: float = 0.0  # MASK-1, MASK-2: the one accepted answer where a mask decides it
    masked_at: str = ""  # the setting that names the candidate whose mask decides a row's result
    is_probability: bool = False
    # The terms of each sum, beside that of the weights, that an implementation may make (BND-9).
    other_sums: Callable[[Quantities], list[Real]] = lambda row: []
    may_be_one_sum: bool = False  # at `accurate`, since production kernels make it so

    def allowed(self, bounds: Bounds, size: Real, standard: Standard) -> Real:
        bound = self.bound(bounds, size)
        return bound + (size * standard.rtol + standard.atol) if standard.is_widened else bound

    def decided_by_masks(self, request: Request) -> Flags:
        logits = request.rows()
        if self.masked_at:
            logits = np.take_along_axis(logits, request.rows(self.masked_at), axis=1)
        elif request.operation.result == "row":
            logits = logits.max(axis=1, keepdims=True)
        return np.isneginf(logits)
