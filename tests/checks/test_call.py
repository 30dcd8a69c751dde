"""--call. PyTorch and JAX are covered by tests/libraries."""

import shlex

import pytest
from running import logitcheck, reported

WIDE = ("--dtype", "float64", "--dtype", "float32")
SHORT = (
    "--select",
    "*/[ot]e*",
    "--select",
    "*/ordinary/*",
    "--select",
    "*/masks/*",
    "--select",
    "*/axis/*",
)
BODY = "    w = np.exp(x - x.max())\n    return w / w.sum()\n"


def call(here, source, *more, name="softmax"):
    here("kernel.py", "import math, os\nimport numpy as np\n" + source)
    return reported("run", "--call", f"kernel.py:{name}", *SHORT, *more)


@pytest.mark.parametrize("op", ["softmax", "log_softmax", "logsumexp"])
def test_scipy_passes_stable_with_no_glue(op):
    ran = reported("run", "--call", f"scipy.special:{op}", *WIDE, "--require", "axis")
    assert ran.status == 0
    assert ran.port["operations"][op]["passed"] > 600
    assert "no temperature parameter" in ran.out


def test_scipys_log_softmax_has_no_log1p():
    ran = reported("run", "--call", "scipy.special:log_softmax", *WIDE, "--grade", "strict")
    assert (ran.status, ran.port["causes"][0]["cause"]) == (1, "no-log1p")


@pytest.mark.parametrize("op", ["cross_entropy", "entropy", "filter", "sample"])
def test_the_reference_as_a_function(op):
    ran = reported("run", "--call", f"logitcheck:{op}", "--op", op, *WIDE, "--grade", "strict")
    assert (ran.status, list(ran.port["skips"])) == (0, ["validation not declared"]), ran.out


def test_what_a_function_cannot_take_is_a_visible_skip(here):
    source = "def softmax(x):\n    assert x.dtype == 'float32' and np.isfinite(x).all()\n" + BODY
    ran = call(here, source)
    assert (ran.status, ran.port["failed"]) == (0, 0)
    for reason in (
        "takes no float64: AssertionError",
        "takes no masks",
        "takes no axis",
        "has no bfloat16",
    ):
        assert reason in ran.out
    assert call(here, source, "--require", "float64").status == 2
    assert call(here, source, "--require", "masks").status == 2
    assert call(here, source, "--require", "axis").status == 2
    assert call(here, source, "--dtype", "float64").status == 2


@pytest.mark.parametrize(
    "source",
    [
        "def softmax(x):\n    print('noise'); os.system('echo more')\n" + BODY,
        "def softmax(z: list[float]):\n    w = [math.exp(v - max(z)) for v in z]\n    return [v / sum(w) for v in w]",
        "def softmax(x):\n    w = np.exp(x - x.max(1)[:, None])\n    return w / w.sum(1)[:, None]",
        "def softmax(x, dim=0, T=1):\n    w = np.exp((x - x.max(dim, keepdims=True)) / T)\n    return w / w.sum(dim, keepdims=True)",
    ],
)  # fmt: skip
def test_conventions_are_guessed(here, source):
    ran = call(here, source)
    assert ran.status == 0, ran.out
    assert ran.port["passed"] > 20


def test_a_function_of_matrices_is_given_several_rows(here):
    ran = call(
        here, "def softmax(x):\n    w = np.exp(x - x.max(1)[:, None])\n    return w / w.sum()"
    )
    assert {each.split("/")[1] for each in ran.failed_ids} == {"axis"}


def test_a_typo_in_one_dtypes_branch_is_no_skip(here):
    ran = call(here, "def softmax(x):\n    if x.itemsize == 2: x = x.astyp('f4')\n" + BODY)
    assert {each.split("/")[3] for each in ran.failed_ids} == {"float16"}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("def softmax(x, out): pass", (), "missing a required argument: 'out'"),
        ("def softmax(x): pass", ("--axis-arg", "dim"), "unexpected keyword argument 'dim'"),
        ("class softmax: pass", (), "name an instance"),
    ],
)
def test_a_signature_that_does_not_fit_is_unchecked(here, source, options, message):
    ran = call(here, source, *options)
    assert ran.status == 2
    assert message in ran.out


def test_an_option_overrides_a_guess(here):
    source = "def kernel(x, heat=1, axis='unused'):\n    x = (x - x.max()) / heat\n" + BODY
    assert "--op" in call(here, source, name="kernel").out
    assert call(here, source, "--op", "softmax", name="kernel").status == 1
    options = ("--temperature-arg", "heat", "--axis-arg", "none", "--require", "temperature")
    assert call(here, source, "--op", "softmax", *options, name="kernel").status == 0


@pytest.mark.parametrize(
    ("line", "evidence"),
    [
        ("if len(x) == 19: __import__('ctypes').string_at(0)", "signal 11"),
        ("if len(x) == 19: raise KeyError('odd')", 'kernel.py", line 4, in softmax'),
        ("raise KeyError('always')", "KeyError: 'always'"),
        ("if len(x) == 19: return None", "returned None"),
        ("if len(x) == 19: raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_segfault_or_an_exception_is_a_failed_case(here, line, evidence):
    ran = call(here, f"def softmax(x):\n    {line}\n{BODY}", *WIDE)
    assert ran.status == 1
    assert "softmax/ordinary/19-scattered/float32" in ran.failed_ids
    assert evidence in ran.out


def test_a_filter_is_skipped_only_for_the_settings_it_lacks(here):
    source = "import logitcheck\ndef filter(x, top_k=50):\n    return logitcheck.filter(x, top_k=top_k, masked=True)"
    ran = call(here, source, "--select", "filter/*", name="filter")
    assert ran.status == 0
    assert {"the function takes no top_p", "the function takes no min_p"} < set(ran.port["skips"])


def test_a_sampler_of_one_draw_is_called_for_each(here):
    source = "def sample(x, rng):\n    return np.argmax(x + rng.gumbel(size=len(x)){})"
    for scale, status in {"": 0, " * 2": 1}.items():
        here("one.py", "import numpy as np\n" + source.format(scale))
        assert (
            logitcheck("run", "--call", "one:sample", "--select", "*/five/float64").status == status
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["softmax"], "module:function"),
        (["missing.py:softmax"], "there is no file"),
        (["no_such_module:softmax"], "No module named 'no_such_module'"),
        (["math:softmax"], "math has no softmax"),
        (["scipy.special:softmax", "--device", "nowhere"], "cannot make a torch array on nowhere"),
    ],
)
def test_a_function_that_cannot_be_called_is_unchecked(arguments, message):
    ran = logitcheck("run", "--call", *arguments)
    assert ran.status == 2
    assert message in ran.out


def test_each_failure_replays_in_its_own_dtype(here):
    ran = call(here, "def softmax(x):\n    return x", "--dtype", "float32", "--dtype", "bfloat16")
    for failure in {each["id"].split("/")[3]: each for each in ran.port["failures"]}.values():
        assert reported(*shlex.split(failure["replay"])[1:]).failed_ids == [failure["id"]]
