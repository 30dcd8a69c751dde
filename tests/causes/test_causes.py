"""Faults that shipped, with constants that no model was written with."""

import numpy as np
import pytest
from running import logitcheck as command
from running import member

import logitcheck
from logitcheck.checks.gate import Gate
from logitcheck.reports import terminal
from logitcheck.reports.grouping import groups


def plain(x, temperature=1.0):
    return logitcheck.softmax(x, temperature=temperature, masked=True)


def clipped(x, temperature=1.0):
    return plain(np.where(np.isinf(x), x, x.clip(-40, 40)), temperature)


def clipped_and_unshifted(x):
    weights = np.exp(np.minimum(x, 55))
    return weights / weights.sum(-1, keepdims=True)


def finite_mask(x, temperature=1.0):
    return plain(np.where(x == -np.inf, np.float32(-1e6), x), temperature)


def floors_the_temperature(x, temperature=1.0):
    return plain(x, max(temperature, 0.003))


def both(x, temperature=1.0):
    return clipped(x, max(temperature, 0.003))


def rough_log(x):
    """As oneDNN's, whose log of the total is off by a few millionths."""
    total = logitcheck.logsumexp(x.astype(float) - x.max(-1, keepdims=True), masked=True)[..., None]
    return (logitcheck.log_softmax(x, masked=True) + 3.4e-6 * np.sin(40 * total)).astype(x.dtype)


def swaps_two_past_4096(x):
    p = plain(x)
    if x.shape[-1] > 4096:
        p[..., [0, -1]] = p[..., [-1, 0]]
    return p


def checked(function, op="softmax"):
    return Gate(function, op=op, dtype="float32").check_whole()


@pytest.mark.parametrize(
    ("function", "op", "told"),
    [
        (clipped, "softmax", ["the logits are clipped at 40."]),
        (clipped_and_unshifted, "softmax", ["the logits are clipped at 55, and the maximum"]),
        (finite_mask, "softmax", ["a mask is replaced by a finite number"]),
        (floors_the_temperature, "softmax", ["the temperature is clamped to at least 0.003."]),
        (both, "softmax", ["the logits are clipped at 40.", "the temperature is clamped"]),
        (rough_log, "log_softmax", ["the log of the total is approximate"]),
    ],
)
def test_each_fault_is_one_group_with_its_constant(function, op, told):
    result = checked(function, op)
    found = [group.explanation for group in groups(result)]
    assert [each[: len(start)] for each, start in zip(found, told, strict=True)] == told
    assert len(terminal.report([result]).splitlines()) <= 12 + 12 * len(told)


def test_with_no_cause_the_failures_are_described():
    (group,) = groups(checked(swaps_two_past_4096))
    assert (group.cause, "only rows longer than 4,096" in group.extent) == (None, True)


def test_a_loss_that_is_always_0_gets_no_false_cause():
    result = checked(lambda logits, target: np.zeros(logits.shape[:-1], "f"), "cross_entropy")
    assert {group.cause for group in groups(result)} == {None}


def test_a_constant_or_a_temperature_that_the_cases_do_not_show_is_not_named():
    def drops_the_tail(x):
        weights = np.exp(x - x.max(-1, keepdims=True))
        return weights / weights[..., : x.shape[-1] // 4 * 4 or None].sum(-1, keepdims=True)

    whole = checked(drops_the_tail)
    assert ("block of 4 " in groups(whole)[0].explanation, whole.obstacles) == (True, [])
    assert not Gate(drops_the_tail, op="softmax", exit_first=True).check_whole().explanations
    (group,) = groups(checked(lambda x: plain(x, np.log2(np.e) / 1.44)))
    assert group.cause == "short-constant"


def test_the_worst_comes_first():
    def two(x):
        return plain(x) * np.float32(np.nan if x.shape[-1] == 5 else 1) + (x.max() < -150) * 1e-6

    first = groups(checked(two))[0].failures[0]
    assert (first.request.row_length, "got NaN" in first.detail) == (5, True)


def test_one_fault_in_every_operation_is_one_group_on_one_screen():
    lines = command("run", *member("clips-logits"), "--dtype", "float32").out.splitlines()
    assert sum(line.startswith("FAIL") for line in lines) == 1
    assert len(lines) <= 24
    assert (
        max(len(line) for line in lines if "replay: " not in line and "  logits" not in line) <= 80
    )
