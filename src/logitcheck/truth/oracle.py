"""What a request must be answered with, in the form that vectors store."""

import numpy as np

from logitcheck.model.arrays import Floats, Values, shorten
from logitcheck.model.cases import Expect, Interval
from logitcheck.model.precision import STORED_GRADES, Standard
from logitcheck.model.requests import Request

from .draws import accepted_draws
from .errors import error_of
from .exact import solve
from .kept import Ambiguous, kept_rows

_STORED = [Standard(grade) for grade in STORED_GRADES]


def expect(request: Request) -> Expect:
    """Raises Ambiguous for a filter that rounding leaves too open to judge."""
    if error := error_of(request):
        return Expect(error=error)
    if not request.operation.filters:
        return _intervals(request, request.logits)
    rows = kept_rows(request)
    if request.operation.result == "draw":
        return _draws(request, rows)
    return Expect(outcomes=tuple(_intervals(row, request.logits) for row in rows))


def _intervals(request: Request, like: Values) -> Expect:
    inputs = np.hstack([request.rows(name) for name in request.arrays])
    firsts: dict[bytes, int] = {}  # an array of many rows repeats most of them
    twins = [firsts.setdefault(row.tobytes(), index) for index, row in enumerate(inputs)]
    tables = {index: solve(request.take(index), _STORED) for index in firsts.values()}

    def stored(line: Floats) -> Values:
        flat = request.flat(line)
        return flat.item() if request.gives_one_number else shorten(flat, like)

    result, *ends = map(stored, np.array([tables[twin] for twin in twins]).swapaxes(0, 1))
    return Expect(result=result, stable=Interval(*ends[:2]), strict=Interval(*ends[2:]))


def _draws(request: Request, rows: list[Request]) -> Expect:
    logits, kept = request.array("logits"), rows[0].logits > -np.inf
    if len(rows) > 1 or np.isin(logits[~kept], logits[kept]).any():
        raise Ambiguous("more than one set of candidates may be kept, so draws cannot be judged")
    full = accepted_draws(rows[0])
    assert full.counts
    low, high = (shorten(end, request.logits) for end in (full.counts.low, full.counts.high))
    return Expect(counts=Interval(low, high), ranges=full.ranges)
