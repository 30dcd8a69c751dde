"""A kernel that takes only some lengths."""

import json
from pathlib import Path

import numpy as np
import pytest
from running import logitcheck, member, reported, small
from zoo import FAULTY, SOUND
from zoo.judging import every_vector, judged

from logitcheck import check
from logitcheck.model.arrays import expand
from logitcheck.truth.padding import padded


def lengths_sent(port, *more):
    ran = reported("run", "--cmd", f"sh -c 'tee requests | {port[1]}'", "--op", "softmax", *more)
    lines = Path("requests").read_text().splitlines()
    return ran, {len(json.loads(line)["logits"]) for line in lines}


def test_limits_in_a_hello_and_as_options_are_the_same(here):
    here("says.sh", small("says", '{"max_length": 100, "multiple_of": 16}')[1])
    said = lengths_sent(("--cmd", "sh says.sh"))
    given = lengths_sent(small(), "--max-length", 100, "--multiple-of", 16)
    for ran, lengths in (said, given):
        assert (ran.status, ran.port["passed"]) == (0, said[0].port["passed"])
        assert lengths == {16, 32, 48, 64, 80, 96}
        assert ran.port["skips"]["longer than 100 logits"] > 20


def test_padding_keeps_the_answer_of_nearly_every_short_case():
    short = [
        c for c in every_vector() if 0 < c.request.size < 8 and c.request.dtype.name == "float32"
    ]
    longer = [padded(case, 8, may_mask=True) for case in short]
    assert {case.error for case, each in zip(short, longer, strict=True) if not each} <= {"non_finite_logit"}  # fmt: skip
    for case, each in zip(short, longer, strict=True):
        is_smoothed = case.request.is_on("label_smoothing")  # which reaches every class
        if each and case.expect.result is not None and not (case.request.shape or is_smoothed):
            result, longer = expand(case.expect.result), expand(each.expect.result)
            assert np.array_equal(np.r_[longer[: len(result) - 1], longer[-1]], result), case.id


@pytest.mark.parametrize("name", ["no-shift", "max-starts-at-zero", "epsilon-in-the-total", "min-p-is-absolute"])  # fmt: skip
def test_a_limit_hides_no_fault_that_fits(name):
    op = FAULTY[name].ops[-1]
    ran = judged(FAULTY[name], op=(op,), max_length=64, multiple_of=32)
    caught = {(each.split("/")[0], each.split("/")[-1]) for each in ran.failed_ids}
    assert caught == {(op, dtype) for dtype in FAULTY[name].dtypes}


def test_padding_fails_no_sound_code():
    assert (
        judged(
            SOUND["divide-first"], max_length=16, multiple_of=16, dtype=("float32", "float16")
        ).status
        == 0
    )
    assert logitcheck("fuzz", *member("online"), "--multiple-of", 8, "--cases", 1000).status == 0


def test_own_rows_are_padded_and_longer_ones_are_no_pass(here):
    np.save("rows.npy", np.random.default_rng(0).normal(0, 3, (9, 50)))
    call = ("run", "--call", "zoo.functions:needs_whole_lanes", "--op", "softmax", "--logits", "rows.npy")  # fmt: skip
    assert reported(*call, "--multiple-of", 8).port["passed"] == 9
    assert logitcheck(*call, "--multiple-of", 8, "--max-length", 48).status == 2


@pytest.mark.parametrize(
    ("seen", "limits"),
    [(slice(-1), {"multiple_of": 96, "max_length": 96}), (slice(16384), {"max_length": 30_000})],
)
def test_the_end_of_the_longest_row_is_still_checked(seen, limits):
    def softmax(x):
        weights = np.exp(x - x[..., seen].max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    with pytest.raises(AssertionError, match="does not conform"):
        check(softmax, dtype="float32", select="*/peak/*", **limits)
    assert logitcheck("run", *small(), "--max-length", 100, "--multiple-of", 128).status == 2
