"""What is known of a distribution of which only the most probable candidates are seen."""

import math
from dataclasses import dataclass

import numpy as np

from logitcheck.model.arrays import Floats

from .responses import Position, Token
from .settings import Settings

VOCABULARY = 2**19  # no more candidates than this are taken to be unseen
_ROUNDING = 1e-6  # a list that leaves less than this is whole
_COARSE_ROUNDING = 1e-4  # what a whole list can leave if the server writes few digits


@dataclass(frozen=True)
class Ranges:
    """The least and the most that each listed candidate can have, and the unlisted ones."""

    each: dict[Token, tuple[float, float]]
    one_unlisted: float  # at most
    unlisted: tuple[float, float]  # all together

    def of(self, token: Token) -> tuple[float, float]:
        return self.each.get(token, (0.0, self.one_unlisted))


def distance(first: Ranges, second: Ranges) -> tuple[float, float]:
    """A range that holds the total variation."""

    def excess(one: Ranges, other: Ranges) -> float:
        common = sum(
            max(low - other.each[t][1], 0) for t, (low, _) in one.each.items() if t in other.each
        )
        own = [low for token, (low, _) in one.each.items() if token not in other.each]
        by_token = sum(max(low - other.one_unlisted, 0) for low in own)
        absent = sum(high for token, (_, high) in other.each.items() if token not in one.each)
        return common + max(
            by_token, sum(own) + max(one.unlisted[0] - absent, 0) - other.unlisted[1]
        )

    shared = sum(min(low, second.of(token)[0]) for token, (low, _) in first.each.items())
    least = min(max(excess(first, second), excess(second, first)), 1.0)
    return float(least), float(max(1 - shared, least))


class Head:
    """The top candidates at one position, as probabilities at the temperature `given_at`."""

    def __init__(self, position: Position, given_at: float) -> None:
        ranked = sorted(position.logs.items(), key=lambda each: -each[1])
        self._given_at = given_at
        self._listed, self._unlisted = position.logs, _left(ranked)
        ceiling = position.ceiling
        if self._unlisted > max(VOCABULARY * math.exp(ranked[-1][1]), _COARSE_ROUNDING):
            ceiling = max(ceiling, math.log(self._unlisted))  # too much to lie below the last
        self._has_gaps = ceiling > ranked[-1][1]
        # The chosen candidate is listed whatever its rank, so unseen ones may lie above it.
        if len(ranked) > 1 and ranked[-1][0] == position.chosen and _left(ranked):
            del ranked[-1]
        ranked = [each for each in ranked if each[1] >= ceiling]
        self.tokens = [token for token, log in ranked if log > -math.inf]
        self._logs = np.array([log for _, log in ranked[: len(self.tokens)]])
        self._tail = _left(ranked) if len(self.tokens) == len(ranked) else 0.0

    def after(self, settings: Settings) -> Ranges:
        """The final distribution under the four steps, whatever the unseen candidates are."""
        if self._has_gaps and settings.temperature == self._given_at and not settings.filters:
            given = {token: (math.exp(log), math.exp(log)) for token, log in self._listed.items()}
            return Ranges(given, self._unlisted, (self._unlisted, self._unlisted))
        if not self.tokens:
            return Ranges({}, 1.0, (1.0, 1.0))
        logs, top = self._logs - self._logs[0], math.exp(self._logs[0])
        kept = _Kept(logs, self._tail / top, len(logs), len(logs), VOCABULARY * bool(self._tail))
        power = self._given_at  # that each step raises the given probabilities to
        for step in settings.order if settings.temperature else ():
            if step == "temperature":
                power = self._given_at / settings.temperature
            elif settings.is_on(step):
                getattr(kept, step)(getattr(settings, step), power)
        if not settings.temperature:
            kept.top_k(1, power)
        weights, (least, most) = np.exp(logs * power), kept.totals(power)
        lows, highs = np.zeros((2, len(logs)))
        lows[: kept.sure] = weights[: kept.sure] / most
        highs[: kept.maybe] = np.minimum(weights[: kept.maybe] / least, 1)
        unseen, head = kept.unseen(power), weights[: kept.maybe].sum()
        each = dict(zip(self.tokens, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))
        together = unseen[0] / (head + unseen[0]), unseen[1] / (head + unseen[1])
        return Ranges(each, min(weights[-1] / least, together[1]), together)


def _left(ranked: list[tuple[Token, float]]) -> float:
    left = 1 - math.fsum(math.exp(log) for _, log in ranked)
    return left if left > _ROUNDING else 0.0


@dataclass
class _Kept:
    """Each step keeps a prefix of the ranking. Weights are relative to the top candidate's."""

    logs: Floats
    tail: float  # the weight of all unseen candidates, as given
    sure: int  # of the listed candidates, so many are kept
    maybe: int  # and no more than so many
    room: float  # for unseen ones
    is_whole: bool = True  # whether every unseen one is kept

    def unseen(self, power: float) -> tuple[float, float]:
        """The least and the most that the unseen survivors weigh. None is above the last listed."""
        if self.room < 1:
            return 0.0, 0.0
        last = math.exp(self.logs[-1])
        if last == 0:
            return 0.0, self.room * math.exp(self.logs[-1] * power)
        piled = (
            self.tail / last * last**power
        )  # as if in few candidates, each as large as it can be
        spread = self.room * min(self.tail / self.room, last) ** power
        least, most = (
            (spread, min(piled, self.room * last**power)) if power >= 1 else (piled, spread)
        )
        return (least if self.is_whole else 0.0), most

    def totals(self, power: float) -> tuple[float, float]:
        weights, (least, most) = np.exp(self.logs * power), self.unseen(power)
        return weights[: self.sure].sum() + least, weights[: self.maybe].sum() + most

    def _cut(self, sure: int, maybe: int, room: float) -> None:
        self.sure, self.maybe = min(self.sure, sure), min(self.maybe, maybe)
        self.room, self.is_whole = min(self.room, room), False

    def top_k(self, k: int, power: float) -> None:
        self._cut(k, k, k - len(self.logs))

    def min_p(self, share: float, power: float) -> None:
        count = int((self.logs * power >= math.log(share)).sum())
        room = self.tail / max(share ** (1 / power), 1e-300) if count == len(self.logs) else 0
        self._cut(count, count, room)

    def top_p(self, share: float, power: float) -> None:
        masses = np.exp(self.logs * power).cumsum()
        sure, maybe = (np.searchsorted(masses, np.multiply(self.totals(power), share)) + 1).tolist()
        self._cut(sure, maybe, VOCABULARY if maybe > len(masses) else 0)
