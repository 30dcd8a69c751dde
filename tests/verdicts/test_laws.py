import numpy as np
import pytest

from logitcheck.model.precision import DTYPES
from logitcheck.model.requests import Request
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
    miss = laws.broken_alone(
        np.array([[1.0, 1, 2]] * 2), np.array([[0.25, 0.25, 0.5], p]), FLOAT32
    ).get(1)
    assert (miss and miss.clause) == clause


def test_two_answers():
    p = np.array([[0.25, 0.75]])
    assert laws.broken_between(p, p[:, ::-1] * (1 + 1e-7), FLOAT32, "LAW-4") == {}
    assert laws.broken_between(p, p, FLOAT32, "LAW-4")[0].clause == "LAW-4"
    assert laws.broken_between(p, p * [1.004, 0.9987], FLOAT32, "LAW-3")[0].clause == "LAW-3"


def test_a_row_is_shifted_only_where_that_rounds_nothing():
    rows = np.array([[3, 5, -np.inf], [2.0**30, 2.0**-30, 0]])
    moved, found = laws.twins(Request("softmax", "float32", rows, (2, 3), axis=-1))["LAW-3"]
    assert (moved[0].tolist(), found.tolist()) == ([0, 2, -np.inf], [True, False])
