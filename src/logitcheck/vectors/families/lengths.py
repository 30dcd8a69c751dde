"""Row lengths and positions around the edges of lanes, blocks and index widths."""

from math import inf

from logitcheck.model.precision import Dtype

from .family import WITH_FILTER, Row, Rows, cycle, family, is_wide, long_row, scattered
from .magnitudes import EXP_EDGES

BLOCKS = [2**power for power in range(4, 14)]
AROUND_BLOCKS = [block + step for block in BLOCKS for step in (-1, 0, 1)]


@family("ALG-1 LAW-4", "This position is lost, or padding joins the row.", WITH_FILTER)
def peak(op: str, dtype: Dtype) -> Rows:
    """One logit holds all the mass, so far above the rest that a maximum without it overflows."""
    places = {(n, n - 1) for n in (2, 3, 5, 9, 17, 33, 65, 129, 257, 1025, 4097, 65537)}
    places |= {(9, 0), (1025, 0), (1025, 511), (1024, 1023)}
    if op != "filter":
        places |= {(8, at) for at in range(8)} | {(33, 15), (33, 16), (33, 31), (513, 512)}
    if op != "filter" and is_wide(dtype):
        places |= {(n, at) for n in range(2, 16) for at in (0, n - 1)}
        places |= {(33, at) for at in range(33)}
        places |= {(n, n - 1) for n in (*AROUND_BLOCKS, 100, 1000, 3000, 32769, 262144)}
        places |= {(b + 1, at) for b in BLOCKS[2:] for at in (b // 2, b - 1)}
        places |= {(100, 97), (1000, 993), (3000, 1000), (8193, 0), (50257, 49152), (70001, 0)}
    for n, at in sorted(places):
        yield Row(f"{at}-of-{n}", long_row(n, -2000, (at, -1000)), target=at)


@family("ALG-4", "A weight is dropped or doubled, or padding or an epsilon is added.")
def total(op: str, dtype: Dtype) -> Rows:
    """So few logits share the mass that each one shows. A long flat row would hide one."""
    if not is_wide(dtype):
        for n in (3, 5, 9, 17, 33, 65, 129, 255, 513, 1025, 4097):
            row = long_row(n, -84, (0, -2), (n // 2, -2), (-1, -2))
            yield Row(f"ends-of-{n}", row, target=n - 1)
        return
    for n in (*range(3, 15), *AROUND_BLOCKS[:15], 100, 1000):
        yield Row(f"flat-{n}", long_row(n, -4, (1, -3.5)), target=n - 1)
    for n in (*AROUND_BLOCKS[15:], 3000, 65537, 151936):
        step = 16 if n < 4000 else 128 if n < 70000 else 1024
        teeth = slice(0, None, step), slice(step - 1, None, step), slice(-7, None)
        yield Row(f"comb-{n}", long_row(n, -84, *((at, -4) for at in teeth)), target=n - 1)
    teeth = slice(0, None, 100), slice(99, None, 100), slice(3, None, 101)
    yield Row("comb-20001", long_row(20001, -84, *((at, -4) for at in teeth)), target=20000)


@family("ALG-1 ALG-4", "A running or block total is not rescaled when the peak rises.")
def blocks(op: str, dtype: Dtype) -> Rows:
    for n in (12, 200, 3000, 20000) if is_wide(dtype) else (200, 3000):
        thirds = slice(n // 3, None), slice(2 * n // 3, None)
        for name, levels in {"rising": (-1, 0.5, 2), "falling": (2, 0.5, -1)}.items():
            row = long_row(n, levels[0], *zip(thirds, levels[1:], strict=True))
            yield Row(f"{name}-{n}", row, target=n // 2)
        yield Row(f"cliff-{n}", long_row(n, -900, (thirds[0], 900), (thirds[1], -900)))
    # Code that rescales only after a large enough rise must still not let exp or the sum overflow.
    edge = EXP_EDGES[dtype.name][0]
    for name, rise in {"short-of": edge - 1, "past": edge + 0.5}.items():
        yield Row(f"rise-{name}-overflow", long_row(4200, 0, (slice(-8, None), rise)), target=4199)
    rise = min(dtype.out, 2**-12) * (1024 if op == "entropy" else 512)  # a few times the bound
    yield Row("tiny-rise", long_row(4200, -80, (slice(64), 0), (-1, rise)))
    stairs = ((slice(600 * step, None), edge * step / 5) for step in range(1, 7))
    yield Row("creeping-past-overflow", long_row(3604, 0, *stairs), target=3603)
    yield Row("rising-at-every-logit", [step / 8 for step in range(24)], target=5)


@family("ALG-5 LAW-8", "The total stalls or overflows, or a length or index is too narrow.")
def long(op: str, dtype: Dtype) -> Rows:
    for n in (512, 4096, 65536, *[262144] * (op == "softmax")):
        yield Row(f"{n}-zeros", long_row(n, 0), target=n - 1)
    n = 50257 if is_wide(dtype) else 5003
    yield Row(f"cycle-{n}", cycle(n, -3.1, 2.7, 0.2, -7.9, 1.3), target=n - 4)
    yield Row("tail-holds-the-mass", long_row(8000, -8.5, (4000, 0)), target=4000)
    # The thinnest tail that no order of summation may lose. Entropy sees thinner ones.
    thinnest = -35.6 if dtype.name == "float64" else -15.6
    yield Row("thin-tail", long_row(8000, thinnest, (0, 0)))
    if op == "entropy" and is_wide(dtype):
        for n, depth in ((8000, 3), (65536, 9)):
            yield Row(f"thinner-tail-{n}", long_row(n, thinnest - depth, (0, 0)))


@family("ALG-7", "A plain running sum drifted; strict needs a pairwise or compensated one.")
def drift(op: str, dtype: Dtype) -> Rows:
    absorbed = -37 if dtype.name == "float64" else -17
    n = 262144 if is_wide(dtype) and op == "softmax" else 16384
    yield Row(f"peak-then-{n - 1}", long_row(n, absorbed, (0, 0)))
    if is_wide(dtype):
        yield Row("two-peaks-then-16382", long_row(16384, absorbed, (slice(2), 0)))
        yield Row("equal-tail", long_row(16384, -12.3, (-1, 0)), target=16383)


@family("ALG-2", "The code for long rows lacks a step that the code for short rows has.")
def long_paths(op: str, dtype: Dtype) -> Rows:
    """Kernels are chosen by length, so the checks that short rows make are made again."""
    offset, big = 1.37 * 2 ** (dtype.bits - 4), dtype.largest / 4
    for n in (70, 2100, 33000) if is_wide(dtype) else (2100,):
        top = (3, offset + 2), (-1, offset + 1)
        yield Row(f"shifted-{n}", long_row(n, offset - 64, *top), target=3)
        for t in (0.7, 3):
            rises = (n // 2, -1), (-1, 1.5)
            row = long_row(n, -200, (0, -2), *rises)
            yield Row(f"rises-at-{t}-{n}", row, "TEMP-1", temperature=t)
        row = long_row(n, big / 2, (1, big), (-1, big))
        yield Row(f"quotient-overflows-{n}", row, "TEMP-2", temperature=2**-4, target=1)
        lowest = long_row(n, -inf, (n // 2, -dtype.largest), (-1, -dtype.largest))
        yield Row(f"lowest-among-masks-{n}", lowest, "MASK-1", masked=True, target=n - 1)
        spread = enumerate(scattered(5, -4, 4), n // 3)
        yield Row(f"scattered-{n}", long_row(n, -60, *spread, (-1, 0.3)), "ALG-3", target=0)
