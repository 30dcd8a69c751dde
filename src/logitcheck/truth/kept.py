"""The sets of candidates that a sound filter may keep (FIL-2 to FIL-8, BND-6).

Each step keeps the front of the ranking, but for near ties at its cut. So a set is valid if its
size is one that the steps can leave, and nothing in it is clearly below something outside it.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

import numpy as np

from logitcheck.model.arrays import Flags, Indexes
from logitcheck.model.operations import CUTS
from logitcheck.model.precision import Grade
from logitcheck.model.requests import Request

from .bounds import Real
from .exact import Groups, grouped
from .lanes import lost_by_one_sum, slips
from .views import View, viewed

Span = tuple[int, int]  # of sizes, with both ends
MOST_LISTED = 16


def _gaps_at(groups: Groups, row: Request, grade: Grade, temperature: float) -> tuple[Real, Real]:
    """For each group, the least and the most that its distance from the peak may come to."""

    def find(view: View) -> tuple[Real, Real]:
        room = (view.a + 5 * view.bounds.u) * view.wider
        return view.distance - room, view.distance + room

    return viewed(groups, row.replace(temperature=temperature), find, grade)


class Cuts:
    """`row` is prepared. At `accurate`, `slipping` adds W, which is slow to find."""

    def __init__(self, row: Request, grade: Grade = "stable", *, slipping: bool = False) -> None:
        self.row, self._grade, self._slipping = row, grade, slipping
        self._groups, self._places = grouped(row)
        self._ends = self._groups.repeats.cumsum()
        self._gaps = cache(partial(_gaps_at, self._groups, row, grade))
        self._views: set[float] = set()  # the temperatures at which some step ranks
        self.delta = 0.0  # the widest tolerance that top_p had
        self.spans: list[Span] = [(int(self._ends[-1]),) * 2]
        seen = 1.0
        for step in row["order"]:
            if step == "temperature":
                seen = row[step]
            elif step in CUTS and row.is_on(step):
                cut = getattr(self, f"_{step}")
                spans = _merged([each for span in self.spans for each in cut(span, seen)])
                if spans != self.spans or len(spans) > 1 or spans[0][0] < spans[0][1]:
                    self._views |= {1.0, row["temperature"]} if step == "top_k" else {seen}
                self.spans = spans

    def _at(self, count: int, temperature: float, work: Real) -> Real:
        """Do some work on the largest so many candidates."""
        groups, slip = self._groups.first(count), 0.0
        row = self.row.replace(op="softmax", temperature=temperature)
        if self._slipping:  # an engine may well sum the ranked row, and in one running sum
            rows = row, row.replace(logits=np.repeat(groups.logits, groups.repeats), blur=None)
            slip = max(max(slips(each).max().item(), abs(lost_by_one_sum(each))) for each in rows)
        return viewed(groups, row, partial(work, repeats=groups.repeats), self._grade, slip)

    def _window(self, count: int, views: set[float]) -> tuple[Flags, Flags]:
        """The groups that a set of this size must hold whole, and those that it may hold any of."""
        must, may = np.ones(len(self._ends), bool), np.zeros(len(self._ends), bool)
        if count >= self._ends[-1]:
            return must, must
        last_in, first_out = np.searchsorted(self._ends, [count, count + 1])
        for nearest, furthest in map(self._gaps, views):
            must &= furthest < nearest[first_out:].min()
            may |= ~(nearest > furthest[: last_in + 1].max())
        must[first_out:], may[: last_in + 1] = False, True
        return must, may

    def _top_k(self, span: Span, seen: float) -> list[Span]:
        """k, or more if everything tied with the k-th is kept. It commutes with temperature."""
        if (k := self.row["top_k"]) >= span[1]:
            return [span]
        must, may = self._window(k, {1.0, self.row["temperature"]})
        end = int(self._ends[may][-1])
        # Of near ties, rounding may make any equal.
        spans = [(k, end)] if np.count_nonzero(may & ~must) > 1 else [(k, k), (end, end)]
        return [(min(span[0], low), min(span[1], high)) for low, high in spans]

    def _top_p(self, span: Span, seen: float) -> list[Span]:
        found = {count: self._at(count, seen, self._reaching) for count in set(span)}
        return [(min(each[0] for each in found.values()), max(e[1] for e in found.values()))]

    def _reaching(self, view: View, repeats: Indexes) -> Span:
        top_p, n = self.row["top_p"], int(repeats[0])
        is_flat = len(repeats) == 1 and n.bit_count() == 1 and n <= 2**self.row.dtype.bits
        if is_flat and (top_p * n).is_integer():
            return int(top_p * n), int(top_p * n)
        masses = np.cumsum(view.p * repeats.astype(view.p.dtype))
        delta = view.delta(None if self._grade == "stable" else _running(view, repeats))

        def reaching(goals: Real) -> int:
            if not (reached := masses >= goals).any():
                return int(repeats.sum())
            at = int(reached.argmax())
            short = np.broadcast_to(goals, len(masses))[at] - (masses[at - 1] if at else 0)
            taken = (
                math.ceil(min(max(float(short / view.p[at]), 1), repeats[at])) if short > 0 else 1
            )
            self.delta = max(self.delta, float(np.broadcast_to(delta, len(masses))[at]))
            return int(repeats[:at].sum() + taken)

        return reaching(top_p - delta), reaching(top_p + delta)

    def _min_p(self, span: Span, seen: float) -> list[Span]:
        def count(view: View, repeats: Indexes) -> Span:
            row, u, min_p = view.bounds.row, view.bounds.u, self.row["min_p"]
            cut = -np.log(row.constant(min_p))
            room = (view.a + np.ravel(10 * u + 4 * u * cut + 2 * u * abs(row.level))) * view.wider
            is_clear = abs(view.distance - cut) > room
            is_clear &= abs(view.p - min_p * view.p[0]) > 2 * view.bounds.floor * view.wider
            inside = view.distance < cut
            fewest = repeats[0] + repeats[1:][(inside & is_clear)[1:]].sum()
            # A weight within rounding of the peak's may come out above it, and set the threshold.
            rivals = ~(view.distance > (view.a + 10 * u) * view.wider) & ~(room < cut)
            most = repeats[0] + repeats[1:][(inside | ~is_clear)[1:]].sum()
            return 1 if rivals[1:].any() else int(fewest), int(most)

        fewest, most = self._at(span[1], seen, count)
        return [(min(span[0], fewest), most)]

    def choices(self, count: int) -> tuple[Flags, Flags]:
        """The candidates that a set of this size must hold, and those that it may."""
        must, may = self._window(count, self._views)
        return np.append(must, False)[self._places], np.append(may, False)[self._places]

    def nearest(self, wanted: Flags, count: int) -> Flags:
        """The valid set of this size that has most of `wanted`, and otherwise the largest."""
        kept, may = self.choices(count)
        free = np.flatnonzero(may & ~kept)
        kept[free[np.lexsort((self._places[free], ~wanted[free]))[: count - kept.sum()]]] = True
        return kept

    def allows(self, kept: Flags) -> bool:
        count = int(kept.sum())
        fits = any(low <= count <= high for low, high in self.spans)
        return fits and bool((self.nearest(kept, count) == kept).all())

    def masking(self, kept: Flags) -> Request:
        """The row with all else masked."""
        return self.row.replace(logits=np.where(kept, self.row.array("logits"), -np.inf))

    def listed(self) -> list[Flags] | None:
        """Every valid set, in which the earliest of equal candidates stay. None if too many."""
        repeats = self._groups.repeats
        sets: list[list[int]] = []
        for count in (each for low, high in self.spans for each in range(low, high + 1)):
            must, may = self._window(count, self._views)
            if np.count_nonzero(may & ~must) > MOST_LISTED:
                return None
            ways = _between((repeats * must).tolist(), (repeats * may).tolist(), count)
            sets += islice(ways, MOST_LISTED + 1)
            if len(sets) > (MOST_LISTED if len(repeats) <= 256 else 1):
                return None
        ranking = np.argsort(self._places, kind="stable")
        among_equals = np.empty_like(ranking)
        among_equals[ranking] = np.arange(len(ranking))
        among_equals -= np.append(0, self._ends)[self._places]
        return [among_equals < np.array([*each, 0])[self._places] for each in sorted(sets)]


def _running(view: View, repeats: Indexes) -> Real:
    """What a running sum has lost on reaching each group, from the worse end of the ranking."""
    p, acc = view.p.astype(float), view.bounds.acc
    tails = np.cumsum((p * repeats)[::-1])
    return np.maximum(
        np.cumsum(np.minimum(p, acc) * repeats), np.cumsum(tails * repeats[::-1])[::-1] * acc
    )


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged


def _between(fewest: list[int], most: list[int], count: int) -> Iterator[list[int]]:
    """Each list that lies between two others, place by place, and sums to `count`."""
    place = next((at for at in range(len(most)) if fewest[at] < most[at]), None)
    if place is None:
        yield fewest
        return
    start = max(fewest[place], count - sum(most) + most[place])
    for taken in range(start, min(most[place], count - sum(fewest) + fewest[place]) + 1):
        low, high = fewest.copy(), most.copy()
        low[place] = high[place] = taken
        yield from _between(low, high, count)
