"""Short rows that probe the size of logits and gaps."""

from logitcheck.model.precision import Dtype

from .family import WITH_FILTER, Row, Rows, family, is_wide, label, long_row, scattered, within

# Where exp overflows, where it leaves the normal range, and where it reaches 0, to a tenth.
EXP_EDGES = {
    "float64": (709.7, 708.4, 745.1),
    "float32": (88.7, 87.3, 103.9),
    "float16": (11.0, 9.7, 17.3),
    "bfloat16": (88.5, 87.5, 92.5),
}


@family("", "The worked examples: the definition itself is off.")
def published(op: str, dtype: Dtype) -> Rows:
    yield Row("2.4-1.1-0.2", [2.4, 1.1, 0.2])
    yield Row("2.4-1.1-0.2-plus-100", [102.4, 101.1, 100.2], "LAW-3")
    yield Row("2.4-1.1-0.2-at-0.5", [2.4, 1.1, 0.2], "TEMP-1", temperature=0.5)
    yield Row("2.4-1.1-0.2-at-2", [2.4, 1.1, 0.2], "TEMP-1", temperature=2)
    yield Row("2-1-0.1", [2, 1, 0.1])
    if op == "cross_entropy":
        yield Row("2-1-0.1-class-2", [2, 1, 0.1], target=2)
    yield Row("0-and-1", [0, 1])
    yield Row("four-ones", [1, 1, 1, 1])


@family("", "Ordinary logits: the formula, an index or the precision is off.")
def ordinary(op: str, dtype: Dtype) -> Rows:
    for name, order in {"rising": (0, 1, 2), "middle": (1, 2, 0), "falling": (2, 1, 0)}.items():
        yield Row(name, [(-1.3, 0.4, 1.7)[i] for i in order], "LAW-4", target=1)
    yield Row("like-probabilities", [0.125, 0.25, 0.625], target=2)
    yield Row("with-zeros", [0, 1.5, 0, -1.5], "LAW-2", target=2)
    for count in (5, 8, 19, 70) if is_wide(dtype) else (5, 19):
        yield Row(f"{count}-scattered", scattered(count, -6, 6), target=count - 2)
    for size in within(dtype, 1e-2, 1e-4, 1e-7, 1e-12, 1e-30):
        yield Row(f"near-zero-{label(size)}", [size, -size, 3 * size], target=1)


@family("LAW-1", "One logit is mishandled.", WITH_FILTER)
def single(op: str, dtype: Dtype) -> Rows:
    for logit in (0, 3.5, -1000, dtype.largest):
        yield Row(f"of-{label(logit)}", [logit])
    yield Row("at-0.25", [3], temperature=0.25)


@family("LAW-2", "Equal logits are merged, or a tied maximum is counted wrongly.")
def ties(op: str, dtype: Dtype) -> Rows:
    for count in (2, 3, 7):
        yield Row(f"{count}-zeros", [0] * count, target=count - 1)
    yield Row("two-maxima", [2, -1, 2, 0.5], target=2)
    yield Row("two-minima", [-1, 3, -1], target=2)
    yield Row("three-maxima-alone", [7, -1000, 7, 7], target=3)
    yield Row("neighbours", [1, 1 + 2 * dtype.out, 1], "LAW-5")
    edge = 2.0**dtype.bits
    yield Row("neighbours-a-unit-apart", [edge - 1, edge - 2, edge - 1], "LAW-5", target=1)


@family("ALG-1", "exp overflowed: the true maximum was not subtracted.", WITH_FILTER)
def overflow(op: str, dtype: Dtype) -> Rows:
    edge = EXP_EDGES[dtype.name][0]
    yield Row("1000-and-1001", [1000, 1001])
    yield Row("800-1-1", [800, 1, 1], target=1)
    yield Row("only-the-total", [edge - 0.5] * 3)
    for n, room in ((64, 3), (8192, 8)):  # a shift that is skipped when no one weight overflows
        yield Row(f"only-the-total-of-{n}", long_row(n, edge - room))
    yield Row("past-the-edge", [edge - 1, edge + 1])
    yield Row("far-from-the-mean", [-2000, 2000, -2000, 1992], target=3)
    yield Row("largest-twice", [dtype.largest, dtype.largest])
    yield Row("largest-and-zero", [0, dtype.largest])
    yield Row("largest-and-half", [dtype.largest, dtype.largest / 2], target=1)


@family("ALG-1", "The maximum starts from 0 or a finite constant, or is of |z|.", WITH_FILTER)
def negative(op: str, dtype: Dtype) -> Rows:
    for level in (20, 200, 1000):
        yield Row(f"minus-{level}", [-level, -level - 1], target=1)
    for size in within(dtype, 2e4, 2e5, 2e10, 2e31, 1e39, 1e301):
        yield Row(f"minus-{label(size)}", [-size, -size, -1.5 * size])
    normal = EXP_EDGES[dtype.name][1]
    for name, peak in {"half": normal / 2, "most": normal - 8}.items():  # or none underflows
        yield Row(f"{name}-of-the-way-down", [-peak, -peak - 0.8 * normal], target=1)
    yield Row("lowest-twice", [-dtype.largest, -dtype.largest])
    yield Row("largest-in-size", [-3000, 1, 2], target=1)


@family(
    "ALG-3",
    "A small probability is clamped, cut off, or logged after it underflows.",
    WITH_FILTER,
    log_softmax="LSM-2",
    cross_entropy="CE-2",
    entropy="ENT-2",
)
def underflow(op: str, dtype: Dtype) -> Rows:
    _, normal, zero = EXP_EDGES[dtype.name]
    common = (12, 18, 25, 40, 70, 100, 300, 600) if is_wide(dtype) else (7, 25, 100)
    edges = (normal - 1.5, normal + 1, (normal + zero) / 2, zero - 1, zero + 1)
    for gap in (*common, *edges, *within(dtype, 2e4, 1e10, 1e31, 1e300)):
        yield Row(f"gap-{label(gap)}", [0, -gap], target=1)
    yield Row("gap-1000", [1000, 0], target=1)
    yield Row("1000-and-1", [1000, 1], target=1)
    # exp reduces its argument to an integer, which can wrap at any of these sizes.
    ladder = within(dtype, *(-1.4 * 2.0**power for power in (*range(7, 36), *range(60, 66))))
    yield Row("every-size-of-gap", [0, *ladder], target=len(ladder))
    yield Row("gap-largest", [0, -1, -dtype.largest], target=2)


@family("ALG-3", "exp or log is approximate, or a constant is short.")
def accuracy(op: str, dtype: Dtype) -> Rows:
    for gap in (0.01, 0.17, 0.3465, 0.35, 0.52, 0.69, 0.88, 1.04, 1.73, 2.9, 4.5):
        if is_wide(dtype) or gap > 1:
            yield Row(f"gap-{gap}", [-gap, 0], target=1)
    if op in ("softmax", "log_softmax"):
        count, depth = 40 if is_wide(dtype) else 12, EXP_EDGES[dtype.name][1] - 3
        yield Row("whole-range", [0, *scattered(count, -depth, 0)])
        yield Row("first-octaves", [0, *scattered(count + 1, -3, 0)])


@family("ALG-2 LAW-3", "Something is rounded before the peak is subtracted.")
def shift(op: str, dtype: Dtype) -> Rows:
    for power in sorted({5, dtype.bits // 2 + 1, dtype.bits - 3}):
        for name, offset in (("plus", 1.37 * 2**power), ("minus", -1.61 * 2**power)):
            yield Row(f"{name}-2-to-{power}", [offset + 2.3, offset + 1.1, offset], target=1)
    for size in within(dtype, 1e4, 1e8, 1e17, 1e30, 1e200):
        yield Row(f"tied-at-{label(size)}", [size, size])
    yield Row("result-near-zero", [-0.6931471805599453] * 2)


@family("ALG-6", "log(1 + rest) lost a small rest.", ("log_softmax", "logsumexp", "cross_entropy"))
def confident(op: str, dtype: Dtype) -> Rows:
    for gap in (3, 8, 15, 40, 80, 700, EXP_EDGES[dtype.name][1] + 1):
        yield Row(f"gap-{gap}", [0, -gap])
    yield Row("peak-in-the-middle", [-21, 0, -20, -23.5], target=1)
    yield Row("peak-at-30", [1, 30, 2], target=1)


@family("ALG-8", "z - max overflowed, or a subnormal was flushed.", WITH_FILTER)
def extremes(op: str, dtype: Dtype) -> Rows:
    huge = 1e308 if dtype.name == "float64" else dtype.largest * 0.75
    yield Row("span-overflows", [huge, -huge], target=1)
    yield Row("span-overflows-hot", [huge, -huge], temperature=huge, target=1)
    yield Row("span-overflows-at-3", [-dtype.largest, dtype.largest], temperature=3)
    yield Row("hottest", [dtype.largest, 0, 1], temperature=dtype.largest, target=1)
    step = dtype.subnormal
    clause = "TEMP-2" if dtype.name == "float16" else ""  # its subnormals count at stable too
    yield Row("coldest", [1, 2, 2], clause, temperature=step, target=1)
    yield Row("subnormal-logits", [3 * step, step, 0], clause, temperature=step, target=1)
    yield Row("subnormal-at-3-steps", [7 * step, -step], clause, temperature=3 * step, target=1)
    yield Row("smallest-normal", [dtype.tiny, -dtype.tiny / 2], clause, temperature=dtype.tiny)
