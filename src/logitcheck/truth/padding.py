"""Fit cases to a port that takes only some lengths (WIRE-1), one order or one reduction."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.cases import Batch, Expect, Screened, Stored
from logitcheck.model.operations import PER_ROW
from logitcheck.model.requests import Request

from .adjusting import is_adjusted
from .bounds import strict_only
from .cases import solved
from .errors import Ambiguous, undefined_rows


def padded(batch: Batch, length: int, *, may_mask: bool) -> Batch | None:
    """The same cases on rows of this length, or None if no padding keeps their answers.

    The last logit stays the last. The truth is worked out again, so the verdict is right whatever
    the padding does.
    """
    # A finite logit is tried first, so that a fault in masks does not spread to every family.
    # But a soft cap would lift it.
    is_capped = batch.request.is_on("softcap") and not batch.request.is_on("label_smoothing")
    needs_masks = batch.request["masked"] or (may_mask and is_capped)
    for masked in (True,) if needs_masks else (False, True)[: 1 + may_mask]:
        if (request := _longer(batch.request, length, masked)) is None:
            continue
        if isinstance(batch, Screened):
            block = batch.among and _longer(batch.among[0], length, masked)
            among = (block, batch.among[1]) if block and batch.among else None
            is_alike = batch.strict_only or not strict_only(request).any()
            if is_alike and not undefined_rows(request).any():
                return replace(batch, request=request, among=among)
            continue
        if case := _solved_again(batch, request):
            return case
    return None


def cut(batch: Batch, length: int) -> Stored | None:
    """A stored case less the middle of its rows."""
    n, half = batch.request.row_length, length // 2
    kept = np.r_[:half, n - (length - half) : n]
    if isinstance(batch, Stored) and (request := narrowed(batch.request, kept)):
        return _solved_again(batch, request)
    return None


def narrowed(request: Request, kept: Indexes) -> Request | None:
    """With only these candidates of each row, or None if a setting names another."""
    targets = request["target"].ravel()[~request.ignored] if request.is_on("target") else []
    if not np.isin([*targets, *request["history"], *request["logit_bias"]], kept).all():
        return None
    if request.is_on("probabilities") and np.delete(request.rows("probabilities"), kept, 1).any():
        return None  # they would no longer sum to 1
    return _moved(request, kept, np.arange(len(kept)), len(kept), 0)


def reduced(batch: Batch, reduction: str) -> Iterator[Batch]:
    """The same cases with this reduction. A row by itself is mostly its own mean, and stays."""
    request = batch.request
    if batch.error or request["reduction"] == reduction or request.lacking():
        yield batch
        return
    differs = request.ignored | request.is_on("weight") | request.is_reduced
    if isinstance(batch, Stored):
        is_alike = not (request.shape or differs.any())
        yield (not is_alike and _solved_again(batch, with_reduction(request, reduction))) or batch
        return
    if not differs.all():
        yield batch.part(np.flatnonzero(~differs).tolist()) if differs.any() else batch
    for index in np.flatnonzero(differs).tolist():
        with suppress(Ambiguous):
            yield solved(
                batch.ids[index], with_reduction(batch.request_at(index), reduction), batch.note
            )


def for_sampler(batch: Batch, order: tuple[str, ...] | None, *, is_greedy: bool) -> Batch:
    """The case under this fixed order, and with T = 0 as greedy and not as an error."""
    request = batch.request
    if is_greedy and request["temperature"] == 0 and not request["greedy"]:
        assert isinstance(batch, Stored)
        batch = solved(batch.id, request.replace(greedy=True), batch.note, ("GRE-1",))
    request = batch.request
    if not order or order == request["order"] or batch.error or not is_adjusted(request):
        return batch
    if isinstance(batch, Screened):
        return replace(batch, request=request.replace(order=order))
    return structs.replace(batch, request=request.replace(order=order), expect=Expect())


def with_reduction(request: Request, reduction: str) -> Request:
    upstream = request.array("upstream").flat[-1] if request.is_on("upstream") else None
    return request.replace(reduction=reduction, upstream=upstream)


def _solved_again(case: Stored, request: Request) -> Stored | None:
    try:
        again = solved(case.id, request, case.note)
    except Ambiguous:
        return None
    is_alike = again.error == case.error and again.strict_only <= case.strict_only
    return structs.replace(case, request=request, expect=again.expect) if is_alike else None


def _longer(request: Request, length: int, masked: bool) -> Request | None:
    if request["per_row"]:
        rows = [each for row in request.parts() if (each := _longer(row, length, masked))]
        own = [{name: row[name] for name in PER_ROW if row.is_on(name)} for row in rows]
        logits = np.ravel([row.logits for row in rows])
        joined = request.replace(
            **dict.fromkeys(PER_ROW), logits=logits, per_row=own, masked=masked
        )
        return joined if len(rows) == len(request["per_row"]) else None
    filler, n = np.array(-np.inf) if masked else _weightless(request), request.row_length
    if not (masked or np.isfinite(filler).all()):
        return None
    longer = _moved(request, np.arange(n), np.r_[: n - 1, length - 1], length, filler)
    return longer.replace(masked=masked)


def _moved(request: Request, old: Indexes, new: Indexes, length: int, filler: Any) -> Request:
    """Rows of this length, in which the candidates at `old` stand at `new`."""
    axis = request["axis"] or 0
    arrays: dict[str, Any] = {}

    def followed(indexes: Any) -> Any:
        """An index follows its candidate, and an invalid one stays so."""
        indexes = np.asarray(indexes, np.int64)
        found = new[np.searchsorted(old, indexes).clip(max=len(old) - 1)]
        outside = np.where(indexes < 0, indexes, indexes + (length - request.row_length))
        return np.where(np.isin(indexes, old), found, outside)

    if bias := request["logit_bias"]:
        arrays["logit_bias"] = zip(followed(list(bias)), bias.values(), strict=True)
    if request["history"]:
        arrays["history"] = followed(request["history"])
    for name, per in request.arrays.items():
        array = request.array(name)
        if per == "candidate":
            rows = np.zeros((*request.shape_of("row"), length))
            rows.reshape(-1, length)[:] = filler if name == "logits" else 0
            rows[..., new] = np.moveaxis(array, axis, -1)[..., old]
            arrays[name] = np.ascontiguousarray(np.moveaxis(rows, -1, axis))
        elif per == "class":
            arrays[name] = np.ones(length)
            arrays[name][new] = array[old]
        elif name == "target":
            arrays[name] = np.where(request.ignored.reshape(array.shape), array, followed(array))
    return request.replace(**arrays, shape=request.shape and arrays["logits"].shape)


@np.errstate(all="ignore")
def _weightless(request: Request) -> Floats:
    """For each row, a logit whose weight is far below the dtype's smallest value, at T and at 1."""
    rows, dtype, t = request.rows(), request.dtype, request["temperature"]
    peaks = rows.max(axis=1, keepdims=True, where=np.isfinite(rows), initial=-np.inf)
    depth = (30 - math.log(dtype.subnormal)) * (t if 1 < t < math.inf else 1)
    return dtype.round(peaks - depth - np.abs(peaks) * (64 * dtype.out))
