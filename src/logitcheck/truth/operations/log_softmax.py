"""LSM-1."""

from math import inf

from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: -row.surprise,
    bound=lambda b, size: b.a + b.log_total + b.stored(size),
    masked=-inf,
)
