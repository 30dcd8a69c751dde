"""The reference as a port."""

from typing import Any

from logitcheck import reference
from logitcheck.model.messages import Hello
from logitcheck.model.operations import FEATURES, OPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request

from .serving import claim_pipes, serve


def answer(request: Request) -> Any:
    if request["per_row"]:
        return [answer(row) for row in request.parts()]
    inputs = request.settings | {name: request.array(name) for name in request.arrays}
    inputs.pop("greedy", None)
    logits = inputs.pop("logits").astype(request.dtype.numpy)
    return getattr(reference, request.op)(logits, **inputs)


if __name__ == "__main__":
    serve(claim_pipes(), Hello(1, "python", OPS, DTYPE_NAMES, FEATURES), answer)
