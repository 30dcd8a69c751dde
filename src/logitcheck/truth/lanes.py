"""BND-9: the errors that the usual ways of summing really make on a row's own weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitcheck.model.arrays import Floats
from logitcheck.model.requests import Request

from .estimates import PlainRows
from .formula import is_composed
from .operations import FORMULAS

_ANY_ORDER = 24  # up to this many logits, `depth` covers every order of summation
_ONE_SUM = 0.625  # there is only one way to make it, so it needs less than twice its own error


@np.errstate(all="ignore")
def slips(request: Request) -> Floats:
    """W, by sum and then by row: for the weights, and for each sum of a composed formula."""
    formula, worst = FORMULAS[request.op], [np.zeros((len(request.rows()), 1))]
    for number, terms in enumerate(_sums(request) if request.row_length > _ANY_ORDER else ()):
        if number == 0:  # the weights
            worst = [_share(_lost_by_rescaling(terms), terms)]
        elif is_composed(request):
            worst.append(np.zeros_like(worst[0]))
        for lanes in _arrangements(terms):
            worst[-1] = np.fmax(worst[-1], _share(_lost(lanes), terms))
        if terms.itemsize == 8 or formula.may_be_one_sum:
            worst[-1] = np.fmax(worst[-1], _ONE_SUM * _share(_lost(terms[..., None]), terms))
    return np.array(worst)


@np.errstate(all="ignore")
def least_slips(request: Request) -> Floats:
    """No more than W, and far quicker to find: what the first way of summing loses."""
    if request.row_length <= _ANY_ORDER:
        return np.zeros((1, len(request.rows()), 1))
    weights = next(_sums(request))
    return _share(_lost(next(_arrangements(weights))), weights)[None]


@np.errstate(all="ignore")
def lost_by_one_sum(request: Request) -> float:
    """Of a row's total, the share that a single running sum loses. It may be below 0."""
    weights = next(_sums(request))
    return float(_lost(weights[..., None])[0, -1] / weights.sum(dtype=np.float64))


def _share(lost: Floats, terms: NDArray[Any]) -> Floats:
    """The most that was lost, as a share of the sum of each row's terms, less their signs."""
    total = np.abs(terms).sum(axis=1, keepdims=True, dtype=np.float64)
    share: Floats = np.nan_to_num(np.abs(lost).max(axis=1, keepdims=True) / total, posinf=0)
    return share


class _Recording(PlainRows):
    summed: list[Floats] | None = None

    def every(self, values: Floats) -> Any:
        if self.summed is not None:
            self.summed.append(values.copy())
        return super().every(values)


def _sums(request: Request) -> Iterator[NDArray[Any]]:
    """The terms of each sum, in the type that sums."""
    rows, kind = _Recording(request), request.dtype.computing.name
    yield np.nan_to_num(rows.unmasked(np.exp(-rows.distance))).astype(kind)
    formula = FORMULAS[request.op]
    rows.summed = formula.other_sums(rows)
    if is_composed(request):
        formula.value(rows)
    for terms in rows.summed:
        yield np.nan_to_num(rows.unmasked(terms)).astype(kind)


def _arrangements(terms: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Each is indexed by row, then step, then lane."""
    n = terms.shape[1]
    padded = np.pad(terms, ((0, 0), (0, -n % 64)))
    for lanes in (2, 4, 8, 16, 32)[terms.itemsize < 8 :]:  # 128 bits hold two float64s
        yield padded.reshape(len(terms), -1, lanes)
    yield padded[:, ::-1].reshape(len(terms), -1, 4)
    yield padded.reshape(len(terms), 4, -1).swapaxes(1, 2)  # a quarter of the row to each
    for block in (16, 32, 64):  # one running sum of the blocks' own totals
        yield padded.reshape(len(terms), -1, block).sum(axis=2, keepdims=True)


def _lost_by_rescaling(weights: NDArray[Any]) -> Floats:
    """Online code multiplies a lane's sum by a rounded factor each time the lane's peak rises."""
    lanes = np.pad(weights, ((0, 0), (0, -weights.shape[1] % 4))).reshape(len(weights), -1, 4)
    rises = lanes[:, 1:] > np.maximum.accumulate(lanes, axis=1)[:, :-1]
    rescaled = lanes.cumsum(axis=1)[:, :-1].sum(axis=(1, 2), where=rises, dtype=np.float64)
    lost: Floats = rescaled[:, None] * (np.finfo(weights.dtype).eps / 4)
    return lost


def _lost(lanes: NDArray[Any]) -> Floats:
    """What all the lanes' running sums have lost after each step."""
    sums = lanes.cumsum(axis=1)
    before, added, after = sums[:, :-1], lanes[:, 1:], sums[:, 1:]
    took = after - before  # Knuth's exact error of an addition
    errors = (before - (after - took)) + (added - took)
    each_step = np.einsum("rsl->rs", errors)  # sum() is slow along a short axis
    return np.pad(each_step.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
