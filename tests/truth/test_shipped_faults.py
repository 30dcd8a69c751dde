"""Inputs that broke real libraries. The oracle and the reference must both give the right value."""

from math import inf

import numpy as np
import pytest

from logitcheck.adapters.reference import answer
from logitcheck.model.arrays import expand
from logitcheck.model.operations import ENGINE_ORDERS
from logitcheck.model.requests import Request
from logitcheck.truth.cases import solved

SHIPPED = {
    "no shift": ("softmax", "float64", [800, 1, 1], {}, [1, 0, 0]),
    "the maximum starts at 0": ("log_softmax", "float32", [-200, -201], {}, [-0.3132617, -1.3132617]),
    "log of softmax": ("log_softmax", "float32", [1000, 1], {}, [0, -999]),
    "z - logsumexp cancels": ("cross_entropy", "float32", [1e8, 1e8], {"target": 0}, [0.6931472]),
    "a capped loss": ("cross_entropy", "float32", [0, -100], {"target": 1}, [100]),
    "log for log1p": ("logsumexp", "float64", [0, -40], {}, [4.248354255291589e-18]),
    "z - max overflows": ("softmax", "float64", [1e308, -1e308], {"temperature": 1e308}, [0.880797, 0.119203]),
    "one logit": ("softmax", "float32", [0], {}, [1]),
    "one maximum for all rows": ("softmax", "float32", [1000, 1001, 0, 1], {"shape": (2, 2), "axis": 1}, [0.2689414, 0.7310586] * 2),
    "a width just past a block": ("softmax", "float32", [0] * 513 + [9] * 513, {"shape": (2, 513), "axis": 1}, [1 / 513] * 1026),
    "a 16-bit sum stalls": ("softmax", "bfloat16", [0] * 512, {}, [1 / 512] * 512),
    "a 16-bit sum overflows": ("logsumexp", "float16", [0] * 65536, {}, [np.float16(11.0904)]),
    "z/T overflows": ("softmax", "float16", [2.875, 2.955, 11.0625], {"temperature": 1e-5}, [0, 0, 1]),
    "a masked first block": ("softmax", "float32", [-inf] * 65536 + [0, 0], {"masked": True}, [0] * 65536 + [0.5, 0.5]),
    "everything masked": ("logsumexp", "float32", [-inf, -inf], {"masked": True}, [-inf]),
    "all axes together": ("softmax", "float32", [0] * 4, {"shape": (2, 2), "axis": -1}, [0.5] * 4),
    "a transposed view": ("softmax", "float32", [0, 2, 1, 3], {"shape": (2, 2), "axis": -1}, [0.11920292, 0.8807971] * 2),
    "rounded, then fused": ("softmax", "float32", [42, -20], {"temperature": 0.001}, [1, 0]),
    "0 times -inf": ("entropy", "float32", [0, 0, -inf], {"masked": True}, [0.6931472]),
    "each row's upstream": ("cross_entropy_backward", "float32", [0, 1, 0, 1], {"shape": (2, 2), "axis": -1, "target": [-100, 0], "ignore_index": -100, "upstream": [0, 2]}, [0, 0, -1.462117, 1.462117]),
    "smoothing over one shard": ("cross_entropy", "float32", [0, 1, 2, 3], {"target": 3, "label_smoothing": 0.1}, [0.5901897]),
    "a cap lifts a mask": ("cross_entropy", "float32", [-100, -100, -100, -inf], {"target": 0, "softcap": 30, "masked": True}, [1.098612]),
    "KL averaged over the classes": ("kl_divergence", "float32", [1, 2, 3], {"probabilities": [0, 1, 0], "reduction": "mean"}, [1.407606]),
    "a zero label times -inf": ("soft_cross_entropy", "float32", [0, -inf], {"probabilities": [1, 0], "masked": True}, [0]),
}  # fmt: skip

FALLING = {"temperature": 2, "top_p": 0.85, "min_p": 0.2}
KEPT = {
    "top-k 0 means off": ([1, 2, 3], {"top_k": 0}, [0, 1, 2]),
    "top-p reached exactly": ([0, 0, 0, 0], {"top_p": 0.5}, [0, 1]),
    "top-p removes everything": ([3, 2, 1], {"top_p": 1e-8}, [0]),
    "min-p applied to logits": ([1, 10, 9, 2], {"min_p": 0.1}, [1, 2]),
    "temperature ignored by top-p": ([3, 2, 1], {"temperature": 0.5, "top_p": 0.8}, [0]),
} | {
    engine: ([4, 3, 2, 1, 0], FALLING | {"order": ENGINE_ORDERS[engine]}, list(range(count)))
    for engine, count in {
        "transformers": 4,
        "vllm": 3,
        "llama.cpp": 2,
        "ollama": 2,
        "ollama-mlx": 4,
        "sglang": 4,
    }.items()
}


def both(op, dtype, logits, **settings):
    case = solved("shipped", Request(op, dtype, logits, **settings), "")
    got = answer(case.request)
    return case.expect, np.ravel(got).astype(float)


@pytest.mark.parametrize(
    ("op", "dtype", "logits", "settings", "right"), SHIPPED.values(), ids=SHIPPED
)
def test_the_right_value(op, dtype, logits, settings, right):
    expected, got = both(op, dtype, logits, **settings)
    for values in (expand(expected.result), got):
        np.testing.assert_allclose(values, np.array(right, dtype=float), rtol=1e-6)


def test_a_drifting_sum():
    expected, got = both("softmax", "float64", [0] + [-37] * 262143)
    assert f"{1 - expected.result[0]:.4e}" == "2.2369e-11"
    assert (
        expected.strict.low[0] <= got[0] <= expected.strict.high[0] < 1 <= expected.stable.high[0]
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("logits", "settings", "kept"), KEPT.values(), ids=KEPT)
def test_what_is_kept(dtype, logits, settings, kept):
    expected, got = both("filter", dtype, logits, **settings)
    (outcome,) = expected.outcomes
    assert np.flatnonzero(outcome.stable.high).tolist() == np.flatnonzero(got).tolist() == kept


def test_an_index_past_16_bits():
    logits = np.where(np.arange(151_936) == 100_000, 0, -100)
    expected, got = both("sample", "float32", logits, draws=64, seed=0)
    assert set(got) == {100_000}
    assert np.flatnonzero(expected.counts.low).tolist() == [100_000]
