import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from running import COMMAND, eventually, logitcheck, member, reported, small

from logitcheck.vectors import loading


def test_a_failure_is_shrunk_saved_and_replayed(here):
    port = (*member("max-starts-at-zero"), "--op", "softmax", "--dtype", "float32")
    ran = reported("fuzz", *port, "--seed", 5, "--save", "found.json")
    assert (ran.status, ran.port["failed"]) == (1, 1)
    assert "seed 5" in ran.out
    assert os.listdir() == ["found.json"]
    (case,) = loading.load([Path("found.json")])
    assert case.request.size == 1
    assert reported(*shlex.split(ran.port["failures"][0]["replay"])[1:]).failed_ids == [case.id]
    assert logitcheck("run", *port, "--vectors", "found.json").status == 1
    assert logitcheck("run", "python", "--vectors", "found.json").status == 0


@pytest.mark.parametrize(
    "name",
    [
        "sum-skips-the-tail",
        "mask-is-minus1e9",
        "accepts-nan",
        "min-p-is-absolute",
        "one-max-for-all-rows",
    ],
)
def test_fuzzing_alone_finds_faults(name):
    assert logitcheck("fuzz", *member(name), "--cases", 20_000, "-x").status == 1


TWO_FAULTS = """
import numpy as np
def softmax(x, axis=-1, temperature=1.0):
    z = np.where(np.isinf(x), x, x.clip(-{clip}, {clip})).astype(float)
    weights = np.exp((z - z.max(axis, keepdims=True)) / max(temperature, {floor}))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)
"""


def test_it_reports_each_fault_and_gets_past_a_known_one(here):
    call = ("--call", "kernel.py:softmax", "--dtype", "float32")
    here("kernel.py", TWO_FAULTS.format(clip=1e4, floor=0))
    assert logitcheck("run", *call, "--write-known-failures", "known.txt").status == 1
    assert logitcheck("fuzz", *call, "--known-failures", "known.txt").status == 0
    here("kernel.py", TWO_FAULTS.format(clip=1e4, floor=0.05))
    causes = [group["cause"] for group in reported("fuzz", *call).port["groups"]]
    assert {"clipped", "temperature-limited"} == set(causes) - {None}


def test_a_law_fails_what_the_intervals_let_through(here):
    # Where z/T is huge, the interval of a probability is all of 0 to 1.
    here(
        "halved.py",
        "import logitcheck, numpy as np\n"
        "def softmax(z, temperature):\n"
        "    p = logitcheck.softmax(z, temperature=temperature)\n"
        "    inexact = np.frexp(temperature)[0] != 0.5\n"
        "    top = np.sort(z.astype(float))[-2:]\n"
        "    near = 0 < np.ptp(top) < abs(top[-1]) * 2**-21 and abs(top[-1]) / temperature > 1e9\n"
        "    return p / 2 if inexact and near else p\n",
    )
    here("rows.json", "[16777215, 16777214]")
    call = ("--call", "halved.py:softmax", "--dtype", "float32", "--no-masks", "--rank", 1)
    ran = logitcheck("run", *call, "--logits", "rows.json", "--temperature", 0.01)
    assert (ran.status, "would accept a plainly wrong answer" in ran.out) == (2, True)
    ran = reported("fuzz", *call, "--cases", 50_000, "-x", "--save", "found.json")
    assert ran.port["failures"][0]["clause"] == "LAW-1"
    again = reported("run", *call, "--vectors", "found.json")
    assert (again.failed_ids, again.port["failures"][0]["clause"]) == (ran.failed_ids, "LAW-1")
    assert logitcheck("run", "python", "--vectors", "found.json").status == 0


def test_the_default_seed_is_fixed_and_random_is_not():
    def outputs(*seed):
        words = ("fuzz", *member("exp2-for-exp"), "--op", "softmax", "--cases", 3, *seed)
        return {logitcheck(*words, command=COMMAND).out for _ in "12"}

    assert (len(outputs()), len(outputs("--seed", "random"))) == (1, 2)


def test_a_crash_fails_and_no_case_is_no_pass():
    assert logitcheck("fuzz", *small("always-crashes")).status == 1
    assert logitcheck("fuzz", *small(), "--op", "entropy").status == 2
    assert logitcheck("fuzz", *small("exits-1"), "--cases", 5).status == 1


def test_a_signal_ends_it_with_no_traceback(here):
    here("kernel.py", "import logitcheck\ncalls = []\ndef softmax(x):\n    calls.append(x)\n    if len(calls) == 200: open('started', 'w')\n    return logitcheck.softmax(x, masked=True)")  # fmt: skip
    words = [COMMAND, "fuzz", "--call", "kernel.py:softmax", "--cases", "1000000"]
    harness = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
    eventually(Path("started").exists)
    harness.terminate()
    assert (harness.communicate(timeout=60)[1], harness.returncode) == ("interrupted\n", 143)


@pytest.mark.parametrize("command", ["fuzz", "run"])
def test_a_fault_of_our_own_is_no_verdict(command):
    spoilt = "import logitcheck.checks.sending as s, logitcheck.cli as c; s.judge = lambda *a, **k: 1 / 0; c.main()"
    ran = logitcheck("-c", spoilt, command, *small(), command=sys.executable)
    assert (ran.status, ran.out) == (2, "")
    assert "a fault in logitcheck itself, so no verdict: ZeroDivisionError" in ran.err


EPSILON = """
import numpy as np, logitcheck
def log_softmax(x):
    y = np.log(logitcheck.softmax(x, masked=True) + np.float32(1e-9))
    return {}
"""


def test_a_known_fault_excuses_only_the_answers_that_it_predicts(here):
    call = ("--call", "kernel.py:log_softmax", "--dtype", "float32")
    here("kernel.py", EPSILON.format("y"))
    logitcheck("run", *call, "--write-known-failures", "known.txt")
    words = ("fuzz", *call, "--known-failures", "known.txt", "--cases", 200)
    for result, told in (
        ("np.where(x == -np.inf, 0, y)", "got 0   expected -Infinity"),
        ("y + np.float32(x.shape[-1] == 7)", "known.txt does not list"),
    ):
        here("kernel.py", EPSILON.format(result))
        ran = reported(*words)
        assert (ran.status, ran.port["causes"], ran.says(told)) == (1, [], True), ran.out


def test_a_fault_that_needs_other_rows_is_saved_with_them(here):
    here("kernel.py", "import numpy as np\ndef softmax(x):\n    e = np.exp(x - x.max())\n    return e / e.sum(-1, keepdims=True)")  # fmt: skip
    call = ("--call", "kernel.py:softmax", "--dtype", "float32")
    assert logitcheck("fuzz", *call, "--cases", 3000, "--save", "found.json").status == 1
    again = reported("run", *call, "--vectors", "found.json")
    assert (again.status, again.port["passed"]) == (1, 0)


def test_a_known_lack_of_validation_is_excused(here):
    port = (*member("accepts-nan"), "--op", "softmax", "--dtype", "float32")
    logitcheck("run", *port, "--write-known-failures", "known.txt")
    ran = reported("fuzz", *port, "--cases", 400, "--known-failures", "known.txt")
    assert (ran.status, ran.port["known"] > 0) == (0, True), ran.out
