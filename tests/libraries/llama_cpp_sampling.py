"""llama.cpp's own samplers, chained as llama-server chains them. `make libraries` installs it."""

import ctypes
import sys
from contextlib import contextmanager
from ctypes import POINTER, byref, c_bool, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

import numpy as np

BUILD = 9222  # the declarations below are those of its llama.h
LIBRARY = ctypes.CDLL(next(Path(sys.prefix, "llama/lib").glob("libllama.[sd]*")))
CANDIDATE = np.dtype([("id", "i4"), ("logit", "f4"), ("p", "f4")])


class Candidates(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool))


def call(name, *arguments):
    function = getattr(LIBRARY, f"llama_sampler_{name}")
    function.restype = c_void_p
    return c_void_p(function(*arguments))


@contextmanager
def chain(n, seed, temp, top_k, top_p, min_p, bias, repeat, presence, frequency, history, window):
    biases = np.array(list(bias.items()), [("token", "i4"), ("bias", "f4")])
    one = c_size_t(1)
    steps = [
        call("init_logit_bias", n, len(biases), biases.ctypes.data_as(POINTER(c_int32))),
        call("init_penalties", window, c_float(repeat), c_float(frequency), c_float(presence)),
        call("init_top_k", c_int32(top_k)),
        call("init_top_p", c_float(top_p), one),
        call("init_min_p", c_float(min_p), one),
        call("init_temp_ext", c_float(temp), c_float(0), c_float(1)),
    ]
    for token in history:
        call("accept", steps[1], token)
    yield steps, (draw := call("init_dist", c_uint32(seed % (2**32 - 1))))  # the last is "random"
    for step in (*steps, draw):
        call("free", step)


def applied(steps, logits):
    data = np.zeros(len(logits), CANDIDATE)
    data["id"], data["logit"] = np.arange(len(logits)), logits
    candidates = Candidates(data.ctypes.data, len(data), -1, False)
    for step in steps:
        call("apply", step, byref(candidates))
    return data, candidates


def filter(
    logits: np.ndarray, temp, top_k, top_p, min_p, logit_bias, repeat_penalty,
    presence_penalty, frequency_penalty, history: list, repeat_last_n,
):  # fmt: skip
    _, *settings = locals().values()
    with chain(len(logits), 0, *settings) as (steps, _):
        data, candidates = applied(steps, logits.reshape(len(logits)))
    result, kept = np.full_like(logits, -np.inf), data[: candidates.size]
    result[kept["id"]] = kept["logit"]
    return result


def sample(
    logits: np.ndarray, draws, seed, temp, top_k, top_p, min_p, logit_bias, repeat_penalty,
    presence_penalty, frequency_penalty, history: list, repeat_last_n,
):  # fmt: skip
    _, _, *settings = locals().values()
    with chain(len(logits), *settings) as (steps, draw):
        data, candidates = applied(steps, logits.reshape(len(logits)))
        drawn = []
        for _ in range(draws):
            call("apply", draw, byref(candidates))
            drawn.append(data["id"][candidates.selected])
    return drawn
