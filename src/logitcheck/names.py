"""The spec's fixed names. This module imports nothing, so `--help` can list them."""

from typing import Literal, get_args

Op = Literal["softmax", "log_softmax", "logsumexp", "cross_entropy", "entropy", "filter", "sample"]
DtypeName = Literal["float64", "float32", "float16", "bfloat16"]
Feature = Literal["temperature", "validation", "masks", "axis", "base64"]
Grade = Literal["stable", "strict"]

OPS: tuple[Op, ...] = get_args(Op)
DTYPE_NAMES: tuple[DtypeName, ...] = get_args(DtypeName)
FEATURES: tuple[Feature, ...] = get_args(Feature)
GRADES: tuple[Grade, ...] = get_args(Grade)

SCALAR_OPS = ("logsumexp", "cross_entropy", "entropy")
FILTER_OPS = ("filter", "sample")
STEPS: tuple[str, ...] = ("temperature", "top_k", "top_p", "min_p")
ENGINE_ORDERS = {
    "transformers": STEPS,
    "vllm": ("temperature", "min_p", "top_k", "top_p"),
    "llama.cpp": ("top_k", "top_p", "min_p", "temperature"),
    "ollama": ("top_k", "temperature", "top_p", "min_p"),
}
BUNDLED_PORTS = ("python", "typescript", "go", "cpp")

# Sixteen times the largest vocabularies. The screen's error bound assumes it.
MAX_ROW = 2**22
