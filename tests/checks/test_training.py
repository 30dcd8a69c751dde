"""Losses, backward functions and attention, as NumPy functions. tests/libraries has autograd."""

import numpy as np
import pytest
from running import logitcheck as command
from running import reported

import logitcheck
from logitcheck import assert_conforms
from logitcheck.checks.gate import Gate
from logitcheck.model.ids import CaseId


def checked(function, op="cross_entropy", select=(), **options):
    select = select or ["*/reduced/*", "*/ranks/*"]
    return Gate(function, op=op, dtype="float32", select=select, **options).check_whole()


def failed(result):
    return {CaseId.parse(failure.id).family for failure in result.failures}


def loss(z, y, **settings):
    return logitcheck.cross_entropy(z, y, masked=True, **settings)


def mean(z, y, class_weights=None):
    return loss(z, y, weight=class_weights, ignore_index=-100, reduction="mean")


def mean_of_all_rows(z, y):
    return loss(z, y, ignore_index=-100).mean()


def test_settings_are_found_by_their_usual_names():
    def kernel(
        x,
        labels,
        ce_weight,
        ignore_idx,
        smoothing=0.1,
        lse_square_scale=1e-4,
        cap=None,
        reduction="mean",
    ):
        named = {"weight": ce_weight, "label_smoothing": smoothing, "z_loss": lse_square_scale}
        return loss(x, labels, ignore_index=ignore_idx, softcap=cap, reduction=reduction, **named)

    result = checked(
        kernel,
        select=["*/together/*"],
        require=["weight", "ignore_index", "label_smoothing", "z_loss", "softcap", "reduction"],
    )
    assert (result.exit_status, result.called.parameters["z_loss"]) == (0, "lse_square_scale")


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_fixed_reduction_is_offered_and_then_judged(reduction):
    def kernel(z, y):
        return loss(z, y, reduction=reduction)

    first = checked(kernel)
    assert (first.exit_status, first.failures) == (2, [])
    assert f"reduction='{reduction}'" in first.settle
    assert checked(kernel, reduction=reduction).exit_status == 0
    wrong = checked(kernel, reduction={"mean": "sum", "sum": "mean"}[reduction])
    assert failed(wrong) == {"reduced", "ranks"}


def test_one_number_that_is_no_reduction_gets_no_verdict():
    result = checked(lambda z, y: loss(z, y).max())
    assert (result.exit_status, result.failures) == (2, [])
    assert "neither their mean nor their sum" in result.obstacles[0]


def test_a_fixed_ignore_index_is_checked_once_it_is_stated():
    stated = {"reduction": "mean", "ignore_index": -100, "select": ["*/ignored/*", "*/reduced/*"]}
    assert checked(mean, **stated).exit_status == 0
    assert failed(checked(mean_of_all_rows, **stated)) == {"ignored"}
    silent = checked(mean_of_all_rows, select=["*/ignored/*", "*/ranks/*"], reduction="mean")
    assert silent.exit_status == 2
    assert "no ignore_index parameter, see --ignore-index" in silent.skips


@pytest.mark.parametrize(
    "is_off", [lambda cap: cap is None, lambda cap: cap <= 0, lambda cap: False]
)
def test_a_cap_whose_default_is_on_is_turned_off_if_it_can_be(is_off):
    def kernel(z, y, softcap=30.0):
        capped = z if is_off(softcap) else np.where(z == -np.inf, z, np.tanh(z / softcap) * softcap)
        return loss(capped, y)

    result = checked(kernel, select=["*/capped/*", "*/ordinary/*"])
    is_stuck = not (is_off(0.0) or is_off(None))
    assert (result.failures, result.exit_status) == ([], 2 * is_stuck)
    assert ("the function's softcap cannot be turned off" in result.skips) == is_stuck


def test_a_setting_that_raises_is_no_skip():
    def kernel(z, y, label_smoothing=0.0):
        assert not label_smoothing
        return loss(z, y)

    result = checked(kernel, select=["*/smoothed/*", "*/ordinary/*"])
    assert (result.exit_status, result.failures) == (2, [])
    assert "label_smoothing=none" in result.settle


def backward(x, dy):
    return logitcheck.softmax_backward(x, dy, masked=True)


def reads_the_upstream_in_storage_order(x, dy):
    return backward(x, dy if dy.base is None else np.resize(dy.base, dy.shape))


@pytest.mark.parametrize(
    ("function", "status", "told"),
    [
        (backward, 0, ""),
        (lambda dy, x: backward(x, dy), 0, ""),
        (reads_the_upstream_in_storage_order, 1, ""),
        (lambda y, dy: y * (dy - (y * dy).sum(-1, keepdims=True)), 2, "takes the forward result"),
        (lambda a, b: b * (a - (b * a).sum(-1, keepdims=True)), 2, "takes the forward result"),
        (lambda a, b: backward(b, a), 2, "takes the upstream first"),
    ],
)
def test_a_backward_function_of_its_own(function, status, told):
    result = checked(function, "softmax_backward", ["*/upstreams/*", "*/formula/*"])
    assert result.exit_status == status
    assert told in "".join(result.obstacles)


def test_a_result_with_no_gradient_is_stated_and_meets_no_need_for_one():
    few = "--call", "scipy.special:softmax", "--dtype", "float32", "--select", "*/ordinary/*"
    ran = reported("run", *few)
    assert (ran.status, ran.port["called"]["gradient"]) == (0, "not checked: numpy input has none")
    assert ran.says("gradient not checked")
    assert command("run", *few, "--require", "softmax_backward").status == 2


def test_own_logits_with_ignored_labels_and_a_gradient(here):
    np.savez(
        "batch.npz",
        logits=np.random.default_rng(0).normal(0, 3, (6, 40)).astype("f4"),
        labels=[3, -100, 0, 39, -100, 7],
    )
    words = (
        "run",
        "cpp",
        "--logits",
        "batch.npz",
        "--op",
        "cross_entropy",
        "--op",
        "cross_entropy_backward",
        "--op",
        "kl_divergence",
    )
    ran = reported(*words, "--ignore-index", -100)
    assert (ran.status, ran.port["passed"]) == (0, 18)
    own = {"op": "cross_entropy", "logits": "batch.npz", "reduction": "mean", "ignore_index": -100}
    assert Gate(mean, **own).check_whole().totals["passed"] == 6
    wrong = Gate(mean_of_all_rows, **own).check_whole()
    assert (wrong.exit_status, wrong.failures) == (1, [])
    assert wrong.problems[0].startswith("CE-6: the mean of 6 rows")
    assert Gate(lambda z, y: mean(z, y) * 1.001, **own).check_whole().totals["failed"] == 4


# Attention


def attention(q, k, v, mask=None, scale=None, causal=False, *, shift=0, leak=-np.inf, block=10**9):
    scores = (
        q.astype(np.float64)
        @ k.swapaxes(-1, -2)
        * (q.shape[-1] ** -0.5 if scale is None else scale)
    )
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], shift, dtype=bool), scores, leak)
    scores = scores if mask is None else np.where(mask, scores, leak)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True))[..., :block] @ v[..., :block, :]


def attending(function, layout="bhsd", **options):
    families = (
        "ordinary",
        "temperature",
        "masks",
        "ranks",
        "views",
        "undefined-rows",
        "causal/?-of",
        "causal/6?-of",
        "long-paths/scattered",
    )
    return checked(
        function, "softmax", [f"softmax/{each}*" for each in families], attention=layout, **options
    )


def test_attention_is_checked_with_its_scale_and_its_masks():
    result = attending(attention)
    assert result.exit_status == 0
    assert set(result.skips) == {"attention has no axis", "attention gets no such view"}

    def bshd(q, k, v, is_causal=False):
        return attention(*(each.swapaxes(1, 2) for each in (q, k, v)), causal=is_causal).swapaxes(
            1, 2
        )

    result = attending(bshd, "bshd")
    assert (result.failures, result.obstacles, result.unmet) == (
        [],
        [],
        ["--select softmax/temperature*"],
    )
    assert "attention='bshd'" in checked(bshd, "softmax", ["*/ordinary/*"], attention="bhsd").settle


def peak_before_the_mask(q, k, v, mask=None):
    scores = q.astype(np.float64) @ k.swapaxes(-1, -2) / 4
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True)) * (True if mask is None else mask)
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def part_of_the_mask(where):
    return lambda q, k, v, mask=None: attention(q, k, v, mask if mask is None else mask[where(q)])


@pytest.mark.parametrize(
    ("function", "family"),
    [
        (lambda q, k, v, causal: attention(q, k, v, causal=causal, shift=1), "causal/3-of-5"),
        (lambda q, k, v, causal: attention(q, k, v, causal=causal, leak=-1e9), "causal/beside*"),
        (lambda q, k, v, mask=None: attention(q, k, v, mask, leak=-1e9), "masks/*"),
        (peak_before_the_mask, "masks/first"),
        (part_of_the_mask(lambda q: np.s_[:, :1]), "masks/*"),
        (part_of_the_mask(lambda q: np.s_[:, :, np.arange(q.shape[2]) % 64]), "masks/*"),
        (
            lambda q, k, v, bias=None: attention(q, k, v, bias if bias is None else bias > -np.inf),
            "ordinary/*",
        ),
        (lambda q, k, v, scale=None: attention(q, k, v), "temperature/at-3"),
        (lambda q, k, v: attention(q, k, v, block=4096), "long-paths/scattered*"),
        (lambda q, k, v: attention(q[:1], k, v), "ranks/*"),
        (lambda q, k, v: attention(q, k[:1], v), "ranks/*"),
        (lambda q, k, v: attention(q, k, v[:1]), "ranks/*"),
        (lambda q, k, v: attention(q, k[:, :1], v), "ordinary/*"),
    ],
)
def test_a_fault_of_attention_shows(function, family):
    assert checked(function, "softmax", [f"softmax/{family}/*"], attention="bhsd").exit_status == 1


def square(q, k, v):
    assert q.shape == k.shape
    return attention(q, k, v)


def wide_heads(q, k, v):
    assert q.shape[-1] == 64
    return attention(q, k, v)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda q, k, v, mask: attention(q, k, v, ~mask), {"mask": "drop"}),
        (lambda q, k, v, mask: attention(q, k, v, mask > -np.inf), {"mask": "add"}),
        (lambda q, k, v: attention(q, k, v, causal=True), {"queries": "causal"}),
        (lambda q, k, v: attention(q[:, :, :1], k, v), {"queries": "one"}),
        (square, {"queries": "square"}),
        (wide_heads, {}),
    ],
)
def test_another_convention_gets_the_option_that_settles_it(function, options):
    few = {
        "select": ["softmax/ordinary/*", "softmax/masks/last/*"],
        "op": "softmax",
        "attention": "bhsd",
    }
    few["select"] = few["select"][: 1 + ("mask" in options or "causal" in options.values())]
    first, second = checked(function, **few), checked(function, **few | options)
    assert (first.exit_status, first.failures, second.exit_status) == (2 * bool(options), [], 0)
    assert all(value in first.settle.partition("bhsd")[2] for value in options.values())


# assert_conforms

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(0, 3, (2, 3, 5000)).astype(np.float32)
TARGETS = np.array([[7, -100, 4999], [0, 1, -100]])
EVERYTHING = {
    "target": TARGETS,
    "ignore_index": -100,
    "weight": RANDOM.uniform(0.5, 2, 5000),
    "label_smoothing": 0.1,
    "z_loss": 1e-3,
    "softcap": 8.0,
}
TEACHER = logitcheck.softmax(RANDOM.normal(0, 2, LOGITS.shape))


@pytest.mark.parametrize(
    ("op", "settings"),
    [
        ("softmax_backward", {"upstream": RANDOM.normal(size=LOGITS.shape), "temperature": 0.5}),
        ("log_softmax_backward", {"upstream": RANDOM.normal(size=LOGITS.shape), "axis": 1}),
        ("entropy_backward", {"upstream": RANDOM.normal(size=(2, 3))}),
        ("logsumexp_backward", {"upstream": 1.0}),
        ("cross_entropy", EVERYTHING),
        ("cross_entropy", EVERYTHING | {"reduction": "mean"}),
        ("cross_entropy_backward", EVERYTHING | {"reduction": "mean", "upstream": 2.0}),
        ("kl_divergence", {"probabilities": TEACHER, "reduction": "sum"}),
        ("soft_cross_entropy_backward", {"probabilities": TEACHER, "upstream": np.ones((2, 3))}),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_thousandth_too_much_is_caught(op, settings, dtype):
    got = getattr(logitcheck, op)(LOGITS.astype(dtype), **settings)
    assert_conforms(op, LOGITS.astype(dtype), got, **settings)
    with pytest.raises(AssertionError, match=f"{op} in float.. is outside the accurate bound"):
        assert_conforms(op, LOGITS.astype(dtype), got * 1.001, **settings)


def test_the_mean_of_no_rows_is_nan_or_zero():
    nothing = {"target": [-100, -100], "ignore_index": -100, "reduction": "mean"}
    z = [[0.0, 1.0], [2.0, 0.0]]
    for value in (0.0, np.nan):
        assert_conforms("cross_entropy", z, value, **nothing)
        assert_conforms("cross_entropy_backward", z, np.full((2, 2), value), upstream=1, **nothing)
    with pytest.raises(AssertionError):
        assert_conforms("cross_entropy", z, np.inf, **nothing)


@pytest.mark.parametrize(
    ("op", "settings", "error", "told"),
    [
        ("cross_entropy", {"target": [0, -100]}, ValueError, "give ignore_index=-100"),
        (
            "cross_entropy",
            {"target": [0, 5], "weight": [1, 1], "reduction": "mean"},
            ValueError,
            "invalid_target",
        ),
        (
            "cross_entropy",
            {"target": [0, 1], "reduction": "batchmean"},
            ValueError,
            "none, mean, sum",
        ),
        (
            "cross_entropy",
            {"target": [0, 1], "weight": [1, 2, 3]},
            ValueError,
            r"weight must have shape \(2,\)",
        ),
        ("cross_entropy", {"target": [0, 1], "label_smoothing": 2}, ValueError, "invalid_loss"),
        ("logsumexp_backward", {}, TypeError, "needs upstream"),
        (
            "log_softmax_backward",
            {"upstream": np.ones((2, 2))},
            ValueError,
            "row 1 cannot be judged.*GRAD-9",
        ),
        (
            "softmax_backward",
            {"upstream": [1, 2]},
            ValueError,
            r"upstream must have shape \(2, 2\)",
        ),
    ],
)
def test_bad_settings_are_named(op, settings, error, told):
    got = np.zeros((2, 2) if op.endswith("backward") else () if "reduction" in settings else 2)
    with pytest.raises(error, match=told):
        assert_conforms(op, [[0.0, 1.0], [2.0, -np.inf]], got, **settings)


def test_a_gradients_bound_that_says_nothing_gives_no_pass():
    z, given = [-100, -101, -102], {"upstream": [1, 0, -1], "temperature": 0.7, "dtype": "bfloat16"}
    with pytest.raises(ValueError, match="could not be judged"):
        assert_conforms("softmax_backward", z, [0, 0, 0], grade="stable", **given)
    with pytest.raises(AssertionError):
        assert_conforms("softmax_backward", z, [0, 0, 0], **given)
    assert_conforms("softmax_backward", z, [0, 0, 0], upstream=1, dtype="bfloat16")  # it is 0


def test_explain_shows_the_gradient():
    lines = command("explain", 2, 1, 0.1, "--target", 1).out.splitlines()
    assert "loss gradient" in lines[1]
    assert [line.split()[-1] for line in lines[2:5]] == ["0.6590", "-0.7576", "0.0986"]


def test_a_users_own_case_of_a_gradient(here):
    add = "vectors", "add", "mine.json", 0, 1, "--op"
    assert command(*add, "softmax_backward", "--upstream", "1,-2").status == 0
    soft = "--probabilities", "0.25,0.75", "--weight", "1,2", "--reduction", "mean", "--softcap", 3
    assert command(*add, "soft_cross_entropy_backward", *soft, "--upstream", -1).status == 0
    assert command(*add, "cross_entropy_backward", "--target", 0, "--upstream", 2).status == 0
    assert reported("run", "go", "--vectors", "mine.json").port["passed"] == 3
    assert "needs --upstream" in command(*add, "entropy_backward").err
    assert (
        "--upstream needs 2 here, not 1" in command(*add, "softmax_backward", "--upstream", 1).err
    )
