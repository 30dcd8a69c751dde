"""`make tolerances`: `assert_conforms` beside `torch.testing.assert_close`. Prints Markdown.

Exits 1 if `assert_conforms` refuses sound code.
"""

import sys
from bisect import bisect_left
from functools import partial
from itertools import product

import jax
import numpy as np
import onnx_runtime
import scipy.special
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from zoo import kernels

from logitcheck import assert_conforms
from logitcheck.model.operations import BASIC_OPS
from logitcheck.model.precision import DTYPES

MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
TEXT = "The weather in Paris tomorrow will be sunny.\ndef add(a, b):\n    return a + b\n1, 2, 3, 4,"
ROWS, VOCABULARY = 4, 128_256
SIZES = [2 ** (step / 2) for step in range(-110, -1)]  # of the planted errors that are tried


def real(name):
    ids = AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)(ids).logits[0]
    return logits[np.linspace(1, len(logits) - 1, ROWS).astype(int)].double().numpy()


def sound_answers(op, rows, targets):
    found = {name: kernels.answers(each, op, rows, targets) for name, each in kernels.SOUND.items()}
    wide = rows.astype(np.float32) if rows.itemsize < 4 else rows
    if op == "cross_entropy":
        loss = torch.nn.functional.cross_entropy(torch.tensor(wide), torch.tensor(targets), reduction="none")  # fmt: skip
        found["PyTorch"] = loss.numpy()
    elif op != "entropy":
        found["PyTorch"] = getattr(torch, op)(torch.tensor(wide), -1).numpy()
        libraries = {"JAX": jax.nn, "SciPy": scipy.special, "ONNX Runtime": onnx_runtime}
        found |= {name: getattr(each, op)(wide, axis=-1) for name, each in libraries.items()}
    return {name: np.asarray(got).astype(rows.dtype) for name, got in found.items()}


def exact(op, rows, targets):
    return kernels.answers(kernels.SOUND["pairwise"], op, rows.astype(np.longdouble), targets)


def ours(op, rows, targets, got):
    assert_conforms(op, rows, got, **{"target": targets} if op == "cross_entropy" else {})


def theirs(true, got):
    """With its default tolerances for the dtype."""
    got, expected = (torch.tensor(x.astype(float)).to(getattr(torch, got.dtype.name)) for x in (got, true))  # fmt: skip
    torch.testing.assert_close(got, expected)


def refuses(check, got):
    try:
        check(got)
    except AssertionError:
        return True
    return False


def smallest_caught(check, plant):
    at = bisect_left(SIZES, True, key=lambda size: refuses(check, plant(size)))
    return SIZES[at] if at < len(SIZES) else np.inf


def compare(op, rows):
    """For each check, the smallest error that it catches and the sound code that it refuses."""
    targets = np.argsort(rows.astype(float), axis=1)[:, -2]
    true, sound = exact(op, rows, targets), sound_answers(op, rows, targets)

    def plant(size):  # as a total that is off by this share would
        return (
            (true * (1 + size) if op == "softmax" else true + size).astype(float).astype(rows.dtype)
        )

    return [
        (smallest_caught(check, plant), [name for name in sound if refuses(check, sound[name])])
        for check in (partial(ours, op, rows, targets), partial(theirs, true))
    ], len(sound)


def cells(found, count):
    sizes = [f"{size:.1e}" if size < np.inf else "none" for size, _ in found]
    best = int(found[1][0] < found[0][0])
    sizes[best] = f"**{sizes[best]}**" if found[0][0] != found[1][0] else sizes[best]
    libraries = [[n for n in names if n not in kernels.SOUND] for _, names in found]
    return sizes + [
        f"{len(names)} of {count}" + (f", with {', '.join(own)}" if own else "")
        if names
        else "none"
        for (_, names), own in zip(found, libraries, strict=True)
    ]


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    np.seterr(all="ignore")
    sets = {name.split("/")[1]: real(name) for name in MODELS} | kernels.synthetic(VOCABULARY, ROWS)
    sets["N(0, 9), 10 logits"] = kernels.synthetic(10, ROWS)["N(0, 9)"]
    shown, refused = (
        [("softmax", "float32"), ("cross_entropy", "float32"), ("softmax", "bfloat16")],
        0,
    )
    for op, dtype in shown:
        print(f"\n### `{op}` in {dtype}\n")
        print(
            "| rows | ours catches | `assert_close` catches | ours refuses | `assert_close` refuses |"
        )
        print("|---" * 5 + "|")
        for name, rows in sets.items():
            found, count = compare(op, rows.astype(DTYPES[dtype].numpy))
            refused += len(found[0][1])
            print(f"| {' | '.join([name, *cells(found, count)])} |", flush=True)
    tried = 0
    for op, dtype, (name, rows) in product(BASIC_OPS, DTYPES, sets.items()):
        rows = rows[:2].astype(DTYPES[dtype].numpy)
        targets = rows.astype(float).argmax(axis=1)
        for kernel, got in sound_answers(op, rows, targets).items():
            tried += 1
            if refuses(partial(ours, op, rows, targets), got):
                refused += 1
                print(f"refused: {kernel}, {op}, {dtype}, {name}", flush=True)
    print(f"\nOver every operation and dtype, ours refuses {refused} of {tried:,} sound results.")
    sys.exit(refused > 0)
