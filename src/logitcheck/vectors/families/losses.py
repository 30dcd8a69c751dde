"""The settings of the losses, each by itself and then together, forward and backward."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from math import inf, nan
from typing import Any

from logitcheck.model.operations import OPERATIONS, ROW_OPS
from logitcheck.model.precision import Dtype

from .family import Generator, Row, Rows, cycle, family, is_wide, long_row
from .training import BACKWARD, SOFT, TEN, dressed, spikes

_WEIGHT = [0.5, 2, 1.25, 3, 0.25]
_FIFTEEN = [*TEN, 1, -2, 0.25, 1.75, -0.75]


def _for(setting: str, clause: str, note: str) -> Callable[[Generator], Generator]:
    return family(clause, note, [op for op in ROW_OPS if setting in OPERATIONS[op].takes])


def _matrix(op: str, name: str, clause: str = "", /, **settings: Any) -> Row:
    """Three rows of five. Soft labels have no target to ignore, and get none."""
    return dressed(op, name, _FIFTEEN, clause, shape=(3, 5), **{"target": (3, 0, 1)} | settings)


def _reductions(op: str, dtype: Dtype) -> tuple[str, ...]:
    """Soft labels mostly share the code of hard ones, so they get fewer."""
    return ("none", "mean", "sum") if op not in SOFT and is_wide(dtype) else ("mean",)


@_for("ignore_index", "CE-3", "An ignored row counts, or another row is taken for one.")
def ignored(op: str, dtype: Dtype) -> Rows:
    matrix = partial(_matrix, op, ignore_index=-100)
    yield dressed(
        op,
        "0-and-1",
        [0, 1, 0, 1],
        shape=(2, 2),
        target=(-100, 0),
        of_rows=[0, 2],
        ignore_index=-100,
    )
    yield dressed(op, "alone", TEN[:5], target=-100, ignore_index=-100)
    for index in (0, 3, -1, 255):  # a padding token is a class like any other
        yield matrix(
            f"index-{index}".replace("--", "-minus-"), target=(1, index, 4), ignore_index=index
        )
    for reduction in ("none", "mean", "sum"):
        yield matrix(f"first-{reduction}", target=(-100, 0, 4), reduction=reduction)
        yield matrix(f"all-{reduction}", "CE-6", target=(-100,) * 3, reduction=reduction)
    uneven = {"target": (-100, 0, 1, 0), "ignore_index": -100, "reduction": "mean"}
    yield dressed(op, "2x2x2-mean", [0, 0, 0, 6, *TEN[:4]], "CE-6", shape=(2, 2, 2), **uneven)
    yield matrix("class-0-mean", target=(2, 0, 4), ignore_index=0, reduction="mean")
    yield dressed(
        op,
        "with-masks",
        [0, 1, -inf, -inf, 1, 2],
        shape=(2, 3),
        target=(-100, 1),
        ignore_index=-100,
    )
    yield dressed(
        op,
        "two-rows-of-32000",
        spikes(32_000, 1, 4),
        shape=(2, 32_000),
        target=(-100, 7),
        ignore_index=-100,
    )
    if dtype.name == "float32":
        yield matrix("another-negative-target", target=(-100, -1, 4))


@_for("weight", "CE-4", "A weight is ignored, taken by row, or left out of the mean's divisor.")
def weighted(op: str, dtype: Dtype) -> Rows:
    matrix = partial(_matrix, op, weight=_WEIGHT)
    yield dressed(op, "alone", TEN[:5], weight=_WEIGHT)
    for reduction in _reductions(op, dtype):
        yield matrix(reduction, reduction=reduction)
    yield matrix("one-is-0", weight=[0, 2, 1, 1, 1], reduction="mean")
    yield matrix("below-1-in-all", "CE-6", weight=[2**-7, 2**-6, 1, 2**-5, 1], reduction="mean")
    if op not in SOFT:
        yield matrix(
            "one-ignored", "CE-6", target=(3, -100, 3), ignore_index=-100, reduction="mean"
        )
    if dtype.name == "float32":
        yield dressed(op, "3x3", TEN[:9], shape=(3, 3), target=(2, 0, 1), weight=_WEIGHT[:3])
        yield dressed(op, "along-0", TEN, shape=(5, 2), axis=0, weight=_WEIGHT)
        yield dressed(op, "with-masks", [0, -inf, 1], weight=_WEIGHT[:3])
        yield matrix("strided", layout="strided")
    if dtype.name != "float64":
        late = long_row(65537, 0.5, (slice(40_000, None), 2), (-1, 3))
        yield dressed(op, "65537", spikes(65537, 2), target=65536, weight=late)


@_for(
    "label_smoothing",
    "CE-5",
    "The smoothing is over too few classes, or is scaled or weighted wrongly.",
)
def smoothed(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "0-1-2-3", [0, 1, 2, 3], target=3, label_smoothing=0.1)
    for amount in (0.5, 1, *(2**-12,) * is_wide(dtype)):
        yield dressed(op, f"by-{amount:g}", [2, -2], target=0, label_smoothing=amount)
    yield dressed(op, "far-below", [0, -1000, 1], target=0, label_smoothing=0.25)
    for reduction in _reductions(op, dtype):
        some = {"target": (3, -100, 1), "ignore_index": -100, "label_smoothing": 0.5}
        yield _matrix(op, f"one-ignored-{reduction}", reduction=reduction, **some)
    yield _matrix(op, "weighted", "CE-4", weight=_WEIGHT, label_smoothing=0.5, reduction="mean")
    yield dressed(
        op, "light-target", [1, 0], "CE-4", target=0, weight=[0.125, 4], label_smoothing=0.5
    )
    for n in (130, 65537):
        # The halves differ, so that smoothing over one shard or one block shows.
        row = long_row(n, -12, (slice(n // 2), -40), (3, 2), (-1, 1))
        yield dressed(op, f"{n}", row, target=3, label_smoothing=0.5)
    if op not in BACKWARD:
        yield dressed(op, "with-masks", [0, -inf, 1], label_smoothing=0.1)


@_for("reduction", "CE-6", "The mean has the wrong divisor, or the sum misses rows or stalls.")
def reduced(op: str, dtype: Dtype) -> Rows:
    for reduction in ("mean", "sum"):
        yield _matrix(op, reduction, reduction=reduction)
        yield dressed(op, f"alone-{reduction}", TEN[:5], reduction=reduction, of_all=1)
    yield dressed(op, "2x2x2-mean", TEN[:8], shape=(2, 2, 2), reduction="mean", of_all=-2)
    rows = 1025  # past a block of rows, and where a sum in 16 bits has gone astray
    many = long_row(
        2 * rows, 0, (slice(1, None, 2), 5), (0, 0.5), (1, 16384), (-2, 0.5), (-1, 4096)
    )
    same = {"target": [0] * rows, "probabilities": cycle(2 * rows, 0.75, 0.25), "of_all": 64}
    yield dressed(op, f"{rows}-rows", many, shape=(rows, 2), reduction="mean", **same)
    if dtype.name == "float16" and op not in BACKWARD:
        far = {"target": (0, 0), "probabilities": [1, 0] * 2, "reduction": "mean"}
        yield dressed(op, "sum-overflows", [0, 4e4] * 2, "ALG-5", shape=(2, 2), **far)
    if dtype.name == "float32":
        yield dressed(op, "along-0-mean", TEN, shape=(2, 5), axis=0, reduction="mean")
    if op == "cross_entropy":
        yield dressed(
            op, "target-masked", [0, -inf, 1, 2], shape=(2, 2), target=(1, 0), reduction="sum"
        )


@_for(
    "z_loss",
    "CE-7",
    "The z-loss is weighted, averaged or differentiated wrongly, or lacks the peak.",
)
def z_loss(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "usual", [8, 12, 10], z_loss=1e-4)
    yield dressed(op, "negative", [-3, -4, -5], z_loss=0.25)
    yield dressed(op, "with-masks", [1, -inf, 2], z_loss=0.5)
    for reduction in _reductions(op, dtype):
        some = {"target": (3, -100, 1), "ignore_index": -100, "z_loss": 0.5}
        yield _matrix(op, f"one-ignored-{reduction}", reduction=reduction, **some)
    yield _matrix(op, "weighted", weight=_WEIGHT, z_loss=0.5, reduction="mean")
    if dtype.name != "float64":
        yield dressed(op, "at-0.5", TEN[:3], "TEMP-1", z_loss=0.5, temperature=0.5)
        yield dressed(op, "65537", spikes(65537, 2), z_loss=0.5)


@_for(
    "softcap",
    "CE-8",
    "The cap lifts a mask or padding, misses the target, or is not differentiated.",
)
def capped(op: str, dtype: Dtype) -> Rows:
    yield dressed(op, "mask-beside-minus-100", [-100, -100, -100, -inf], target=0, softcap=30)
    yield dressed(op, "128-masks", long_row(130, -inf, (0, 0), (-1, 0.25)), softcap=1)
    yield dressed(op, "usual", [25, 40, -12, 38], target=1, softcap=30)
    yield dressed(op, "saturated", [1000, -1000, 0.5], target=2, softcap=2)
    for n in (3, 130, 4100) if op not in SOFT else (3,):  # padding would weigh as much as these
        yield dressed(op, f"{n}-near-the-floor", long_row(n, -3, (-1, -1)), target=n - 1, softcap=2)
    yield _matrix(op, "matrix", softcap=1.5)
    if dtype.name != "float64":
        row = long_row(65537, -inf, (0, 0), (40_000, -2), (-1, 2))
        yield dressed(
            op,
            "65537",
            row if dtype.bits < 16 else spikes(65537, 2),
            target=65536,
            softcap=1 if dtype.bits < 16 else 12,
        )


@_for("softcap", "", "Settings that are right one at a time are wrong together.")
def together(op: str, dtype: Dtype) -> Rows:
    every = {"weight": _WEIGHT, "label_smoothing": 0.5, "z_loss": 2, "softcap": 1}
    for one, other in combinations(every, 2):
        pair = {one: every[one], other: every[other]}
        yield dressed(op, f"{one}-and-{other}", [0.75, 3, -0.5, -2, 0], target=0, **pair)
    for reduction in _reductions(op, dtype):
        some = {"target": (3, -100, 1), "ignore_index": -100, "reduction": reduction}
        yield _matrix(op, f"everything-{reduction}", **every | some)


@_for("weight", "", "A setting out of range is accepted, or gets the wrong code.")
def bad_settings(op: str, dtype: Dtype) -> Rows:
    if dtype.name != "float64":
        return
    for name, bad in {"negative": -0.5, "infinity": inf, "nan": nan}.items():
        yield dressed(op, f"weight-{name}", [1, 2], weight=[1, bad])
        for setting in ("label_smoothing", "z_loss", "softcap"):
            yield dressed(op, f"{setting}-{name}", [1, 2], **{setting: bad})
    yield dressed(op, "label_smoothing-above-1", [1, 2], label_smoothing=1 + 2**-52)
    yield dressed(
        op, "target-and-z_loss", [1, 2], "ERR-7", target=2, probabilities=[2, 0], z_loss=-1
    )
    yield dressed(op, "nan-and-softcap", [1, nan], "ERR-7", softcap=-1)
    yield dressed(op, "infinity-under-a-cap", [1, inf], softcap=30)
