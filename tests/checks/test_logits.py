import os
import pty
import shlex
import subprocess
import sys

import numpy as np
import pytest
from running import COMMAND, logitcheck, member, reported, small


@pytest.fixture
def rows(here):
    rows = np.random.default_rng(0).normal(0, 3, (2, 50, 40)).astype(np.float32)
    rows[0, 3, :5], rows[1, 7] = -np.inf, rows[1, 7] - 300
    np.save("rows.npy", rows)
    np.save("targets.npy", np.arange(100).reshape(2, 50) % 40)
    return "--logits", "rows.npy"


def test_each_row_is_a_case_for_each_port(rows):
    ran = reported("run", *rows, "--temperature", 0.7, "--targets", "targets.npy")
    assert [port["passed"] for port in ran.report["ports"]] == [500] * 4
    assert ran.status == 0


def test_cross_entropy_is_a_skip_without_targets(rows):
    assert reported("run", "python", *rows).port["skips"] == {"no targets given": 100}
    assert logitcheck("run", "python", *rows, "--op", "cross_entropy").status == 2


def test_the_one_wrong_row_is_found_and_replays(rows):
    ran = reported(
        "run", *member("max-starts-at-zero"), *rows, "--op", "softmax", "--temperature", 0.7
    )
    assert (ran.failed_ids, ran.port["passed"]) == (["softmax/logits/row-57/float32"], 99)
    again = reported(*shlex.split(ran.port["failures"][0]["replay"])[1:])
    assert (again.port["failures"], again.port["passed"]) == (ran.port["failures"], 0)


def test_the_dtype_is_the_files_unless_given(rows):
    assert logitcheck("run", *small(), *rows).status == 2
    ran = reported("run", *small(), *rows, "--dtype", "float64", "--op", "softmax")
    assert (ran.status, ran.port["passed"], ran.port["skips"]) == (2, 99, {"masks not declared": 1})
    assert reported("run", "python", *rows, "--dtype", "bfloat16").port["passed"] == 400


def test_invalid_and_extreme_rows_are_cases_too(here):
    here("rows.csv", "a,b,target\n1,2,0\nnan,2,0\n-inf,-inf,0\n1e308,-1e308,1\n1,2,-100\n")
    assert reported("run", "python", "--logits", "rows.csv").port["passed"] == 25
    ran = reported("run", *small(), "--logits", "rows.csv", "--op", "softmax")
    assert ran.port["skips"] == {"validation not declared": 2, "strict only": 1}


@pytest.mark.parametrize("habit", ["crashes", "too-short", "null", "wrong"])
def test_one_bad_reply_in_a_batch_fails_one_row(here, habit):
    np.save("rows.npy", np.array([[1, 2]] * 30 + [[1000, 1001]] + [[3, 1]] * 30, dtype=float))
    ran = reported("run", *small(habit), "--logits", "rows.npy")
    assert (ran.failed_ids, ran.port["passed"]) == (["softmax/logits/row-30/float64"], 60)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--temperature", "1e-60"), "not finite and above 0 in float32"),
        (("--targets", "40"), "no target is from 0 to 39"),
        (("--temperature", "-1"), "above 0"),
        (("--temperature", "0", "--op", "softmax"), "is for filter and sample"),
        (("--op", "softmax", "--op", "filter"), "a filter needs a setting"),
        (("--presence-penalty", "1"), "needs a history"),
        (("--logit-bias", "cat:1"), "INDEX:VALUE"),
        (("--targets", "rows.npy"), "has 100 rows, for 4,000 targets"),
        (("--targets", "none.npy"), "none.npy: No such file"),
        (("--json", "rows.npy"), "named twice"),
    ],
)
def test_bad_settings(rows, more, message):
    ran = logitcheck("run", "python", *rows, *more)
    assert ran.status == 2
    assert message in ran.err


def test_a_terminal_gets_a_progress_bar(rows):
    reader, writer = pty.openpty()
    subprocess.run([COMMAND, "run", "python", *rows], stderr=writer, stdout=subprocess.DEVNULL)
    assert b"100%" in os.read(reader, 65536)


def test_a_file_is_streamed(here):
    np.savez_compressed("big.npz", np.zeros((600, 50_000)))  # 240 MB when unpacked
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [COMMAND, "run", "python", "--logits", "big.npz", "--op", "logsumexp"]
    peak = int(subprocess.check_output([sys.executable, "-c", measure, *command]).split()[-1])
    assert peak * (1 if sys.platform == "darwin" else 1024) < 150e6


@pytest.mark.parametrize(
    ("more", "named"),
    [
        (("--require", "cross_entropy"), "--require cross_entropy"),
        (("--require", "temperature"), "--require temperature"),
        (("--op", "softmax", "--op", "cross_entropy"), "--op cross_entropy"),
        (("--select", "softmax/*", "--select", "logsoftmax/*"), "--select logsoftmax/*"),
    ],
)
def test_each_thing_named_needs_a_judged_case(rows, more, named):
    ran = reported("run", "python", *rows, *more)
    assert (ran.status, ran.port["problems"]) == (2, [f"no case was judged for {named}"])


def test_rows_of_nan_show_nothing(here):
    np.save("rows.npy", np.array([[1, 2]] + [[np.nan, 1]] * 7))
    for port in (small(), ("--call", "scipy.special:softmax")):
        ran = reported("run", *port, "--logits", "rows.npy")
        assert (ran.status, ran.port["passed"]) == (2, 1)
        assert "7 of the cases from these logits were not judged" in ran.out


def test_long_rows_go_as_a_matrix_and_replay_in_it(here):
    np.save("rows.npy", np.random.default_rng(0).normal(0, 3, (3, 128_256)).astype(np.float32))
    for port in (member("vocabulary-kernel-forgets-the-row"), ("--call", "zoo.functions:forgets_the_row_past_65536")):  # fmt: skip
        ran = reported("run", *port, "--op", "softmax", "--logits", "rows.npy")
        assert ran.failed_ids == [f"softmax/logits/row-{row}/float32" for row in (1, 2)]
        again = reported(*shlex.split(ran.port["failures"][1]["replay"])[1:])
        assert (again.failed_ids, again.port["passed"]) == (ran.failed_ids[1:], 0)


@pytest.mark.parametrize(("test", "failed"), [("(x == 1000).any()", 1), ("x.size > 100", 61)])
@pytest.mark.parametrize("fault", ["os.abort()", "[][0]"])
def test_a_bad_reply_to_a_matrix_is_blamed_on_its_row_or_on_all(here, test, fault, failed):
    np.save("rows.npy", np.array([[1, 2]] * 30 + [[1000, 1001]] + [[3, 1]] * 30, dtype=float))
    source = f"def softmax(x):\n    if {test}: {fault}\n    return logitcheck.softmax(x)"
    here("kernel.py", "import logitcheck, os\n" + source)
    ran = reported("run", "--call", "kernel.py:softmax", "--logits", "rows.npy", "--rank", 2)
    assert (ran.status, ran.port["failed"], ran.port["passed"]) == (1, failed, 61 - failed)


def test_it_says_what_it_read(here):
    here("rows.csv", "step,cat,dog,label\n0,2.5,1.25,1\n1,0.5,-1.5,0\n")
    ran = reported("run", "python", "--logits", "rows.csv", "--columns", "cat:dog")
    assert "rows.csv: columns cat, dog: 2 × 2 logits as float64" in ran.err
    assert "targets from rows.csv: column label" in ran.err
    assert ran.port["passed"] == 10
