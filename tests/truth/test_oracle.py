"""The oracle against mpmath, with the bounds written out again from the spec."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mpf

from logitcheck.cases.strategies import scenes
from logitcheck.dtypes import DTYPES
from logitcheck.model import Request
from logitcheck.names import DTYPE_NAMES, GRADES, OPS
from logitcheck.truth.oracle import expect
from logitcheck.values import expand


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
    """Each element's exact result and bound."""
    dtype, t, z = request.kind, mpf(request.temperature), list(map(mpf, expand(request.logits)))
    n, m, stable = len(z), max(z), grade == "stable"
    others = [j for j in range(n) if j != z.index(m)]
    d = [(each - m) / t for each in z]
    big_l = mpmath.log1p(sum(mpmath.exp(max(d[j], -3500)) for j in others))
    logs = [each - big_l for each in d]
    p = [mpmath.exp(max(each, -(10**6))) for each in logs]
    out = mpf(dtype.out)
    acc = min(out, mpf(2) ** -24)
    u, depth = out if stable else acc, min(n, math.ceil(math.log2(n)) + 18) * acc
    a = [4 * u * abs(each) for each in d]
    if stable and math.frexp(request.temperature)[0] != 0.5:
        a = [a[i] + 2 * u * (abs(z[i]) + abs(m)) / t * (z[i] != m) for i in range(n)]
    if stable:
        top = max(logs[j] + a[j] for j in range(n))
        s = top + mpmath.log(sum(mpmath.exp(max(logs[j] + a[j] - top, -(10**6))) for j in range(n)))
        s += 4 * u + 2 * sum(min(acc, p[j]) for j in others) + depth
    else:
        s = sum(p[j] * (a[j] + 4 * u + depth) for j in others)
    x = [each + s + depth + 6 * u for each in a]
    e = [min(1, mpmath.exp(min(9, max(logs[i] + x[i], -(10**6)))) - p[i]) for i in range(n)]
    floor = 2 * mpf(dtype.tiny if stable and dtype.name != "float16" else dtype.subnormal)
    lost = 0 if stable else n * mpf(min(dtype.subnormal, 2.0**-149))
    if request.op == "softmax":
        return [(p[i], e[i] + out * p[i] + floor) for i in range(n)]
    if request.op == "logsumexp":
        y = m / t + big_l
        return [(y, s + 4 * u * big_l + 2 * u * abs(m / t) + out * abs(y) + floor + lost)]
    if request.op == "entropy":
        y, g = -sum(map(mpmath.fmul, p, logs)), [e[i] + min(2 * p[i], floor) for i in range(n)]
        r = sum(g[i] * (1 + x[i]) for i in range(n))
        r += 2 * sum(min(acc * y, -p[j] * logs[j]) for j in others)
        bound = -sum(map(mpmath.fmul, g, logs)) + (depth + 8 * u + out) * y + (r if stable else s)
        return [(y, min(bound + floor + lost, math.ceil(math.log2(n)) + 1))]
    each = [(logs[i], a[i] + s + 4 * u * big_l - out * logs[i] + floor + lost) for i in range(n)]
    return (
        each
        if request.op == "log_softmax"
        else [(-each[request.target][0], each[request.target][1])]
    )


def ends(op, y, bound, dtype):
    low, high = (
        math.copysign(math.inf, end) if abs(end) > dtype.largest else to_dtype(end, dtype, rounding)
        for end, rounding in ((y - bound, math.ceil), (y + bound, math.floor))
    )
    return np.clip([low, high], 0, 1 + 4 * dtype.out) if op == "softmax" else (low, high)


@settings(max_examples=100)
@given(scenes(DTYPE_NAMES, OPS, ["temperature"]), st.sampled_from(OPS[:5]))
def test_results_and_intervals_match_mpmath(scene, op):
    request = scene.request(op)
    if request.size > 26:
        request = Request(
            op, request.dtype, expand(request.logits)[:26], target=request.target and 0
        )
    stored, dtype = expect(request), request.kind
    with mpmath.workprec(8000):
        for grade in GRADES:
            exact = by_the_spec(request, grade)
            assert expand(stored.result).tolist() == [to_dtype(y, dtype, round) for y, _ in exact]
            # BND-1: a value that misses the bound by a hair may count as inside.
            (low, high), (lowest, highest) = (
                np.transpose([ends(op, y, bound * scale, dtype) for y, bound in exact])
                for scale in (1, 1 + mpf(2) ** -64)
            )
            interval = stored.interval(grade)
            assert ((lowest <= expand(interval.low)) & (expand(interval.low) <= low)).all()
            assert ((high <= expand(interval.high)) & (expand(interval.high) <= highest)).all()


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
