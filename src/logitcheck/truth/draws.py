"""How often a sound sampler may draw each candidate (BND-7)."""

import math
from bisect import bisect_left
from itertools import pairwise

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.cases import Expect, Interval, Range
from logitcheck.model.requests import Request

from .exact import grouped
from .rounding import settled
from .views import View, viewed

FALSE_ALARM = 1e-18  # for one case
RANGES = 16


class Odds:
    """Of a row in which everything that the filters remove is masked."""

    def __init__(self, row: Request) -> None:
        def measure(view: View) -> tuple[Floats, float]:
            shares = [settled(p) for p in view.p] if view.is_exact else view.p
            return np.array(shares, dtype=float), float(view.delta())

        self._row, (groups, self._places) = row, grouped(row)
        self._shares, self.delta = viewed(groups, row, measure)
        self.p: Floats = np.append(self._shares, 0)[self._places]

    def accepted(
        self, seen: Floats | None = None, slack: float = 0.0, moved: float = 0.0
    ) -> Expect:
        """Given the counts that were `seen`, only those that may be refused get their limits.

        Where the kept set is open, so much `slack` of the mass may not be there at all, and so
        much may have `moved` to tied candidates elsewhere in the row.
        """
        row, places, shares, draws = self._row, self._places, self._shares, self._row["draws"]
        table = np.array([(0, draws)] * len(shares) + [(0, 0)])
        if row["uniforms"]:  # SAM-3: they need not be spread evenly
            return Expect(counts=Interval(table[places, 0], table[places, 1]))
        edges = [row.size * part // RANGES for part in range(RANGES + 1)] * (row.size > RANGES)
        limit = math.log(2 * (row.size + RANGES * bool(edges)) / FALSE_ALARM)
        delta, doubtful = self.delta + slack, np.arange(len(shares))
        if seen is not None:  # chi-squared is never below the divergence
            q = (seen / draws).clip(self.p - delta, self.p + delta).clip(0, 1)
            is_far = (seen - q * draws) ** 2 > limit * draws * q * (1 - q)
            doubtful = np.unique(places[is_far & (places < len(shares))])[:RANGES]
        for group in doubtful.tolist():
            table[group] = accepted_counts(shares[group], delta, draws, limit)
        ranges = []
        for start, stop in pairwise(edges):
            inside = np.bincount(places[start:stop], minlength=len(shares))[: len(shares)]
            mass = math.fsum((inside * shares)[inside > 0])
            low, high = (
                accepted_counts(mass, delta + moved, draws, limit) if inside.any() else (0, 0)
            )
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
