"""LSM-1 and GRAD-2."""

from math import inf

from logitcheck.truth.bounds import Quantities, Real
from logitcheck.truth.composed import gradient
from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: -row.surprise,
    bound=lambda b, size: b.a + b.log_total + b.stored(size),
    masked=-inf,
    is_sieved=True,
)


def pulled(row: Quantities) -> Real:
    upstream = row.given("upstream")
    return upstream - row.p * row.every(upstream)


GRADIENT = gradient(pulled)
