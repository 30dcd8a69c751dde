"""ERR-1 to ERR-8: which input is invalid, and which has no defined answer (GRAD-9)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitcheck.model.arrays import Flags
from logitcheck.model.clauses import ERRORS
from logitcheck.model.operations import SETTINGS
from logitcheck.model.precision import DTYPES
from logitcheck.model.requests import Request

from .adjusting import is_adjusted, prepared
from .operations import FORMULAS

UNDEFINED = (
    "the spec defines no gradient of an infinite result or for an upstream that is not finite, "
    "no mean over weights that are all 0, and no penalty or bias that overflows the dtype"
)


class Ambiguous(Exception):
    """No answer can be judged, since the spec defines none."""


def faults(request: Request) -> Iterator[tuple[str, Any]]:
    """Each error that could apply, with the rows that it does apply to."""
    rows = request.rows()
    if not np.isfinite(rows).all():
        masks = np.isneginf(rows) & request["masked"]
        yield "non_finite_logit", ~(np.isfinite(rows) | masks).all(axis=1)
        yield "all_masked", masks.all(axis=1) & (not request.operation.takes_all_masked)
    yield from setting_faults(request)


def setting_faults(request: Request) -> Iterator[tuple[str, Any]]:
    for name, value in request.settings.items():
        if (setting := SETTINGS[name]).error and not (name == "temperature" and request.is_greedy):
            given = request.rows(name) if name in request.arrays else value
            invalid = ~np.atleast_2d(setting.valid(given, request.row_length)).all(axis=1)
            yield setting.error, invalid & ~request.ignored if name == "target" else invalid


def error_of(request: Request) -> str | None:
    if request.size == 0:
        return "empty_logits"
    found = {error for row in request.parts() for error, rows in faults(row) if rows.any()}
    for row in request.parts() if is_adjusted(request) and not found else ():
        if not np.isfinite(prepared(row).array("logits").max()):
            return "invalid_filter"
    return next((error for error in ERRORS if error in found), None)


def undefined_rows(request: Request) -> Flags:
    """Of valid rows, with no reduction on."""
    found = ~request.ignored & bool(request.shares and not request.shares.loss)
    if is_adjusted(request):
        rows = [prepared(row) for row in request.parts() if is_adjusted(row)]
        largest = max(abs(row.array("logits").max()) for row in rows)
        is_blurred = any(np.isinf(row["blur"]).any() for row in rows)
        found = found | (largest > request.dtype.largest / 2) | is_blurred
    if forward := request.operation.forward:
        upstream = request.rows("upstream")
        found |= ~(np.abs(upstream) <= max(request.dtype.largest, DTYPES["float32"].largest)).all(
            axis=1
        )
        if request["masked"]:
            infinite = np.isinf(
                FORMULAS[forward].decided(request.replace(op=forward, upstream=None))
            )
            is_used = (upstream != 0) | (request.per("upstream") == "row")
            found |= (infinite & is_used).any(axis=1)
    return found
