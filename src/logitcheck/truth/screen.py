"""Judge many rows as one array, and ask Arb only where the estimate is too close to call."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitcheck.dtypes import DTYPES, Dtype, Flags, Floats, Indexes
from logitcheck.names import Grade, Op

from .bounds import Bounds, masked_result, probability_range
from .estimates import PairedRows, PlainRows

_SUBNORMAL = DTYPES["float64"].subnormal


@dataclass(frozen=True)
class Screened:
    """Arrays shaped like the answers."""

    wrong: Flags
    expected: Floats
    bound: Floats
    error: Floats

    def wrong_rows(self) -> Iterator[int]:
        return iter(np.flatnonzero(self.wrong.any(axis=1)).tolist() if self.wrong.any() else ())

    @np.errstate(all="ignore")
    def shares(self) -> Floats:
        """Of its bound, how much each row's worst answer uses. Above 1 exactly when it is wrong."""
        shares = np.where(self.error == 0, 0, self.error / self.bound).max(axis=1)
        failing = np.fmin(shares, np.inf).clip(1 + 2**-52)
        return np.asarray(np.where(self.wrong.any(axis=1), failing, np.fmin(shares, 1)))


@np.errstate(all="ignore")  # whatever overflows is unsettled, and goes to Arb
def screen(
    op: Op,
    dtype: Dtype,
    rows: Floats,
    temperature: float,
    targets: Indexes | None,
    got: Floats,
    grade: Grade,
) -> Screened:
    """Whether each row has an answer outside its accepted interval, exactly as Arb would say.

    `got` is already rounded to the dtype, with one line for each row. The rows are valid, and
    none is wholly masked. Once a row has one wrong answer, its close calls are left unmarked.
    """
    terms = (PairedRows if dtype.name == "float64" else PlainRows)(rows, temperature, dtype)
    high, low = terms.result(op)
    expected = high if low is None else high + low
    bound = Bounds(terms, grade).of(op, expected if op == "softmax" else np.abs(expected))
    masked = None if op in ("logsumexp", "entropy") else terms.masked
    if targets is not None:
        at = np.arange(len(rows))[:, None], targets[:, None]
        high, expected, bound = high[at], expected[at], bound[at]
        low = None if low is None else low[at]
        masked = None if masked is None else masked[at]

    error = got - high
    if low is not None:
        error -= low
    np.abs(error, out=error)
    if not error.max() < np.inf:  # an infinity is as near as the end of the dtype's range
        beyond = (dtype.largest - np.sign(got) * high) - np.sign(got) * (0 if low is None else low)
        error = np.where(np.isinf(got), np.maximum(beyond, 0), error)

    # The estimate and the bound can each lose a subnormal or so to underflow.
    right = error <= np.maximum(bound * (1 - terms.margin) - 3 * _SUBNORMAL, _SUBNORMAL)
    trusted = terms.trusted
    if not (trusted.all() and bound.max() < np.inf):
        bound[~trusted[:, None] | ~np.isfinite(bound)] = np.nan
        right &= ~np.isnan(bound)
    wrong = np.zeros_like(right)
    if not right.all():
        wrong = (error > bound * (1 + terms.margin) + 4 * _SUBNORMAL) | np.isnan(got)
    if op == "softmax":
        lowest, highest = probability_range(dtype)
        wrong |= (got < lowest) | (got > highest)
    if masked is not None:
        point = masked_result(op)
        right |= masked
        wrong = np.where(masked, got != point, wrong)
        expected = np.where(masked, point, expected)
        bound[masked] = error[masked] = 0

    screened = Screened(wrong, expected, bound, error)
    if not right.all():
        from .exact import solve

        for row in np.flatnonzero(~right.all(axis=1) & ~wrong.any(axis=1)):
            unsettled = np.flatnonzero(~right[row])
            asked = unsettled if targets is None else targets[row, None]
            exact, first, last = solve(op, dtype, rows[row], temperature, [grade], asked)
            answers = got[row, unsettled]
            wrong[row, unsettled] = ~((first <= answers) & (answers <= last))
            expected[row, unsettled] = exact
            bound[row, unsettled] = np.where(answers > exact, last - exact, exact - first)
            error[row, unsettled] = np.abs(answers - exact)
    return screened
