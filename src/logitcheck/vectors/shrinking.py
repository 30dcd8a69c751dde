"""Make a failing request as plain as it can be while it still fails."""

from collections.abc import Callable, Iterator

import numpy as np

from logitcheck.model.arrays import Indexes
from logitcheck.model.requests import Request
from logitcheck.truth.cases import rounded
from logitcheck.truth.padding import narrowed

_TRIES = 400


def shrunk(request: Request, still_fails: Callable[[Request], bool]) -> Request:
    tries = _TRIES
    while tries > 0:
        for simpler in map(rounded, _simpler(request)):
            if (tries := tries - 1) > 0 and still_fails(simpler):
                request = simpler
                break
        else:
            break
    return request


def _simpler(request: Request) -> Iterator[Request]:
    """Each is a step on the way to one logit of 0, the longest step first."""
    if request["per_row"]:
        yield from request.parts()
        return
    if request.shape and not request.is_reduced:
        count = len(request.rows())
        yield from map(request.take, range(min(count, 9)))
        yield from (request.take(kept.tolist()) for kept in _less_a_part(count) if len(kept) > 1)
    for name, setting in request.operation.settings.items():
        if (
            request.is_on(name)
            and not setting.required
            and name not in ("axis", "masked", "greedy")
        ):
            yield request.replace(**{name: None})
    z, n = request.array("logits"), request.row_length
    if request["masked"] and not np.isneginf(z).any():
        yield request.replace(masked=None)
    yield from filter(None, (narrowed(request, kept) for kept in _less_a_part(n)))
    for value in np.unique(z[np.isfinite(z)]).tolist()[:12]:
        plainer = (0.0, *(float(f"{value:.{digits}g}") for digits in (1, 2, 4)))
        for each in dict.fromkeys(plainer):
            if (new := request.dtype.round(each)) == value:
                break
            if np.isfinite(new):
                yield request.replace(logits=np.where(z == value, new, z).ravel())


def _less_a_part(n: int) -> Iterator[Indexes]:
    """The indexes below n without a half, then without a quarter, and so on."""
    for size in (n >> power for power in range(1, n.bit_length())):
        for start in list(range(0, n, size))[:: -(-n // size // 9) or 1][::-1]:
            yield np.r_[:start, min(start + size, n) : n]
