import numpy as np
import pytest
from scipy.stats import binom

from logitcheck import assert_conforms
from logitcheck.model.arrays import expand
from logitcheck.model.requests import Request
from logitcheck.truth.errors import Ambiguous
from logitcheck.truth.oracle import expect
from logitcheck.vectors import loading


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


def test_a_sampler_is_not_judged_on_an_open_choice():
    with pytest.raises(Ambiguous):
        expect(Request("sample", "float64", [0, 0, 0, 0], top_p=0.5, draws=10, seed=0))


def test_every_stored_sample_case_keeps_its_false_alarm_rate():
    from logitcheck import filter as filtered

    cases = [each for each in loading.load() if each.expect.counts]
    assert len(cases) > 50
    for case in cases:
        request, counts, n = case.request, case.expect.counts, case.request["draws"]
        settings = {k: v for k, v in request.settings.items() if k not in ("draws", "seed")}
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
