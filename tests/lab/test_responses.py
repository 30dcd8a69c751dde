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
        ({"messages": ["a"]}, {"messages": ["b"]}, [], "this differs and could: messages"),
    ],
)
def test_requests(here, before, after, causes, words):
    ran = diagnosed(servers.ollama(RAW), servers.ollama(RAW), before, after)
    assert (ran.report["causes"], words in ran.out) == (causes, True), ran.out
    assert "min_p" not in ran.out


def test_a_change_of_engine_shows_in_its_defaults(here):
    native, compatible = (
        servers.ollama(RAW),
        servers.chat(RAW) | {"model": "m", "system_fingerprint": "fp_ollama"},
    )
    ran = diagnosed(native, compatible, {}, {})
    assert set(ran.report["causes"]) == {"temperature", "top_p"}
    assert "Assumed for AFTER, ollama-v1's default temperature 1, top_k 40, top_p 1." in ran.out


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
