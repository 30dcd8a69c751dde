"""CE-1 to CE-8 and GRAD-4. A target is a label of 1, so this serves soft labels too."""

from fractions import Fraction
from math import inf

import numpy as np

from logitcheck.model.arrays import Flags
from logitcheck.model.requests import Request
from logitcheck.truth.bounds import Bounds, Quantities, Real
from logitcheck.truth.composed import composed_bound, gradient, least_rounded
from logitcheck.truth.formula import Formula, is_composed


def labels(row: Quantities) -> Real:
    """How much each candidate's |log p_i| counts."""
    request = row.request
    labels = row.given("target" if request.is_on("target") else "probabilities")
    if smoothing := Fraction(request["label_smoothing"]):
        labels = labels * (row.constant(1) - row.constant(smoothing))
        labels = labels + row.constant(smoothing / request.row_length)
    return labels * row.given("weight") if request.is_on("weight") else labels


def labelled(request: Request) -> Flags:
    """Where `labels` is above 0."""
    found: Flags
    if request.is_on("label_smoothing"):
        found = np.ones((1, 1), dtype=bool)
    elif request.is_on("target"):
        found = request.rows("target") == np.arange(request.row_length)
    else:
        found = request.rows("probabilities") > 0
    return found & (request.rows("weight") > 0) if request.is_on("weight") else found


def shared(row: Quantities, values: Real, term: str = "loss") -> Real:
    shares = row.request.shares
    return values * row.constant(getattr(shares, term), "share") if shares else values


def loss(row: Quantities) -> Real:
    total = shared(row, row.every(labels(row) * row.surprise))
    if scale := row.request["z_loss"]:
        logsumexp = row.level + row.log_total
        total = total + shared(row, logsumexp * logsumexp * row.constant(scale), "z_loss")
    return total


def pulled(row: Quantities) -> Real:
    own = labels(row)
    slope = shared(row, row.p * row.every(own) - own)
    if scale := row.request["z_loss"]:
        rate = (row.level + row.log_total) * row.constant(2 * Fraction(scale))
        slope = slope + shared(row, row.p * rate, "z_loss")
    if row.request.is_on("softcap"):
        slope = slope * (row.constant(1) - row.tanh * row.tanh)
    return slope * row.given("upstream")


def value(row: Quantities) -> Real:
    """A plain target needs no sum over the row."""
    if any(map(row.request.is_on, ("label_smoothing", "weight", "z_loss"))):
        return loss(row)
    return shared(row, row.at("target", row.distance) + row.log_total)


def bound(b: Bounds, size: Real) -> Real:
    if is_composed(b.row.request):
        return composed_bound(loss, b, size)
    return b.row.at("target", b.a) + b.log_total + b.stored(size)


def least(b: Bounds, size: Real) -> Real:
    """Of labels that add up to 1, as the sieve's do."""
    return shared(b.row, b.log_total) + least_rounded(b, size)


FORMULA = Formula(value, bound, masked=inf, depends_on=labelled, is_sieved=True, least=least)
GRADIENT = gradient(pulled, carried=lambda row, off: off * shared(row, abs(row.given("upstream"))))
