"""Faults of rounding, which have no one answer to predict, but bound the error of every answer."""

from typing import Any

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.operations import OPERATIONS
from logitcheck.model.requests import Request
from logitcheck.verdicts.results import Failure

_NEARLY_ALL = 0.95


def approximation(failures: list[Failure], passed: list[Request]) -> str | None:
    """Of several failures of one operation, each of which has been kept."""
    op, plain = failures[0].op, [z for each in failures if len(z := _plain(each.request))]
    shares = np.array([_share_of_a_rounding(each) for each in failures])
    if not plain and np.mean(shares < 8) > _NEARLY_ALL and np.mean(shares > 1 / 32) > 0.5:
        return "cancellation/somewhere"
    if len(plain) < 5 or OPERATIONS[op].forward or not all(f.error < 0.07 for f in failures):
        return None
    if (
        op in ("softmax", "log_softmax")
        and np.mean(list(map(_is_one_factor, failures))) > _NEARLY_ALL
    ):
        return "approximate-reciprocal" if op == "softmax" else "approximate-log"
    # Equal logits have gaps of 0, whose exp is exact, but a total that needs a log or a division.
    flat = [z for z in map(_plain, passed) if len(z) and not np.ptp(z)]
    return "approximate-exp" if len(flat) >= 3 and all(map(np.ptp, plain)) else None


def _plain(request: Any) -> Floats:
    """The logits, if they are a short row of ordinary size with no setting on."""
    logits: Floats = request.array("logits")
    is_set = any(map(request.is_on, request.settings.keys() - {"target"}))
    return (
        logits if 1 < request.size <= 64 and not is_set and abs(logits).max() <= 8 else logits[:0]
    )


def _share_of_a_rounding(failure: Any) -> float:
    """Its error, in roundings of the largest z/T."""
    request = failure.request
    level = np.abs(request.rows().max(axis=1)).max() / (request["temperature"] or 1)
    return (
        float(min(failure.error, 1) / min(level * request.dtype.out, 1))
        if 4 < level < np.inf
        else np.inf
    )


def _is_one_factor(failure: Any) -> bool:
    """Whether one wrong total, or log of it, would give the whole of each row."""
    seen, by_row = failure.seen, failure.request.by_row
    got, expected, within = (
        by_row(each, "candidate") for each in (seen.got, seen.expected, seen.within)
    )
    top = np.arange(len(got))[:, None], expected.argmax(axis=1)[:, None]
    shifted, scaled = expected + (got[top] - expected[top]), expected * (got[top] / expected[top])
    predicted = scaled if failure.op == "softmax" else shifted
    return bool(((np.abs(got - predicted) <= 2 * within) | (got == predicted)).all())
