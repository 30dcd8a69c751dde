"""Arrays of several rows."""

import math
from typing import Any

from logitcheck.model.arrays import Values
from logitcheck.model.operations import OPERATIONS
from logitcheck.model.precision import Dtype

from .family import WITH_SAMPLING, Row, Rows, family, is_wide, long_row, scattered


def along(name: str, logits: Values, shape: tuple[int, ...], axis: int, **settings: Any) -> Row:
    n = shape[axis]
    targets = tuple((2 * row + 1 + row // 3) % n for row in range(math.prod(shape) // max(n, 1)))
    settings.setdefault("target", targets)
    return Row(name, logits, shape=shape, axis=axis, **settings)


@family("AXIS-1", "The axis or a stride is wrong, or rows share a peak or a total.")
def axis(op: str, dtype: Dtype) -> Rows:
    shapes: dict[tuple[int, ...], tuple[int, ...]] = {(2, 3): (0, -1), (2, 3, 2): (1,)}
    if is_wide(dtype):
        shapes = {(2, 3): (0, 1, -1, -2), (3, 3): (0, 1), (2, 3, 2): (0, 1, 2, -2, -3)}
        shapes |= {(1, 1): (0,), (1, 3): (0, 1), (3, 1): (0, -1), (2, 2, 2, 3): (1, 2)}
    for shape, axes in shapes.items():
        for each in axes:
            name = f"{'x'.join(map(str, shape))}-along-{each}".replace("--", "-minus-")
            yield along(name, scattered(math.prod(shape), -3, 3), shape, each)
    yield along("rows-far-apart", [1000, 1001, 0, 1], (2, 2), 1)
    yield along("rows-far-apart-rising", [-1000, -1008, 0, 1], (2, 2), 1)
    yield along("columns-far-apart", [1000, 0, 1008, 1], (2, 2), 0)
    yield along("at-0.5", [1, 2, 4, 0, -1, 3], (3, 2), 0, temperature=0.5)
    yield along("masked", [1, -math.inf, 2, -math.inf, 0, 3], (2, 3), 1, masked=True)
    if op == "logsumexp":
        yield along("one-row-all-masked", [-math.inf, -math.inf, 1, 2], (2, 2), 1, masked=True)


@family("AXIS-1", "A row that ends past a block reads into the next, or later rows are missed.")
def wide_rows(op: str, dtype: Dtype) -> Rows:
    for n in (5, 33, 513, 1025, 4097) if is_wide(dtype) else (513,):
        ends = long_row(2 * n, -9, (n - 1, -1), (n, 1.5), (-1, 2))
        yield along(f"two-rows-of-{n}", ends, (2, n), 1, target=(n - 1, 0))
    for n in (33, 1025) if is_wide(dtype) else (1025,):
        columns = long_row(2 * n, -2, (slice(1, None, 2), 800), (-2, 3), (1, 804))
        yield along(f"two-columns-of-{n}", columns, (n, 2), 0, target=(n - 1, 0))
    counts = (65, 1025, 65537) if dtype.name == "float32" else (65, 1025)  # past a GPU grid
    for rows in counts[:1] if op == "cross_entropy" else counts:
        many = long_row(2 * rows, 0, (0, 1), (-1, 2))
        yield along(f"{rows}-rows", many, (rows, 2), 1)
        if rows < 2000:
            yield along(f"{rows}-columns", many, (2, rows), 0)
    if is_wide(dtype):
        tail = long_row(8192, -37 if dtype.name == "float64" else -17, (slice(4), 0))
        yield along("drift-down-the-columns", tail, (4096, 2), 0, clause="ALG-7")


@family("AXIS-1", "All axes are normalised together, or an axis of length 1 is lost.")
def ranks(op: str, dtype: Dtype) -> Rows:
    yield along("2x2-zeros", [0] * 4, (2, 2), -1)
    shapes = {(4, 1): -1, (1, 5): -1, (2, 3, 4): -1, (2, 1, 3): -1, (2, 3, 1, 2): -1}
    if is_wide(dtype):
        shapes |= {(2, 2, 2): -1, (2, 3, 1): -1, (1, 1, 3): -1, (1, 2, 2, 3): 3, (2, 2, 2, 2): -1}
        shapes |= {(1, 1, 1, 1): -1, (3, 1, 2): 1, (1, 3, 2): 0, (2, 3, 1, 1): 1}
    for shape, axis in shapes.items():
        logits = [(5 * at % 7) * 0.75 - at // 7 for at in range(math.prod(shape))]
        yield along(f"{'x'.join(map(str, shape))}-along-{axis % len(shape)}", logits, shape, axis)


@family("AXIS-1 ALG-1", "The code for a matrix lacks a step that the code for one row has.")
def stacked(op: str, dtype: Dtype) -> Rows:
    """Each row is a hard one from another family."""
    offset, lowest = 1.37 * 2 ** (dtype.bits - 3), -dtype.largest
    yield along("overflow", [0, 1, 2, 1000, 1001, 992], (2, 3), -1)
    yield along("negative", [-1000, -1008, -1000, lowest, lowest, lowest], (2, 3), -1)
    yield along("underflow", [0, -25, -60, 1000, 0, 1], (2, 3), -1, target=(2, 1))
    yield along("shift", [offset + 2, offset + 1, offset, 2, 1, 0], (2, 3), -1)
    yield along("at-0.7", [0.25, 2, -1, 3, 3, -2], (2, 3), -1, temperature=0.7)
    masks = [-math.inf, -math.inf, 5, lowest, -math.inf, lowest, 1, 2, 3]
    yield along("masks", masks, (3, 3), -1, masked=True, target=(2, 0, 1))


@family("AXIS-1", "The code for long rows forgets a row's offset, or shares state between rows.")
def vocabularies(op: str, dtype: Dtype) -> Rows:
    for n in (32_000, 128_256):
        peaks = {7: 2, n - 1: 1, n + n // 2: 31, 2 * n - 2: 28, 2 * n: -20, 3 * n - 9: -20.5}
        fills = (slice(n, 2 * n), -4), (slice(2 * n, None), -56)
        rows = long_row(3 * n, -32, *fills, *peaks.items())
        yield along(f"three-rows-of-{n}", rows, (3, n), -1, target=(n - 1, n // 2, 5))


@family("", "A view is read in storage order, or its offset or a stride is ignored.", WITH_SAMPLING)
def views(op: str, dtype: Dtype) -> Rows:
    """A function gets each in its layout, and the targets too. Other ports get plain arrays."""
    yield Row("strided-row", [1, 3, -1, 2, 0], target=3, layout="strided")
    if OPERATIONS[op].filters:
        return
    twelve = [0, 1.5, -1, 2, 3, -2, 0.5, 1, -0.5, 0, 2.5, -3]
    yield along("transposed-2x2", [0, 2, 1, 3], (2, 2), -1, layout="transposed", target=(0, 1))
    for layout in ("transposed", "sliced", "strided"):
        yield along(f"{layout}-3x4", twelve, (3, 4), -1, layout=layout)
        if dtype.name == "float32":
            yield along(f"{layout}-3x4-along-0", twelve, (3, 4), 0, layout=layout)
            yield along(f"{layout}-2x3x2", twelve, (2, 3, 2), -1, layout=layout)
            wide = long_row(2 * 4100, -9, (4099, 1), (4100, 2), (-2, 0))
            yield along(f"{layout}-2x4100", wide, (2, 4100), -1, layout=layout)
    yield along("broadcast-rows", twelve[:4] * 3, (3, 4), -1, layout="broadcast")
    yield along("broadcast-columns", [1, 1, 1, -2, -2, -2], (2, 3), -1, layout="broadcast")
    if "target" in OPERATIONS[op].takes:
        yield along("broadcast-targets", twelve, (3, 4), -1, layout="broadcast", target=(2, 2, 2))
