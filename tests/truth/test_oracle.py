"""The oracle against mpmath, with the bounds written out again from the spec."""

import math
import re
from collections import Counter
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from drawing import requests
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mpmath import mpf
from running import ROOT

from logitcheck.model.arrays import expand
from logitcheck.model.operations import BASIC_OPS
from logitcheck.model.precision import DTYPE_NAMES, DTYPES, GRADES, Standard
from logitcheck.model.requests import Request
from logitcheck.truth.bounds import Bounds
from logitcheck.truth.cases import rounded
from logitcheck.truth.estimates import PlainRows
from logitcheck.truth.exact import solve
from logitcheck.truth.lanes import slips
from logitcheck.truth.oracle import expect


def to_dtype(value, dtype, rounding):
    """By exact fractions, with no step through a wider float."""
    if abs(value) > 2 * mpf(dtype.largest):
        return math.copysign(math.inf, value)
    if abs(value) < mpf(2) ** -1200:
        value = mpmath.sign(value) * mpf(2) ** -1200
    last_place = Fraction(2) ** (mpmath.frexp(value)[1] - dtype.bits)
    step = max(last_place, Fraction(dtype.subnormal))
    rounded = rounding(Fraction(*map(int, mpmath.libmp.to_rational(value._mpf_))) / step) * step
    return float(rounded) if abs(rounded) <= dtype.largest else math.copysign(math.inf, value)


def by_the_spec(request, grade):
    """The exact result and the bound of each element. Equal logits are worked out once."""
    row, stable = expand(request.logits).tolist(), grade != "strict"  # or accurate
    dtype, t, op = request.dtype, mpf(request["temperature"]), request.op
    counts = Counter(each for each in row if each > -math.inf)
    n, m = counts.total(), max(counts)

    def every(term):
        return sum(count * term(z) for z, count in counts.items())

    def others(term):
        return sum((count - (z == m)) * term(z) for z, count in counts.items())

    d = {z: (mpf(z) - m) / t for z in counts}
    big_l = mpmath.log1p(others(lambda z: mpmath.exp(max(d[z], -3500))))
    logs = {z: d[z] - big_l for z in counts}
    p = {z: mpmath.exp(max(logs[z], -(10**6))) for z in counts}
    out = mpf(dtype.out)
    acc = min(out, mpf(2) ** -24)
    u, depth = out if grade == "stable" else acc, min(n, math.ceil(math.log2(n)) + 18) * acc
    w = slips(request).item() if grade == "accurate" else mpmath.inf
    cap = mpmath.sqrt(n) * acc * (1 + 3 * p[m]) / 2 + 2 * w + acc * min(abs(m / t), 1024)
    a = {z: 4 * u * abs(d[z]) for z in counts}
    if stable and math.frexp(request["temperature"])[0] != 0.5:
        a = {z: a[z] + 2 * u * (abs(mpf(z)) + abs(m)) / t * (z != m) for z in counts}
    if stable:
        top = max(logs[z] + a[z] for z in counts)
        s = top + mpmath.log(every(lambda z: mpmath.exp(max(logs[z] + a[z] - top, -(10**6)))))
        s += 4 * u + min(2 * others(lambda z: min(acc, p[z])), cap) + depth
    else:
        s = others(lambda z: p[z] * (a[z] + 4 * u + depth))
    x = {z: a[z] + s + depth + 6 * u for z in counts}
    e = {z: min(1, mpmath.exp(min(30, max(logs[z] + x[z], -(10**6)))) - p[z]) for z in counts}
    floor = 2 * mpf(dtype.tiny if stable and dtype.name != "float16" else dtype.subnormal)
    lost = 0 if stable else n * mpf(min(dtype.subnormal, 2.0**-149))
    if op == "softmax":
        return {z: (p[z], e[z] + out * p[z] + floor) for z in counts}
    if op == "logsumexp":
        y = m / t + big_l
        return {m: (y, s + 4 * u * big_l + 2 * u * abs(m / t) + out * abs(y) + floor + lost)}
    if op == "entropy":
        under = min(floor, 2.0**-125) if grade == "accurate" else floor
        y, g = -every(lambda z: p[z] * logs[z]), {z: e[z] + min(2 * p[z], under) for z in counts}
        worst = 2 * others(lambda z: min(acc * y, -p[z] * logs[z]))
        r = every(lambda z: g[z] * (1 + x[z])) + (min(worst, y * cap) if y else 0)
        bound = -every(lambda z: g[z] * logs[z]) + (depth + 8 * u + out) * y + (r if stable else s)
        return {m: (y, min(bound + floor + lost, math.ceil(math.log2(n)) + 1))}
    sign = {"log_softmax": 1, "cross_entropy": -1}[op]
    return {
        z: (sign * logs[z], a[z] + s + 4 * u * big_l - out * logs[z] + floor + lost) for z in counts
    }


def ends(op, y, bound, dtype):
    low, high = (
        math.copysign(math.inf, end) if abs(end) > dtype.largest else to_dtype(end, dtype, rounding)
        for end, rounding in ((y - bound, math.ceil), (y + bound, math.floor))
    )
    return np.clip([low, high], 0, 1 + 4 * dtype.out) if op == "softmax" else (low, high)


MASKED = {"softmax": 0, "log_softmax": -math.inf, "cross_entropy": math.inf}


def assert_matches_mpmath(request):
    stored, dtype, op, row = expect(request), request.dtype, request.op, expand(request.logits)
    # The logit that each element of the result goes with.
    owners = row if op in MASKED else row.max(keepdims=True)
    owners = owners[[request["target"]]] if op == "cross_entropy" else owners
    for grade in GRADES:
        if grade == "accurate":
            result, low, high = solve(request.take(0), [Standard(grade)])
        else:
            interval = stored.interval(grade)
            result, low, high = map(expand, (stored.result, interval.low, interval.high))
        with mpmath.workprec(8000):
            exact = by_the_spec(request, grade)
            for z in np.unique(owners):
                own = owners == z
                if z == -math.inf:
                    assert {*result[own], *low[own], *high[own]} == {MASKED[op]}
                    continue
                y, bound = exact[z]
                assert set(result[own]) == {to_dtype(y, dtype, round)}
                # BND-1: a value that misses the bound by a hair may count as inside.
                inner, outer = (ends(op, y, bound * k, dtype) for k in (1, 1 + mpf(2) ** -64))
                assert ((outer[0] <= low[own]) & (low[own] <= inner[0])).all()
                assert ((inner[1] <= high[own]) & (high[own] <= outer[1])).all()


@settings(max_examples=100)
@given(requests(DTYPE_NAMES, BASIC_OPS, ["temperature", "masks"]))
def test_results_and_intervals_match_mpmath(drawn):
    assume(drawn.logits.max() > -math.inf and len(set(drawn.logits)) < 100)
    assert_matches_mpmath(drawn)


@pytest.mark.parametrize("op", BASIC_OPS)
@pytest.mark.parametrize("dtype", DTYPE_NAMES)
def test_a_long_masked_row_at_a_temperature_matches_mpmath(op, dtype):
    levels = [-math.inf, -60, -21.5, -9, -3.25, 0.3, 2, 7.5]
    row = np.random.default_rng(0).choice(levels, 70_001, p=[0.3, *[0.1] * 7])
    for target in (row.argmin(), np.argmax(row == -9))[op != "cross_entropy" :]:
        request = Request.fitted(op, dtype, row, temperature=0.7, masked=True, target=target)
        assert_matches_mpmath(rounded(request))


def test_a_gap_on_a_midpoint_is_rounded_by_a_weight_far_below_the_smallest_float():
    # The gap is -(2^53 + 1), halfway between two doubles. Ties-to-even would give -2^53.
    stored = expect(Request("log_softmax", "float64", [1, -(2.0**53)]))
    assert stored.result[1] == -(2.0**53 + 2)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
@given(data=st.data())
def test_rounding_to_a_narrow_dtype_happens_once(name, data):
    dtype = DTYPES[name]
    units = data.draw(st.integers(0, 2 ** (dtype.bits + 1)))  # odd ones can be midpoints
    exponent = data.draw(st.integers(-dtype.max_exponent - dtype.bits, dtype.max_exponent))
    value = math.ldexp(units, exponent) * data.draw(
        st.sampled_from([1, -1, 1 + 2**-50, 1 - 2**-50])
    )
    assert dtype.round(value) == to_dtype(mpf(value), dtype, round)


def test_numpys_own_pairwise_sum_needs_the_whole_of_depth():
    """The counter-example of BND-5: sound, yet outside a depth of log2(n) + 1."""
    z = np.array([0] + [-36.75] * 126)
    got = (np.exp(z) / np.exp(z).sum())[0]
    stored = expect(Request("softmax", "float64", z))
    assert (got - stored.result[0]) * 2**53 > math.log2(127) + 1 + 6 + 1
    assert got <= stored.strict.high[0]


def test_the_specs_worked_bound():
    request = Request("softmax", "float32", [2, 1, 0])
    b, stored = Bounds(PlainRows(request), "stable"), expect(request)
    worked = (ROOT / "spec/bounds.md").read_text().split("worked through")[1].split("###")[0]
    terms = b.a, b.depth, b.s, b.x(), b.e(b.x()), b.probability(b.row.p)
    middle = [round(np.broadcast_to(term, (1, 3))[0, 1] * 2**24, 2) for term in terms]
    assert list(map(float, re.findall(r"\| ([\d.]+) \|\n", worked))) == middle
    low, high = (np.float32(end[1]) for end in (stored.stable.low, stored.stable.high))
    assert f"from {low!s} to {high!s}." in worked
