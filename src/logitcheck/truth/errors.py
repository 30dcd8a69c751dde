"""ERR-1 to ERR-8: which input is invalid, and which has no defined answer (GRAD-9)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitcheck.model.arrays import Flags
from logitcheck.model.clauses import ERRORS
from logitcheck.model.operations import SETTINGS
from logitcheck.model.precision import DTYPES
from logitcheck.model.requests import Request

from .operations import FORMULAS

UNDEFINED = (
    "the spec defines no gradient of an infinite result or for an upstream that is not finite, "
    "and no mean over weights that are all 0"
)


class Ambiguous(Exception):
    """No answer can be judged: the spec defines none, or rounding allows too many kept sets."""


def faults(request: Request) -> Iterator[tuple[str, Any]]:
    """Each error that could apply, with the rows that it does apply to."""
    rows = request.rows()
    if not np.isfinite(rows).all():
        masks = np.isneginf(rows) & request["masked"]
        yield "non_finite_logit", ~(np.isfinite(rows) | masks).all(axis=1)
        yield "all_masked", masks.all(axis=1) & (not request.operation.takes_all_masked)
    for name, value in request.settings.items():
        if (setting := SETTINGS[name]).error:
            given = request.rows(name) if name in request.arrays else value
            invalid = ~np.atleast_2d(setting.valid(given, rows.shape[1])).all(axis=1)
            yield setting.error, invalid & ~request.ignored if name == "target" else invalid


def error_of(request: Request) -> str | None:
    if request.size == 0:
        return "empty_logits"
    found = {error for error, rows in faults(request) if rows.any()}
    return next((error for error in ERRORS if error in found), None)


def undefined_rows(request: Request) -> Flags:
    """Of valid rows, with no reduction on."""
    found = ~request.ignored & bool(request.shares and not request.shares.loss)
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
