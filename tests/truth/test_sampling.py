from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from logitcheck import assert_conforms
from logitcheck.model.arrays import expand
from logitcheck.model.cases import Expect
from logitcheck.model.operations import STEPS
from logitcheck.model.precision import DTYPE_NAMES, DTYPES
from logitcheck.model.requests import Request
from logitcheck.truth.adjusting import prepared
from logitcheck.truth.kept import Cuts
from logitcheck.truth.oracle import expect
from logitcheck.vectors import loading
from logitcheck.vectors.vectorfile import document


def kept_counts(logits, dtype="float32", **settings):
    outcomes = expect(Request("filter", dtype, logits, **settings)).outcomes
    return sorted(np.count_nonzero(each.stable.high) for each in outcomes)


def test_exact_arithmetic_has_no_tolerance_and_inexact_has():
    assert kept_counts([0, 0, 0, 0], top_p=0.5) == [2]
    assert kept_counts([0] * 6, top_p=0.5) == [3, 4]
    assert kept_counts([1, 0], min_p=np.exp(-1) * (1 + 1e-8)) == [1, 2]
    assert kept_counts([1, 0], "float64", min_p=np.exp(-1) * (1 + 1e-8)) == [1]


def test_min_p_1_may_keep_a_near_tie_in_place_of_the_peak_but_no_other():
    assert_conforms("filter", [-1e-16, 0, 0], [1, 0, 0], min_p=1)
    for logits, got in (([-1e-13, 0, 0], [1, 0, 0]), ([-1e-13, 0, 0], [0, 1, 0])):
        with pytest.raises(AssertionError):
            assert_conforms("filter", logits, got, min_p=1)


@pytest.mark.parametrize("got", [[0.5, 0, 0, 0.5], [0, 0, 0.5, 0.5], [1 / 3, 0, 1 / 3, 1 / 3]])
def test_any_choice_among_ties_passes_and_so_does_keeping_all(got):
    assert_conforms("filter", [2, 1, 2, 2], got, top_k=2)


@pytest.mark.parametrize("got", [[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0.5, 1e-300, 0.5, 0]])
def test_other_choices_fail(got):
    with pytest.raises(AssertionError):
        assert_conforms("filter", [2, 1, 2, 2], got, top_k=2)


def test_top_p_may_not_keep_every_tie():
    with pytest.raises(AssertionError):
        assert_conforms("filter", [0, 0, 0, 0], [0.25] * 4, top_p=0.5)


def test_a_sampler_must_keep_to_one_choice_among_ties():
    logits, random = np.log([0.4, 0.3, 0.3]), np.random.default_rng(0)
    for other in (1, 2):
        assert_conforms(
            "sample", logits, random.choice([0, other], 3000, p=[4 / 7, 3 / 7]), top_p=0.6
        )
    for odds in ([0.4, 0.3, 0.3], [1, 0, 0], [0, 0.5, 0.5], [0.75, 0, 0.25]):
        with pytest.raises(AssertionError):
            assert_conforms("sample", logits, random.choice(3, 3000, p=odds), top_p=0.6)


def test_few_draws_from_a_wide_tie_may_fall_anywhere_in_it():
    draws = np.random.default_rng(0).integers(4000, 4500, 300)
    assert_conforms("sample", np.zeros(5000), draws, top_k=500)
    with pytest.raises(AssertionError, match="drew 900 candidates, where 500 to 501 may be kept"):
        assert_conforms("sample", np.zeros(5000), np.arange(900), top_p=0.1)


def nucleus(z, top_p, *, from_below=False, more=0):
    """As engines write it, with one running sum in the logits' own dtype."""
    ranking = np.argsort(-z, kind="stable")
    weights = np.exp(z[ranking] - z.max())
    p = weights / weights.cumsum()[-1]
    count = (p[::-1].cumsum() > 1 - top_p).sum() if from_below else (p.cumsum() < top_p).sum() + 1
    result = np.zeros_like(z)
    result[ranking[: count + more]] = weights[: count + more] / weights[: count + more].sum()
    return result


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("spread", [0.01, 1, 3, 6])
def test_top_p_on_a_real_vocabulary(dtype, spread):
    z = np.random.default_rng(1).normal(0, spread, 50257).astype(dtype)
    for top_p in (0.1, 0.9, 0.999):
        for from_below in (False, True):
            assert_conforms("filter", z, nucleus(z, top_p, from_below=from_below), top_p=top_p)
    with pytest.raises(AssertionError, match=r"kept [\d,]+, not"):
        assert_conforms("filter", z, nucleus(z, 0.905, more=1), top_p=0.9)
    swapped, ranking = nucleus(z, 0.9), np.argsort(-z)
    last = np.count_nonzero(swapped) - 1
    swapped[ranking[[last, last + 40]]] = swapped[ranking[[last + 40, last]]]
    with pytest.raises(AssertionError):
        assert_conforms("filter", z, swapped, top_p=0.9)


def test_the_documented_error_in_a_cut_is_caught():
    z = np.random.default_rng(0).normal(0, 3, 50257).astype(np.float32)
    assert_conforms("filter", z, nucleus(z, 0.901), top_p=0.9, grade="stable")
    with pytest.raises(AssertionError, match="meets only the stable grade"):
        assert_conforms("filter", z, nucleus(z, 0.901), top_p=0.9)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from(DTYPE_NAMES), st.permutations(STEPS))
def test_estimates_allow_the_sets_that_arb_allows_and_few_more(seed, dtype, order):
    random = np.random.default_rng(seed)
    z = DTYPES[dtype].round(random.normal(random.normal(0, 30), random.uniform(0.1, 4), 300))
    cuts = {"top_k": random.integers(300), "top_p": random.random(), "min_p": random.random() ** 6}
    row = Request("filter", dtype, z, order=order, temperature=0.75, **cuts)
    row = prepared(row.replace(history=random.integers(300, size=40), repetition_penalty=1.3))
    estimated = Cuts(row)
    with mock.patch("logitcheck.truth.views._FEW", 300):
        exact = Cuts(row)
    sizes = [
        {n for low, high in each.spans for n in range(low, high + 1)} for each in (exact, estimated)
    ]
    assert sizes[0] <= sizes[1]
    assert len(sizes[1] - sizes[0]) <= 2
    for size in (min(sizes[0]), max(sizes[0])):
        assert estimated.allows(exact.nearest(random.random(300) < 0.5, size))


def test_a_file_may_list_fewer_outcomes_but_no_invalid_one():
    request = Request("filter", "float32", [0] * 6, top_p=0.5)
    fewer = Expect(outcomes=expect(request).outcomes[:1])
    assert document(expect(request, fewer)) == document(fewer)
    invalid = expect(request.replace(top_p=0.3))
    assert document(expect(request, invalid)) == document(expect(request))


def test_every_stored_sample_case_keeps_its_false_alarm_rate():
    from logitcheck import filter as filtered

    cases = [each for each in loading.load() if each.expect.counts and not each.request["uniforms"]]
    assert len(cases) > 50
    for case in cases:
        request, counts, n = case.request, case.expect.counts, case.request["draws"]
        settings = {
            k: v for k, v in request.settings.items() if k not in ("draws", "seed", "greedy")
        }
        p = filtered(expand(request.logits), **settings)
        tests = [(p, expand(counts.low), expand(counts.high))]
        tests += [(min(p[r.start : r.stop].sum(), 1), r.low, r.high) for r in case.expect.ranges]
        alarm = sum(
            np.sum(binom.cdf(low - 1, n, q) + binom.sf(high, n, q)) for q, low, high in tests
        )
        assert alarm <= 1e-18, case.id


@pytest.mark.parametrize(
    ("name", "index", "p"), [("fair-coin", 0, 0.513), ("rare-ends", 0, 0.00227)]
)
def test_the_documented_bias_is_detected_99_times_in_100(name, index, p):
    (case,) = (c for c in loading.load() if c.id == f"sample/distribution/{name}/float32")
    assert binom.sf(expand(case.expect.counts.high)[index], case.request["draws"], p) > 0.99


@pytest.mark.parametrize("t", [1.1319598848533393e-72, 3e-200])
def test_a_tolerance_is_not_read_off_a_ball_that_is_still_wide(t):
    logits = [1, 1 - 2**-53]  # z/T is so large that stable code may put the mass on either
    counts = expect(Request("sample", "float64", logits, temperature=t, draws=2000, seed=1)).counts
    assert (counts.low.tolist(), counts.high.tolist()) == ([0, 0], [2000, 2000])
    assert set(kept_counts(logits, "float64", temperature=t, top_p=0.5)) == {1, 2}


def test_a_penalty_near_overflow_is_not_judged():
    with pytest.raises(ValueError, match="overflows the dtype"):
        assert_conforms("filter", [8e307, 0], [1, 0], history=[0], repetition_penalty=1.2)
