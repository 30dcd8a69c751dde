"""The terms of one ranked row, in Arb if that is quick or needed, and otherwise in float64."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.precision import Grade
from logitcheck.model.requests import Request

from .bounds import Bounds, Real
from .estimates import PlainRows
from .exact import ExactRow, Groups
from .rounding import prove, settled

_FEW = 64  # groups
Found = TypeVar("Found")


class _Estimated(PlainRows):
    """As `ExactRow`, with a number for each group."""

    def __init__(self, groups: Groups, row: Request) -> None:
        self._repeats = groups.repeats.astype(np.float64)
        self._others = self._repeats - (np.arange(len(self._repeats)) == 0)
        super().__init__(row.replace(op="filter", logits=groups.logits, **groups.settings))
        self.count = int(groups.repeats.sum())

    def every(self, values: Real) -> Real:
        return np.einsum("ij,j->i", values, self._repeats)[:, None]

    def others(self, values: Real) -> Real:
        return np.einsum("ij,j->i", values, self._others)[:, None]


class View:
    """`wider` multiplies each tolerance, so that an estimate never refuses what Arb would allow.

    In float64 the estimate is itself a stable implementation, and needs a tolerance of its own.
    """

    def __init__(self, row: Real, grade: Grade, slip: float) -> None:
        self.bounds, self.is_exact = Bounds(row, grade, (slip,)), isinstance(row, ExactRow)
        self.p, self.distance = np.ravel(row.p), np.ravel(row.distance)
        self.wider = 1 if self.is_exact else 2 if row.dtype.name == "float64" else 1 + row.margin

    @property
    def a(self) -> Real:
        return np.ravel(self.bounds.a)

    def delta(self, running: Floats | None = None) -> Real:
        """At most 1. With `running` there is one for each group, which needs no such precision."""
        delta = self.bounds.row.least(self.bounds.delta(0.0 if running is not None else None), 1.0)
        delta = settled(delta) if self.is_exact else delta.item()
        return (delta if running is None else running + float(delta)) * self.wider


def viewed(
    groups: Groups, row: Request, work: Callable[[View], Found],
    grade: Grade = "stable", slip: float = 0.0,
) -> Found:  # fmt: skip
    """`row` gives the dtype and the temperature."""
    if len(groups.logits) > _FEW:
        with np.errstate(all="ignore"):
            estimated = _Estimated(groups, row)
            view = View(estimated, grade, slip)
            if estimated.trusted.all() and np.isfinite(view.a).all():
                return work(view)
    return prove(lambda: work(View(ExactRow(groups, row), grade, slip)))
