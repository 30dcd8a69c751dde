"""--call. PyTorch and JAX are covered by tests/libraries."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from running import ROOT, logitcheck, reported

from logitcheck.adapters.finding import op_in_name
from logitcheck.harness.manifest import read_manifest
from logitcheck.harness.toolchains import provide

WIDE = ("--dtype", "float64", "--dtype", "float32")
SHORT = [f"--select=*/{family}/*" for family in ("ordinary", "masks", "axis")]
BODY = "    w = np.exp(x - x.max())\n    return w / w.sum()\n"
ROWS = "    w = np.exp(x - x.max(-1, keepdims=True))\n    return w / w.sum(-1, keepdims=True)\n"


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


BY_ROW = "one setting for all rows, see --per-row"


@pytest.mark.parametrize("op", ["cross_entropy", "entropy", "filter", "sample"])
def test_the_reference_as_a_function(op):
    ran = reported("run", "--call", f"logitcheck:{op}", "--op", op, *WIDE, "--grade", "strict")
    assert (ran.status, set(ran.port["skips"]) - {"no gradient", BY_ROW}) == (
        0,
        {"validation not declared"},
    ), ran.out


def test_the_printed_command_is_the_last(here):
    source = "def softmax(x):\n    assert x.dtype == 'float32' and np.isfinite(x).all()\n" + BODY
    ran = call(here, source)
    assert (ran.status, ran.port["failed"], ran.port["passed"] > 10) == (2, 0, True)
    for reason in ("it raises in float64", "it raises on a mask", "rank 2 gets a wrong answer"):
        assert reason in ran.out
    assert 'kernel.py", line 4, in softmax' in ran.out
    assert ran.out.rstrip().endswith(ran.port["settle"])
    assert "--rank 1 --no-masks --dtype float32" in ran.port["settle"]
    settled = shlex.split(ran.port["settle"])[1:]
    assert reported(*settled).status == 0
    for need in ("float64", "masks", "axis"):
        assert reported(*settled, "--require", need).status == 2
    assert "--dtype float32" in call(here, source, "--dtype", "float64").port["settle"]


def test_rows_that_it_refuses_are_not_passed(here):
    rows = np.ones((64, 4))
    rows[1:, 0] = -np.inf
    np.save("rows.npy", rows)
    here("kernel.py", "import numpy as np\ndef softmax(x):\n    assert np.isfinite(x).all()\n" + BODY)  # fmt: skip
    words = ("run", "--call", "kernel.py:softmax", "--logits", "rows.npy", "--rank", 1)
    assert "--no-masks" in reported(*words).port["settle"]
    ran = reported(*words, "--no-masks")
    assert (ran.status, ran.port["passed"]) == (2, 1)
    assert "63 of the cases from these logits were not judged" in ran.out


@pytest.mark.parametrize(
    "source",
    [
        "def softmax(x):\n    print('noise'); os.system('echo more')\n" + ROWS,
        "def softmax(z: list[float]):\n    w = [math.exp(v - max(z)) for v in z]\n    return [v / sum(w) for v in w]",
        "def softmax(x):\n    _, _ = x.shape\n" + ROWS,
        "def softmax(x, dim=0, T=1):\n    w = np.exp((x - x.max(dim, keepdims=True)) / T)\n    return w / w.sum(dim, keepdims=True)",
    ],
)  # fmt: skip
def test_conventions_are_guessed(here, source):
    here("kernel.py", "import math, os\nimport numpy as np\n" + source)
    ran = reported("run", "--call", "kernel.py:softmax", "--select", "softmax/[ao][xr]*")
    assert ran.status == 0, ran.out
    assert ran.port["passed"] > 10


def test_a_function_of_matrices_is_given_several_rows(here):
    ran = call(
        here, "def softmax(x):\n    w = np.exp(x - x.max(1)[:, None])\n    return w / w.sum()"
    )
    assert {each.split("/")[1] for each in ran.failed_ids} == {"axis", "stacked"}


def test_a_typo_in_one_dtypes_branch_is_no_skip(here):
    ran = call(here, "def softmax(x):\n    if x.itemsize == 2: x = x.astyp('f4')\n" + ROWS)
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
    source = (
        "def kernel(x, heat=1, axis='unused'):\n    x = (x - x.max(-1, keepdims=True)) / heat\n"
        + ROWS
    )
    assert "--op" in call(here, source, name="kernel").out
    assert call(here, source, "--op", "softmax", name="kernel").status == 1
    options = ("--temperature-arg", "heat", "--axis-arg", "none", "--require", "temperature")
    assert call(here, source, "--op", "softmax", *options, name="kernel").status == 0


@pytest.mark.parametrize(
    ("line", "evidence"),
    [
        ("if x.size == 19: __import__('ctypes').string_at(0)", "signal 11"),
        ("if x.size == 19: raise KeyError('odd')", 'kernel.py", line 4, in softmax'),
        ("if x.size == 19: return None", "returned None"),
        ("if x.size == 19: raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_segfault_or_an_exception_is_a_failed_case(here, line, evidence):
    ran = call(here, f"def softmax(x):\n    {line}\n{ROWS}", *WIDE)
    assert ran.status == 1
    assert "softmax/ordinary/19-scattered/float32" in ran.failed_ids
    assert evidence in ran.out


def test_a_filter_is_skipped_only_for_the_settings_it_lacks(here):
    source = "import logitcheck\ndef filter(x, top_k=50):\n    return logitcheck.filter(x, top_k=top_k, masked=True)"
    here("kernel.py", source)
    ran = reported("run", "--call", "kernel.py:filter")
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
        (["./lib.so:softmax"], "wrap it with ctypes"),
        (["scipy.special:softmax", "--array", "cupy"], "--array takes numpy"),
        (["scipy.special:softmax", "--arg", "colour=x"], "write SETTING=NAME"),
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


LOSS = "logitcheck.cross_entropy({}, masked=True)"
KEPT = "logitcheck.filter(x, masked=True, {})"


@pytest.mark.parametrize(
    ("signature", "body", "status", "told"),
    [
        ("softmax(x)", "raise KeyError('always')", 2, "KeyError: 'always'"),
        ("softmax(x)", "return logitcheck.softmax(x).reshape(-1, 1)", 2, "returned shape (5, 1)"),
        ("cross_entropy(x, y)", f"return {LOSS.format('x, y')}.mean()", 2, "--reduction mean"),
        ("cross_entropy(labels, logits)", f"return {LOSS.format('logits, labels')}", 0, "target as labels, logits;"),
        ("cross_entropy(y_true, y_pred, from_logits=False)", f"return from_logits and {LOSS.format('y_pred, y_true')}", 0, "logits as y_pred"),
        ("cross_entropy(a, b)", f"return {LOSS.format('b, a')}", 2, "gave no answer"),
        ("cross_entropy(x, y)", f"return {LOSS.format('x, y')}, 0 * y", 2, "--result-index 0"),
        ("top_p_filter(x, threshold=1.0)", "return logitcheck.softmax(x)", 2, "no top_p could be passed"),
        ("filter(x, threshold=1.0)", "return logitcheck.softmax(x)", 2, "no filter setting could be passed"),
        ("nucleus_sample(x, cut=0.9, top_k=0)", "return 0", 2, "--arg top_p=NAME"),
        ("top_k_filter(x, top_k=None)", f"return {KEPT.format('top_k=x.shape[-1] if top_k is None else top_k or -1')}", 0, "logits as x, top_k"),
        ("top_k_filter(x, k=-1)", f"return {KEPT.format('top_k=0 if k == -1 else k or -1')}", 0, "top_k as k"),
        ("top_k_filter(x, k)", f"return {KEPT.format('top_k=k')}", 0, "top_k as k"),
        ("top_k_filter(x, k=0)", f"return logitcheck.log_softmax(x, masked=True) - 1e300 * ({KEPT.format('top_k=k')} == 0).astype(float)", 2, "returns logits, not probabilities"),
        ("cross_entropy(x, y)", "return -(y * logitcheck.log_softmax(x)).sum(-1)", 2, "one-hot labels"),
        ("entropy(p)", "return -(p * np.log(p)).sum(-1)", 2, "takes probabilities"),
        ("softmax(x: 'tinygrad.Tensor')", "return logitcheck.softmax(x)", 2, "asks for tinygrad.Tensor"),
        ("softmax(x: np.ndarray)", "return [x.count(0)]", 2, "has no attribute 'count'"),
        ("softmax(x)", "x.count(0); return logitcheck.softmax(np.array(x), masked=True)", 2, "--array list"),
    ],
)  # fmt: skip
def test_no_silent_guess(here, signature, body, status, told):
    here("kernel.py", f"import logitcheck, numpy as np\ndef {signature}:\n    {body}")
    chosen = "--select", "*/top-k/*" if "top_k" in signature else "*/[or]*/*"
    ran = logitcheck("run", "--call", f"kernel.py:{signature.split('(')[0]}", *chosen)
    assert (ran.status, ran.says(told)) == (status, True), ran.out


def test_a_parameter_can_be_named_and_the_report_says_how_it_was_called(here):
    here("kernel.py", f"import logitcheck\ndef filter(x, cut): return {KEPT.format('top_p=cut')}")
    ran = reported("run", "--call", "kernel.py:filter", "--arg", "top_p=cut", "--select", "*/top-p/*")  # fmt: skip
    called = {"array": "numpy", "ranks": [2], "parameters": {"logits": "x", "top_p": "cut"}}
    assert (ran.status, ran.port["called"]) == (0, called)
    assert "called with numpy input of rank 2; logits as x, top_p as cut" in ran.out


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("fused_log_softmax", "log_softmax"), ("LogSoftmax.apply", "log_softmax"), ("soft_max", "softmax"),
        ("softmax_cross_entropy_with_logits", "cross_entropy"), ("softmax_from_logits", "softmax"),
        ("top_k_top_p_filtering", "filter"), ("filter_and_sample", "sample"), ("softmax_fwd", "softmax"),
        ("sampled_softmax", None), ("softmax_backward", "softmax_backward"), ("softmax_grad", None), ("kl_div_loss", "kl_divergence"), ("Softmax.backward", None),
        ("softmax_bwd_kernel", None), ("logsumexp_grad", None), ("gumbel_softmax", None),
        ("binary_cross_entropy", None), ("softmax_loss", None), ("log_of_softmax", None),
        ("upsample", None), ("softmax_via_logsumexp", None), ("soft_cross_entropy", "soft_cross_entropy"), ("soft_entropy", None),
    ],
)  # fmt: skip
def test_a_name_is_taken_for_an_operation_only_if_it_leaves_no_doubt(name, op):
    assert op_in_name(f"softmax_kernels.py:{name}") == op


BOXES = """
import logitcheck
class Box:
    def __init__(self, array): self.array = array
    def numpy(self): return self.array
def narrowing(array): return Box(array.astype("float32"))
def softmax(x: Box): return Box(logitcheck.softmax(x.array, masked=True))
"""


def test_another_librarys_arrays_need_a_converter_that_keeps_the_dtype(here):
    here("boxes.py", BOXES)
    words = ("run", "--call", "boxes.py:softmax", *SHORT)
    assert "asks for boxes.Box" in logitcheck(*words).out
    assert logitcheck(*words, "--array", "boxes:Box").status == 0
    ran = logitcheck(*words, "--array", "boxes.py:narrowing")
    assert (ran.status, "turned float64 into float32" in ran.out) == (2, True)


@pytest.mark.parametrize(("axis", "status"), [("-1", 0), ("None", 2)])
def test_a_filter_of_matrices_is_given_two_rows(here, axis, status):
    kept = f"np.where(x >= np.sort(x, {axis})[..., [-min(k, x.shape[-1])]], x, -np.inf)"
    source = f"from scipy.special import softmax\ndef filter(x, k): return softmax({kept}, -1)"
    here("kernel.py", "import numpy as np\n" + source)
    ran = reported("run", "--call", "kernel.py:filter", "--select", "*/top-k/*")
    assert (ran.status, ran.port["called"]["ranks"]) == (status, [1 if status else 2])


def test_the_targets_are_views_too(here):
    read = "y.base.ravel()[: y.size].reshape(y.shape) if getattr(y, 'base', 0) is not None and np.ndim(y) else y"
    source = f"import logitcheck\ndef cross_entropy(x, y): return {LOSS.format(f'x, {read}')}"
    ran = call(here, source, "--select=*/views/*", name="cross_entropy")
    names = {each.split("/")[2] for each in ran.failed_ids}
    assert {"transposed-3x4", "sliced-3x4", "broadcast-targets"} < names


def test_an_edit_is_seen_however_the_bytecode_cache_is_fooled(here):
    file = here("kernel.py", "import numpy as np\ndef softmax(x):\n" + ROWS)
    words, env = ("run", "--call", "kernel:softmax", *SHORT), {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, "-m", "py_compile", file], check=True)
    before = file.stat()
    here(file, file.read_text().replace("w / w", "w * w"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert logitcheck(*words, env=env).status == 1


def test_each_function_may_meet_its_own_selector():
    calls = ("--call", "scipy.special:softmax", "--call", "scipy.special:logsumexp", *SHORT, *WIDE)
    assert logitcheck("run", *calls, "--op", "softmax", "--op", "logsumexp").status == 0
    assert logitcheck("run", *calls, "--op", "softmax", "--op", "logsumexp", "--op", "entropy").status == 2  # fmt: skip


def test_the_manuals_ctypes_wrapper(here):
    manual = (ROOT / "docs/python.md").read_text()
    here("kernel.py", re.search(r"```python\n(import ctypes.*?)```", manual, re.S)[1])
    here("lib.cpp", '#include "softmax.hpp"\nextern "C" void softmax(const float* x, float* y, int n) { try { auto p = logitcheck::softmax({x, x + n}, {1, true}); std::copy(p.begin(), p.end(), y); } catch (...) { std::fill(y, y + n, NAN); } }')  # fmt: skip
    tools = provide(read_manifest(ROOT / "ports/cpp").toolchain, Path(), download=True)
    build = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{ROOT}/ports/cpp", "lib.cpp", "-o", "lib.so"]  # fmt: skip
    subprocess.run(tools.command(build), env=tools.environment(), check=True)
    words = shlex.split(re.search(r"`logitcheck (run --call kernel.py.*?)`", manual)[1])
    assert logitcheck(*words).status == 0


@pytest.mark.parametrize(
    ("result", "is_sound"),
    [
        ("kept(x.max(-1, keepdims=True))", True),
        ("kept(x.max())", False),
        ("kept(x.max(-1, keepdims=True))[[-1] * len(x)]", False),
        ("kept(x.max(-1, keepdims=True)) * (np.arange(len(x))[:, None] < 2)", False),
    ],
)
def test_a_filter_may_share_nothing_between_rows(here, result, is_sound):
    kept = "np.where(x >= peak + np.log(min_p), x, -np.inf)"
    source = f"def filter(x, min_p):\n    kept = lambda peak: softmax({kept}, axis=-1)\n    return {result}"
    here("kernel.py", "import numpy as np\nfrom scipy.special import softmax\n" + source)
    words = ("--select", "*/min-p/*/float64", "--rank", 2, "-x")
    assert logitcheck("run", "--call", "kernel.py:filter", *words).status == (not is_sound)


def test_a_key_may_come_before_the_logits(here):
    here("kernel.py", "import numpy as np\ndef sample(rng, x): return np.argmax(x + rng.gumbel(size=x.shape), -1)")  # fmt: skip
    assert logitcheck("run", "--call", "kernel.py:sample", "--select", "*/five/float64").status == 0
