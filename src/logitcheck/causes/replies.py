"""Causes that can be read off one reply."""

from logitcheck.model.clauses import ERRORS

from .cause import Cause
from .evidence import Evidence


def _wanted_error(e: Evidence) -> bool:
    return e.miss.kind == "error" and "expected error" in e.miss.detail


REPLIES = (
    Cause(
        "non-finite-json",
        'a non-finite result is written as null or a bare word. Write "NaN", "Infinity" and '
        '"-Infinity" as strings.',
        lambda e: e.miss.kind == "malformed" and e.miss.detail.endswith("as a string)"),
        strength="direct",
    ),
    Cause(
        "undefined-hidden",
        "a row with no result gets a plausible one. Let NaN through: a maximum, a comparison or a "
        "guard on the total can each drop it. Give NaN or zeros for a wholly masked row.",
        lambda e: e.miss.kind == "undefined",
        strength="direct",
    ),
    Cause(
        "not-validated",
        "invalid input is not checked. Validate before computing, or do not declare validation.",
        lambda e: _wanted_error(e) and e.miss.error is None,
        strength="direct",
    ),
    Cause(
        "wrong-error",
        "the checks run in another order, or give the wrong code. The order is "
        f"{', '.join(ERRORS)}.",
        lambda e: _wanted_error(e) and e.miss.error is not None,
        strength="direct",
    ),
    Cause(
        "valid-refused",
        "valid input is refused. Reject only what spec/errors.md lists.",
        lambda e: e.miss.kind == "error" and not _wanted_error(e) and e.miss.error in ERRORS,
        strength="direct",
    ),
)
