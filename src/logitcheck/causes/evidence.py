"""One wrong answer, with the quantities that tell faults apart."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.model.arrays import Floats
from logitcheck.model.precision import Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.screen import Comparison
from logitcheck.verdicts.misses import Miss


@dataclass
class Evidence:
    """Of an array, `z` and `seen` are the first row that is wrong."""

    request: Request
    miss: Miss

    def __post_init__(self) -> None:
        self.op, self.T = self.request.op, self.request["temperature"]
        self.dtype: Dtype = self.request.dtype
        self.per_row = self.request.operation.result == "row"
        # Where exp stays normal and finite.
        self.exp_range = math.log(self.dtype.tiny), math.log(self.dtype.largest)
        self.is_log = self.op in ("log_softmax", "cross_entropy")

    @property
    def whole(self) -> Comparison:
        assert self.miss.comparison
        return self.miss.comparison

    def _by_row(self, values: Any) -> Any:
        return self.request.by_row(values, self.request.operation.result)

    @cached_property
    def row(self) -> int:
        return int(self._by_row(self.whole.wrong).any(axis=1).argmax())

    @cached_property
    def seen(self) -> Comparison:
        return self.whole.map(lambda values: self._by_row(values)[self.row])

    @cached_property
    def z(self) -> Floats:
        return self.request.rows()[self.row]  # type: ignore[no-any-return]

    @cached_property
    def target(self) -> int:
        return int(self.request.take(self.row)["target"] or 0)

    @cached_property
    def got(self) -> Floats:
        """The wrong elements only, as are `expected` and `their_gaps`."""
        return self.seen.got[self.seen.wrong]

    @cached_property
    def expected(self) -> Floats:
        return self.seen.expected[self.seen.wrong]

    @cached_property
    def their_gaps(self) -> Floats:
        return self.gaps[[self.target] if self.per_row else self.seen.wrong]

    @cached_property
    def error(self) -> Floats:
        return np.abs(self.got - self.expected)

    @cached_property
    def lowest(self) -> float:
        """Of the unmasked logits."""
        return float(self.z.min(where=self.z > -np.inf, initial=np.inf))

    @cached_property
    def level(self) -> float:
        """m/T."""
        return float(self.z.max() / self.T)

    @cached_property
    def gaps(self) -> Floats:
        return (self.z / 2 - self.z.max() / 2) / self.T * 2  # type: ignore[no-any-return]

    @cached_property
    def total(self) -> float:
        return float(np.exp(self.gaps).sum())

    @cached_property
    def has_mask(self) -> bool:
        return bool(self.z.min() == -np.inf)

    @cached_property
    def has_nan(self) -> bool:
        return bool(np.isnan(self.got).any())

    @cached_property
    def blew_up(self) -> bool:
        """An infinity or a NaN, or a softmax that is all zeros."""
        return not np.isfinite(self.got).all() or (self.op == "softmax" and not self.seen.got.any())

    @cached_property
    def _settings(self) -> dict[str, Any]:
        given = self.request.take(self.row).settings | {"masked": True}
        return {name: given[name] for name in given if name not in ("draws", "seed", "greedy")}

    def answer(self, logits: Floats | None = None, /, **changes: Any) -> Floats:
        """The reference's answer with some input changed, or NaN if that input is invalid."""
        compute = getattr(reference, "filter" if self.op == "sample" else self.op)
        try:
            result = compute(self.z if logits is None else logits, **self._settings | changes)
        except reference.LogitError:
            result = np.full(len(self.z), np.nan)
        return np.ravel(result)[: len(self.seen.got)]

    def like(self, predicted: Floats | float) -> bool:
        """Whether the answer is much nearer to this prediction than to the truth."""
        seen = self.seen
        predicted = np.broadcast_to(predicted, seen.got.shape)
        if self.op == "sample":
            counts = predicted * seen.got.sum()
            return bool((np.abs(seen.got - counts) <= 6 * np.sqrt(counts) + 3 * (counts > 0)).all())
        at = seen.wrong.argmax()  # one element settles most predictions
        return self._near(predicted, slice(at, at + 1)) and self._near(predicted, slice(None))

    def _near(self, predicted: Floats, part: slice) -> bool:
        seen, guess = self.seen, self.dtype.round(predicted[part])
        got, within = seen.got[part], seen.within[part]
        error = np.fmin(np.abs(got - seen.expected[part]), np.abs(guess) + within)
        room = np.where(seen.wrong[part], error / 20 + within / 2, 2 * within)
        return bool(((got == guess) | (np.abs(got - guess) < room)).all())

    @cached_property
    def implied_total(self) -> float:
        """The total that would give this answer if all else were right, or NaN if none would."""
        if self.op == "entropy":
            return math.nan
        at = 0 if self.per_row else self.z.argmax()
        got, expected = self.seen.got[at], self.seen.expected[at]
        if self.op == "softmax":
            factor, predicted = expected / got, self.seen.expected * (got / expected)
        else:
            factor = np.exp(expected - got if self.op == "log_softmax" else got - expected)
            predicted = self.seen.expected + (got - expected)
        consistent = factor in (0, np.inf) or self.like(predicted)
        return float(self.total * factor) if consistent else math.nan

    def total_is_off_by_weights(self, sign: int) -> bool:
        """Whether the total has a whole number of copies of one weight too many, or too few."""
        extra = sign * (self.implied_total - self.total)
        if not 0 < extra < math.inf:
            return False
        size = 1 if self.op == "softmax" else 1 + np.abs(self.expected).min()
        noise = 8 * self.dtype.out * size * max(self.total, self.implied_total)
        weights = np.exp(np.unique(self.gaps)[-32:])
        copies = np.rint(extra / weights)
        exact = np.abs(copies * weights - extra) < np.minimum(noise + extra * 1e-4, weights / 20)
        return bool((exact & (copies > 0) & (copies <= len(self.z) + 64)).any())
