"""top_k, top_p, min_p, their order and their ties."""

from itertools import permutations
from math import inf
from typing import Any

from logitcheck.model.operations import ENGINE_ORDERS, STEPS
from logitcheck.model.precision import Dtype

from .family import Row, Rows, family, is_wide, label, long_row, scattered

FILTER: tuple[str, ...] = ("filter",)
BOTH = ("filter", "sample")
# By the names in their ids, which users' known failures hold.
ORDERS = {name: ENGINE_ORDERS[name] for name in ("transformers", "vllm", "llama.cpp")}
ORDERS["ollama"] = ENGINE_ORDERS["ollama-mlx"]

# Unsorted, with probabilities 0.0861, 0.6364, 0.0117, 0.2341 and 0.0317.
MIXED = [1, 3, -1, 2, 0]
_SECOND_MASS = 0.8705303038115674  # of the two most probable
_SECOND_WEIGHT = 0.36787944117144233
_FALLING = [4, 3, 2, 1, 0]
# For each, the order of two steps decides what is kept.
PAIRS: dict[str, dict[str, Any]] = {
    "cold-top-p": {"logits": [3, 2, 1], "temperature": 0.5, "top_p": 0.8},
    "hot-top-p": {"logits": MIXED, "temperature": 4, "top_p": 0.8},
    "hot-min-p": {"logits": MIXED, "temperature": 2, "min_p": 0.3},
    "top-k-top-p": {"logits": MIXED, "top_k": 2, "top_p": 0.685},
    "top-p-min-p": {"logits": MIXED, "top_p": 0.685, "min_p": 0.2},
    "top-k-min-p": {"logits": MIXED, "temperature": 2, "top_k": 3, "min_p": 0.01},
    "4-3-2-1-0": {"logits": _FALLING, "temperature": 2, "top_p": 0.85, "min_p": 0.2},
}


def _margins(dtype: Dtype) -> list[float]:
    """Distances from a threshold that are small, yet clearly more than rounding."""
    return [1e-3, 128 * dtype.out] if is_wide(dtype) else []


@family("FIL-6", "A setting that is off removed something, or nothing survived.", FILTER)
def off(op: str, dtype: Dtype) -> Rows:
    yield Row("top-k-0", [1, 2, 3], top_k=0)
    yield Row("top-p-1", [0, -9, -45, -80], top_p=1)
    yield Row("min-p-0", [0, -9, -45, -80], min_p=0)
    yield Row("all-given", MIXED, top_k=0, top_p=1, min_p=0, order=STEPS)
    yield Row("none-given", long_row(300, -4, (7, 0), (slice(100, 160), -1)))
    yield Row("top-p-1-before-heat", [0, -800], top_p=1, temperature=400, order=STEPS[::-1])
    for top_p in (1e-8, 1e-60):
        yield Row(f"top-p-{label(top_p)}", [3, 2, 1], top_p=top_p)
    yield Row("everything-tight", MIXED, top_k=1, top_p=1e-3, min_p=1)
    yield Row("one-logit", [2], top_k=3, top_p=0.5, min_p=0.5)


@family("FIL-2", "top_k keeps the wrong number or the wrong candidates.", FILTER)
def top_k(op: str, dtype: Dtype) -> Rows:
    for k in (1, 2, 3, 4, 5, 6, 2**16 + 1, 2**31 - 1, 2**32 + 1):
        yield Row(f"{k}-of-5", MIXED, top_k=k)
    yield Row("negative-logits", [-12, -10, -14, -11], top_k=2)
    yield Row("largest-in-size", [-9, 1, 2, 0], top_k=2)
    yield Row("large-logits", [1000, 1008, 992, 1004], top_k=2)
    yield Row("very-negative", [-4e4, -2e4, -3e4, -2e4], top_k=2)
    yield Row("more-than-unmasked", [-inf, 1, -inf, 2], top_k=3, masked=True)
    yield Row("among-masks", [-inf, 1, 0, -inf, 2], top_k=2, masked=True)
    yield Row("before-heat", [0, -2000, -1000], top_k=2, temperature=1000, order=STEPS[::-1])
    if is_wide(dtype):
        yield Row("close-logits", [1, 1 + 256 * dtype.out, 1 - 256 * dtype.out], top_k=1)
        yield Row("17-of-40", scattered(40, -3, 3), top_k=17)
    for n, k in ((300, 129), (5000, 2049), *[(70001, 40), (70001, 66000)] * is_wide(dtype)):
        row = long_row(n, -2, (slice(n - k + 1, None), 1), (3, 0), (5, -1))
        yield Row(f"{k}-of-{n}", row, top_k=k)


@family("FIL-3", "top_p cuts at the wrong candidate.", FILTER)
def top_p(op: str, dtype: Dtype) -> Rows:
    for p in (0.3, 0.75, 0.92, 0.975, 0.995):
        yield Row(f"at-{p}", MIXED, top_p=p)
    for margin in _margins(dtype):
        yield Row(f"short-by-{label(margin)}", MIXED, top_p=_SECOND_MASS + margin)
        yield Row(f"over-by-{label(margin)}", MIXED, top_p=_SECOND_MASS - margin)
    for n, p in ((4, 0.5), (2, 0.5), (8, 0.25), (4, 0.75)):
        yield Row(f"{n}-equal-at-{p}", [0] * n, "FIL-8", top_p=p)
    yield Row("at-the-threshold", MIXED, "FIL-8", top_p=_SECOND_MASS)
    yield Row("large-logits", [1000, 1004, 992], top_p=0.5)
    yield Row("negative-logits", [-1000, -1000, -1008], top_p=0.8)
    yield Row("among-masks", [-inf, 1, 3, -inf, 2], top_p=0.8, masked=True)
    if is_wide(dtype):
        yield Row("nearly-all", [0, -8, -16], top_p=0.9999)
        yield Row("scattered", scattered(40, -3, 3), top_p=0.9)
        yield Row("mass-rounds-short", [0] * 7, top_p=1 - 2**-53)  # sevenths add up to less
        tail = 256 * dtype.out
        depth = -30 if dtype.name == "float64" else -10.4  # each weighs between 1 and 3 tails
        yield Row("just-below-1", [0, depth, depth - 2], top_p=1 - tail)
        # A cap on the sort shows only if the nucleus is larger. float32 cannot place a later cut.
        for n in (1500, 4600, *[70000] * (dtype.name == "float64")):
            yield Row(f"most-of-{n}", long_row(n + 9, -40, (slice(9, None), 0)), top_p=0.9503)
        row = long_row(70001, -30, (70000, 2), (65536, 1), (7, 0))
        yield Row("past-65535", row, top_p=0.8)


@family("FIL-4", "min_p is not measured against the largest probability.", FILTER)
def min_p(op: str, dtype: Dtype) -> Rows:
    yield Row("1-10-9-2", [1, 10, 9, 2], min_p=0.1)
    for p in (0.01, 0.03, 0.1, 0.3, 0.7, 1):
        yield Row(f"at-{p}", MIXED, min_p=p)
    for margin in _margins(dtype):
        yield Row(f"short-by-{label(margin)}", MIXED, min_p=_SECOND_WEIGHT + margin)
        yield Row(f"over-by-{label(margin)}", MIXED, min_p=_SECOND_WEIGHT - margin)
    yield Row("at-the-threshold", MIXED, "FIL-8", min_p=_SECOND_WEIGHT)
    yield Row("one-keeps-every-maximum", [2, 1, 2, 2], min_p=1)
    yield Row("negative-logits", [-12, -10, -14, -11], min_p=0.25)
    yield Row("among-masks", [-inf, 1, 3, 2], min_p=0.25, masked=True)
    yield Row("flat-row", long_row(200, 0, (0, -3), (-1, 0.5)), min_p=0.2)
    if is_wide(dtype):
        yield Row("just-below-1", [0, -64 * dtype.out, -1], min_p=1 - 128 * dtype.out)
        yield Row("most-of-70001", long_row(70001, 0, (3, -3), (-1, 0.5)), min_p=0.2)
        yield Row("tiny", [0, -40, -50], min_p=1e-20)
        yield Row("large-logits", [1000, 1001, 997], min_p=0.1)


@family("FIL-5", "The steps run in another order, or do not renormalise in between.", FILTER)
def order(op: str, dtype: Dtype) -> Rows:
    for name, settings in PAIRS.items():
        yield Row(f"{name}-default", **settings)
        if is_wide(dtype) or name == "4-3-2-1-0":
            for engine, steps in ORDERS.items():
                yield Row(f"{name}-{engine}", order=steps, **settings)
    if is_wide(dtype):
        long = long_row(4200, -40, *zip((4199, 2100, 0, 1030, 64), _FALLING, strict=True))
        for engine, steps in ORDERS.items():
            yield Row(f"4200-{engine}", long, order=steps, temperature=2, top_p=0.85, min_p=0.2)
        everything = {"temperature": 2.5, "top_k": 6, "top_p": 0.87, "min_p": 0.3}
        for steps in permutations(STEPS):
            logits = [0.4, 3, 1.9, -0.2, 2.6, 1.2, 0.9, -1]
            yield Row("-".join(steps), logits, "", order=steps, **everything)


@family("FIL-7", "A tie at the cut keeps too many or too few.", FILTER)
def tied_cut(op: str, dtype: Dtype) -> Rows:
    yield Row("top-k-1-of-equals", [1, 1, 1], top_k=1)
    yield Row("top-k-inside-a-tie", [1, 3, 1, 0, 1], top_k=2)
    yield Row("top-k-at-the-end-of-a-tie", [2, 0, 2, 1], top_k=2)
    yield Row("top-k-after-a-tie", [2, 0, 2, 1], top_k=3)
    yield Row("top-p-inside-a-tie", [0, 1, 0, 0], top_p=0.56)
    yield Row("top-p-of-three-equals", [5, 5, 5], top_p=0.5)
    yield Row("top-k-then-top-p", [1, 1, 1, 1, 0], top_k=2, top_p=0.6)
    yield Row("top-k-of-1000-equals", long_row(1000, 0), top_k=50)
    yield Row("neighbours", [0, dtype.out, -3], "FIL-8", top_k=1)


@family("", "A sort by buckets or a search by pivots loses candidates.", BOTH)
def wide_sort(op: str, dtype: Dtype) -> Rows:
    if not is_wide(dtype):
        return
    for huge in (5.368709e8, 1e30):
        yield Row(
            f"one-of-{label(huge)}", long_row(129, 1, (1, huge)), "FIL-3", top_p=0.999, draws=50
        )
    if op == "sample":
        return
    for far in (1e9, -1e9):
        row = long_row(1500, -1, (slice(300, 500), 0), (700, far), (-1, -3))
        yield Row(f"top-k-with-{label(far)}", row, "FIL-2", top_k=200 + (far > 0))
    for base in (-60, 40):  # past the buckets at each end
        steps = ((slice(100 * at, 100 * at + 60), base + 3 * at % 7 / 8) for at in range(7))
        yield Row(f"top-k-near-{base}", long_row(1100, base - 2, *steps), "FIL-2", top_k=180)


@family("FIL-3 FIL-8", "On a real vocabulary, top_p keeps too much or too little.", BOTH)
def open_cut(op: str, dtype: Dtype) -> Rows:
    """Rounding allows too many kept sets to list."""
    if dtype.name == "float64":
        return
    levels = ((slice(7 * at, None, 3 + 2 * at**3), 0.7 * at) for at in range(1, 9))
    row = long_row(50257, 0, *levels)
    for top_p in (0.75, 0.9) if is_wide(dtype) else (0.75,):
        yield Row(f"50257-at-{top_p}", row, top_p=top_p, draws=500)
