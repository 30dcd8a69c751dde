"""Pass ordinary rows at `accurate` against a quick lower limit of their bound.

It never fails a row: what it does not clear goes to the screen. docs/design.md has the argument.
"""

import math
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitcheck.host.threads import in_threads
from logitcheck.model.arrays import Flags
from logitcheck.model.precision import DTYPES, Dtype, Standard
from logitcheck.model.requests import Request

from .bounds import Bounds, Real, Role, harmless, of_total, past_32_bits, probability_range
from .composed import factors
from .errors import setting_faults
from .estimates import PlainRows
from .formula import is_composed
from .operations import FORMULAS
from .reductions import unreduced

_BLOCK = 2**18  # logits; so many that a thread seldom needs the GIL
# Within these limits no bound can accept a plainly wrong answer (BND-10).
_LONGEST, _HIGHEST_LEVEL, _FURTHEST_FACTOR = 2**19, 2.0**12, 2.0**30
_FIRST = 8192  # candidates, which are enough for a lower limit of a sum over the row
_NOT_SIEVED = ("weight", "z_loss", "softcap")


class _QuickRows(PlainRows):
    """In the type of the logits that it is given."""

    def _evaluate(self) -> None:
        self._gaps, self._weights, self._rest = self._weighed()
        self.log_total = np.log1p(self._rest, dtype=float).astype(self.logits.dtype)
        # For `_Left`, before the weights are written over.
        if self.dtype.numpy == self.logits.dtype:
            self.first_p = self._weights[:, :_FIRST] / (1 + self._rest)

    @cached_property
    def p(self) -> Real:  # type: ignore[override]
        return np.multiply(self._weights, 1 / (1 + self._rest), out=self._weights)

    @cached_property
    def distance(self) -> Real:  # type: ignore[override]
        return np.negative(self._gaps, out=self._gaps)

    def constant(self, number: Fraction | float, role: Role = None) -> Real:
        return self.logits.dtype.type(super().constant(number))

    def given(self, name: str) -> Real:
        return super().given(name).astype(self.logits.dtype, copy=False)

    def at(self, name: str, values: Real) -> Real:
        return super().at(name, values) if np.ndim(values) else values

    def every(self, values: Real) -> Real:
        if self.logits.itemsize == 8:
            return super().every(values)
        kept = values if self.masked is None else np.where(self.masked, 0, values)
        return kept.sum(axis=1, keepdims=True)  # pairwise, which float32 needs

    def grow(self, exponents: Real) -> Real:
        return self.p * exponents


class _Least(Bounds):
    """For an estimate in float64: the bound to first order, and without W."""

    kind: Any = np.float64
    margin = 2 * PlainRows.margin

    def e(self, x: Real) -> Real:
        return self.row.grow(x) if np.ndim(x) or x else 0.0


class _Left(_Least):
    """An estimate in float32 may use all that the bound allows for a pairwise float32 softmax.
    This is the rest: what is allowed for other ways of summing, and for storing results."""

    kind, margin = np.float32, 2.0**-12
    a = 0.0

    def __init__(self, row: Any, grade: Any) -> None:
        super().__init__(row, grade)
        self.u = self.depth = 0.0
        self.s = 0.0  # storing in 16 bits allows far more, so there this is not worth finding
        if row.dtype.bits > 16:  # one of the first may be the top candidate, which does not count
            absorbed = np.minimum(row.first_p, self.acc).sum(axis=1, keepdims=True) - self.acc
            self.s = self.summing(2 * absorbed.clip(0)).astype(self.kind)


class _Estimate(NamedTuple):
    value: Real
    limit: Real
    masked: Flags | None  # the results that a mask decides


def cleared(whole: Request, got: Any, standard: Standard) -> Flags:
    """For each line of `got`, whether it is surely right, for valid input and by a bound that says
    something. The arrays may be of any type, and none is copied whole."""
    dtype, found = DTYPES[standard.result_dtype or whole.dtype.name], np.zeros(len(got), bool)
    if standard.grade != "accurate" or standard.is_widened or not _is_ordinary(whole, dtype):
        return found
    may_be_narrow = whole.dtype.bits <= 24 and whole.row_length >= (64 if dtype.bits < 16 else 4096)
    request = unreduced(whole)
    for bounds in (_Left, _Least) if may_be_narrow else (_Least,):
        sieve = _Sieve(request, dtype, bounds)
        if whole.gives == "call":
            found[0] = sieve.clears_total(dtype.round(got).item())
        else:
            sieve.clear_rows(got, found)
        if found.all():
            break
    return found


def _is_ordinary(whole: Request, dtype: Dtype) -> bool:
    return bool(
        not whole.operation.filters
        and FORMULAS[whole.op].is_sieved
        and dtype.name != "float64"
        and whole.row_length <= _LONGEST
        and whole.logits.dtype.name == whole.dtype.name
        and 2.0**-10 <= whole["temperature"] <= 2.0**10
        and not any(map(whole.is_on, _NOT_SIEVED))
        and not (whole.is_reduced and whole.ignored.all())
        and not past_32_bits(whole).any()
        and not any(np.any(rows) for _, rows in setting_faults(whole))
    )


class _Sieve:
    def __init__(self, request: Request, dtype: Dtype, bounds: type[_Least]) -> None:
        self._request, self._dtype, self._bounds = request, dtype, bounds
        self._formula = FORMULAS[request.op]

    def _blocks(self, left: Any = None) -> list[Any]:
        """Of all the rows, or of these."""
        count = math.prod(self._request.shape_of("row")) if left is None else len(left)
        step = max(1, _BLOCK // self._request.row_length)
        parts = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        return parts if left is None else [left[part] for part in parts]

    def clear_rows(self, got: Any, found: Flags) -> None:
        blocks = self._blocks(np.flatnonzero(~found) if found.any() else None)
        fitting = in_threads(lambda block: self._fits(block, got[block]), blocks)
        for block, fits in zip(blocks, fitting, strict=True):
            found[block] = fits

    @np.errstate(all="ignore")
    def _fits(self, block: Any, got: Any) -> Any:
        if not (estimate := self._estimated(block)):
            return False
        dtype, value = self._dtype, estimate.value
        got = np.asarray(got if got.dtype == dtype.numpy else dtype.round(got), value.dtype)
        if self._formula.is_probability:
            lowest, highest = probability_range(dtype, Standard())
            if not lowest <= got.min() <= got.max() <= highest:
                return False
        fits = np.abs(np.subtract(got, value, out=value), out=value) <= estimate.limit
        if estimate.masked is not None:
            fits = np.where(estimate.masked, got == self._formula.masked, fits)
        return fits.all() or fits.all(axis=1)

    def clears_total(self, got: float) -> bool:
        @np.errstate(all="ignore")
        def sums(block: Any) -> list[float]:
            estimate = self._estimated(block)
            return [each.sum(dtype=float) for each in estimate[:2]] if estimate else [np.nan] * 2

        total, of_rows = map(math.fsum, zip(*in_threads(sums, self._blocks()), strict=True))
        limit = of_total(of_rows, total, self._dtype, "accurate")
        return bool(abs(got - total) <= limit * (1 - self._bounds.margin))

    def _estimated(self, block: Any) -> _Estimate | None:
        """None unless every row is ordinary."""
        part, formula = self._request.view(block), self._formula
        rows = _QuickRows(
            part.replace(dtype=self._dtype), np.asarray(part.logits, self._bounds.kind)
        )
        if not _is_tame(part, rows):
            return None
        value, b = formula.value(rows), self._bounds(rows, "accurate")
        size = value if formula.is_probability else np.abs(value)
        limit = (formula.least if formula.least and is_composed(part) else formula.bound)(b, size)
        limit *= 1 - b.margin
        if part.is_on("ignore_index"):
            value[part.ignored] = limit[part.ignored] = 0
        return _Estimate(value, limit, rows.masked if part.gives == "candidate" else None)


def _is_tame(part: Request, rows: _QuickRows) -> bool:
    """Whether the rows are valid, are sent at every grade, and have finite results."""
    t, peak = part["temperature"], float(np.abs(rows.peak).max())
    if not (peak <= _HIGHEST_LEVEL * t and max(peak, -rows.lowest) < harmless(part.dtype, t)):
        return False
    if rows.masked is not None and part.is_on("target"):
        is_lost = rows.at("target", rows.masked)[:, 0] & ~part.ignored
        if is_lost.any() or part.is_on("label_smoothing"):
            return False
    # In float16, what underflows before a large factor is a good part of the result.
    most = 1 if rows.dtype.name == "float16" else _FURTHEST_FACTOR
    return all(
        np.all((each <= most) & ((each >= 1 / _FURTHEST_FACTOR) | (each == 0)))
        for each in factors(part)
    )
