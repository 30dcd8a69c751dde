"""Real logits, from distilbert/distilgpt2 on the Hugging Face hub."""

import numpy as np
import pytest
import torch
from planting import PLANTED, found
from running import member, reported
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The weather in Paris tomorrow will be", "def add(a, b):\n    return"]


@pytest.fixture(scope="module", params=PROMPTS, ids=["prose", "code"])
def batch(request):
    ids = AutoTokenizer.from_pretrained(MODEL)(request.param, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(MODEL)(ids).logits
    return {"logits": logits[:, :-1].contiguous(), "labels": ids[:, 1:].contiguous()}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sound_ports_pass_and_an_unshifted_one_fails(here, batch, dtype):
    save_file(batch | {"logits": batch["logits"].to(dtype)}, "batch.safetensors")
    own, rows = ("--logits", "batch.safetensors"), batch["labels"].numel()
    assert reported("run", "python", *own, "--temperature", 0.7).port["passed"] == 5 * rows
    assert (
        reported("run", "--call", "torch:softmax", *own).port["passed"] == 2 * rows
    )  # with its gradient
    grade = ("--grade", "stable") if dtype == torch.bfloat16 else ()  # these round on the way
    for function in ("jax.nn:log_softmax", "torch.nn.functional:cross_entropy"):
        assert reported("run", "--call", function, *own, *grade).port["passed"] == 2 * rows
    assert reported("run", *member("no-shift"), *own, "--temperature", 0.25).status == 1


@pytest.mark.parametrize("causes", PLANTED, ids="+".join)
def test_diagnose_names_what_was_planted(here, batch, causes):
    assert found(np.asarray(batch["logits"][0]), causes) == set(causes)
