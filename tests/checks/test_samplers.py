"""Filters and samplers as people write them, through every interface."""

import json
from textwrap import dedent

import numpy as np
import pytest
from running import logitcheck, reported

import logitcheck as lc
from logitcheck import assert_conforms

PENALISED = """
    import numpy as np
    def filter(logits, {history}, repetition_penalty=1.0, window=None):
        z = logits.astype(np.float64)
        {body}
        weights = np.exp(z - z.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)
"""
SIGNED = "np.where({0} > 0, {0} / repetition_penalty, {0} * repetition_penalty)"
RECENT = "-(window or 0):"
NEW = ("--dtype", "float32", *(f"--select=*/{each}/*" for each in ("repetition", "window")))


@pytest.mark.parametrize(
    ("history", "body", "form"),
    [
        ("history", f"for i in set(history[{RECENT}]): z[i] = {SIGNED.format('z[i]')}", "list"),
        ("input_ids", f"i = input_ids[..., {RECENT}]; own = np.take_along_axis(z, i, -1); np.put_along_axis(z, i, {SIGNED.format('own')}, -1)", "array"),
        ("history: list[int]", f"i = history[{RECENT}]; z[..., i] = {SIGNED.format('z[..., i]')}", "flat list"),
    ],
)  # fmt: skip
def test_a_history_is_given_in_the_form_that_the_function_takes(here, history, body, form):
    here("kernel.py", dedent(PENALISED.format(history=history, body=body)))
    ran = reported("run", "--call", "kernel.py:filter", *NEW)
    assert (ran.status, ran.port["passed"] > 12) == (0, True), ran.out
    assert ran.port["called"]["parameters"]["history"].endswith(f"({form})")
    here("kernel.py", dedent(PENALISED.format(history=history, body=body.replace(" * ", " / "))))
    assert logitcheck("run", "--call", "kernel.py:filter", *NEW).status == 1


def test_a_penalty_with_no_history_gets_no_pass(here):
    here("kernel.py", dedent(PENALISED.format(history="seen=()", body="pass")))
    ran = logitcheck("run", "--call", "kernel.py:filter")
    assert (ran.status, "--arg history=NAME" in ran.out) == (2, True)


def test_a_bias_is_a_dict_and_masked_logits_are_a_result(here):
    source = """
        def filter(logits: list, logit_bias: dict):
            return [z + logit_bias.get(i, 0) for i, z in enumerate(logits)]
    """
    here("kernel.py", dedent(source))
    ran = reported("run", "--call", "kernel.py:filter", "--select", "*/bias/*")
    assert (ran.status, ran.port["failed"]) == (2, 0)
    assert "--returns logits" in ran.port["settle"]
    assert logitcheck(*ran.port["settle"].replace("'", "").split()[1:]).status == 0


SAMPLER = """
    import numpy as np
    def sample(logits, temperature, draws, rng):
        {guard}
        z = logits.astype(float)
        return np.argmax(z / temperature + rng.gumbel(size=(draws, len(z))), axis=-1)
"""


@pytest.mark.parametrize(
    ("guard", "status", "required"),
    [
        ("pass", 1, 1),
        ("assert temperature > 0", 0, 2),
        ("if temperature == 0: return np.full(draws, logits.argmax())", 0, 0),
        ("if temperature == 0: return np.full(draws, np.flatnonzero(logits == logits.max(initial=0))[0])", 1, 1),
    ],
)  # fmt: skip
def test_at_a_temperature_of_0_a_sampler_is_greedy_or_raises(here, guard, status, required):
    here("kernel.py", dedent(SAMPLER.format(guard=guard)))
    words = "run", "--call", "kernel.py:sample", "--rank", 1, "--select", "*/greedy/*/float32"
    assert logitcheck(*words).status == status
    assert logitcheck(*words, "--require", "greedy").status == required


BY_ROW = """
    import numpy as np
    def filter(logits, temperature, top_k):
        z, t = logits.astype(float), temperature[:, None]
        if (t == 0).all():
            return np.where(z == z.max(axis=1, keepdims=True), 0, -np.inf)
        k = {k}
        kth = np.take_along_axis(np.sort(z), z.shape[1] - np.minimum(k, z.shape[1])[:, None], 1)
        return np.where(z < kth, -np.inf, z) / {t}
"""


@pytest.mark.parametrize(
    ("k", "t", "status"),
    [
        ("np.where(temperature == 0, 1, top_k)", "np.where(t == 0, 1, t)", 0),
        ("top_k", "t", 1),
        ("np.where(temperature == 0, 1, top_k.max())", "np.where(t == 0, 1, t)", 1),
    ],
)
def test_settings_by_row(here, k, t, status):
    here("kernel.py", dedent(BY_ROW.format(k=k, t=t)))
    words = "run", "--call", "kernel.py:filter", "--returns", "logits", "--select", "*/per-row/*"
    ran = reported(*words, "--per-row", "--multiple-of", 2 if status else 4)
    assert ran.status == status, ran.out
    if not status:
        assert "--per-row" in reported(*words).port["settle"]


@pytest.mark.parametrize("parameter", ["uniforms", "u"])
@pytest.mark.parametrize(("side", "scale", "status"), [("right", "mass[-1]", 0), ("left", "mass[-1]", 1), ("right", "1", 1)])  # fmt: skip
def test_a_sampler_gets_the_ends_of_its_variates(here, parameter, side, scale, status):
    variate = "uniforms.astype(float)" if parameter == "uniforms" else "float(u)"
    source = f"""
        import numpy as np
        from scipy.special import softmax
        def sample(logits, {parameter}):
            mass = softmax(logits).cumsum().astype(float)
            return np.searchsorted(mass, {variate} * {scale}, side="{side}")
    """
    here("kernel.py", dedent(source))
    cases = "--select", "*/uniforms/*/float32", "--select", "*/negative-logits/float32"  # fmt: skip
    ran = reported("run", "--call", "kernel.py:sample", "--rank", 1, *cases)
    assert ran.status == status, ran.out
    assert all("/uniforms/" in each for each in ran.failed_ids)


@pytest.mark.parametrize("op", ["filter", "sample"])
def test_the_reference_takes_settings_by_row(op):
    lc.check(getattr(lc, op), per_row=True, require="per_row", dtype="float32", select=["*/per-row/*", "*/greedy/*"])  # fmt: skip


def test_shipped_faults_have_these_right_values():
    assert lc.filter([1, 5.368709e8, *[1] * 127], top_p=0.999)[1] == 1
    assert lc.sample([1, 2], temperature=0).tolist() == [1]
    assert lc.sample([-np.inf, 0], uniforms=[0], masked=True).tolist() == [1]
    mixed = lc.filter([[0, -np.inf], [0, 1]], temperature=[0, 1], masked=True)
    assert mixed == pytest.approx(np.array([[1, 0], [0.268941, 0.731059]]), abs=1e-6)
    windowed = lc.filter([2, 2], history=[0, 1], penalty_window=1, repetition_penalty=2)
    assert windowed == pytest.approx([0.731059, 0.268941], abs=1e-6)


def test_assert_conforms_takes_the_chain_by_row():
    z = np.random.default_rng(0).normal(0, 2, (3, 40)).astype(np.float32)
    chain = {
        "temperature": np.array([0, 0.7, 1.5]),
        "top_p": [1, 0.9, 0.5],
        "presence_penalty": 0.5,
    }
    chain |= {"history": [[1, 2], [], [int(z[2].argmax())]], "logit_bias": [None, {3: 4}, {}]}
    p = lc.filter(z, **chain)
    assert_conforms("filter", z, p, **chain)
    with np.errstate(divide="ignore"):
        assert_conforms("filter", z, np.log(p.astype(float)), returns="logits", **chain)
    assert_conforms("sample", z, lc.sample(z, 500, seed=0, **chain), **chain)
    assert_conforms("sample", z, lc.sample(z, seed=0, **chain)[:, 0], **chain)
    for change in ({"temperature": 0.7}, {"logit_bias": None}, {"presence_penalty": 0.501}):
        with pytest.raises(AssertionError):
            assert_conforms("filter", z, p, **chain | change)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"repetition_penalty": 2}, "needs a history"),
        ({"top_k": 1.5}, "top_k must be an integer"),
        ({"top_p": [0.5, 0.5, 0.5]}, "given for 3 rows, and there are 2"),
        ({"logit_bias": {"cat": 1}}, "a dict from index to value"),
        ({"history": [5], "presence_penalty": 1}, "history"),
        ({"temperature": -1}, "temperature"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        assert_conforms("filter", np.zeros((2, 2)), np.full((2, 2), 0.5), **settings)


def test_own_logits_take_the_chain(here):
    z = np.random.default_rng(0).normal(0, 3, (3, 5000)).astype(np.float32)
    np.save("z.npy", z)
    here("seen.json", json.dumps([[int(row.argmax())] * n for n, row in enumerate(z)]))
    chain = "--top-p", 0.9, "--logit-bias", "3:5,4:-inf", "--history", "seen.json", "--frequency-penalty", 1  # fmt: skip
    ran = reported("run", "python", "--logits", "z.npy", *chain, "--order", "sglang")
    assert {op: each["passed"] for op, each in ran.port["operations"].items()} == {"filter": 3, "sample": 3}  # fmt: skip
    here("kernel.py", "import logitcheck\ndef filter(x, top_p): return logitcheck.filter(x, top_p=top_p * 0.99)")  # fmt: skip
    ran = reported("run", "--call", "kernel.py:filter", "--logits", "z.npy", "--top-p", 0.9)
    assert ran.port["failed"] == 3
    assert logitcheck(*ran.port["failures"][0]["replay"].replace("'", "").split()[1:]).status == 1
    assert logitcheck("run", "--call", "kernel.py:filter", "--logits", "z.npy").status == 2
    assert logitcheck("run", "--call", "kernel.py:filter", "--logits", "z.npy", *chain).status == 2


def test_a_vector_can_be_added_for_any_cut(here):
    np.save("z.npy", np.random.default_rng(0).normal(0, 1, 20_000))
    for words in (
        ("z.npy", "--op", "filter", "--dtype", "float32", "--top-p", 0.9),
        ("1", "1", "1", "--op", "sample", "--top-k", 2),
        ("1", "2", "--op", "sample", "--temperature", 0, "--history", "1", "--presence-penalty", 2),
    ):
        assert logitcheck("vectors", "add", "mine.json", *words).status == 0
    assert reported("run", "python", "--vectors", "mine.json").port["passed"] == 3
