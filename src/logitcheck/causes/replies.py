"""Causes that can be read off one reply."""

from logitcheck.model.clauses import ERRORS
from logitcheck.verdicts.misses import Miss


def cause_of(miss: Miss, wanted: str | None) -> str | None:
    """`wanted` is the error that the case expects, if any."""
    if miss.kind == "error" and wanted:
        return "wrong-error" if miss.error else "not-validated"
    if miss.kind == "error":
        return "valid-refused" if miss.error in ERRORS else None
    if miss.kind == "malformed" and miss.detail.endswith("as a string)"):
        return "non-finite-json"
    return "undefined-hidden" if miss.kind == "undefined" else None
