"""Rows for the gradients and for soft labels, which need a second array beside the logits."""

import math
from math import inf, nan
from typing import Any

import numpy as np

from logitcheck.model.arrays import Floats, Values, shorten
from logitcheck.model.operations import BASIC_OPS, GRADIENTS, OPERATIONS, ROW_OPS
from logitcheck.model.precision import Dtype
from logitcheck.model.requests import Request

from .family import Row, Rows, family, is_wide, label, long_row, scattered
from .magnitudes import EXP_EDGES

TRAINING = tuple(op for op in ROW_OPS if op not in BASIC_OPS)
BACKWARD = tuple(GRADIENTS.values())
SOFT = tuple(op for op in ROW_OPS if "probabilities" in OPERATIONS[op].takes)
_SUMMING = ("softmax_backward", "log_softmax_backward", "entropy_backward", "soft_cross_entropy")

# No logit is far from 0, so that every sound formula meets the bound.
TEN = [0.5, 2, -1, 1.25, -0.25, -1.5, 0.75, 0, -0.5, 1.5]
SIX = TEN[:6]
_UPSTREAMS = np.array([1.5, -0.75, 0.25, 2, -1.25, 0.5, -2, 1, 3, -0.5, 0.75])


def dressed(op: str, name: str, logits: Values, clause: str = "", /, **given: Any) -> Row:
    """With a target, probabilities and an upstream that differ by row, wherever none is given.

    A setting named `of_candidates` or `of_rows` is the upstream of an operation with that result.
    """
    layout = {"shape": given["shape"], "axis": given.get("axis", -1)} if "shape" in given else {}
    like = Request.fitted(op, "float64", logits, **layout, reduction=given.get("reduction"))
    per, rows = like.per("upstream"), like.rows() if like.size else np.zeros((1, 0))
    if like.size:
        places = [
            np.flatnonzero(row != -inf) if (row != -inf).any() else np.arange(1) for row in rows
        ]
        targets = [
            each[(2 * at + 1) * len(each) // 5 % len(each)] for at, each in enumerate(places)
        ]
        spread = Request("softmax", "float64", logits, **layout)
        arrays = {"probabilities": _labels(rows, places), "of_candidates": _upstream(rows)}
        usual = {key: shorten(spread.flat(each), logits) for key, each in arrays.items()}
        usual["of_rows"] = np.resize(_UPSTREAMS, like.shape_of("row"))
        given = usual | {"target": np.reshape(targets, like.shape_of("row"))} | given
    upstream = given.get({"candidate": "of_candidates", "row": "of_rows"}.get(per, "of_all"))
    upstream = 1.5 if upstream is None and per != "candidate" else upstream
    masked = bool((rows == -inf).any())
    return Row(name, logits, clause, **{"masked": masked, "upstream": upstream} | given | layout)


def _labels(rows: Floats, places: list[Any]) -> Floats:
    """They sum to exactly 1 in every dtype, and lie on the first, middle and last candidates."""
    labels = np.zeros_like(rows)
    for at, own in enumerate(places):
        shares = np.roll([0.125, 0.625, 0.25], at)
        np.add.at(labels[at], own[[0, len(own) // 2, -1]], shares)
    return labels


def _upstream(rows: Floats) -> Floats:
    """One value for each run of equal logits in a long row, and 0 at a mask (GRAD-9)."""
    flat = rows.ravel()
    steps = np.cumsum(flat != np.roll(flat, 1)) if flat.size > 100 else np.arange(flat.size)
    upstream = _UPSTREAMS[steps % len(_UPSTREAMS)].reshape(rows.shape)
    if rows.shape[1] > 100:  # so that the sum stays in float16's range, and the few large ones show
        upstream[rows < rows.max(axis=1, keepdims=True) - 8] /= 2 ** rows.shape[1].bit_length()
    return np.where(rows == -inf, 0, upstream)


@family("", "Ordinary logits: the formula, a sign or the precision is off.", TRAINING)
def formula(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "2-1-0.1", [2, 1, 0.1])
    yield dressed(op, "one-logit", [3.5])
    yield dressed(op, "tied-maxima", [2, -1, 2, 0.5], target=2)
    yield dressed(op, "three-zeros", [0, 0, 0])
    yield dressed(op, "confident", [0, -6 if dtype.bits < 16 else -12], target=0)
    if is_wide(dtype):
        yield dressed(op, "19-scattered", scattered(19, -6, 6))
    for t in (0.5, 0.7, 3):
        yield dressed(op, f"at-{t}", TEN[:3], "TEMP-1", temperature=t)


@family(
    "ALG-1",
    "The peak is not subtracted, or a small probability is clamped or divided by.",
    TRAINING,
)
def far_logits(op: str, dtype: Dtype) -> Rows:
    overflow, normal, zero = EXP_EDGES[dtype.name]
    yield dressed(op, "1000-and-996", [996, 1000])
    yield dressed(op, "minus-1000", [-1000, -996])
    yield dressed(op, "past-the-edge", [overflow + 1, overflow - 1, 0])
    yield dressed(op, "tied-at-200", [200, 200, 199], "ALG-2")
    if is_wide(dtype):
        offset = 1.37 * 2 ** (dtype.bits - 3)
        yield dressed(op, "shifted", [offset + 2, offset + 1, offset], "ALG-2")
    for gap in (*(18, 40) * is_wide(dtype), normal - 3, zero + 1, 1000):
        yield dressed(op, f"gap-{label(gap)}", [0, -gap], "ALG-3", target=1)
    yield dressed(op, "beside-minus-2e4", [0, -2e4, 1], "ALG-3", probabilities=[0.5, 0, 0.5])


@family(
    "MASK-1", "A mask makes NaN, or gets a gradient.", TRAINING, **dict.fromkeys(BACKWARD, "GRAD-8")
)
def with_masks(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "last", [0, 1, -inf], "GRAD-8 GRAD-9" if op == "log_softmax_backward" else "")
    yield dressed(op, "first-two", [-inf, -inf, 1, 2])
    yield dressed(op, "all-but-one", [0, -inf], "SCE-2" if op in SOFT else "")
    yield dressed(op, "beside-minus-2e4", [-2e4, -inf, -2e4], temperature=0.5)
    yield dressed(op, "first-4096", long_row(4100, -inf, (slice(4096, None), 0), (-1, 1)))
    yield dressed(op, "rows", [1, -inf, 2, -inf, 0, -1], shape=(2, 3))
    if op not in BACKWARD:
        yield dressed(op, "labelled", [0, -inf, 1], probabilities=[0.5, 0.25, 0.25])


def spikes(n: int, *peaks: float) -> Values:
    """A row for each peak, with its mass on both ends and the middle, and a little on the rest."""
    changes: list[tuple[int | slice, float]] = []
    for at, peak in enumerate(peaks):
        heights = np.roll([0, -1, -0.5], at) + peak
        changes.append((slice(at * n, (at + 1) * n), peak - 3 - n.bit_length()))
        changes += zip((at * n, at * n + n // 2, (at + 1) * n - 1), heights.tolist(), strict=True)
    return long_row(n * len(peaks), 0, *changes)


@family("ALG-4", "A sum misses a block or its tail, or a long row forgets its offset.", TRAINING)
def long_rows(op: str, dtype: Dtype) -> Rows:
    lengths = (130, 4100, 33_000 if dtype.name == "float64" else 131_077)
    for n in (1025, *lengths) if is_wide(dtype) else lengths:
        yield dressed(op, f"{n}", spikes(n, 2), target=n - 1)
    n = 128_256 if dtype.name == "float32" else 32_000
    yield dressed(
        op, f"two-rows-of-{n}", spikes(n, 1, 4), "AXIS-1", shape=(2, n), target=(n - 1, 5)
    )
    # A sum in 16 bits stalls or overflows on these, also if it adds whole blocks.
    even = 4096 if is_wide(dtype) or op not in _SUMMING else 65536
    labels, upstream = long_row(even + 4, 1 / even, (slice(4), 0)), long_row(even + 4, 1, (0, 4))
    row = long_row(even + 4, -2, (0, 0))
    yield dressed(
        op, f"even-{even + 4}", row, "ALG-5", probabilities=labels, of_candidates=upstream
    )


@family("AXIS-1", "The axis or a stride is wrong, or rows share a sum or an upstream.", TRAINING)
def arrays(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "2x3", SIX, shape=(2, 3))
    yield dressed(op, "2x3-along-0", SIX, shape=(2, 3), axis=0)
    yield dressed(op, "2x2", TEN[:4], shape=(2, 2))  # a sum over the wrong axis still broadcasts
    yield dressed(op, "2x2x2", TEN[:8], shape=(2, 2, 2))
    for layout in ("transposed", "sliced", "strided"):
        yield dressed(op, layout, SIX, shape=(2, 3), layout=layout)
    if dtype.name == "float32":
        yield dressed(op, "2x2x2-along-1", TEN[:8], shape=(2, 2, 2), axis=1)
        yield dressed(op, "2x1x2x2", TEN[:8], shape=(2, 1, 2, 2))
        yield dressed(op, "rows-far-apart", [1000, 1001, 0, 1], shape=(2, 2))
        yield dressed(op, "broadcast", SIX[:3] * 2, shape=(2, 3), layout="broadcast")
    if dtype.name == "float64":
        return
    many = long_row(2 * 1025, 0, (slice(1, None, 2), 1), (-2, 0.5), (-1, 2))
    same = {
        "of_candidates": long_row(2050, 1, (slice(1, None, 2), -2)),
        "of_rows": long_row(1025, 2, (-1, -1)),
    }
    yield dressed(
        op,
        "1025-rows",
        many,
        shape=(1025, 2),
        target=[0] * 1025,
        probabilities=long_row(2050, 0.5),
        **same,
    )


@family(
    "GRAD-8", "The upstream gradient is ignored, shared by rows, or read as contiguous.", BACKWARD
)
def upstreams(op: str, dtype: Dtype) -> Rows:
    def scaled(name: str, by_row: Any, by_column: Any = 1, layout: str = "", **more: Any) -> Row:
        elements = (np.outer(by_row, np.ones(3)) * by_column).ravel()
        given = {
            "of_rows": by_row,
            "of_candidates": elements,
            "layout": layout and f"upstream-{layout}",
        }
        return dressed(op, name, SIX, shape=(2, 3), **given | more)

    columns = [1, -0.75, 2]
    yield scaled("ones", [1, 1])
    yield scaled("zeros", [0, 0])
    yield scaled("first-row-0", [0, 2], columns)
    yield scaled("first-row-1", [1, -3], columns)
    yield scaled("one-element", [-1, 0.5], [0, 1, 0])
    yield scaled("summing-to-0", [1.5, -1.5], [1, -2, 1])
    large = 2**13 if dtype.name == "float16" else 2**20  # as under loss scaling
    yield scaled("large", [large, -large / 2], columns)
    yield scaled("small", [2**-30, -(2**-28)] if dtype.name != "float16" else [2**-6] * 2, columns)
    if is_wide(dtype):
        yield scaled("near-1", [1 + 2**-12, 1 - 2**-12], columns)
        yield scaled("many-digits", [math.pi, -1 / 3], columns)
    yield scaled("one-value-broadcast", [-2, -2], layout="broadcast")  # as after sum()
    if OPERATIONS[OPERATIONS[op].forward].result == "candidate":
        yield scaled("row-broadcast", [1, 1], columns, "broadcast")
        yield scaled("transposed", [2, -1], columns, "transposed")
    yield scaled("strided", [2, -1], columns, "strided")


@family("GRAD-8", "What the forward pass saved is overwritten by the next one.", BACKWARD)
def interleaved(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "2-1-0.1", [2, 1, 0.1], layout="interleaved")


@family(
    "GRAD-8",
    "The backward pass has another causal mask than the forward one.",
    ["softmax_backward"],
)
def causal_gradient(op: str, dtype: Dtype) -> Rows:
    for n, count in ((5, 3), (70, 64), (70, 65), (300, 129)):
        row = long_row(n, -inf, (slice(count), -6), (0, 0.5), (count - 1, 1))
        upstream = long_row(n, 0, (0, -1), (count - 1, 2))
        yield dressed(op, f"{count}-of-{n}", row, of_candidates=upstream, layout="causal")


@family("", "A label of 0 makes NaN, or the labels are normalised, clipped or averaged.", SOFT)
def soft_labels(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "one-hot", [1, 2, 3], probabilities=[0, 1, 0])
    yield dressed(op, "uniform", [1, 2, 3, -1], probabilities=[0.25] * 4)
    yield dressed(op, "equal", [1, 1], probabilities=[0.5, 0.5])
    yield dressed(op, "nearly-equal", [0.125, 0], probabilities=[0.5, 0.5])
    small = 2 * dtype.out
    yield dressed(op, "small-label", [0, -1000, 1], probabilities=[0.5 - small, small, 0.5])
    if dtype.name != "float16":
        rests = [2.0**-power for power in range(0, 41, 8 if dtype.bits < 16 else 20)]
        labels = [*-np.diff(rests), rests[-1]]  # each is exact, and they sum to 1
        yield dressed(op, "tiny-label", [0] * (len(rests) - 1) + [-(2.0**42)], probabilities=labels)


@family("", "Invalid input is accepted, or a row with no result gets a plausible one.", TRAINING)
def bad_input(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "nan", [0, nan, 1])
    if dtype.name != "float32":
        return
    yield dressed(op, "empty", [])
    yield dressed(op, "temperature-zero", [1, 2], temperature=0)
    yield dressed(op, "infinity", [1, inf])
    yield dressed(op, "minus-infinity", [1, -inf], masked=False)
    yield dressed(op, "all-masked", [-inf, -inf])
    yield dressed(op, "nan-in-the-first-row", [nan, *SIX[1:]], shape=(2, 3))
    yield dressed(op, "first-row-masked", [-inf] * 3 + SIX[3:], shape=(2, 3))
    if "target" in OPERATIONS[op].takes:
        for target in (-1, 3):
            yield dressed(op, f"target-{target}".replace("--", "-minus-"), [1, 2, 3], target=target)
    if op in SOFT:
        for name, bad in {"negative": -0.25, "above-1": 1.25, "nan": nan}.items():
            yield dressed(op, f"probability-{name}", [1, 2], probabilities=[0.5, bad])


@family("", "It is run with its gradient tracked, which often takes other code.", GRADIENTS)
def tracked(op: str, dtype: Dtype) -> Rows:
    """A custom gradient comes with a forward pass of its own. Other ports get plain arrays."""
    yield dressed(op, "2x3", SIX, shape=(2, 3), layout="tracked")
    yield dressed(op, "1000-and-996", [996, 1000], layout="tracked")
    yield dressed(op, "masked", [0, 1, -inf], layout="tracked")
    if dtype.name == "float32":
        yield dressed(op, "4100", spikes(4100, 2), layout="tracked")
