"""BND-2: what is sent at `strict` only."""

import numpy as np
import pytest

from logitcheck.model.requests import Request
from logitcheck.truth.cases import solved

LOWEST = float(np.finfo(np.float32).min)


@pytest.mark.parametrize(
    ("op", "dtype", "logits", "settings", "is_strict"),
    [
        ("softmax", "float32", [1e37, 2e37], {"temperature": 0.01}, True),
        ("softmax", "bfloat16", [-1e37, -2e37], {"temperature": 0.01}, True),
        ("log_softmax", "float32", [-2e38, -3e38], {"temperature": 0.75}, True),
        ("softmax", "float64", [1e307, 0], {"temperature": 0.01}, True),
        ("softmax", "float16", [6000, 6100], {"temperature": 0.01}, False),
        ("softmax", "float32", [1e37, 2e37], {"temperature": 0.1}, False),
        ("softmax", "float32", [-LOWEST, -LOWEST], {}, False),
        ("softmax", "float32", [10, LOWEST], {"temperature": 0.7}, False),  # how many write a mask
        ("filter", "float32", [1, 2], {"top_k": 2**31}, True),
        ("filter", "float32", [1, 2], {"top_k": 2**31 - 1}, False),
        ("cross_entropy", "float32", [1, 2], {"target": 2**32}, True),
        ("sample", "float32", [1, 2], {"draws": 1, "seed": 2**32 - 1}, False),
    ],
)
def test_what_every_engine_fails_is_strict_only(op, dtype, logits, settings, is_strict):
    assert solved("", Request(op, dtype, logits, **settings), "").strict_only == is_strict
