"""Other functions that libraries give our operations' names to, and how to know each."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.adapters.reference import answer
from logitcheck.model.arrays import Floats
from logitcheck.model.requests import Request

_WRAP = ". Wrap it."


def rivals(request: Request) -> Iterator[tuple[str, dict[str, Any], Floats]]:
    """Each with the arrays to give it in place of the request's, and what it would answer."""
    op, z = request.op, request.rows()
    p, right = reference.softmax(z), np.ravel(answer(request.replace(dtype="float64")))
    if op.removesuffix("_backward") in (
        "entropy",
        "cross_entropy",
        "soft_cross_entropy",
        "kl_divergence",
    ):
        yield f"takes probabilities, not logits{_WRAP}", {"logits": p}, right
    if op == "kl_divergence":
        yield f"takes log-probabilities, not logits{_WRAP}", {"logits": np.log(p)}, right
    if op == "cross_entropy" and not request.is_reduced:
        hint = "takes one-hot labels, not indexes. Give --op soft_cross_entropy."
        yield hint, {"target": np.ones(request.shape_of("row"))}, -np.log(p).sum(axis=1)
    if op in ("softmax_backward", "log_softmax_backward"):
        result, upstream = p if op == "softmax_backward" else np.log(p), request.rows("upstream")
        for arrays in ((result, upstream), (upstream, result)):
            changes = dict(zip(("logits", "upstream"), arrays, strict=True))
            yield f"takes the forward result, not the logits{_WRAP}", changes, right
        swapped = {"logits": upstream, "upstream": z}
        yield "takes the upstream first. Name it with --arg upstream=NAME.", swapped, right
