"""Every set of candidates that a sound filter may keep (FIL-2 to FIL-8, BND-6).

A set is written as how many it keeps of each distinct logit, so that ties cost nothing.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

import numpy as np
from flint import arb

from logitcheck.model.arrays import Floats
from logitcheck.model.requests import Request

from .bounds import Bounds, Real
from .errors import Ambiguous
from .exact import ExactRow, Groups, grouped
from .rounding import prove, settled

Kept = tuple[int, ...]
MAX_OUTCOMES = 16


def kept_rows(request: Request) -> list[Request]:
    """The row once for each valid kept set, with what is removed masked. Early ties stay."""
    row, (groups, _) = request.array("logits"), grouped(request)
    repeats = groups.repeats
    sets = prove(lambda: _kept_sets(request, groups.logits, tuple(repeats.tolist())))
    ranking = np.argsort(-row, kind="stable")[: repeats.sum()]
    rank_among_ties = np.arange(len(ranking)) - np.repeat(repeats.cumsum() - repeats, repeats)
    rows = []
    for kept in sets:
        stay = ranking[rank_among_ties < np.repeat(kept, repeats)]
        rows.append(np.full(len(row), -np.inf))
        rows[-1][stay] = row[stay]
    return [request.replace(logits=each) for each in rows]


def _kept_sets(request: Request, logits: Floats, everything: Kept) -> list[Kept]:
    sets, seen = [everything], 1.0
    for step in request["order"]:
        if step == "temperature":
            seen = request[step]
        elif request.is_on(step):
            found = [
                each
                for kept in sets
                for each in _few(_apply(step, request, _Left(logits, kept, request), seen))
            ]
            sets = _few(sorted(set(found)))
    return sets


def _few(sets: Iterable[Kept]) -> list[Kept]:
    listed = list(islice(sets, MAX_OUTCOMES + 1))
    if len(listed) > MAX_OUTCOMES:
        raise Ambiguous(f"rounding allows more than {MAX_OUTCOMES} different kept sets")
    return listed


@dataclass(frozen=True)
class _Left:
    """The candidates that earlier steps have left, in groups of equal logits."""

    logits: Floats
    kept: Kept
    request: Request

    @property
    def repeats(self) -> list[int]:
        return [count for count in self.kept if count]

    def bounds(self, temperature: float) -> Bounds:
        present = Groups(self.logits[np.flatnonzero(self.kept)], np.array(self.repeats))
        return Bounds(ExactRow(present, self.request.replace(temperature=temperature)), "stable")

    def group_of(self, rank: int) -> int:
        """The group of the candidate at this rank, counted from 1."""
        return int(np.searchsorted(np.cumsum(self.repeats), rank))

    def choices(self, count: int, views: list[Bounds]) -> Iterator[Kept]:
        """Each way to keep `count` with none clearly below one that is removed."""
        repeats = self.repeats
        if count >= sum(repeats):
            yield self.kept
            return
        last_in, first_out = self.group_of(count), self.group_of(count + 1)
        groups = range(len(repeats))
        fewest = [repeats[g] if _clearly_above(g, first_out, views) else 0 for g in groups]
        most = [0 if _clearly_above(last_in, g, views) else repeats[g] for g in groups]
        for choice in _between(fewest, most, count):
            taken = iter(choice)
            yield tuple(next(taken) if each else 0 for each in self.kept)


def _clearly_above(first: int, second: int, views: list[Bounds]) -> bool:
    return first < second and all(
        view.row.distance[second] - view.row.distance[first]
        > view.a[first] + view.a[second] + 10 * view.u
        for view in views
    )


def _between(fewest: list[int], most: list[int], count: int) -> Iterator[list[int]]:
    """Each list that lies between two others, place by place, and sums to `count`."""
    free = [place for place in range(len(most)) if fewest[place] < most[place]]
    if len(free) > MAX_OUTCOMES:
        raise Ambiguous(f"more than {MAX_OUTCOMES} candidates lie within rounding of a cut")
    if not free:
        yield fewest
        return
    place = free[0]
    start = max(fewest[place], count - sum(most) + most[place])
    for taken in range(start, min(most[place], count - sum(fewest) + fewest[place]) + 1):
        low, high = fewest.copy(), most.copy()
        low[place] = high[place] = taken
        yield from _between(low, high, count)


def _apply(step: str, request: Request, left: _Left, seen: float) -> Iterator[Kept]:
    counts: Iterable[int]
    if step == "top_k":  # it commutes with temperature, so either view of a near tie is sound
        views = [left.bounds(each) for each in sorted({1.0, request["temperature"]})]
        counts = _top_k(left, views, request[step])
    else:
        views = [left.bounds(seen)]
        counts = (_top_p if step == "top_p" else _min_p)(left, views[0], request[step])
    for count in counts:
        yield from left.choices(count, views)


def _top_k(left: _Left, views: list[Bounds], k: int) -> list[int]:
    """k, or more if everything tied with the k-th is kept."""
    ends, cut = list(accumulate(left.repeats)), left.group_of(k)
    ties = [ends[g] for g in range(cut, len(ends)) if not _clearly_above(cut, g, views)]
    return sorted({k, *ties})


def _top_p(left: _Left, bounds: Bounds, top_p: float) -> range:
    repeats = left.repeats
    n = repeats[0]
    flat = len(repeats) == 1 and n.bit_count() == 1 and n <= 2**left.request.dtype.bits
    if flat and (top_p * n).is_integer():
        return range(int(top_p * n), int(top_p * n) + 1)

    def reaching(goal: Real) -> int:
        mass, count = arb(0), 0
        for p, repeat in zip(bounds.row.p, repeats, strict=True):
            if mass + p * repeat >= goal:
                return count + math.ceil(float(((goal - mass) / p).max(2.0**-60)))
            mass, count = mass + p * repeat, count + repeat
        return count

    delta = settled(bounds.delta.min(1))
    return range(reaching(top_p - delta), reaching(top_p + delta) + 1)


def _min_p(left: _Left, bounds: Bounds, min_p: float) -> range:
    row, u, cut = bounds.row, bounds.u, -arb(min_p).log()
    tolerance = bounds.a + (10 * u + 4 * u * cut + 2 * u * abs(row.level))
    fewest = most = left.repeats[0]
    for group, repeat in enumerate(left.repeats[1:], 1):
        near = not (
            abs(row.distance[group] - cut) > tolerance[group]
            and abs(row.p[group] - min_p * row.p[0]) > 2 * bounds.floor
        )
        inside = row.distance[group] < cut
        fewest += repeat * (inside and not near)
        most += repeat * (inside or near)
    # A weight within rounding of the peak's may come out above it, and set the threshold itself.
    if len(left.repeats) > 1 and not (_clearly_above(0, 1, [bounds]) or cut > tolerance[1]):
        fewest = 1
    return range(fewest, most + 1)
