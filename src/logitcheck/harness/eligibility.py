"""WIRE-1: which cases a port is sent, given what it declared."""

import numpy as np

from logitcheck.model.cases import Batch
from logitcheck.model.messages import Hello
from logitcheck.model.operations import ADJUSTMENTS, FILTERS, LOSS_SETTINGS, is_order, orders_differ
from logitcheck.model.precision import Grade
from logitcheck.model.requests import Request
from logitcheck.truth.adjusting import is_adjusted
from logitcheck.truth.errors import error_of

_CHAIN = (*FILTERS, *ADJUSTMENTS, "greedy")


def skip_reason(batch: Batch, hello: Hello, grade: Grade) -> str:
    """Why the port is not sent these cases, or "" if it is."""
    request = batch.request_at(0)
    if request.op not in hello.ops:
        return f"{request.op} not declared"
    if request.dtype.name not in hello.dtypes:
        return f"{request.dtype} not declared"
    validates = "validation" in hello.features
    if batch.error and not (validates or (hello.signature and _is_undefined(request))):
        return "validation not declared"
    if lacking := request.lacking():
        return f"no {lacking[0].name}s given"
    for name, setting in reversed(request.operation.settings.items()):
        if setting.feature and request.is_on(name) and setting.feature not in hello.features:
            return f"{setting.feature} not declared"
    if batch.strict_only and grade != "strict":
        return "strict only"
    if hello.order and order_matters(request, hello.order):
        return "another filter order"
    return ""


def _is_undefined(request: Request) -> bool:
    """WIRE-5: whether all that is invalid here is a NaN or a wholly masked row."""
    if not request.size or request.operation.result == "draw" or any(map(request.is_on, _CHAIN)):
        return False  # a sampler cannot give NaN, and a filter may rightly remove one
    if any(map(request.is_on, LOSS_SETTINGS)):
        return False
    logits = request.array("logits")
    infinite = np.isinf(logits) & ~((logits < 0) & request["masked"])
    return not infinite.any() and not error_of(request.replace(logits=np.zeros(request.size)))


def order_matters(request: Request, own: tuple[str, ...]) -> bool:
    """FIL-5. An invalid order is not the port's own either."""
    asked = request["order"]
    is_adapted = is_adjusted(request)  # `truth/padding.py` works it out for the port's order
    return not is_order(asked) or (not is_adapted and orders_differ(asked, own, request.is_on))
