"""Judge many rows as one array, and ask Arb only where the estimate is too close to call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitcheck.model.arrays import Flags, Floats
from logitcheck.model.precision import DTYPES, Standard
from logitcheck.model.requests import Request

from .bounds import Bounds, probability_range
from .estimates import PairedRows, PlainRows
from .lanes import least_slip, slip
from .operations import FORMULAS

_SUBNORMAL = DTYPES["float64"].subnormal


@dataclass(frozen=True, slots=True)
class Comparison:
    """Arrays shaped like the answers."""

    got: Floats
    expected: Floats
    error: Floats
    within: Floats
    wrong: Flags

    def map(self, change: Callable[[Any], Any]) -> "Comparison":
        return Comparison(*(change(getattr(self, name)) for name in self.__slots__))


@np.errstate(all="ignore")  # whatever overflows is unsettled, and goes to Arb
def screen(
    request: Request, got: Floats, standard: Standard, exact_from: float = 1.0
) -> Comparison:
    """Whether each row has an answer outside its accepted interval, exactly as Arb would say.

    `got` is already rounded to the dtype, with one line for each row. The rows are valid. Once a
    row has one wrong answer, its close calls are left unmarked.

    W is slow to find. So a row that uses less than `exact_from` of its bound without W, or with
    a part of it, is left with that smaller bound.
    """
    formula, dtype = FORMULAS[request.op], request.dtype
    terms = (PairedRows if dtype.name == "float64" else PlainRows)(request)
    high, low = terms.estimate(formula)
    expected = high if low is None else high + low
    size = expected if formula.is_probability else np.abs(expected)
    bound = formula.allowed(Bounds(terms, standard.grade), size, standard)

    error = got - high
    if low is not None:
        error -= low
    np.abs(error, out=error)
    if not error.max() < np.inf:  # an infinity is as near as the end of the dtype's range
        beyond = (dtype.largest - np.sign(got) * high) - np.sign(got) * (0 if low is None else low)
        error = np.where(np.isinf(got), np.maximum(beyond, 0), error)

    w = np.zeros((len(got), 1))
    for find in (least_slip, slip) if standard.grade == "accurate" else ():
        close = ~(error <= bound * (exact_from * (1 - 2 * terms.margin)))
        if terms.masked is not None:
            close &= ~formula.decided_by_masks(request)
        if not (rows := np.flatnonzero(close.any(axis=1)).tolist()):
            break
        w[rows] = find(request.take(rows))
        bound = formula.allowed(Bounds(terms, standard.grade, w), size, standard)

    # The estimate and the bound can each lose a subnormal or so to underflow.
    right = error <= np.maximum(bound * (1 - terms.margin) - 3 * _SUBNORMAL, _SUBNORMAL)
    trusted = terms.trusted
    if not (trusted.all() and bound.max() < np.inf):
        bound[~trusted[:, None] | ~np.isfinite(bound)] = np.nan
        right &= ~np.isnan(bound)
    wrong = np.zeros_like(right)
    if not right.all():
        wrong = (error > bound * (1 + terms.margin) + 4 * _SUBNORMAL) | np.isnan(got)
    if formula.is_probability:
        lowest, highest = probability_range(dtype, standard)
        wrong |= (got < lowest) | (got > highest)
    if terms.masked is not None:
        masked, point = formula.decided_by_masks(request), formula.masked
        right |= masked
        off = np.where(got == point, 0, np.abs(got - point))
        wrong = np.where(
            masked, ~(off <= standard.atol) | (formula.is_probability & (got < 0)), wrong
        )
        expected = np.where(masked, point, expected)
        bound[masked], error[masked] = standard.atol, off[masked]

    if not right.all():
        from .exact import solve

        for row in np.flatnonzero(~right.all(axis=1) & ~wrong.any(axis=1)).tolist():
            unsettled = np.flatnonzero(~right[row])
            exact, first, last = solve(request.take(row), [standard], unsettled)
            answers = got[row, unsettled]
            wrong[row, unsettled] = ~((first <= answers) & (answers <= last))
            expected[row, unsettled] = exact
            bound[row, unsettled] = np.where(answers > exact, last - exact, exact - first)
            error[row, unsettled] = np.abs(answers - exact)
    return Comparison(got, expected, error, bound, wrong)
