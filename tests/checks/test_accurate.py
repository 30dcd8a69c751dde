"""The `accurate` grade on rows as long as a vocabulary. tests/libraries has real models' rows."""

import shlex
from functools import cache, partial

import numpy as np
import pytest
from running import logitcheck as command
from running import member, reported, small
from zoo import SOUND, kernels
from zoo.judging import judged

import logitcheck
from logitcheck import assert_conforms
from logitcheck.model.operations import BASIC_OPS
from logitcheck.model.precision import DTYPES, GRADES

BFLOAT16 = DTYPES["bfloat16"].numpy
synthetic = cache(kernels.synthetic)


def check(op, rows, got, **more):
    target = {"target": np.zeros(len(rows), int)} if op == "cross_entropy" else {}
    assert_conforms(op, rows, got, **target | more)


def computed(kernel, op, rows, **more):
    with np.errstate(all="ignore"):
        return kernels.answers(kernel, op, rows, [0] * len(rows), **more)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", BASIC_OPS)
def test_production_kernels_pass(op, dtype):
    """Each kind of row meets a third of the kernels here, and all of them in `make tolerances`."""
    names, turn = list(kernels.SOUND), BASIC_OPS.index(op) + list(DTYPES).index(dtype)
    for number, rows in enumerate(synthetic(32_000, 1).values()):
        rows, t = rows.astype(DTYPES[dtype].numpy), (1, 0.7)[(number + turn) % 2]
        chosen = [kernels.SOUND[name] for name in names[(number + turn) % 3 :: 3]]
        got = np.concatenate([computed(kernel, op, rows, temperature=t) for kernel in chosen])
        check(op, rows.repeat(len(chosen), axis=0), got, temperature=t)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("lanes", [4, 8, 32])
def test_online_code_passes_on_a_row_that_keeps_rising(lanes, dtype):
    rows = np.linspace([0, 0, -3, 0], [1, 10, 0.01, 1e-3], 50_257, dtype=dtype).T
    kernel = partial(kernels.computed, partial(kernels.online_in_lanes, lanes))
    right = computed(kernel, "softmax", rows)
    check("softmax", rows, right)
    for row, got in zip(rows, right, strict=True):
        with pytest.raises(AssertionError):
            check("softmax", row, got * 1.001)


@pytest.mark.parametrize("kind", ["N(0, 1)", "N(0, 9)", "flat", "half masked"])
@pytest.mark.parametrize("op", BASIC_OPS[:4])
def test_small_errors_in_float32_fail(op, kind):
    rows = synthetic(128_256, 1)[kind].astype(np.float32)
    rows[0, 0] = rows[0, np.isfinite(rows[0]).argmax()]
    right = computed(kernels.SOUND["pairwise"], op, rows)
    dropped = partial(kernels.computed, kernels.two_pass(lambda terms: terms[:-256].sum()))
    check(op, rows, right)
    for wrong in (right * 1.001, right * 0.999, right + 0.001, computed(dropped, op, rows)):
        with pytest.raises(AssertionError, match="outside the accurate bound"):
            check(op, rows, wrong)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("op", BASIC_OPS)
def test_three_units_in_16_bits_fail(op, dtype):
    rows = synthetic(128_256, 1)["N(0, 9)"].astype(DTYPES[dtype].numpy)
    right = computed(kernels.SOUND["pairwise"], op, rows)
    for step in (3, -3):
        wrong = right.copy()
        wrong.view(np.int16).flat[np.abs(right).argmax()] += step
        with pytest.raises(AssertionError):
            check(op, rows, wrong)


@pytest.mark.parametrize("op", ["softmax", "log_softmax", "cross_entropy"])
def test_one_running_sum_is_told_so_and_another_error_is_not(op):
    rows = synthetic(128_256, 1)["N(0, 9)"].astype(np.float32)
    rows[0, 0] = 14
    got = computed(partial(kernels.computed, kernels.one_sum), op, rows)
    with pytest.raises(AssertionError, match=r"(?s)only the stable grade.*single running sum"):
        check(op, rows, got)
    check(op, rows, got, grade="stable")
    right = computed(kernels.SOUND["pairwise"], op, rows)
    with pytest.raises(AssertionError, match="only the stable grade") as raised:
        check(op, rows, right + 4 * (right - got))
    assert "running sum" not in str(raised.value)


def test_rounding_to_16_bits_on_the_way_is_told_so():
    rows = np.random.default_rng(0).normal(0, 1, (1, 50)).astype(BFLOAT16)
    quotients = (rows.astype(np.float32) / 0.7).astype(BFLOAT16)
    with pytest.raises(AssertionError, match=r"(?s)only the stable.*z/T is rounded to 16 bits"):
        check("softmax", rows, logitcheck.softmax(quotients), temperature=0.7)
    weights = np.exp(rows - rows.max())
    with pytest.raises(AssertionError, match=r"(?s)only the stable.*a value on the way"):
        check("softmax", rows, weights / weights.astype(np.float32).sum())


def test_a_bound_that_says_nothing_gives_no_pass():
    rows = np.array([[-100, -101, -102]]).astype(BFLOAT16)
    check("softmax", rows, logitcheck.softmax(rows, temperature=0.7), temperature=0.7)
    with pytest.raises(AssertionError):
        check("softmax", rows, np.zeros((1, 3)), temperature=0.7)
    for op, got in (("softmax", [[0, 0, 0]]), ("cross_entropy", [1]), ("filter", [[0, 0, 0]]), ("sample", [[2] * 999])):  # fmt: skip
        with pytest.raises(ValueError, match="row 0 could not be judged"):
            check(op, rows, got, temperature=0.7, grade="stable")
        with pytest.raises(AssertionError):
            check(op, rows, got, temperature=0.7)
    with pytest.raises(ValueError, match="could not be judged"):
        check("softmax", np.zeros((1, 5000)), np.zeros((1, 5000)), atol=0.001)


def test_the_result_may_be_wider_and_the_temperature_is_not_rounded():
    rows = synthetic(128_256, 1)["N(0, 9)"].astype(BFLOAT16)
    right = logitcheck.softmax(rows.astype(np.float32), temperature=0.7)
    check("softmax", rows, right, temperature=0.7, result_dtype=np.float32)
    check("softmax", rows, right.astype(BFLOAT16), temperature=0.7)
    with pytest.raises(AssertionError, match="with results in float32"):
        check("softmax", rows, right.astype(BFLOAT16), temperature=0.7, result_dtype="float32")
    rounded = logitcheck.softmax(rows, temperature=float(DTYPES["bfloat16"].round(0.7)))
    with pytest.raises(AssertionError):
        check("softmax", rows, rounded, temperature=0.7)


def test_tolerances_widen_each_bound_by_just_that_much():
    rows = np.float32([[1, 2, 3]])
    right = logitcheck.log_softmax(rows)
    for got, enough in ((right * 1.01, "rtol"), (right + 0.01, "atol")):
        check("log_softmax", rows, got, **{enough: 0.0101})
        with pytest.raises(AssertionError, match=f"widened by {enough} 0.0099"):
            check("log_softmax", rows, got, **{enough: 0.0099})
    with pytest.raises(ValueError, match="0 or more"):
        check("log_softmax", rows, right, rtol=-1)


KERNELS = """
import logitcheck, numpy as np
def table_softmax(x): return np.rint(logitcheck.softmax(x, masked=True) * 256) / 256
def wide_softmax(x): return logitcheck.softmax(np.float32(x), masked=True)
def narrow_softmax(x): return logitcheck.softmax(x, masked=True)
def nudged_softmax(x):
    p = logitcheck.softmax(np.float64(x)).astype(x.dtype)
    return (p.view(np.int32) + 5 * (x == 2.5)).astype(np.int32).view(x.dtype)
"""


def test_an_approximate_kernel_is_gated_and_the_verdict_says_so(here):
    here("kernels.py", KERNELS)
    words = ("run", "--call", "kernels.py:table_softmax", "--dtype", "float32")
    assert command(*words, "-x").status == command(*words, "-x", "--atol", 0.001).status == 1
    ran = reported(*words, "--atol", 0.002)
    assert (ran.status, ran.port["atol"]) == (0, 0.002)
    assert "conforms, widened by atol 0.002" in ran.out
    assert command("fuzz", *words[1:], "--atol", 0.002, "--cases", 200).status == 0
    assert command(*words, "--rtol", -1).status == 2


def test_the_vectors_can_be_held_to_a_wider_result(here):
    here("kernels.py", KERNELS)
    for name, status in {"wide": 0, "narrow": 1}.items():
        ran = reported("run", "--call", f"kernels.py:{name}_softmax", "--dtype", "float16", "--result-dtype", "float32", "-x")  # fmt: skip
        assert (ran.status, "with results in float32" in ran.out) == (status, True)
    assert reported(*shlex.split(ran.port["failures"][0]["replay"])[1:]).port["failed"] == 1


def test_the_reports_say_how_accurate_it_is(here):
    here("kernels.py", KERNELS)
    np.save("rows.npy", np.float32([[0, 1, 2], [0, 1, 2.5], [3, 1, 2]]))
    ran = reported("run", "--call", "kernels.py:nudged_softmax", "--logits", "rows.npy")
    (worst,) = ran.port["accuracy"]
    assert (ran.status, worst["op"], worst["dtype"]) == (0, "softmax", "float32")
    assert worst["ulps_case"] == worst["share_case"] == "softmax/logits/row-1/float32"
    assert (round(worst["ulps"]), 0.2 < worst["share"] < 0.5) == (5, True)
    assert f"softmax float32  {worst['ulps']:.3g}  logits/row-1" in ran.out


def test_own_rows_are_held_to_accurate_unless_a_grade_is_named(here):
    rows = synthetic(128_256, 1)["N(0, 9)"].astype(np.float32)
    rows[0, 0] = 14
    np.save("rows.npy", rows)
    words = ("--logits", "rows.npy", "--op", "softmax")
    ran = reported("run", *member("left-to-right"), *words)
    assert (ran.status, ran.port["grade"], ran.port["causes"][0]["cause"]) == (1, "accurate", "one-running-sum")  # fmt: skip
    assert "(it meets stable)" in ran.out
    assert command("run", *member("left-to-right"), *words, "--grade", "stable").status == 0
    assert reported("run", "python", *words).port["grade"] == "strict"
    here("mine/port.toml", f"run = {shlex.split(small()[1])}")
    assert reported("run", "mine", *words, "--dtype", "float64").port["grade"] == "accurate"
    assert reported("run", "mine", "--select", "softmax/ties/*").port["grade"] == "stable"


def test_on_the_vectors_it_lies_between_the_other_grades():
    assert reported("run", "python", "--grade", "accurate", "--dtype", "float32", "--dtype", "bfloat16").status == 0  # fmt: skip
    few = {"op": ("softmax", "filter"), "dtype": ("float32", "float16"), "causes": False}
    failed = [set(judged(SOUND["left-to-right"], grade, **few).failed_ids) for grade in GRADES]
    assert set() == failed[0] < failed[1] < failed[2]
