import subprocess
import sys
from xml.etree import ElementTree

import pytest
from running import TRIGGER, environment, small

KERNEL = "import numpy as np\ndef softmax(x):\n    w = np.exp(x - {})\n    return w / w.sum(-1, keepdims=True)\n"
GATE = "from logitcheck import conformance\nfrom kernel import softmax\ntest_it = conformance({})\n"


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", "--junitxml=out.xml", *arguments]
    command += ["-p", "no:hypothesispytest"]  # which is slow to load
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    cases = ElementTree.parse("out.xml").iter("testcase")
    return done, {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}


@pytest.fixture
def gate(here):
    def write(arguments, shift="x.max(-1, keepdims=True)"):
        here("kernel.py", KERNEL.format(shift))
        here("test_gate.py", GATE.format(arguments))

    return write


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_a_test_for_each_family(gate, workers):
    gate("softmax, dtype='float32'", shift="0")
    done, outcomes = run_pytest(*workers)
    assert outcomes["test_it[softmax/overflow]"] == "failure"
    assert outcomes["test_it[softmax/ordinary]"] == "passed"
    assert outcomes["test_it[softmax/cold]"] == "skipped"
    assert "replay: logitcheck run --call kernel:softmax" in done.stdout


def test_k_and_the_grade_option(gate):
    gate("'scipy.special:log_softmax'")
    assert run_pytest("-k", "confident")[1] == {"test_it[log_softmax/confident]": "passed"}
    assert run_pytest("-k", "confident", "--logitcheck-grade=strict")[0].returncode == 1


def test_a_function_in_the_test_file_itself(here):
    gated = "import logitcheck\ntest_it = logitcheck.conformance(softmax, select='*/ties/*')"
    here("tests/test_own.py", KERNEL.format("x.max(-1, keepdims=True)") + gated)
    assert run_pytest("--import-mode=importlib")[1] == {"test_it[softmax/ties]": "passed"}


def test_in_a_class_with_a_partial_but_not_inside_a_test(gate, here):
    gate("")
    here(
        "test_gate.py",
        "import functools, kernel, logitcheck, numpy\n"
        "my_softmax = functools.partial(kernel.softmax)\n"
        "class TestKernel:\n"
        "    test_it = logitcheck.conformance(my_softmax, select='*/ties/*', dtype=numpy.float32)\n"
        "def test_inside():\n"
        "    logitcheck.conformance(my_softmax)",
    )
    assert run_pytest()[1] == {"test_it[softmax/ties]": "passed", "test_inside": "failure"}


def test_a_command_with_known_failures(gate, here):
    here("known.txt", TRIGGER)
    for habit, status in {"wrong": 0, "sound": 1}.items():
        gate(f"cmd={small(habit)[1]!r}, select='softmax/o*', known_failures='known.txt'")
        assert run_pytest()[0].returncode == status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cmd='false', op='sample'", "no hello"),
        (f"cmd={small()[1]!r}, op='sample'", "no case was run"),
        (f"cmd={small('exits-1')[1]!r}, select='softmax/ties/*'", "at the end of input"),
        ("softmax, require='axis', select='*/ties/*'", "no case was judged for --require axis"),
        ("lambda x: x", "with op="),
        (f"cmd={small()[1]!r}, dtype=['float64', 'float32'], select='*/ties/*'", "--dtype float32"),
        ("softmax, dtype='float8'", "float8"),
        ("softmax, colour=1", "colour"),
    ],
)
def test_a_gate_that_checks_nothing_is_not_green(gate, arguments, message):
    gate(arguments)
    done, _ = run_pytest()
    assert done.returncode != 0
    assert message in done.stdout


def test_a_run_that_does_not_use_the_plugin_loads_nothing_more(here):
    check = "assert sorted(m for m in sys.modules if m.startswith(('logitcheck', 'numpy'))) == {}"
    loaded = ["logitcheck", "logitcheck.pytest_plugin"]
    here("test_plain.py", f"import sys\ndef test_modules():\n    {check.format(loaded)}")
    assert run_pytest("-p", "no:hypothesispytest")[1] == {"test_modules": "passed"}


def test_each_gate_made_in_a_loop_checks_its_own_function(here):
    here(
        "test_gate.py",
        "import logitcheck\n"
        "for scale in (2, 1):\n"
        "    def fn(x, scale=scale): return logitcheck.softmax(x * scale)\n"
        "    globals()[f'test_{scale}'] = logitcheck.conformance(fn, op='softmax', select='*/ordinary/*')",
    )
    done, outcomes = run_pytest()
    assert outcomes == {"test_2[softmax/ordinary]": "failure", "test_1[softmax/ordinary]": "passed"}
    assert "--call" not in done.stdout  # `fn` is now the other function


def test_the_plugin_loads_under_a_pytest_without_the_newer_names():
    old = "import pytest; del pytest.Parser, pytest.Config; import logitcheck.pytest_plugin as p;"
    subprocess.run([sys.executable, "-c", old + "p.conformance('a:softmax')"], check=True)
