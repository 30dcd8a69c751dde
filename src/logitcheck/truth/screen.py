"""Judge many rows as one array, and ask Arb only where the estimate is too close to call."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitcheck.model.arrays import BLOCK, Flags, Floats
from logitcheck.model.precision import DTYPES, Standard
from logitcheck.model.requests import Request

from .bounds import Bounds, of_total, probability_range
from .estimates import estimated
from .formula import widened
from .lanes import least_slips, slips
from .operations import FORMULAS
from .reductions import unreduced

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
    is_total, request = request.gives == "call", unreduced(request)
    if is_total:
        step, count = max(1, BLOCK // request.row_length), len(request.rows())
        blocks = [slice(start, start + step) for start in range(0, count, step)]
        return screen_total(lambda: map(request.take, blocks), got.item(), standard)
    formula, dtype, terms = FORMULAS[request.op], request.dtype, estimated(request)
    is_decided = terms.masked is not None or request.is_on("ignore_index")
    points = formula.decided(request) if is_decided else None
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

    w = np.zeros((1, len(got), 1))
    for find in (least_slips, slips) if standard.grade == "accurate" else ():
        close = ~(error <= bound * (exact_from * (1 - 2 * terms.margin)))
        if points is not None:
            close &= np.isnan(points)
        if not (rows := np.flatnonzero(close.any(axis=1)).tolist()):
            break
        found = find(request.take(rows))
        w = np.pad(w, ((0, len(found) - 1), (0, 0), (0, 0)))
        w[:, rows] = found
        bound = formula.allowed(Bounds(terms, standard.grade, list(w)), size, standard)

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
    if points is not None:
        decided = ~np.isnan(points)
        right |= decided
        off = np.where(got == points, 0, np.abs(got - points))
        wrong = np.where(
            decided, ~(off <= standard.atol) | (formula.is_probability & (got < 0)), wrong
        )
        expected = np.where(decided, points, expected)
        bound[decided], error[decided] = standard.atol, off[decided]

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


@np.errstate(all="ignore")
def screen_total(
    parts: Callable[[], Iterable[Request]], got: float, standard: Standard
) -> Comparison:
    """The same for a reduction, whose rows come in parts. Its margin is that of each row."""
    passes = (False, True) if standard.grade == "accurate" else (False,)
    for has_slips in passes:
        values, of_rows = [], 0.0
        for part in parts():
            formula, terms, dtype = FORMULAS[part.op], estimated(part), part.dtype
            (high, low), points = terms.estimate(formula), formula.decided(part)
            low, is_open = np.zeros_like(high) if low is None else low, np.isnan(points)
            w = list(slips(part)) if has_slips else [0.0]
            bounds = formula.bound(Bounds(terms, standard.grade, w), np.abs(high + low))
            bounds[~terms.trusted] = np.nan
            values += [high[is_open], low[is_open], points[~is_open]]
            of_rows += bounds[is_open].sum()
        flat = np.concatenate(values)
        if not (0 < of_rows < np.inf and np.abs(flat).sum() < dtype.largest / 2):
            break
        size = abs(expected := math.fsum(flat))
        bound = widened(of_total(of_rows, size, dtype, standard.grade), size, standard)
        # An infinity is as near as the end of the dtype's range.
        error = abs(math.fsum([np.clip(got, -dtype.largest / 2, dtype.largest), *-flat]))
        doubt = bound * terms.margin + len(flat) * 4 * _SUBNORMAL
        is_wrong = has_slips == passes[-1] and not error <= bound + doubt
        if is_wrong or error <= bound - doubt:
            return _of_one(got, expected, error, bound, is_wrong)

    from .exact import solve_total

    exact, first, last = solve_total(parts(), [standard])[:, 0]
    within = 0 if np.isinf(exact) else last - exact if got > exact else exact - first
    error = 0 if got == exact else abs(got - exact)
    return _of_one(got, exact, error, within, not first <= got <= last)


def _of_one(got: float, expected: float, error: float, within: float, wrong: bool) -> Comparison:
    numbers = np.array([got, expected, error, within], dtype=float).reshape(4, 1, 1)
    return Comparison(numbers[0], numbers[1], numbers[2], numbers[3], np.full((1, 1), wrong))
