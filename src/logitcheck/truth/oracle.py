"""What a request must be answered with, in the form that vectors store."""

import numpy as np

from logitcheck.model.arrays import Floats, Values, shorten
from logitcheck.model.cases import Expect, Interval
from logitcheck.model.precision import STORED_GRADES, Standard
from logitcheck.model.requests import Request

from .draws import accepted_draws
from .errors import UNDEFINED, Ambiguous, error_of, undefined_rows
from .exact import solve, solve_total, twins
from .kept import kept_rows
from .reductions import is_mean_of_nothing, unreduced

_STORED = [Standard(grade) for grade in STORED_GRADES]


def expect(request: Request) -> Expect:
    """Raises Ambiguous where no answer can be judged."""
    if error := error_of(request):
        return Expect(error=error)
    if is_mean_of_nothing(request):
        return Expect(outcomes=tuple(_everywhere(request, each) for each in (0.0, np.nan)))
    if undefined_rows(unreduced(request)).any():
        raise Ambiguous(UNDEFINED)
    if not request.operation.filters:
        return _intervals(request, request.logits)
    rows = kept_rows(request)
    if request.operation.result == "draw":
        return _draws(request, rows)
    return Expect(outcomes=tuple(_intervals(row, request.logits) for row in rows))


def _intervals(request: Request, like: Values) -> Expect:
    rows = unreduced(request)
    if request.gives == "call":
        table = solve_total([rows], _STORED)[None]
    else:
        firsts = twins(rows).tolist()
        tables = {index: solve(rows.take(index), _STORED) for index in set(firsts)}
        table = np.array([tables[first] for first in firsts])

    def stored(line: Floats) -> Values:
        flat = request.flat(line)
        return flat.item() if request.gives_one_number else shorten(flat, like)

    result, *ends = map(stored, table.swapaxes(0, 1))
    return Expect(result=result, stable=Interval(*ends[:2]), strict=Interval(*ends[2:]))


def _everywhere(request: Request, value: float) -> Expect:
    result = (
        value if request.gives_one_number else {"length": request.size, "fill": value, "set": []}
    )
    return Expect(result=result, stable=Interval(result, result), strict=Interval(result, result))


def _draws(request: Request, rows: list[Request]) -> Expect:
    logits, kept = request.array("logits"), rows[0].logits > -np.inf
    if len(rows) > 1 or np.isin(logits[~kept], logits[kept]).any():
        raise Ambiguous("more than one set of candidates may be kept, so draws cannot be judged")
    full = accepted_draws(rows[0])
    assert full.counts
    low, high = (shorten(end, request.logits) for end in (full.counts.low, full.counts.high))
    return Expect(counts=Interval(low, high), ranges=full.ranges)
