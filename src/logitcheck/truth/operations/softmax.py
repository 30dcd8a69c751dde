"""SM-1 and GRAD-1."""

from logitcheck.truth.bounds import Quantities, Real
from logitcheck.truth.composed import gradient
from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: row.p,
    bound=lambda b, size: b.probability(size),
    is_probability=True,
)


def pulled(row: Quantities) -> Real:
    upstream = row.given("upstream")
    return row.p * (upstream - row.every(row.p * upstream))


GRADIENT = gradient(pulled, stored=lambda b: b.out)
