"""The oracle's losses and gradients against mpmath, which differentiates numerically."""

import math

import mpmath
import numpy as np
import pytest
from drawing import requests
from hypothesis import assume, given, settings
from mpmath import mpf
from zoo.training import Training

import logitcheck
from logitcheck.model.arrays import expand
from logitcheck.model.requests import Request
from logitcheck.truth.errors import Ambiguous, error_of
from logitcheck.truth.oracle import expect


def forward(request, rows):
    """Each element of the forward result, written as PyTorch and Liger define it."""
    op, t, cap = request.operation.forward or request.op, request["temperature"], request["softcap"]
    n, smoothing = request.row_length, mpf(request["label_smoothing"])
    weight = request.array("weight") if request.is_on("weight") else np.ones(n)
    results, z_losses, divisor = [], [], 0
    for index, row in enumerate(rows):
        z = {
            c: (cap * mpmath.tanh(x / cap) if cap else x) / t
            for c, x in enumerate(row)
            if x > -math.inf
        }
        lse = mpmath.log(sum(map(mpmath.exp, z.values())))
        losses = [lse - z[c] if c in z else mpmath.inf for c in range(n)]
        if op in ("softmax", "log_softmax"):
            results += [mpmath.exp(-each) if op == "softmax" else -each for each in losses]
        elif op in ("logsumexp", "entropy"):
            results.append(
                lse if op == "logsumexp" else sum(mpmath.exp(-losses[c]) * losses[c] for c in z)
            )
        elif request.ignored[index]:
            results.append(0)
            z_losses.append(0)
        else:
            is_hard = op == "cross_entropy"
            q = (
                np.eye(n)[request.rows("target")[index, 0]]
                if is_hard
                else request.rows("probabilities")[index]
            )
            own = [mpmath.log(each) if each and op == "kl_divergence" else 0 for each in q]
            loss = sum(
                (1 - smoothing) * q[c] * weight[c] * (losses[c] + own[c])
                for c in range(n)
                if q[c] * weight[c] and smoothing < 1
            )
            results.append(
                loss
                + sum(
                    smoothing / n * weight[c] * losses[c]
                    for c in range(n)
                    if smoothing and weight[c]
                )
            )
            z_losses.append(request["z_loss"] * lse**2)
            divisor += mpf(q @ weight) if is_hard else 1
    if request["reduction"] == "mean":
        return [sum(results) / divisor + sum(z_losses) / int((~request.ignored).sum())]
    results = [a + b for a, b in zip(results, z_losses, strict=True)] if z_losses else results
    return [sum(results)] if request.is_reduced else results


def by_mpmath(request):
    rows = [[mpf(x) for x in row] for row in request.rows().tolist()]
    if not request.operation.forward:
        return np.array(forward(request, rows), dtype=float)
    upstream, step = request.rows("upstream").ravel().tolist(), mpf(2) ** -300

    def pulled(index, place, by):
        moved = [row.copy() for row in rows]
        moved[index][place] += by
        return sum(g * y for g, y in zip(upstream, forward(request, moved), strict=True) if g)

    slopes = [
        [(pulled(i, c, step) - pulled(i, c, -step)) / (2 * step) for c in range(len(row))]
        for i, row in enumerate(rows)
    ]
    return request.flat(np.array(slopes, dtype=float))


@settings(max_examples=150)
@given(requests(["float64"], Training.ops, Training.features))
def test_results_match_mpmath(drawn):
    request = drawn
    assume(request.size <= 12 and not error_of(request))
    assume(
        1e-3 < request["temperature"] < 1e3
        and np.abs(np.nan_to_num(request.rows(), neginf=0)).max() < 1e4
    )
    try:
        stored = expect(request)
    except Ambiguous:
        assume(False)
    assume(not stored.outcomes)
    with mpmath.workprec(700):
        np.testing.assert_allclose(
            expand(stored.result), by_mpmath(request), rtol=1e-15, atol=1e-100
        )


@pytest.mark.parametrize("grade", ["stable", "strict"])
def test_a_composed_bound_is_that_of_the_specs_rules(grade):
    """Worked by hand for the middle element, in units of u. The interval rounds inwards."""
    request = Request("log_softmax_backward", "float64", [1, 0, 0], upstream=[1, 2, -1])
    e = math.exp(-1)
    p, total, u = e / (1 + 2 * e), math.log1p(2 * e), 2.0**-53
    depth, a = 3, 4
    if grade == "strict":
        x = a + 2 * p * (a + 4 + depth) + depth + 6
    else:
        s = 2 * p * a + 4 + 2 * 2 + depth
        x = a + s + depth + 6 + 2 * (1 + total) + (1 + total)
    summed = depth * 4 + (2 * 3 * 4 if grade == "stable" else 0) + 2  # the upstream adds up to 2
    product = p * x * 2 + summed * p + p * 2
    size, y = 2 + p * 2, 2 - p * 2
    bound = product + size + 4 * size + y
    interval = expect(request).interval(grade)
    assert (interval.high[1] - interval.low[1]) / 2 / u == pytest.approx(bound - 1, abs=1)


def test_an_exact_tie_is_rounded_to_even():
    # A third of 3·(1 + 2^-10) times 1.5 lies halfway between two float16s.
    request = Request(
        "cross_entropy_backward",
        "float16",
        [0, 0, 0],
        target=0,
        weight=[4.5, 1, 1],
        upstream=1 + 2**-10,
    )
    assert expect(request).result[1] == 1.5 + 2**-9


@pytest.mark.parametrize(
    ("op", "more"),
    [
        ("log_softmax_backward", {"upstream": [1, 1]}),
        ("cross_entropy_backward", {"target": 1, "upstream": 1}),
        ("cross_entropy_backward", {"target": 0, "upstream": 1, "label_smoothing": 0.1}),
        ("cross_entropy", {"target": 0, "weight": [0, 1], "reduction": "mean"}),
        ("softmax_backward", {"upstream": [math.nan, 0]}),
    ],
)
def test_what_the_spec_leaves_open_is_no_case(op, more):
    with pytest.raises(Ambiguous):
        expect(Request(op, "float64", [0, -math.inf], masked=True, **more))


def test_a_probability_that_rounds_up_twice_is_sound():
    z = np.array([-238.8, 506.312587157571, 506.3])  # the first weight is 0.52 subnormals
    got = logitcheck.entropy_backward(z, -3.41)
    assert got[0] < -1e-320
    logitcheck.assert_conforms("entropy_backward", z, got, upstream=-3.41, grade="strict")
