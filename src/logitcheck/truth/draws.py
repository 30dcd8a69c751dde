"""How often a sound sampler may draw each candidate (BND-7)."""

import math
from bisect import bisect_left
from itertools import pairwise

import numpy as np

from logitcheck.model.cases import Expect, Interval, Range
from logitcheck.model.requests import Request

from .bounds import Bounds
from .exact import ExactRow, grouped
from .rounding import prove, settled

FALSE_ALARM = 1e-18  # for one case
RANGES = 16


def accepted_draws(row: Request) -> Expect:
    """`row` has everything that the filters remove masked."""
    (groups, places), draws = grouped(row), row["draws"]

    def measure() -> tuple[list[float], float]:
        exact = ExactRow(groups, row)
        delta = settled(Bounds(exact, "stable").delta.min(1))
        return [float(settled(p)) for p in exact.p], float(delta)

    shares, delta = prove(measure)
    edges = [row.size * part // RANGES for part in range(RANGES + 1)] if row.size > RANGES else []
    limit = math.log(2 * (row.size + RANGES * bool(edges)) / FALSE_ALARM)

    table = np.array([accepted_counts(p, delta, draws, limit) for p in shares] + [(0, 0)])
    ranges = []
    for start, stop in pairwise(edges):
        inside = np.bincount(places[start:stop], minlength=len(shares))[: len(shares)]
        mass = math.fsum(inside * shares)
        low, high = accepted_counts(mass, delta, draws, limit) if inside.any() else (0, 0)
        ranges.append(Range(start, stop, low, high))
    return Expect(counts=Interval(table[places, 0], table[places, 1]), ranges=tuple(ranges))


def accepted_counts(p: float, delta: float, draws: int, limit: float) -> tuple[int, int]:
    """The counts that the Chernoff bound does not rule out for a probability near p."""
    least, most = max(p - delta, 0.0), min(p + delta, 1.0)

    def unlikely(count: int, q: float) -> bool:
        return draws * _divergence(count / draws, q) > limit

    counts = range(draws + 1)
    low = bisect_left(counts, True, key=lambda k: k >= least * draws or not unlikely(k, least))
    high = bisect_left(counts, True, key=lambda k: k > most * draws and unlikely(k, most))
    return low, high - 1


def _divergence(seen: float, q: float) -> float:
    return sum(a * math.log(a / b) for a, b in ((seen, q), (1 - seen, 1 - q)) if a > 0)
