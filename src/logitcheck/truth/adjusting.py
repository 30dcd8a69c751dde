"""ADJ-1 to ADJ-5 and GRE-1: a sampler's whole chain, as a row for the four steps."""

import numpy as np

from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.operations import ADJUSTMENTS, CUTS, STEPS
from logitcheck.model.requests import Request

_USED_UP = dict.fromkeys((*ADJUSTMENTS, "history", "penalty_window", "greedy"))


def prepared(row: Request) -> Request:
    """With the adjusted logits and their blur. Greedy is a top_k of 1, whose ties it shares."""
    changes = dict(_USED_UP, order=[step for step in row["order"] if step in STEPS])
    if is_adjusted(row):
        changes["logits"], changes["blur"] = _adjusted(row)
    if row.is_greedy:
        changes |= dict.fromkeys(CUTS) | {"temperature": 1, "top_k": 1}
    return row.replace(**changes)


def is_adjusted(request: Request) -> bool:
    return request.operation.filters and any(map(request.is_on, ADJUSTMENTS))


def whole_order(row: Request) -> tuple[str, ...]:
    """ADJ-5: the adjustments that its order leaves out run first."""
    return (*(each for each in ADJUSTMENTS if each not in row["order"]), *row["order"])


def recent(row: Request) -> Indexes:
    """ADJ-4: the part of its history that counts."""
    history, window = np.array(row["history"], np.intp), row["penalty_window"]
    return history if window is None else history[max(len(history) - window, 0) :]


@np.errstate(all="ignore")
def _adjusted(row: Request) -> tuple[Floats, Floats]:
    """The blur is that of BND-13."""
    z = row.array("logits").flatten()
    seen, counts = np.unique(recent(row), return_counts=True)
    biased = np.array(list(row["logit_bias"]), np.intp)
    additions = {
        "logit_bias": (biased, np.array(list(row["logit_bias"].values()))),
        "presence_penalty": (seen, -row["presence_penalty"]),
        "frequency_penalty": (seen, -row["frequency_penalty"] * counts),
    }
    blur, unit, r = np.zeros_like(z), 1.0, row["repetition_penalty"]
    for step in whole_order(row):
        if step == "temperature":
            unit = row[step] or 1.0
        elif step == "repetition_penalty" and row.is_on(step):
            z[seen] = np.where(z[seen] > 0, z[seen] / r, z[seen] * r)
            blur[seen] = blur[seen] * max(r, 1 / r) + 3 * np.abs(z[seen])
        elif step in additions and row.is_on(step):
            where, amounts = additions[step]
            blur[where] += 3 * np.abs(z[where]) + 4 * np.abs(amounts * unit)
            z[where] += amounts * unit
    return z, np.where(np.isfinite(z), blur, 0)
