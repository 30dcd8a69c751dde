"""The sieve may clear only what the screen would pass, by a bound that says something."""

from itertools import product

import numpy as np
import pytest

import logitcheck
from logitcheck.checks import assertion
from logitcheck.model.precision import DTYPES, Standard
from logitcheck.model.requests import Request
from logitcheck.truth import exact, sieve
from logitcheck.truth.operations import FORMULAS
from logitcheck.truth.reductions import unreduced
from logitcheck.truth.screen import screen
from logitcheck.verdicts.measures import says_nothing

ACCURATE = Standard("accurate")
NARROW = ("float32", "float16", "bfloat16")
SIEVED = [op for op, formula in FORMULAS.items() if formula.is_sieved]


def drawn(random, op, dtype, lengths=(2, 9, 64, 100, 777, 4096, 9001)):
    """Flat, peaked, tied, shifted and masked rows, out to the sieve's limits."""
    pick, n = lambda *among: among[random.integers(len(among))], random.choice(lengths)
    t = float(np.float32(pick(1, 1, 0.7, 2, 0.001, 0.03, 1000)))
    z = random.normal(0, pick(0, 0.01, 1, 3, 10, 60), (3, n)) + pick(0, 0, -100, 30, 4000, -4000)
    z[:, n // 2] += pick(0, 0, 8, 16, 30)
    z = DTYPES[dtype].round((np.round(z) if pick(0, 0, 0, 1) else z) * min(t, 1))
    z[:, 1::3] = pick(*[z[:, 1::3]] * 3, -np.inf, z.max() - 2000)
    settings = {"temperature": t}
    if "cross_entropy" in op:
        settings |= {"target": np.array([z[0].argmax(), 0, pick(0, -100)]), "ignore_index": -100}
        settings |= {
            "label_smoothing": pick(0, 0, 0.1, 1),
            "reduction": pick("none", "mean", "sum"),
        }
        settings["ignore_index"] = -100 if -100 in settings["target"] else None
    request = Request(op, dtype, z.astype(DTYPES[dtype].numpy), z.shape, axis=-1, **settings)
    if op.endswith("_backward"):
        shape = request.shape_of(request.per("upstream"))
        upstream = pick(np.ones(shape), random.uniform(-1, 1, shape)) * pick(1, 1, 1e-8, 65536)
        request = request.replace(upstream=upstream)
    return request


@pytest.mark.parametrize(("op", "dtype"), [*product(SIEVED, NARROW)])
def test_its_limit_and_its_own_error_together_are_within_the_bound(op, dtype):
    random, tried = np.random.default_rng(0), 0
    for _ in range(120):
        request = unreduced(drawn(random, op, dtype))
        for bounds in (sieve._Least, sieve._Left)[: 1 + (request.row_length >= 64)]:
            with np.errstate(all="ignore"):
                estimate = sieve._Sieve(request, request.dtype, bounds)._estimated(slice(0, 3))
            if estimate:
                value, is_open = estimate.value.astype(float), ~np.asarray(estimate.masked, bool)
                right = np.where(is_open, value, FORMULAS[op].masked)
                seen = screen(request, right, ACCURATE, exact_from=np.inf)  # which leaves W out
                assert (seen.error + estimate.limit <= seen.within)[
                    is_open & (right == right)
                ].all()
                assert not says_nothing(request, seen)
                tried += 1
    assert tried > 50


def verdict(request, got):
    settings = {name: request[name] for name in request.settings}
    try:
        logitcheck.assert_conforms(request.op, request.logits, got, **settings)
    except (AssertionError, ValueError) as error:
        return type(error)
    return None


@pytest.mark.parametrize(("op", "dtype"), [*product(SIEVED, NARROW)])
def test_one_step_outside_arbs_interval_is_not_cleared(op, dtype):
    random, kind, tried = np.random.default_rng(1), DTYPES[dtype].numpy, 0
    while tried < 6:
        request = drawn(random, op, dtype, lengths=(9, 64, 100))
        rows = unreduced(request)
        if not sieve._Sieve(rows, rows.dtype, sieve._Least)._estimated(slice(0, 3)):
            continue
        if request.gives == "call":
            result, low, high = exact.solve_total([rows], [ACCURATE])[:, None]
        else:
            result, low, high = np.stack(
                [exact.solve(rows.take(r), [ACCURATE]) for r in range(3)], 1
            )
        tried += sieve.cleared(request, result, ACCURATE).all()
        for (end, way), row in product(((low, -np.inf), (high, np.inf)), range(len(result))):
            got, at = result.astype(kind), random.integers(result.shape[1])
            with np.errstate(over="ignore"):
                got[row, at] = np.nextafter(kind.type(end[row, at]), kind.type(way))
            assert not sieve.cleared(request, got, ACCURATE)[row] or np.isinf(end[row, at])


@pytest.mark.parametrize("op", SIEVED)
@pytest.mark.parametrize("dtype", NARROW)
def test_it_changes_no_verdict(op, dtype, monkeypatch):
    """Also on input that is invalid, undefined or for `strict` alone."""
    random, cases = np.random.default_rng(2), []
    for number in range(24):
        request = drawn(random, op, dtype, lengths=(3, 70))
        settings = {name: request[name] for name in request.settings}
        with np.errstate(all="ignore"):
            got = np.array(getattr(logitcheck, op)(request.logits, masked=True, **settings))
        odd = (np.nan, np.inf, -np.inf, -DTYPES[dtype].largest, 0, 0, 0, 0)[number % 8]
        request.logits[1, 0] = odd or request.logits[1, 0]
        cases.append((request, got))
    with_sieve = [verdict(*case) for case in cases]
    monkeypatch.setattr(assertion, "cleared", lambda whole, got, _: np.zeros(len(got), bool))
    assert with_sieve == [verdict(*case) for case in cases]
    assert {None, ValueError} <= set(with_sieve)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("axis", [1, -1])
def test_a_wrong_row_is_found_among_many_blocks_of_a_view(dtype, axis):
    z = np.random.default_rng(3).normal(0, 2, (5, 31, 5000)).astype(DTYPES[dtype].numpy)[:, 1:]
    z = np.moveaxis(z, -1, axis)
    got = logitcheck.softmax(z, axis=axis)
    logitcheck.assert_conforms("softmax", z, got, axis=axis)
    for row in (77, 149):
        np.moveaxis(got, axis, -1)[divmod(row, 30)] *= 1.03
    with pytest.raises(AssertionError, match=r"(?s)in 2 of 150 rows.*row 77:"):
        logitcheck.assert_conforms("softmax", z, got, axis=axis)


def test_numpys_float32_exp_is_as_good_as_is_assumed():
    gaps = -np.geomspace(1e-9, 87, 2_000_000, dtype=np.float32)
    assert np.abs(np.exp(gaps) / np.exp(gaps, dtype=float) - 1).max() < 8 * 2.0**-24
