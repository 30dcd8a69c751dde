"""`diagnose` on what servers return."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab import servers
from lab.servers import entries
from running import reported

from logitcheck import log_softmax
from logitcheck.lab.engines import ENGINES
from logitcheck.lab.heads import Head, distance
from logitcheck.lab.responses import Position
from logitcheck.lab.settings import Settings
from logitcheck.model.operations import STEPS

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(0, 3, (3, 2000))
ROWS[:, 0] = ROWS.max(axis=1) + 0.5
OTHER_MODEL = ROWS + RANDOM.normal(0, 0.3, ROWS.shape)
PLAIN, LLAMA = Settings(), ENGINES["llama.cpp"]
RAW = entries(ROWS, PLAIN)


def diagnosed(before, after, *requests):
    names = ("before.json", "after.json", "--before-request", "--after-request")
    words = []
    for name, content in zip(names, (before, after, *requests), strict=False):
        Path(file := name.lstrip("-")).write_text(
            content if isinstance(content, str) else json.dumps(content)
        )
        words += [name, file] if name != file else [name]
    return reported("diagnose", *words)


SETTINGS = st.builds(
    Settings,
    temperature=st.sampled_from([0, 0.3, 0.8, 1, 1, 1.5, 4]),
    top_k=st.sampled_from([0, 0, 1, 3, 12, 60]),
    top_p=st.sampled_from([1, 1, 0.3, 0.8, 0.97]),
    min_p=st.sampled_from([0, 0, 0.001, 0.05, 0.4]),
    order=st.permutations(STEPS).map(tuple),
)


@settings(max_examples=600)
@given(
    SETTINGS,
    SETTINGS,
    st.integers(0, 10**6),
    st.sampled_from([1, 5, 20, 300]),
    st.sampled_from([1, 0.7]),
)
def test_each_range_holds_the_true_distance(first, second, seed, top, given_at):
    random = np.random.default_rng(seed)
    old = random.normal(0, random.choice([0.1, 2, 6]), 300)
    new = old + random.normal(0, random.choice([0, 0.05, 3]), 300)
    true, seen = [], []
    for row, own in ((old, first), (new, second)):
        logs, chosen = log_softmax(row, temperature=given_at), int(random.integers(300))
        listed = {(b"%d" % i, 0): logs[i] for i in [*np.argsort(-row)[:top], chosen]}
        seen.append(Head(Position((b"%d" % chosen, 0), listed, {}), given_at).after(own))
        true.append(own.distribution(row).p)
    least, most = distance(*seen)
    is_rounding = any(
        0 < 1 - np.sort(np.exp(log_softmax(z, temperature=given_at)))[-top:].sum() < 1e-5
        for z in (old, new)
    )
    assert is_rounding or least - 1e-9 <= np.abs(true[0] - true[1]).sum() / 2 <= most + 1e-9
    assert top < 300 or most - least < 1e-9


@pytest.mark.parametrize(
    "server",
    [servers.chat, servers.completions, servers.events, servers.ollama, servers.ollama_stream],
)
def test_each_api_is_read(here, server):
    request = {"temperature": 0.7}
    assert diagnosed(server(RAW), server(RAW), request).report["causes"] == []
    ran = diagnosed(server(RAW), server(entries(OTHER_MODEL, PLAIN)), request)
    assert (ran.report["causes"], "Compared 3 positions" in ran.out) == (["logits"], True)
    assert (
        diagnosed(servers.chat(RAW), server(RAW), request | {"engine": "vllm"}).report["causes"]
        == []
    )


CHANGES = {
    "temperature": {"temperature": 1.2},
    "top_k": {"top_k": 3},
    "top_p": {"top_p": 0.5},
    "min_p": {"min_p": 0.3},
    "logit_bias": {"logit_bias": ((0, -2.0),)},
    "repetition_penalty": {"repetition_penalty": 1.1},
    "presence_penalty": {"presence_penalty": 1.0},
    "logits": {},
}


@pytest.mark.parametrize("stage", ["raw", "sampled"])
@pytest.mark.parametrize("with_model", [False, True])
@pytest.mark.parametrize("cause", CHANGES)
def test_a_planted_cause_is_named_before_and_after_the_sampler(here, cause, with_model, stage):
    base = replace(LLAMA, min_p=0.005)
    new, rows = (
        replace(base, **CHANGES[cause]),
        OTHER_MODEL if with_model or cause == "logits" else ROWS,
    )
    sides = [
        servers.llama_server(entries(z, s, stage=stage, history=[0]), s)
        for z, s in ((ROWS, base), (rows, new))
    ]
    ran = diagnosed(*sides)
    assert set(ran.report["causes"]) == {cause, *["logits"] * with_model}
    assert ("after the sampler" in ran.out, "dry" in ran.out, ran.report["assumed"]) == (
        stage == "sampled",
        False,
        [],
    )
    pairs = zip(ROWS, rows, strict=True)
    true = np.mean(
        [
            np.abs(base.distribution(a).p - new.distribution(new.adjusted(b, [0])).p).sum() / 2
            for a, b in pairs
        ]
    )
    assert (
        ran.report["overall"]["distance"] - 1e-5 <= true <= ran.report["overall"]["at_most"] + 1e-5
    )


def test_only_positions_with_the_same_earlier_tokens_are_compared(here):
    elsewhere = np.array([*ROWS[:2], ROWS[2, ::-1]])
    second = int(np.argsort(-ROWS[1])[1])
    ran = diagnosed(
        servers.chat(RAW), servers.chat(entries(elsewhere, PLAIN, tokens=[0, second, 0]))
    )
    assert (ran.report["causes"], ran.report["parting"]["position"]) == ([], 1)
    assert f"BEFORE has ' t0', 0.5 nats above ' t{second}'" in ran.out
    assert "only sampling" in ran.out


def test_a_greedy_flip_on_a_near_tie_is_no_changed_model(here):
    old, new = ROWS.copy(), ROWS.copy()
    old[1, 1], new[1, 1] = old[1, 0] - 1e-4, old[1, 0] + 1e-4
    sides = entries(old, PLAIN), entries(new, PLAIN, tokens=[0, 1, 0])
    ran = diagnosed(*map(servers.chat, sides), {"temperature": 0})
    assert ran.report["causes"] == []
    assert ran.report["parting"]["after_margin"] == pytest.approx(1e-4, rel=0.01)
    assert ran.report["summary"].startswith("The model did not change: a near tie at position 1")


@pytest.mark.parametrize("choice", [{"matched_stop": None}, {"stop_reason": None}, {}])
def test_numbers_that_come_after_the_temperature_are_no_changed_model(here, choice):
    sides = [
        servers.chat(entries(ROWS, Settings(t), stage="tempered"), **choice) for t in (0.7, 1.3)
    ]
    ran = diagnosed(*sides, {"temperature": 0.7}, {"temperature": 1.3})
    assert (ran.report["causes"], "after the penalties and the temperature" in ran.out) == (
        ["temperature"],
        True,
    )
    assert diagnosed(*sides).report["causes"] == ["logit_scale"]


@pytest.mark.parametrize(
    ("before", "after", "causes", "words"),
    [
        ({}, {"frequency_penalty": 0.5}, ["frequency_penalty"], "by an unknown amount"),
        ({"options": {"repeat_penalty": 1.1}}, {}, ["repetition_penalty"], "1.1 to off"),
        (
            {"repeat_penalty": 1.1},
            {"repeat_penalty": 1.1, "repeat_last_n": 8},
            ["repetition_penalty"],
            "over 8 tokens",
        ),
        (
            {"logit_bias": {"7": -100}},
            {"logit_bias": {"7": -100.0, "8": 0}},
            [],
            "They do not show logit_bias",
        ),
        (
            {"temperature": 0.7},
            {"temperature": 0.70001, "stream": True, "max_tokens": 5},
            [],
            "only sampling",
        ),
        ({"temperature": 0}, {"temperature": 0, "top_k": 5}, [], "noise"),
        (
            {"top_k": 5},
            {"top_k": 5, "presence_penalty": 0},
            [],
            "default temperature 0.8, top_p 0.9",
        ),
        ({"prompt": "." * 99 + "a"}, {"prompt": "." * 99 + "b"}, [], '..a" → …..'),
        ({"messages": ["a"]}, {"messages": ["b"]}, [], "this differs and could: messages"),
    ],
)
def test_requests(here, before, after, causes, words):
    ran = diagnosed(servers.ollama(RAW), servers.ollama(RAW), before, after)
    assert (ran.report["causes"], words in ran.out) == (causes, True), ran.out
    assert "min_p" not in ran.out


def jittered(size):
    return ROWS + np.random.default_rng(1).uniform(-size, size, ROWS.shape)


def overall(ran):
    return ran.report["overall"]["distance"], ran.report["overall"]["at_most"]


@pytest.mark.parametrize("stage", ["raw", "sampled"])
@pytest.mark.parametrize(
    ("size", "causes", "words"),
    [
        (0.01, [], "which rounding can do. The prompt cache held 0 tokens for BEFORE and 36"),
        (0.1, ["logits"], "which rounding to bfloat16 can do"),
        (0.5, ["logits"], "the logits changed.\nNext, check the model version"),
    ],
)
def test_rounding_is_told_from_a_changed_model(here, stage, size, causes, words):
    sides = [
        servers.llama_server(entries(rows, LLAMA, stage=stage), LLAMA) | {"timings": {"cache_n": n}}
        for rows, n in ((ROWS, 0), (jittered(size), 36))
    ]
    ran = diagnosed(*sides)
    assert (ran.report["causes"], words in ran.out) == (causes, True), ran.out


def test_rounding_beside_a_penalty_or_a_temperature_is_no_cause(here):
    new = replace(LLAMA, presence_penalty=1.0)
    sides = [
        servers.llama_server(entries(rows, own, stage="sampled", history=[0]), own)
        for rows, own in ((ROWS, LLAMA), (jittered(0.005), new))
    ]
    assert diagnosed(*sides).report["causes"] == ["presence_penalty"]
    sides = [
        servers.chat(entries(rows, Settings(t), stage="tempered"))
        for rows, t in ((ROWS, 0.7), (jittered(0.01), 1.3))
    ]
    ran = diagnosed(*sides, {"temperature": 0.7}, {"temperature": 1.3})
    assert ran.report["causes"] == ["temperature"]


def test_a_greedy_flip_of_one_bfloat16_step_is_a_near_tie(here):
    old, new = ROWS.copy(), ROWS.copy()
    old[0, 1], new[0, 1] = old[0, 0] - 0.0625, old[0, 0] + 0.0625
    sides = entries(old, PLAIN), entries(new, PLAIN, tokens=[1, 0, 0])
    ran = diagnosed(*map(servers.chat, sides), {"temperature": 0})
    assert "A near tie at position 0" in ran.report["summary"]
    assert ran.report["next"].startswith("Next, check the prompt cache, the batch size")


@pytest.mark.parametrize("own_id", [129, 7])  # listed, and not
def test_a_character_of_several_tokens_follows_other_text(here, own_id):
    tops = [
        {"id": byte, "token": "", "bytes": [byte], "logprob": log}
        for byte, log in ((129, -0.2), (142, -2))
    ]
    merged = {"id": own_id, "token": "ぁ", "bytes": list("ぁ".encode()), "logprob": -9}
    found = [RAW[0], merged | {"top_logprobs": tops}, RAW[2]]
    ran = diagnosed(servers.llama_server(found, LLAMA), servers.llama_server(RAW, LLAMA))
    assert (ran.report["causes"], ran.report["parting"]["before"]) == ([], "ぁ")
    assert "Compared 1 position" in ran.out
    assert "Compared 3 positions" in diagnosed(*[servers.llama_server(found, LLAMA)] * 2).out


@pytest.mark.parametrize("text", ["\ufffd", ""])
@pytest.mark.parametrize("merged", [(0, 1, 2), (1, 2), (4, 6)])
@pytest.mark.parametrize("far", [0, 20000])
@pytest.mark.parametrize("change", [{"temperature": 1.4}, {"top_k": 3}, {"temperature": 0}])
def test_candidates_that_share_a_key(here, text, merged, far, change):
    row = -0.4 * np.arange(30) - far * (np.arange(30) > 9)
    (entry,) = entries([row], PLAIN)
    for index in merged:
        entry["top_logprobs"][index]["token"] = text
    response = servers.completions([entry | entry["top_logprobs"][0]])
    ran = diagnosed(response, response, {}, change)
    true = np.abs(PLAIN.distribution(row).p - Settings(**change).distribution(row).p).sum() / 2
    assert ran.report["causes"] == list(change)
    assert overall(ran)[0] - 1e-6 <= true <= overall(ran)[1] + 1e-6
    assert overall(ran)[0] > 0 or merged != (4, 6) or "temperature" in change


def test_mass_that_a_whole_list_lacks_is_not_shared_out(here):
    tops = [{"token": t, "logprob": log} for t, log in (("a", -1), ("b", -2), ("c", -9999))]
    response = servers.chat([tops[0] | {"top_logprobs": tops}])
    assert overall(diagnosed(response, response, {}, {"temperature": 0})) == (0, 1)


@pytest.mark.parametrize(
    ("choice", "causes", "words"),
    [({}, ["temperature"], "greedy to 1"), ({"stop_reason": None}, [], "vllm ignores do_sample")],
)
def test_only_transformers_reads_do_sample(here, choice, causes, words):
    config, response = {"transformers_version": "4.42"}, servers.chat(RAW, **choice)
    ran = diagnosed(response, response, config, config | {"do_sample": True})
    assert (ran.report["causes"], words in ran.out) == (causes, True)


def test_a_scale_is_not_fitted_to_a_few_candidates_by_luck(here):
    def response(*logs):
        tops = [{"token": str(index), "logprob": log} for index, log in enumerate(logs)]
        return servers.chat([tops[0] | {"top_logprobs": tops}])

    ran = diagnosed(response(-1.46, -2.26, -2.78, -2.81), response(-1.62, -2.21, -2.58, -2.59))
    assert ran.report["causes"] == ["logits"]


def test_the_range_of_what_a_scale_leaves(here):
    ran = diagnosed(servers.chat(RAW), servers.chat(entries(1.6 * jittered(0.2), PLAIN)))
    assert ran.report["causes"] == ["logit_scale", "logits"]
    scale, rest = ran.report["changes"]
    old, new = log_softmax(ROWS), log_softmax(1.6 * jittered(0.2) / scale["after"])
    true = np.abs(np.exp(old) - np.exp(new)).sum(axis=1).mean() / 2
    assert 0 < rest["effect"]["distance"] <= true <= rest["effect"]["at_most"]


@pytest.mark.parametrize(
    ("rank", "request_", "is_ruled_out"),
    [
        (15, {"top_k": 2}, True),
        (500, {"top_k": 2}, True),
        (1, {"temperature": 0}, True),
        (1, {"top_k": 2}, False),
        (500, {}, False),
        (15, {"top_k": 2, "presence_penalty": 2}, False),
    ],
)
def test_a_token_that_the_settings_remove(here, rank, request_, is_ruled_out):
    other = entries(ROWS, PLAIN, tokens=[int(np.argsort(-ROWS[0])[rank]), 0, 0])
    ran = diagnosed(servers.chat(RAW), servers.chat(other), request_)
    assert ran.report["parting"]["ruled_out"] == ["AFTER"] * is_ruled_out
    assert ("only sampling" in ran.out, "settings remove" in ran.out) == (
        not is_ruled_out,
        is_ruled_out,
    )


def test_after_the_sampler_only_the_split_is_unknown(here):
    both = LLAMA, replace(LLAMA, temperature=1.3, top_k=3)
    ran = diagnosed(*(servers.llama_server(entries(ROWS, s, stage="sampled"), s) for s in both))
    assert [each["cause"] for each in ran.report["changes"]] == ["temperature", "top_k"]
    assert ran.report["summary"].endswith("to 3. The share of each is unknown.")
    assert "unknown amount" not in ran.out


def test_final_distributions_with_nothing_in_common_are_not_only_sampling(here):
    rows = np.array([[[20.0, 0]], [[0, 20.0]]])
    found = [entries(z, LLAMA, stage="sampled", tokens=[i]) for i, z in enumerate(rows)]
    ran = diagnosed(*(servers.llama_server(each, LLAMA) for each in found))
    assert ran.report["summary"].startswith("The final distributions differ")


def test_an_unmodelled_sampler_leaves_the_total_unknown(here):
    assert overall(diagnosed(*[servers.ollama(RAW)] * 2, {}, {"typical_p": 0.5})) == (0, 1)


@pytest.mark.parametrize(
    ("rows", "extra", "request_", "words"),
    [
        (ROWS, {}, {"seed": 5}, "only sampling: the seed changed"),
        (ROWS, {"system_fingerprint": "b"}, {}, "the server's build or configuration changed"),
        (OTHER_MODEL, {}, {"prompt": "b"}, "Next, check why the prompt changed"),
        (ROWS, {}, {"top_k": 2, "temperature": 1.01}, "to 2. Far less comes from temperature."),
    ],
)
def test_words(here, rows, extra, request_, words):
    after = servers.chat(entries(rows, PLAIN, top=2000)) | extra
    assert words in diagnosed(servers.chat(entries(ROWS, PLAIN, top=2000)), after, {}, request_).out


def test_a_bad_setting_is_blamed_on_its_own_file(here):
    good = servers.llama_server(RAW, LLAMA)
    bad = good | {"generation_settings": {"top_p": 2}}
    assert "before-request: the temp" in diagnosed(servers.chat(RAW), good, {"temperature": -1}).err
    assert "after.json: " in diagnosed(good, bad, {}).err


def test_numbers_written_as_text(here):
    quoted = json.loads(json.dumps(servers.chat(RAW)), parse_int=str, parse_float=str)
    assert diagnosed(servers.chat(RAW), quoted).report["causes"] == []


def test_a_change_of_engine_shows_in_its_defaults(here):
    native, compatible = (
        servers.ollama(RAW),
        servers.chat(RAW) | {"model": "m", "system_fingerprint": "fp_ollama"},
    )
    ran = diagnosed(native, compatible, {}, {})
    assert set(ran.report["causes"]) == {"temperature", "top_p"}
    assert "Assumed for AFTER, ollama-v1's default temperature 1, top_k 40, top_p off." in ran.out


def test_a_capture_beside_a_response(here):
    here(
        "generation_config.json",
        '{"do_sample": true, "temperature": 0.8, "top_k": 40, "top_p": 0.95}',
    )
    capture = {"logits": ROWS.tolist()}
    assert "needs tokens" in diagnosed(capture, servers.chat(RAW)).err
    labelled = capture | {"tokens": [f" t{index}" for index in range(2000)]}
    assert diagnosed(labelled, servers.chat(RAW)).report["causes"] == []
    diagnosed(capture, servers.llama_server(RAW, replace(LLAMA, order=STEPS, min_p=0.3)))
    ran = reported(
        "diagnose", "before.json", "after.json", "--before-request", "generation_config.json"
    )
    assert ran.report["causes"] == ["min_p"]


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (
            {"choices": [{"message": {"content": "hi"}, "logprobs": None}]},
            "has no top log-probabilities",
        ),
        ({"error": {"message": "no such model"}}, "no such model"),
        ({"messages": []}, "is no capture"),
        ("", "is empty"),
        (servers.chat(RAW) | {"generation_settings": {"temp": np.nan}}, "$.temperature"),
        (
            servers.chat([RAW[0] | {"top_logprobs": [{"token": "a", "logprob": "x"}]}]),
            "cannot be read",
        ),
        (
            servers.chat([RAW[0] | {"top_logprobs": [{"token": "a", "logprob": 3}]}]),
            "has the log-probability 3",
        ),
        (
            servers.chat([RAW[0] | {"top_logprobs": [{"token": t, "logprob": 0} for t in "ab"]}]),
            "more than 1",
        ),
    ],
)
def test_what_is_no_usable_response(here, after, reason):
    ran = diagnosed(servers.chat(RAW), after)
    assert (ran.status, reason in ran.err) == (2, True), ran.err
