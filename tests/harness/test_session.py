"""Ports that misbehave, as real processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from running import (
    COMMAND,
    FEW,
    ROOT,
    TRIGGER,
    environment,
    eventually,
    logitcheck,
    member,
    python,
    reported,
    small,
)

from logitcheck.harness.session import MAX_RESTARTS


@pytest.fixture(scope="module")
def total():
    ran = reported("run", *small(), *FEW)
    assert ran.status == 0
    return ran.port["passed"]


@pytest.mark.parametrize(
    ("habit", "clause", "evidence"),
    [
        ("crashes", "WIRE-4", "signal 11"),
        ("crashes", "WIRE-4", "| last words"),
        ("hangs", "WIRE-4", "nothing came within 3 s"),
        ("closes-stdout", "WIRE-4", "closed its stdout"),
        ("floods-stderr", "WIRE-4", "noise noise"),
        ("endless-line", "WIRE-2", "without ending"),
        ("junk", "WIRE-2", "debug: got here"),
        ("wrong-id", "WIRE-2", "has id 0"),
        ("null", "WIRE-2", "as strings"),
        ("bare-nan", "WIRE-2", "as strings"),
        ("booleans", "WIRE-2", "bool"),
        ("both", "WIRE-2", "either result or error"),
        ("neither", "WIRE-2", "either result or error"),
        ("too-short", "WIRE-3", "got an array of 1"),
        ("bare-number", "WIRE-3", "got a bare number"),
        ("refuses", "ALG-1", "got error non_finite_logit"),
        ("declines", "ALG-1", "got error declined"),
        ("wrong", "ALG-1", "got 0.5   expected 0.2689414213699951, within"),
    ],
)
def test_only_the_case_at_fault_fails(total, habit, clause, evidence):
    ran = reported("run", *small(habit), *FEW, "--timeout", 3 if "WIRE-4" in clause else 30)
    assert (ran.status, ran.failed_ids, ran.port["passed"]) == (1, [TRIGGER], total - 1)
    assert ran.port["failures"][0]["clause"] == clause
    assert evidence in ran.out
    assert len(ran.out) < 5000


def test_replies_lost_in_a_buffer_do_not_shift_the_blame(here, total):
    # It flushes only when no input is waiting, so a crash takes earlier replies with it.
    source = (ROOT / "tests/small_port.py").read_text()
    lazy = 'habit != "buffers" or not __import__("select").select([0], [], [], 0)[0])'
    source = source.replace('habit != "buffers")', lazy)
    port = here("port.py", source.replace("in sys.stdin:", 'in open(0, "rb", 0):'))
    ran = reported("run", *python(port, "buffers"), *FEW, env={"PYTHONUNBUFFERED": ""})
    assert (ran.failed_ids, ran.port["passed"]) == ([TRIGGER], total - 1)


def test_a_crash_that_does_not_recur_still_fails_the_run(tmp_path, total):
    ran = reported("run", *small("crashes-once", tmp_path / "flag"), *FEW)
    assert (ran.status, ran.port["passed"]) == (1, total)
    assert "did not recur" in ran.out


@pytest.mark.parametrize(
    ("habit", "evidence"),
    [("exits-1", "status 1"), ("says-goodbye", "printed more: 'bye'"), ("lingers", "did not exit")],
)
def test_the_end_of_input_is_judged(total, habit, evidence):
    ran = reported("run", *small(habit), *FEW, "--timeout", 3)
    assert (ran.status, ran.port["passed"]) == (1, total)
    assert evidence in ran.out


def test_a_port_that_stops_reading_fails():
    ran = reported(
        "run", *small("closes-stdin"), "--select", "softmax/ties/[23]-*/float64", "--timeout", 2
    )
    assert ran.status == 1


def test_restarts_are_bounded_and_the_rest_is_not_passed():
    ran = reported("run", *small("always-crashes"))
    assert (ran.status, ran.port["passed"], ran.port["failed"]) == (1, 0, MAX_RESTARTS)
    assert ran.port["skips"]["not run: the port was given up"] > 100


def test_much_stderr_is_no_fault():
    assert logitcheck("run", *small("chatty"), *FEW).status == 0


@pytest.mark.parametrize("habit", ["crashes-on-invalid", "wrong-code"])
def test_invalid_input_needs_the_right_code(habit):
    ran = reported("run", *small(habit), "--select", "softmax/invalid/*/float64")
    assert (ran.status, ran.port["passed"]) == (1, 0)


@pytest.mark.parametrize(
    ("port", "message"),
    [
        (("--cmd", "false"), "no hello: the port exited with status 1"),
        (("--cmd", "true"), "no hello"),
        (("--cmd", "echo hi"), "its first line is 'hi'"),
        (("--cmd", "sleep 60", "--timeout", "1"), "print its hello first"),
        (("--cmd", "./no-such-program"), "cannot start"),
        (small("says", '{"protocol": 2}'), "protocol 2"),
        (small("says", '{"ops": "softmax"}'), "$.ops"),
        (small("says", '{"order": ["top_k"]}'), "its order must hold"),
        (small("says", '{"dtypes": ["float64", "fp32"]}'), "its dtypes hold 'fp32'"),
        (small("says", '{"features": ["mask"]}'), "its features hold 'mask'"),
        (small("says", '{"ops": ["softmax", "logsoftmax"]}'), "its ops hold 'logsoftmax'"),
        (small("says", '{"multiple_of": 0}'), "$.multiple_of"),
        ((*small(), *FEW, "--select", "entropy/*"), "no case was judged for --select entropy/*"),
        (
            (*small(), "--dtype", "float64", "--dtype", "float16", "--select", "*/ties/*"),
            "for --dtype float16",
        ),
        (small("says", '{"ops": []}'), "no case was run: "),
        ((*small(), "--op", "entropy"), "no case was run: entropy not declared"),
        ((*small(), "--require", "masks"), "must declare masks"),
        ((*small(), "--select", "softmax/*", "--select", "tpyo"), "--select tpyo matches no case"),
        ((*small(), "--select", "softmax/*", "--op", "filter"), "the selectors match none"),
        (("--cmd", "'open"), "No closing quotation"),
        (("rust",), "neither a bundled port"),
    ],
)
def test_nothing_unchecked_passes(port, message):
    ran = logitcheck("run", *port)
    assert ran.status == 2
    assert message in ran.out + ran.err


def test_a_failure_outranks_an_unchecked_port():
    ran = reported("run", "--cmd", "false", *small("wrong"), *small(), *FEW)
    assert [port["verdict"] for port in ran.report["ports"]] == ["unchecked", "fails", "conforms"]
    assert ran.status == 1


def test_a_command_is_not_given_to_a_shell(here):
    logitcheck("run", "--cmd", "echo $(touch a) > b; touch c")
    assert os.listdir() == []


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("ports", [1, 2])
@pytest.mark.parametrize("fatal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_harness(tmp_path, fatal, ports):
    files = [tmp_path / str(number) for number in range(ports)]
    command = [COMMAND, "run", *FEW, *(word for f in files for word in small("spawns", f))]
    harness = subprocess.Popen(
        command,
        env=environment(),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually(lambda: all(file.exists() for file in files))
    pids = [pid for file in files for pid in file.read_text().split()]
    assert all(map(is_running, pids))
    harness.send_signal(fatal)
    assert b"Traceback" not in harness.communicate(timeout=30)[1]
    assert harness.returncode in (128 + fatal, -fatal)
    eventually(lambda: not any(map(is_running, pids)))


def test_every_line_on_the_wire_fits_its_schema(here):
    serve = f"tee requests | {sys.executable} -m logitcheck serve python | tee replies"
    chosen = (
        "*/error-order/*/float32",
        "*/ordinary/70-*",
        "*/axis/masked/*",
        "*/order/4-3*vllm*",
        "*/one-draw/*",
    )
    selectors = [word for glob in chosen for word in ("--select", glob)]
    assert logitcheck("run", "--cmd", f"sh -c '{serve}'", *selectors).status == 0
    schema = json.loads((ROOT / "spec/schemas/wire.schema.json").read_text())
    hello, *replies = Path("replies").read_text().splitlines()
    requests = Path("requests").read_text().splitlines()
    assert len(requests) == len(replies) > 50
    for kind, lines in {"hello": [hello], "request": requests, "reply": replies}.items():
        validator = jsonschema.Draft202012Validator(
            schema | {"anyOf": [{"$ref": f"#/$defs/{kind}"}]}
        )
        for line in lines:
            validator.validate(json.loads(line, parse_constant=pytest.fail))


COMPILES = """
import functools, time, logitcheck
compile_for = {wrapper}(lambda n: time.sleep(1.5 * (n == 2)))
def softmax(x):
    compile_for(x.shape[-1])
    return logitcheck.softmax(x, masked=True)
"""


@pytest.mark.parametrize(("wrapper", "status"), [("functools.cache", 0), ("", 1)])
def test_a_slow_first_call_is_no_hang_but_a_slow_second_one_is(here, wrapper, status):
    here("kernel.py", COMPILES.format(wrapper=wrapper))
    ran = logitcheck("run", "--call", "kernel.py:softmax", "--select", TRIGGER, "--timeout", 1)
    assert (ran.status, "nothing came within 1 s" in ran.out) == (status, bool(status)), ran.out


@pytest.mark.parametrize(
    ("first_call", "told"),
    [("time.sleep(0.7) or 3", "got 0.80"), ("os.path.exists('hung') or open('hung', 'w') and time.sleep(99)", "did not recur")],
)  # fmt: skip
def test_a_first_call_is_not_excused_a_wrong_answer_or_a_deadlock(here, first_call, told):
    lines = (
        "import os, time, logitcheck\nseen = set()\ndef softmax(x):",
        f"factor = ({first_call}) if x.shape[-1] == 2 and not seen else 1",
        "seen.update([2] * (x.shape[-1] == 2))\n    return factor * logitcheck.softmax(x, masked=True)",
    )
    here("kernel.py", "\n    ".join(lines))
    ran = logitcheck("run", "--call", "kernel.py:softmax", "--select", TRIGGER, "--timeout", 0.5)
    assert (ran.status, ran.says(told)) == (1, True), ran.out


def test_the_first_failure_is_shown_at_once_and_x_stops_there(here):
    port = (*member("no-shift"), "--op", "softmax", "--dtype", "float64")
    whole, short = reported("run", *port), reported("run", *port, "-x")
    (first,) = short.failed_ids
    assert (short.status, short.port["causes"], first in whole.failed_ids) == (1, [], True)
    assert short.says("all that follows the first failure (-x)")
    assert f"has failed {first}: got " in whole.err == short.err
    here(
        "known.txt",
        "\n".join([first, *(each for each in whole.failed_ids if "/long-paths/" in each)]),
    )
    past = reported("run", *port, "-x", "--known-failures", "known.txt")
    (second,) = past.failed_ids
    assert (second != first, past.port["known"], past.port["problems"]) == (True, 1, [])
    assert logitcheck("run", *port, "-x", "--write-known-failures", "known.txt").status == 2
