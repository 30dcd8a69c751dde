"""The reference as a port."""

from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.dtypes import Floats
from logitcheck.model import Hello, Request
from logitcheck.names import DTYPE_NAMES, FEATURES, OPS

from .serving import claim_pipes, serve

_SETTINGS = ("temperature", "masked", "axis", "top_k", "top_p", "min_p", "order", "draws", "seed")


def answer(request: Request, logits: Floats) -> Any:
    settings = {name: value for name in _SETTINGS if (value := getattr(request, name)) is not None}
    if request.op == "cross_entropy":
        rows = np.delete(request.shape, request.axis or 0) if request.shape else ()
        settings["target"] = np.array(request.target, dtype=int).reshape(rows)
    return getattr(reference, request.op)(logits.astype(request.kind.numpy), **settings)


if __name__ == "__main__":
    serve(claim_pipes(), Hello(1, "python", OPS, DTYPE_NAMES, FEATURES), answer)
