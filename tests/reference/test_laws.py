import math
import operator
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from logitcheck import cross_entropy, entropy, log_softmax, logsumexp, softmax
from logitcheck.model.operations import BASIC_OPS
from logitcheck.reference import losses, operations

any_rows = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30)
any_temperatures = st.floats(min_value=0, exclude_min=True, allow_infinity=False)
# Sixty-fourths, so that a shift is exact.
rows = st.lists(st.integers(-2000, 2000), min_size=1, max_size=30).map(lambda z: np.array(z) / 64)
temperatures = st.floats(0.2, 50)


@given(any_rows, any_temperatures)
def test_law_1_probabilities_are_not_negative_and_sum_to_one(z, t):
    p = softmax(z, temperature=t)
    assert p.min() >= 0
    assert abs(math.fsum(p) - 1) < 1e-14


@given(rows, temperatures)
def test_law_2_a_ratio_depends_on_two_logits_alone(z, t):
    p = softmax(z, temperature=t)
    assert_allclose(p / p[0], np.exp((z - z[0]) / t), rtol=1e-12)


@given(rows, temperatures, st.integers(-(10**12), 10**12))
def test_law_3_a_shift_changes_nothing(z, t, shift):
    for op in (softmax, log_softmax, entropy):
        assert np.array_equal(op(z + shift, temperature=t), op(z, temperature=t))
    moved = logsumexp(z + shift, temperature=t)
    assert_allclose(moved, logsumexp(z, temperature=t) + shift / t, rtol=1e-14, atol=1e-12)


@given(any_rows, any_temperatures, st.randoms(use_true_random=False))
def test_law_4_a_permutation_permutes(z, t, random):
    order = random.sample(range(len(z)), len(z))
    permuted = softmax(np.array(z)[order], temperature=t)
    assert_allclose(permuted, softmax(z, temperature=t)[order], rtol=1e-14, atol=1e-323)


@given(any_rows, any_temperatures)
def test_law_5_temperature_never_reverses_a_rank(z, t):
    assert (np.diff(softmax(sorted(z), temperature=t)) >= 0).all()


@given(rows)
def test_law_6_the_cold_limit_is_shared_by_the_maxima(z):
    maxima = z == z.max()
    assert np.array_equal(softmax(z, temperature=1e-300), maxima / maxima.sum())


@given(rows)
def test_law_7_the_hot_limit_is_uniform(z):
    assert_allclose(softmax(z, temperature=1e300), 1 / len(z), rtol=1e-15)


class Counted:
    """A number that counts the arithmetic and the comparisons done on it."""

    steps = 0

    def __init__(self, value):
        self.value = float(value)

    def __float__(self):
        return self.value


def counted(step):
    def method(*operands):
        Counted.steps += 1
        result = step(*map(float, operands))
        return result if isinstance(result, bool) else Counted(result)

    return method


for name in ("add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq"):
    setattr(Counted, f"__{name}__", counted(getattr(operator, name)))
    setattr(Counted, f"__r{name}__", counted(lambda a, b, n=name: getattr(operator, n)(b, a)))
Counted.exp, Counted.log1p = counted(math.exp), counted(math.log1p)


def steps_per_logit(compute, n):
    z = np.array([Counted(each) for each in np.random.default_rng(0).normal(size=n)])
    Counted.steps = 0
    compute(z)
    return Counted.steps / n


@pytest.mark.parametrize("op", BASIC_OPS)
def test_law_8_the_work_for_each_logit_does_not_grow_with_the_row(op, monkeypatch):
    home = losses if op == "cross_entropy" else operations
    monkeypatch.setattr(home, "floats", np.asarray)  # it would refuse these numbers
    compute = partial(getattr(home, op), **{"target": 0} if op == "cross_entropy" else {})
    assert 4 < steps_per_logit(compute, 4096) <= steps_per_logit(compute, 64) * 1.02


def test_counting_steps_would_notice_even_a_sort():
    assert steps_per_logit(np.sort, 4096) > steps_per_logit(np.sort, 64) * 1.5


@given(rows, temperatures)
def test_the_operations_agree_with_each_other(z, t):
    p, logs = softmax(z, temperature=t), log_softmax(z, temperature=t)
    assert_allclose(np.exp(logs), p, rtol=1e-12)
    assert_allclose(z / t - logsumexp(z, temperature=t), logs, atol=1e-12)
    assert cross_entropy(z, len(z) - 1, temperature=t) == -logs[-1]
    assert_allclose(entropy(z, temperature=t), -(p * logs).sum(), rtol=1e-13)


@given(rows, temperatures)
def test_a_mask_is_as_if_absent(z, t):
    with_mask = softmax([-math.inf, *z], temperature=t, masked=True)
    assert_allclose(with_mask, [0, *softmax(z, temperature=t)], rtol=1e-14)
