"""`logitcheck.check`, which checks the very object that it is given."""

import random
import sys
from functools import partial

import numpy as np
import pytest

import logitcheck

FEW = {"op": "softmax", "dtype": "float32", "select": "*/overflow/*"}


def peak(x):
    return x.max(axis=-1, keepdims=True)


def softmax(x, scale=1):
    weights = np.exp((x - peak(x)) * scale)
    return weights / weights.sum(axis=-1, keepdims=True)


@pytest.fixture
def kernel(request):
    class Kernel:
        def __call__(self, x):
            return softmax(x, request.param)

    return Kernel(), request.param


@pytest.mark.parametrize("kernel", [1, 2], indirect=True)
def test_lambdas_closures_partials_and_objects(kernel):
    made, scale = kernel
    for function in (
        made,
        made.__call__,
        lambda x: softmax(x, scale),
        partial(softmax, scale=scale),
    ):
        if scale == 1:
            logitcheck.check(function, **FEW)
        else:
            with pytest.raises(AssertionError, match="does not conform"):
                logitcheck.check(function, **FEW)


def test_a_monkeypatch_is_what_is_checked(monkeypatch):
    logitcheck.check(softmax, select="*/overflow/*", dtype=np.float32)
    monkeypatch.setitem(globals(), "peak", lambda x: 0)
    with pytest.raises(AssertionError, match="the maximum is not subtracted"):
        logitcheck.check(softmax, dtype=np.float32)


def test_a_nameless_function_is_replayed_and_settled_in_python():
    with pytest.raises(AssertionError, match=r"replay: logitcheck.check\(function, op=.*select="):
        logitcheck.check(lambda x: softmax(x, 2), **FEW)
    with pytest.raises(AssertionError, match=r"(?s)not be checked.*check\(function, rank=1, op="):
        logitcheck.check(
            lambda x: softmax(x.ravel()).reshape(x.shape), op="softmax", dtype="float32"
        )


def test_it_takes_a_port_or_a_name_too():
    logitcheck.check(port="python", **FEW)
    logitcheck.check("scipy.special:softmax", **FEW)
    with pytest.raises(AssertionError, match="no hello"):
        logitcheck.check(cmd=f"{sys.executable} -c pass", **FEW)


@pytest.mark.parametrize("keywords", [{}, {"op": "softmax", "rank": 5}, {"colour": 1}, {"op": "softmax", "multiple_of": 0}])  # fmt: skip
def test_a_wrong_keyword_is_no_failed_assertion(keywords):
    with pytest.raises(ValueError, match=r"op=|rank|colour|above 0"):
        logitcheck.check(lambda x: x, **keywords)


def test_global_generators_are_seeded_for_each_case_and_left_as_they_were():
    def sample(x, size):
        drawn.append(
            np.random.choice(len(x), size, p=logitcheck.softmax(np.float64(x), masked=True))
        )
        return drawn[-1]

    drawn, before = [], (random.getstate(), np.random.get_state()[1].tolist())
    for _ in range(2):
        logitcheck.check(sample, select="*/five/float32")
    assert np.array_equal(drawn[-1], drawn[len(drawn) // 2 - 1])
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_what_a_partial_fixes_stays_fixed():
    logitcheck.check(partial(logitcheck.softmax, axis=-1), dtype="float32", select="*/ranks/*")
    with pytest.raises(AssertionError, match="rank 2 gets a wrong answer"):
        logitcheck.check(partial(logitcheck.softmax, axis=0), dtype="float32", select="*/ranks/*")
