"""LSE-1 and GRAD-3."""

from math import inf

from logitcheck.truth.composed import gradient
from logitcheck.truth.formula import Formula

FORMULA = Formula(
    value=lambda row: row.level + row.log_total,
    bound=lambda b, size: b.log_total + abs(b.row.level) * (2 * b.u) + b.stored(size),
    masked=-inf,
    is_sieved=True,
    may_be_one_sum=True,  # as ONNX Runtime's ReduceLogSumExp is
)
GRADIENT = gradient(
    lambda row: row.p * row.given("upstream"),
    stored=lambda b: (b.row.surprise + (abs(b.row.level) + b.row.log_total)) * b.out,
)
