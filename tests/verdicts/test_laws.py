import numpy as np
import pytest

from logitcheck.model.precision import DTYPES
from logitcheck.verdicts import laws

FLOAT32 = DTYPES["float32"]


@pytest.mark.parametrize(
    ("p", "clause"),
    [
        ([0.25, 0.25, 0.5], None),
        ([0.25, 0.25, 0.51], "LAW-1"),
        ([0.24, 0.26, 0.5], "LAW-2"),
        ([0.4, 0.4, 0.2], "LAW-5"),
    ],
)
def test_one_answer(p, clause):
    miss = laws.broken_alone(np.array([1.0, 1, 2]), np.array(p), FLOAT32)
    assert (miss and miss.clause) == clause


def test_two_answers():
    p = np.array([0.25, 0.75])
    assert laws.broken_between(p, p * (1 + 1e-7), FLOAT32, "LAW-4", "") is None
    assert laws.broken_between(p, p + [1e-3, -1e-3], FLOAT32, "LAW-4", "").clause == "LAW-4"  # noqa: RUF005
