"""FIL-1, on a row in which `truth/kept.py` has masked what is removed."""

from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: row.p,
    bound=lambda b, size: b.probability(size, extra=6 * b.u),
    is_probability=True,
)
