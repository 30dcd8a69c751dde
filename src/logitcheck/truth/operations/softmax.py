"""SM-1 and GRAD-1."""

from logitcheck.truth.bounds import Quantities, Real
from logitcheck.truth.composed import gradient
from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: row.p,
    bound=lambda b, size: b.probability(size),
    is_probability=True,
    is_sieved=True,
)


def pulled(row: Quantities) -> Real:
    upstream = row.given("upstream")
    return row.p * (upstream - row.every(row.p * upstream))


def carried(row: Quantities, off: Real) -> Real:
    weighted = off * abs(row.given("upstream"))
    return weighted + row.p * row.every(weighted)


GRADIENT = gradient(pulled, lambda b: b.out, carried)
