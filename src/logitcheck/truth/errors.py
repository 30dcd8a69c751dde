"""ERR-1 to ERR-7: which input is invalid."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitcheck.model.clauses import ERRORS
from logitcheck.model.operations import SETTINGS
from logitcheck.model.requests import Request


def faults(request: Request) -> Iterator[tuple[str, Any]]:
    """Each error that could apply, with the rows that it does apply to."""
    rows = request.rows()
    if not np.isfinite(rows).all():
        masks = np.isneginf(rows) & request["masked"]
        yield "non_finite_logit", ~(np.isfinite(rows) | masks).all(axis=1)
        yield "all_masked", masks.all(axis=1) & (not request.operation.takes_all_masked)
    for name, value in request.settings.items():
        if (setting := SETTINGS[name]).error:
            given = value if setting.per == "call" else request.rows(name)
            valid = np.atleast_2d(setting.valid(given, rows.shape[1]))
            yield setting.error, ~valid.all(axis=1)


def error_of(request: Request) -> str | None:
    if request.size == 0:
        return "empty_logits"
    found = {error for error, rows in faults(request) if rows.any()}
    return next((error for error in ERRORS if error in found), None)
