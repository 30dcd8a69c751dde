import numpy as np
import pytest
import scipy.special

import logitcheck
from logitcheck import assert_conforms

LOGITS = np.random.default_rng(0).normal(0, 5, (4, 6, 5)).astype(np.float32)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("op", ["softmax", "log_softmax", "logsumexp"])
def test_one_element_slightly_off_is_found(op, axis):
    got = getattr(scipy.special, op)(LOGITS, axis=axis)
    assert_conforms(op, LOGITS, got, axis=axis)
    got.flat[-1] += 1e-4 * max(abs(got.flat[-1]), op != "softmax")
    rows = LOGITS.size // LOGITS.shape[axis]
    with pytest.raises(AssertionError, match=rf"(?s)in 1 of {rows} rows.*row {rows - 1}: logits"):
        assert_conforms(op, LOGITS, got, axis=axis)


def test_targets_temperature_masks_and_grades():
    logits, targets = np.where(LOGITS < -6, -np.inf, LOGITS), np.arange(24).reshape(4, 6) % 5
    got = logitcheck.cross_entropy(logits, targets, temperature=0.7, masked=True)
    assert_conforms("cross_entropy", logits, got, target=targets, temperature=0.7, grade="strict")
    with pytest.raises(AssertionError):
        assert_conforms("cross_entropy", logits, got, target=targets)
    assert_conforms("logsumexp", [0, -40], 0.0)
    with pytest.raises(AssertionError, match=r"expected 4\.248354255291589e-18"):
        assert_conforms("logsumexp", [0, -40], 0.0, grade="strict")


def test_the_bound_is_that_of_the_logits_dtype():
    got = scipy.special.softmax(LOGITS, axis=-1)
    with pytest.raises(AssertionError, match="in float64"):
        assert_conforms("softmax", LOGITS.tolist(), got)
    assert_conforms("softmax", LOGITS.tolist(), got, dtype="float32")


def test_draws():
    assert_conforms(
        "sample", [2, 1, 0], logitcheck.sample([2, 1, 0], 5000, seed=0, top_k=2), top_k=2
    )
    with pytest.raises(AssertionError, match="removed index 2"):
        assert_conforms("sample", [2, 1, 0], [0, 2], top_k=2)


@pytest.mark.parametrize("got", [0.5, [0.5], [[0.5, 0.5]], [np.nan, 0.5], None, [True, False]])
def test_nothing_is_broadcast_or_coerced_into_a_pass(got):
    with pytest.raises(AssertionError):
        assert_conforms("softmax", [0, 0], got)


@pytest.mark.parametrize(
    ("op", "logits", "got", "message"),
    [
        ("softmax", [], [], "no row of logits"),
        ("softmax", [np.nan], [np.nan], "non_finite_logit"),
        ("softmax", [1e308, -1e308], [1, 0], "grade='strict'"),
        ("softmin", [0], [1], "op must be one of"),
    ],
)
def test_what_cannot_be_judged_is_an_error(op, logits, got, message):
    with pytest.raises(ValueError, match=message):
        assert_conforms(op, logits, got)
