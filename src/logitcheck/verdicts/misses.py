"""What the judge finds, and the comparison with a stored interval."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from logitcheck.model.arrays import Flags, Floats, expand
from logitcheck.model.cases import Expect
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request
from logitcheck.truth.bounds import probability_range
from logitcheck.truth.screen import Comparison

from .wording import number

Kind = Literal[
    "value", "draws", "shape", "error", "raised", "law", "undefined", "spread",
    "crash", "hang", "malformed",
]  # fmt: skip
NUMERIC = ("value", "draws", "spread")  # the kinds that are a wrong number


@dataclass(frozen=True, slots=True)
class Miss:
    kind: Kind
    detail: str
    clause: str = ""  # if it is not the case's own
    output: str = ""
    comparison: Comparison | None = None
    error: str | None = None
    row: int = 0  # which of the request's parts the comparison is of


@dataclass(frozen=True, slots=True)
class Verdicts:
    misses: dict[int, Miss]
    # For measuring: which cases, and their answers beside the truth, a line for each.
    compared: Sequence[tuple[Sequence[int], Comparison]] = ()
    vague: set[int] = field(default_factory=set)  # inside a bound that says nothing


@np.errstate(invalid="ignore", over="ignore")
def against_interval(outcome: Expect, got: Floats, standard: Standard) -> Comparison:
    """If all is right, it holds only the answers that are not the correctly rounded result."""
    grade = standard.grade if standard.is_stored else "stable"
    expected, interval = expand(outcome.result), outcome.interval(grade)
    differs: Flags = ~np.isnan(got) if np.isnan(expected[0]) else got != expected
    if not differs.any():
        return Comparison(got[:0], got[:0], got[:0], got[:0], differs[:0])
    low, high = expand(interval.low), expand(interval.high)
    wrong = ~((low <= got) & (got <= high))
    if not wrong.any():
        # A long row is mostly runs of one answer, and the first of each run stands for it.
        differs[1:] &= (got[1:] != got[:-1]) | (expected[1:] != expected[:-1])
        got, expected, low, high = (each[differs] for each in (got, expected, low, high))
        wrong = wrong[differs]
    within = np.where(got < expected, expected - low, high - expected)
    within[np.isinf(expected)] = 0
    return Comparison(got, expected, np.abs(got - expected), within, wrong)


def value_miss(request: Request, compared: Comparison) -> Miss:
    at = int(compared.wrong.argmax())
    count = np.count_nonzero(compared.wrong)
    got, expected = (number(each[at], request.dtype) for each in (compared.got, compared.expected))
    within = compared.within[at]
    room = f", within {within:.2g}" if within > 0 else " at most" if within == 0 else ""
    if within == 0 and (compared.expected[at] == 0 or np.isinf(compared.expected[at])):
        room = " exactly" if not compared.got[at] < 0 or compared.expected[at] else " at least"
    if (
        compared.error[at] <= within
        and request.op in ("softmax", "filter")
        and compared.got[at] > 1
    ):
        _, highest = probability_range(request.dtype, Standard())
        room += f", and no probability is above {number(highest, request.dtype)}"
    place = "" if request.gives_one_number else f"   at index {at}"
    others = f" and {count - 1:,} more" if count > 1 else ""
    return Miss(
        "value", f"got {got}   expected {expected}{room}{place}{others}", comparison=compared
    )
