"""Arrays of several rows."""

import math
from typing import Any

from logitcheck.model.arrays import Values
from logitcheck.model.precision import Dtype

from .family import Row, Rows, family, is_wide, long_row, scattered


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
