"""What a request must be answered with, in the form that vectors store."""

import numpy as np

from logitcheck.model.arrays import Flags, Floats, Values, expand, shorten
from logitcheck.model.cases import Expect, Interval
from logitcheck.model.precision import STORED_GRADES, Standard
from logitcheck.model.requests import Request

from .adjusting import prepared
from .draws import Odds
from .errors import UNDEFINED, Ambiguous, error_of, undefined_rows
from .exact import solve, solve_total, twins
from .kept import Cuts
from .reductions import is_mean_of_nothing, unreduced

_STORED = [Standard(grade) for grade in STORED_GRADES]


def expect(request: Request, held: Expect | None = None) -> Expect:
    """Raises Ambiguous where no answer can be judged.

    A filter's outcomes need not be all that are valid, so the kept sets of `held` stay if they are.
    """
    if error := error_of(request):
        if request["per_row"]:
            raise Ambiguous(f"rows with their own settings must be valid, and one gives {error}")
        return Expect(error=error)
    if is_mean_of_nothing(request):
        return Expect(outcomes=tuple(_everywhere(request, each) for each in (0.0, np.nan)))
    if undefined_rows(unreduced(request)).any():
        raise Ambiguous(UNDEFINED)
    if not request.operation.filters:
        return _intervals(request, request.logits)
    if request["per_row"]:
        return Expect(rows=tuple(map(expect, request.parts())))
    cuts, is_draw = Cuts(prepared(request)), request.gives == "draw"
    if not (sets := _held_sets(held, cuts) or _listed(cuts, is_draw)):
        return Expect(kept=tuple(cuts.spans))
    if is_draw:
        return _draws(cuts.masking(sets[0]), request.logits)
    return Expect(outcomes=tuple(_intervals(cuts.masking(kept), request.logits) for kept in sets))


def _held_sets(held: Expect | None, cuts: Cuts) -> list[Flags]:
    intervals = [each.stable or each.counts for each in held.outcomes or [held]] if held else []
    sets = [expand(each.high) > 0 for each in intervals if each]
    return [kept for kept in sets if len(kept) == cuts.row.size and cuts.allows(kept)]


def _listed(cuts: Cuts, is_draw: bool) -> list[Flags]:
    """Empty if there are too many. Draws can be counted in advance only if nothing is open."""
    sets = cuts.listed() or []
    is_open = len(sets) != 1 or (cuts.choices(int(sets[0].sum()))[1] != sets[0]).any()
    return [] if is_draw and is_open else sets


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


def _draws(row: Request, like: Values) -> Expect:
    full = Odds(row).accepted()
    assert full.counts
    low, high = (shorten(end, like) for end in (full.counts.low, full.counts.high))
    return Expect(counts=Interval(low, high), ranges=full.ranges)
