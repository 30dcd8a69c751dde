"""What is particular to an operation's truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitcheck.model.arrays import Flags, Floats
from logitcheck.model.operations import BASIC_OPS, LOSS_SETTINGS
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request

from .bounds import Bounds, Quantities, Real


def is_composed(request: Request) -> bool:
    """Whether its bound is that of BND-12. An ignored row needs none."""
    has_settings = request.shares or any(map(request.is_on, LOSS_SETTINGS[1:]))
    return bool(has_settings) or request.op not in BASIC_OPS


def widened(bound: Real, size: Real, standard: Standard) -> Real:
    return bound + (size * standard.rtol + standard.atol) if standard.is_widened else bound


@dataclass(frozen=True)
class Formula:
    """Both functions serve every arithmetic. `bound` is also given |y|, the result's size."""

    value: Callable[[Quantities], Real]
    bound: Callable[[Bounds, Real], Real]
    masked: float = 0.0  # MASK-1, MASK-2: the one accepted answer where a mask decides it
    # For a result of each row, the candidates whose mask decides it. Otherwise it takes them all.
    depends_on: Callable[[Request], Flags] | None = None
    is_probability: bool = False
    # The terms of other sums that an implementation may make, which share the weights' W (BND-9).
    other_sums: Callable[[Quantities], list[Real]] = lambda row: []
    may_be_one_sum: bool = False  # at `accurate`, since production kernels make it so
    # Whether the sieve may pass its rows, which takes a proof that BND-10 spares them.
    is_sieved: bool = False
    least: Callable[[Bounds, Real], Real] | None = None  # for the sieve: a part of a composed bound

    def allowed(self, bounds: Bounds, size: Real, standard: Standard) -> Real:
        return widened(self.bound(bounds, size), size, standard)

    def decided(self, request: Request) -> Floats:
        """The one accepted answer wherever a mask or an ignored target decides it, and else NaN."""
        masks: Any = np.isneginf(request.rows())
        if self.depends_on:
            masks = (masks & self.depends_on(request)).any(axis=1, keepdims=True)
        elif request.operation.result == "row":
            masks = masks.all(axis=1, keepdims=True)
        decided = np.where(masks, self.masked, np.nan)
        decided[request.ignored] = 0
        return decided
