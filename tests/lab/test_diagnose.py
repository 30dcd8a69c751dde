"""tests/libraries plants the same causes in real distilgpt2 logits."""

import numpy as np
import pytest
from planting import PLANTED, diagnosed, found
from running import logitcheck

Z = {"logits": [2.4, 1.1, 0.2]}
FALLING = {"logits": [4, 3, 2, 1, 0], "temperature": 2, "top_p": 0.85, "min_p": 0.2}


@pytest.mark.parametrize("causes", PLANTED, ids="+".join)
def test_planted_causes_are_named(here, causes):
    logits = np.random.default_rng(1).normal(-60, 2.5, (6, 3000)).astype(np.float32)
    assert found(logits, causes) == set(causes)


@pytest.mark.parametrize(
    ("before", "after", "causes", "words"),
    [
        (Z, Z, [], "only sampling is left: two draws from the same row would differ 43.2%"),
        (Z, {"logits": [102.4, 101.1, 100.2]}, [], "only sampling"),
        (Z, Z | {"temperature": 1.001}, [], "noise"),
        (Z, {"logits": [2.4001, 1.1, 0.2]}, [], "noise"),
        (Z, Z | {"temperature": 2}, ["temperature"], "more varied because temperature went from 1 to 2"),
        (Z | {"temperature": 0}, Z, ["temperature"], "from greedy to 1"),
        (Z | {"temperature": 0}, Z | {"temperature": 0, "top_k": 2}, [], "0% of the time"),
        (Z, {"logits": [1.2, 0.55, 0.1]}, ["logit_scale"], "temperature applied somewhere else"),
        (Z, {"logits": [2.4, 2.1, 0.2]}, ["logits"], "model version, prompt construction, tokenization"),
        (Z, {"logits": [-2.4, -1.1, -0.2]}, ["logits"], "the logits changed"),
        (Z, {"logits": [2.4, "-Infinity", 0.2]}, ["logits"], "less varied"),
        ({"logits": [2, 1, 0, -1e9]}, {"logits": [4, 2, 0, -1e9]}, ["logit_scale"], "multiplied by 2,"),
        (Z, {"logits": [4.8, 2.2, 0.4], "temperature": 2}, ["logit_scale", "temperature"], "cancel"),
        (Z, Z | {"temperature": 1.1, "top_k": 1}, ["top_k", "temperature"], "top_k went from off to 1"),
        (Z | {"top_k": 1, "top_p": 0.1}, Z, ["top_k", "top_p"], "only with the other changes"),
        (FALLING | {"engine": "transformers"}, FALLING | {"engine": "vLLM"}, ["order"], "4 → 3"),
        (Z | {"engine": "ollama"}, Z | {"engine": "Ollama", "options": {"temperature": 0.5}}, ["temperature"], "0.8 to 0.5"),
        (Z | {"engine": "transformers", "do_sample": False}, Z | {"top_k": -1}, ["temperature"], "greedy"),
        ({"logits": [1, 1], "top_k": 1}, {"logits": [1, 1], "top_k": 1, "engine": "vllm"}, ["top_k"], "and ties"),
        (Z | {"tokens": ["a", "\x1b[2J", "c"]}, Z | {"top_k": 1}, ["top_k"], r"1 '\x1b[2J'"),
        (Z, Z | {"top_p": 0}, ["top_p"], "from off to 0"),
        (Z, Z | {"repeat_penalty": 1.3}, ["repetition_penalty"], "by an unknown amount"),
        (Z, Z | {"repetition_penalty": 2, "history": [0, 2], "penalty_window": 1}, ["repetition_penalty"], "0.0071"),
        (Z, Z | {"repeat_penalty": 1.3, "repeat_last_n": 0}, [], "only sampling"),
        (Z, Z | {"presence_penalty": 1, "frequency_penalty": 1, "history": [0, 0]}, ["frequency_penalty", "presence_penalty"], "0.6079"),
        (Z, Z | {"presence_penalty": 1, "history": []}, [], "noise"),
        (Z, Z | {"logit_bias": [[0, False]]}, ["logit_bias"], "0.7229"),
        (Z | {"engine": "transformers", "top_k": None}, Z | {"top_k": 50}, [], "transformers's default top_k 50"),
        (Z | {"transformers_version": "5", "temperature": 0.6}, Z | {"temperature": 0}, [], "0% of the time"),
        (FALLING | {"engine": "ollama"}, FALLING | {"engine": "llama.cpp"}, [], "only sampling"),
        (Z | {"dry_multiplier": 0, "dry_base": 1}, Z | {"dry_base": 2, "top_n_sigma": -1}, [], "only sampling"),
        (Z, Z | {"seed": 1}, [], "only sampling: the seed changed"),
        (Z, Z | {"typical_p": 0.5}, [], "unknown"),
        (Z | {"engine": "vllm", "do_sample": False}, Z, [], "vllm ignores do_sample"),
        (Z | {"mirostat": 1}, Z | {"mirostat": 1.0}, [], "Not modelled: mirostat: the same in both"),
    ],
)  # fmt: skip
def test_causes_and_words(here, before, after, causes, words):
    ran = diagnosed(before, after)
    assert (ran.status, ran.report["causes"]) == (0, causes)
    assert words in ran.out


def test_the_distance_is_total_variation(here):
    (change,) = diagnosed(Z, Z | {"temperature": 2}).report["changes"]
    assert change["effect"]["distance"] == pytest.approx(0.7229 - 0.5391, abs=1e-4)


def test_a_change_in_one_row_of_many_is_not_averaged_away(here):
    rows = [[2, 1, 0]] * 2000
    assert diagnosed({"logits": rows}, {"logits": [*rows[1:], [2, 0, 1]]}).report["causes"] == [
        "logits"
    ]


def test_another_models_logits_are_not_a_scale(here):
    old, other = np.random.default_rng(0).normal(0, 3, (2, 5000))
    ran = diagnosed({"logits": old.tolist()}, {"logits": (0.9 * old + 0.44 * other).tolist()})
    assert ran.report["causes"] == ["logits"]


@pytest.mark.parametrize(
    "extra", [{"typical_p": 0.2}, {"temprature": 2}, {"options": {"mirostat": 1}}]
)
def test_an_unmodelled_difference_is_never_only_sampling(here, extra):
    ran = diagnosed(Z, Z | extra)
    name = next(iter(extra.get("options", extra)))
    assert (ran.status, ran.report["unmodelled"]) == (0, [{"name": name, "differs": True}])
    assert name in ran.report["summary"]
    assert "only sampling" not in ran.out


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ({"logits": [1, 2]}, "the vocabulary changed"),
        ({"logits": [[1, 2, 3]] * 2}, "has 1 rows and after.json has 2"),
        ({"logits": [1, "NaN", 3]}, "row 0 holds NaN"),
        ({"logits": ["-inf"] * 3}, "wholly masked"),
        ({"logits": "missing.npy"}, "missing.npy"),
        (Z | {"tokens": ["a", "x", "c"]}, "token 1 is 'b'"),
        (Z | {"tokens": ["a"]}, "tokens names 1"),
        (Z | {"temperature": -1}, "$.temperature"),
        (Z | {"top_p": 1.5}, "$.top_p"),
        (Z | {"history": [3]}, "outside the row"),
        (Z | {"logit_bias": {"1": "much"}}, "a number for each token"),
        (Z | {"order": ["top_k"]}, "order must hold"),
        (Z | {"engine": "tgi"}, "is not one of"),
        (Z | {"top_k": 1, "options": {"top_k": 2}}, "one value under options"),
        ({"temperature": 1}, "is no capture"),
        ("{", "is not JSON"),
    ],
)
def test_captures_that_cannot_be_compared(here, after, reason):
    ran = diagnosed(Z | {"tokens": ["a", "b", "c"]}, after)
    assert ran.status == 2
    assert reason in ran.err


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("z.csv", "0,2.5,1.25\n1,0.5,-1.5\n2,0.5,0.25\n", ("--columns", "2:")),
        ("z.json", '{"p": [[1, 0, 0]], "z": [[2.5, 1.25]]}', ("--key", "z")),
    ],
)
def test_the_option_that_a_refusal_names_is_taken_wherever_a_file_is(here, name, content, option):
    here(name, content)
    here("c.json", f'{{"logits": "{name}"}}')
    for command, words in [
        (("diagnose", "c.json", "c.json"), "of 2 logits"),
        (("explain", name, "--row", 0), "0.7773"),
        (("vectors", "add", "v.json", name, "--row", 0), "a row of 2 logits"),
    ]:
        refused, ran = logitcheck(*command), logitcheck(*command, *option)
        assert (refused.status, ran.status) == (2, 0)
        assert option[0] in refused.err
        assert words in ran.out + ran.err
