"""Plant each cause, alone and in pairs, and ask `diagnose` for it."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
from running import reported

from logitcheck.model.operations import ENGINE_ORDERS

BASE = {"temperature": 1.3, "top_k": 40, "top_p": 0.9, "min_p": 0.01}
PLANTS = {
    "logits": {},
    "logit_scale": {},
    "temperature": {"temperature": 1.7},
    "top_k": {"top_k": 8},
    "top_p": {"top_p": 0.6},
    "min_p": {"min_p": 0.3},
    "order": {"order": ENGINE_ORDERS["llama.cpp"]},
}
PLANTED = [causes for count in (0, 1, 2) for causes in combinations(PLANTS, count)]


def diagnosed(before, after):
    for name, capture in {"before.json": before, "after.json": after}.items():
        Path(name).write_text(capture if isinstance(capture, str) else json.dumps(capture))
    return reported("diagnose", "before.json", "after.json")


def found(logits, causes):
    """The constant that is always added must never count."""
    changed = logits * np.float32(0.75 if "logit_scale" in causes else 1) + np.float32(3.3)
    if "logits" in causes:
        changed += np.random.default_rng(0).normal(0, 0.15, logits.shape).astype(np.float32)
    np.save("before.npy", logits)
    np.save("after.npy", changed)
    settings = {name: value for cause in causes for name, value in PLANTS[cause].items()}
    ran = diagnosed(BASE | {"logits": "before.npy"}, BASE | settings | {"logits": "after.npy"})
    assert ran.status == 0
    return set(ran.report["causes"])
