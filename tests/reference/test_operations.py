import math

import numpy as np
import pytest

import logitcheck as lc
from logitcheck.model.precision import DTYPES


def test_lists_give_float64_and_scalars():
    assert lc.softmax([0, 0]).tolist() == [0.5, 0.5]
    assert lc.softmax([1, 2]).dtype == np.float64
    for value in (lc.logsumexp([0, 0]), lc.cross_entropy([0, 0], 1), lc.entropy([0, 0])):
        assert isinstance(value, float)
        assert value == pytest.approx(math.log(2), rel=1e-15)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_arrays_keep_their_dtype_and_are_not_changed(dtype):
    logits = np.array([[1, 2, 3], [3, 2, 1]]).astype(dtype.numpy)
    for op in (lc.softmax, lc.log_softmax, lc.logsumexp, lc.entropy):
        assert op(logits, temperature=np.float64(2)).dtype == dtype.numpy
    assert logits.tolist() == [[1, 2, 3], [3, 2, 1]]


@pytest.mark.parametrize(
    ("call", "kind", "code"),
    [
        (lambda: lc.softmax([], temperature=0), lc.EmptyLogits, "empty_logits"),
        (
            lambda: lc.softmax([math.nan], temperature=0),
            lc.InvalidTemperature,
            "invalid_temperature",
        ),
        (lambda: lc.logsumexp([1, -math.inf]), lc.NonFiniteLogit, "non_finite_logit"),
        (lambda: lc.cross_entropy([-math.inf], 4, masked=True), lc.AllMasked, "all_masked"),
        (lambda: lc.cross_entropy([1, 2], -1), lc.InvalidTarget, "invalid_target"),
        (lambda: lc.cross_entropy([1, 2], 0.5), lc.InvalidTarget, "invalid_target"),
        (lambda: lc.cross_entropy([1, 2], 10**30), lc.InvalidTarget, "invalid_target"),
        (lambda: lc.filter([1, 2], top_p=0), lc.InvalidFilter, "invalid_filter"),
    ],
)
def test_errors_are_typed_and_carry_the_code(call, kind, code):
    with pytest.raises(kind) as raised:
        call()
    assert raised.value.code == code
    assert isinstance(raised.value, ValueError)


@pytest.mark.parametrize("logits", [3.0, ["1", "2"], [1j], None])
def test_what_is_not_an_array_of_reals_is_a_type_error(logits):
    with pytest.raises(TypeError, match="logits must be"):
        lc.softmax(logits)


def test_a_temperature_that_float32_cannot_hold_still_works():
    assert lc.softmax(np.float32([1, 2]), temperature=1e-60).tolist() == [0, 1]


def test_a_seed_repeats_its_draws():
    first, again, other = (lc.sample([0, 0, 0], 50, seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other
