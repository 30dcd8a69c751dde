"""WIRE-1: which cases a port is sent, given what it declared."""

from logitcheck.model import Batch, Case, Hello, Request
from logitcheck.names import FILTER_OPS, STEPS, Grade

_NOT_COMMUTING = (
    ("temperature", "top_p"),
    ("temperature", "min_p"),
    ("top_k", "top_p"),
    ("top_p", "min_p"),
)


def features(case: Case) -> list[str]:
    request = case.request
    needs = {
        "validation": case.expect.error is not None,
        "axis": request.shape is not None,
        "masks": request.masked,
        "temperature": request.temperature != 1,
    }
    return [name for name, needed in needs.items() if needed]


def skip_reason(batch: Batch, hello: Hello, grade: Grade) -> str:
    """Why the port is not sent these cases, or "" if it is."""
    case, request = batch.case, batch.case.request
    if request.op not in hello.ops:
        return f"{request.op} not declared"
    if request.dtype not in hello.dtypes:
        return f"{request.dtype} not declared"
    for feature in features(case):
        if feature not in hello.features:
            return f"{feature} not declared"
    if case.strict_only and grade != "strict":
        return "strict only"
    if hello.order and request.op in FILTER_OPS and order_matters(request, hello.order):
        return "another filter order"
    return batch.skip


def order_matters(request: Request, own: tuple[str, ...]) -> bool:
    """FIL-5. An invalid order is not the port's own either."""
    asked = STEPS if request.order is None else request.order
    if sorted(asked) != sorted(STEPS):
        return True
    off = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
    on = {step for step in STEPS if getattr(request, step) not in (None, off[step])}
    return any(
        (asked.index(one) < asked.index(other)) != (own.index(one) < own.index(other))
        for one, other in _NOT_COMMUTING
        if one in on and other in on
    )
