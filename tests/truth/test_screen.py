"""The fast path must give Arb's verdict, above all at the very ends of an interval."""

import os
from itertools import product

import numpy as np
import pytest
from drawing import requests
from flint import arb, ctx
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from zoo.faulty_training import HARD
from zoo.training import Training

from logitcheck import reference
from logitcheck.model.operations import BASIC_OPS
from logitcheck.model.precision import DTYPE_NAMES, DTYPES, GRADES, Standard
from logitcheck.model.requests import Request
from logitcheck.truth import exact, pairs
from logitcheck.truth.errors import error_of, undefined_rows
from logitcheck.truth.estimates import PairedRows
from logitcheck.truth.operations import FORMULAS
from logitcheck.truth.reductions import is_mean_of_nothing, unreduced
from logitcheck.truth.screen import screen


@np.errstate(over="ignore")
def neighbour(value, dtype, towards):
    return float(np.nextafter(dtype.numpy.type(value), dtype.numpy.type(towards)))


def assert_agreement(op, dtype, row, temperature, grade, element, **widening):
    request = Request.fitted(op, dtype, row, temperature=temperature, target=element % len(row))
    assert_agreement_on(request, Standard(grade, **widening), element)


def assert_agreement_on(request, standard, element):
    dtype, is_total = request.dtype, request.gives == "call"
    whole, request = request, unreduced(request).take(-1)
    solved = (
        exact.solve_total([unreduced(whole)], [standard])
        if is_total
        else exact.solve(request, [standard])
    )
    result, low, high = solved
    at = element % len(result)
    tries = [result[at], np.nan, np.inf, -np.inf, 0, dtype.largest, -dtype.largest]
    for end in (low[at], high[at]):
        tries += [end, neighbour(end, dtype, np.inf), neighbour(end, dtype, -np.inf)]
        # Just outside the band that the screen hands to Arb, where it must be right on its own.
        with np.errstate(all="ignore"):
            tries += [result[at] + (end - result[at]) * k for k in (0.9, 0.93, 0.995, 1.005, 1.07)]
    got = np.tile(result, (len(tries), 1))
    got[:, at] = dtype.round(tries)
    if is_total:
        wrong = [screen(whole, each[None], standard).wrong.item() for each in got]
    else:
        wrong = screen(request.take([0] * len(tries)), got, standard).wrong.any(axis=1).tolist()
    assert wrong == (~((low <= got) & (got <= high)).all(axis=1)).tolist()


@settings(max_examples=1000)
@given(
    requests(DTYPE_NAMES, ["softmax"], ["temperature", "masks"]),
    st.sampled_from(BASIC_OPS),
    st.sampled_from(GRADES),
    st.integers(0, 20),
    st.sampled_from([{}, {}, {}, {"rtol": 1e-3}, {"atol": 2**-8}]),
)
def test_agrees_with_arb_over_the_whole_range(drawn, op, grade, element, widening):
    request = drawn
    row = request.rows()[0]
    assume(row.max() > -np.inf)
    assert_agreement(op, request.dtype, row, request["temperature"], grade, element, **widening)


@settings(max_examples=int(os.environ.get("LOGITCHECK_FUZZ_CASES", 400)))
@given(
    requests(DTYPE_NAMES, Training.ops + HARD * 2, Training.features),
    st.sampled_from(GRADES),
    st.integers(0, 20),
)
def test_agrees_with_arb_on_composed_bounds(drawn, grade, element):
    request = drawn
    assume(not error_of(request) and not undefined_rows(unreduced(request)).any())
    assume(not is_mean_of_nothing(request))
    assert_agreement_on(request, Standard(grade), element)


@pytest.mark.parametrize("op", ["softmax_backward", "entropy_backward", "cross_entropy_backward"])
def test_agrees_with_arb_where_a_large_upstream_lifts_what_underflowed(op):
    for gap, size in product(np.linspace(480, 830, 15), (2.0**49, 1e300)):
        upstream = [0, size] if op == "softmax_backward" else size
        assert_agreement_on(
            Request.fitted(op, "float64", [0, -gap], upstream=upstream), Standard("strict"), 1
        )


def test_the_paired_tanh_is_as_accurate_as_derived():
    x = np.random.default_rng(5).normal(size=2000) * np.geomspace(1e-9, 500, 2000)
    got = pairs.tanh(pairs.exactly(x))
    with ctx.workprec(200):
        errors = [
            abs(float(arb(a) + b - arb(z).tanh()))
            for z, a, b in zip(x, got.high, got.low, strict=True)
        ]
    assert 0 < max(errors) < 2**-59


@pytest.mark.parametrize("op", BASIC_OPS)
@pytest.mark.parametrize("grade", ["stable", "strict"])
def test_agrees_with_arb_where_float64_underflows(op, grade):
    for gap in np.linspace(690, 765, 60):
        for row in ([0, -gap], [0.3, 0, -gap]):
            assert_agreement(op, DTYPES["float64"], np.array(row), 1.0, grade, len(row) - 1)


@pytest.mark.parametrize("op", BASIC_OPS)
@pytest.mark.parametrize("name", DTYPE_NAMES)
def test_sound_answers_on_long_rows_never_reach_arb(op, name, monkeypatch):
    dtype = DTYPES[name]
    rows = dtype.round(np.random.default_rng(1).normal(0, 4, (3, 20_000)))
    request = Request.fitted(op, dtype, rows, shape=rows.shape, axis=1, temperature=0.75, target=[0, 5, 7])  # fmt: skip
    got = getattr(reference, op)(rows, **request.settings).reshape(3, -1)
    if name != "float64":  # a correctly rounded 16-bit answer can use nearly all of `strict`
        got = dtype.round(got)
    pairs._constants()
    monkeypatch.setattr(exact, "solve", None)
    grade = "strict" if dtype.bits > 16 else "stable"
    assert not screen(request, got, Standard(grade)).wrong.any()


def test_the_paired_exp_is_as_accurate_as_derived():
    random = np.random.default_rng(2)
    high = np.concatenate([random.uniform(-800, 100, 3000), random.uniform(-1, 1, 3000)])
    low = high * random.uniform(-(2.0**-53), 2.0**-53, len(high))
    weights = pairs.lifted_exp(pairs.Pair(high, low))
    with ctx.workprec(200):
        errors = [
            abs(float((arb(a) + b) / ((arb(x) + y).exp() * 2**pairs.LIFT) - 1))
            for x, y, a, b in zip(high, low, weights.high, weights.low, strict=True)
        ]
    assert 0 < max(errors) < 2**-61


@pytest.mark.parametrize("op", ["softmax", "log_softmax", "cross_entropy", "entropy"])
def test_paired_results_are_as_accurate_as_derived(op):
    rows = np.random.default_rng(3).normal(0, 1, (300, 6)) * np.geomspace(0.01, 30, 300)[:, None]
    rows = -np.sort(-rows)
    request = Request.fitted(op, "float64", rows, shape=rows.shape, axis=1, temperature=0.7)
    high, low = PairedRows(request).estimate(FORMULAS[op])
    with ctx.workprec(300):
        for index, (highs, lows) in enumerate(zip(high, low, strict=True)):
            row = exact.ExactRow(exact.grouped(request.take(index))[0], request.take(index))
            true = np.ravel(FORMULAS[op].value(row))
            assert all(
                abs((arb(a) + b) / y - 1) < 2.0**-56
                for a, b, y in zip(highs, lows, true, strict=True)
            )


@pytest.mark.parametrize("op", BASIC_OPS)
@pytest.mark.parametrize("name", ["float64", "float32"])
def test_agrees_with_arb_where_the_bound_rests_on_simulated_sums(op, name):
    row = DTYPES[name].round(np.random.default_rng(4).integers(-4, 2, 9000) * 0.7)
    assert_agreement(op, DTYPES[name], row, 1.0, "accurate", 3)
