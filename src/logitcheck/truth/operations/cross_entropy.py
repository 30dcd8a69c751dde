"""CE-1."""

from math import inf

from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: row.at("target", row.distance) + row.log_total,
    bound=lambda b, size: b.row.at("target", b.a) + b.log_total + b.stored(size),
    masked=inf,
    masked_at="target",
)
