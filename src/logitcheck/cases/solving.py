"""Turn a request into a case: round its inputs to the dtype, and ask the oracle."""

import hashlib

from msgspec import structs

from logitcheck.clauses import DEFINITIONS, ERRORS
from logitcheck.model import Case, Request
from logitcheck.truth.bounds import strict_only
from logitcheck.truth.oracle import expect
from logitcheck.values import expand


def rounded(request: Request) -> Request:
    """The request with its logits and temperature as exact values of its dtype."""
    round_, logits = request.kind.round, request.logits
    if isinstance(logits, dict):
        entries = [[*where, float(round_(value))] for *where, value in logits["set"]]
        logits = logits | {"fill": float(round_(logits["fill"])), "set": entries}
    else:
        logits = round_(logits)
    temperature = request.temperature and float(round_(request.temperature))  # -0 stays -0
    return structs.replace(request, logits=logits, temperature=temperature)


def solved(family: str, name: str, request: Request, note: str, clauses: tuple[str, ...]) -> Case:
    """The clause that defines the operation, or the error, is added after `clauses`."""
    request = rounded(request)
    expected = expect(request)
    defining = ERRORS[expected.error] if expected.error else DEFINITIONS[request.op]
    return Case(
        id=f"{request.op}/{family}/{name}/{request.dtype}",
        clauses=tuple(dict.fromkeys([*clauses, defining])),
        note=note,
        strict_only=not expected.error and needs_strict(request),
        request=request,
        expect=expected,
    )


def content_name(request: Request) -> str:
    """A name that the same input always gets."""
    content = expand(request.logits).tobytes() + repr(request.settings()).encode()
    return hashlib.sha256(content).hexdigest()[:12]


def needs_strict(request: Request) -> bool:
    return bool(strict_only(request.kind, request.rows(), request.temperature).any())
