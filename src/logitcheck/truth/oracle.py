"""What a request must be answered with, in the form that vectors store."""

import math
from functools import cache

import numpy as np

from logitcheck.dtypes import Floats
from logitcheck.model import Expect, Interval, Request
from logitcheck.names import FILTER_OPS, GRADES, STEPS
from logitcheck.values import Values, expand, shorten

from .draws import accepted_draws
from .exact import distinct, solve
from .kept import Ambiguous, kept_rows


def error_of(request: Request) -> str | None:
    """ERR-1 to ERR-7."""
    if request.size == 0:
        return "empty_logits"
    if not 0 < request.temperature < math.inf:
        return "invalid_temperature"
    rows = request.rows()
    masks = (rows == -np.inf) & request.masked
    if not (np.isfinite(rows) | masks).all():
        return "non_finite_logit"
    if request.op != "logsumexp" and masks.all(axis=1).any():
        return "all_masked"
    if any(not 0 <= target < request.row_length for target in _targets(request)):
        return "invalid_target"
    if request.op in FILTER_OPS and not (
        (request.top_k is None or request.top_k >= 0)
        and (request.top_p is None or 0 < request.top_p <= 1)
        and (request.min_p is None or 0 <= request.min_p <= 1)
        and (request.order is None or sorted(request.order) == sorted(STEPS))
    ):
        return "invalid_filter"
    return None


def _targets(request: Request) -> tuple[int, ...]:
    return (request.target,) if isinstance(request.target, int) else request.target or ()


def expect(request: Request) -> Expect:
    """Raises Ambiguous for a filter that rounding leaves too open to judge."""
    if error := error_of(request):
        return Expect(error=error)
    if request.op == "sample":
        return _draws(request)
    if request.op == "filter":
        return Expect(outcomes=tuple(_intervals(request, row[None]) for row in kept_rows(request)))
    return _intervals(request, request.rows())


def _intervals(request: Request, rows: Floats) -> Expect:
    @cache  # an array of many rows repeats most of them
    def table(row: bytes, target: int | None) -> Floats:
        at = None if target is None else np.array([target])
        return solve(request.op, request.kind, np.frombuffer(row), request.temperature, GRADES, at)

    targets = _targets(request) or [None] * len(rows)
    tables = [table(row.tobytes(), target) for row, target in zip(rows, targets, strict=True)]

    def stored(line: Floats) -> Values:
        flat = request.flat(line)
        return flat.item() if request.is_scalar else shorten(flat, request.logits)

    result, *ends = map(stored, np.array(tables).swapaxes(0, 1))
    return Expect(result=result, stable=Interval(*ends[:2]), strict=Interval(*ends[2:]))


def _draws(request: Request) -> Expect:
    row, *alternatives = kept_rows(request)
    logits = expand(request.logits)
    if alternatives or np.isin(logits[row == -np.inf], distinct(row)[0]).any():
        raise Ambiguous("more than one set of candidates may be kept, so draws cannot be judged")
    full = accepted_draws(row, request.temperature, request.kind, request.draws or 1)
    assert full.counts
    low, high = (shorten(end, request.logits) for end in (full.counts.low, full.counts.high))
    return Expect(counts=Interval(low, high), ranges=full.ranges)
