"""ENT-1 and GRAD-5."""

from logitcheck.model.precision import DTYPES
from logitcheck.truth.bounds import Bounds, Quantities, Real
from logitcheck.truth.composed import gradient
from logitcheck.truth.formula import Formula


def bound(b: Bounds, entropy: Real) -> Real:
    row, x = b.row, b.x()
    # At `accurate` the probabilities are never stored in 16 bits, so they underflow as float32.
    underflow = min(b.floor, 2 * DTYPES["float32"].tiny) if b.grade == "accurate" else b.floor
    g = b.e(x) + row.least(row.p * 2, underflow)
    r = b.s
    if b.grade != "strict":
        absorbed = row.others(row.least(row.p * row.surprise, entropy * b.acc))
        r = row.every(g * (x + 1)) + b.summing(2 * absorbed, entropy)
    summed = row.every(g * row.surprise) + entropy * (b.depth + 8 * b.u) + r
    return row.least(summed + b.stored(entropy) + b.lost, b.levels + 1.0)


FORMULA = Formula(
    value=lambda row: row.every(row.p * row.surprise),
    bound=bound,
    other_sums=lambda row: [row.p * row.surprise, row.exp(-row.distance) * row.distance],
)


def pulled(row: Quantities) -> Real:
    """The two ones cancel. Differentiating p·log p makes them, so the bound must see them."""
    slope = row.surprise - row.constant(1)
    return row.p * (slope - row.every(row.p * slope)) * row.given("upstream")


GRADIENT = gradient(pulled, stored=lambda b: b.row.surprise * b.u)
