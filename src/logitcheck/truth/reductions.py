"""CE-6: a mean or a sum, as rows that each know their share of it."""

import math
from fractions import Fraction

import numpy as np

from logitcheck.model.requests import Request, Shares


def unreduced(request: Request) -> Request:
    """Rows whose losses add up to the request's, and whose gradients are the request's."""
    if not request.is_reduced:
        return request
    shape, ignored = request.shape_of("row"), request.ignored
    kept = divisor = Fraction(1)
    if request["reduction"] == "mean":
        kept = divisor = Fraction(int((~ignored).sum()))
        if request.is_on("weight") and request.is_on("target"):
            weights = request.array("weight")[request["target"].ravel()[~ignored]]
            values, counts = (each.tolist() for each in np.unique(weights, return_counts=True))
            divisor = sum(map(Fraction.__mul__, map(Fraction, values), counts), Fraction(0))
    shares = Shares(math.prod(shape), divisor and 1 / divisor, kept and 1 / kept)
    upstream = np.full(shape, request["upstream"]) if request.is_on("upstream") else None
    return request.replace(reduction=None, shares=shares, upstream=upstream)


def is_mean_of_nothing(request: Request) -> bool:
    return bool(request["reduction"] == "mean" and request.ignored.all())


def as_float(number: Fraction | float) -> float:
    """The nearest, where `float` would raise."""
    return float(number) if number < 2**1023 else math.inf
