"""SM-1."""

from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: row.p,
    bound=lambda b, size: b.probability(size),
    is_probability=True,
)
