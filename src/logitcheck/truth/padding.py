"""Lengthen rows for a port that takes only multiples of some number (WIRE-1)."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from logitcheck.model.arrays import Floats
from logitcheck.model.cases import Batch, Screened
from logitcheck.model.requests import Request

from .bounds import strict_only
from .cases import solved


def padded(batch: Batch, length: int, *, may_mask: bool) -> Batch | None:
    """The same cases on rows of this length, or None if no padding keeps their answers.

    The truth is worked out again, so the verdict is right whatever the padding does.
    """
    from .kept import Ambiguous

    # A finite logit is tried first, so that a fault in masks does not spread to every family.
    for masked in (True,) if batch.request["masked"] else (False, True)[: 1 + may_mask]:
        if (request := _longer(batch.request, length, masked)) is None:
            continue
        if isinstance(batch, Screened):
            block = batch.among and _longer(batch.among[0], length, masked)
            among = (block, batch.among[1]) if block and batch.among else None
            if batch.strict_only or not strict_only(request).any():
                return replace(batch, request=request, among=among)
            continue
        try:
            case = solved(batch.id, request, batch.note, batch.clauses)
        except Ambiguous:
            continue
        if case.error == batch.error and case.strict_only <= batch.strict_only:
            return structs.replace(batch, request=request, expect=case.expect)
    return None


def _longer(request: Request, length: int, masked: bool) -> Request | None:
    filler = np.array(-np.inf) if masked else _weightless(request)
    if not (masked or np.isfinite(filler).all()):
        return None
    axis, arrays = request["axis"] or 0, {}
    for name, per in request.arrays.items():
        if per == "candidate":
            array = np.moveaxis(request.array(name), axis, -1)
            longer = np.zeros((*array.shape[:-1], length))
            longer.reshape(-1, length)[:] = filler if name == "logits" else 0
            longer[..., : array.shape[-1]] = array
            arrays[name] = np.ascontiguousarray(np.moveaxis(longer, -1, axis))
    return request.replace(**arrays, shape=request.shape and arrays["logits"].shape, masked=masked)


@np.errstate(all="ignore")
def _weightless(request: Request) -> Floats:
    """For each row, a logit whose weight is far below the dtype's smallest value, at T and at 1."""
    rows, dtype, t = request.rows(), request.dtype, request["temperature"]
    peaks = rows.max(axis=1, keepdims=True, where=np.isfinite(rows), initial=-np.inf)
    depth = (30 - math.log(dtype.subnormal)) * (t if 1 < t < math.inf else 1)
    return dtype.round(peaks - depth - np.abs(peaks) * (64 * dtype.out))
