"""One operation's cases, and how well some faults predict what the port answered to them."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.cases import Batch
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request
from logitcheck.verdicts.judge import judge_values
from logitcheck.verdicts.results import Failure

from .simulation import Guess, simulated

Guesses = Sequence[Guess]


class Wrong:
    """A wrong answer. A sampler's is the share of the draws that each candidate got."""

    def __init__(self, failure: Failure) -> None:
        assert failure.request
        assert failure.seen
        self.failure, self.request, seen = failure, failure.request, failure.seen
        self.got, self.expected, self.within = seen.got, seen.expected, np.nan_to_num(seen.within)
        self._fits: dict[tuple[Guess, ...], bool] = {}
        self.wrong, self._draws = seen.wrong, self.request["draws"]
        if self._draws:
            self.got = self.got / self._draws
            self.expected = self.predicted(())
            self.within = self._chance(self.expected)
            self.wrong = np.abs(self.got - self.expected) > self.within
        self.error = _apart(self.got, self.expected)
        shares = np.minimum(self.error, 1e300) / (self.within + 1e-300)
        self._at = int(np.argmax(shares * self.wrong))
        value = self.got[self._at]
        is_plain = not np.isfinite(value) or not value or round(1 / value, 4) % 1 == 0
        # A value such as NaN, 0 or 1/3 follows from many faults.
        is_slight = self.error[self._at] < 4 * self.within[self._at]
        self.telling = None if is_plain or is_slight else value

    def _chance(self, p: Floats) -> Floats:
        return (4.5 * np.sqrt(p * (1 - p) * self._draws) + 2 * (p > 0)) / self._draws  # type: ignore[no-any-return]

    def predicted(self, guesses: Guesses) -> Floats:
        whole, size = simulated(self.request, guesses, self.got), len(self.got)
        return whole[self.failure.row * size :][:size]

    def fits(self, guesses: Guesses) -> bool:
        """Whether the answer is much nearer to their prediction than to the truth."""
        if (key := tuple(guesses)) not in self._fits:
            self._fits[key] = self._is_near(self.predicted(guesses))
        return self._fits[key] and not (key and self.fits(()))  # else no fault is needed for it

    def _is_near(self, predicted: Floats) -> bool:
        if self.request["uniforms"]:
            return bool(predicted[self.got > 0].all())
        # Code differs in whether what has no value ends as NaN, as an infinity or as all zeros.
        is_blown = ~(np.isfinite(self.got) | np.isfinite(predicted)) & (self.got != -predicted)
        is_blown |= np.isnan(predicted).all() and not self.got.any()
        apart = _apart(
            self.got, np.where(is_blown & np.isfinite(self.expected), self.got, predicted)
        )
        if self._draws:
            return bool(self.wrong.any() and (apart <= self._chance(predicted)).all())
        if not apart[self._at] < self.error[self._at] / 2:
            return False
        scale = np.fmin(self.error, np.abs(predicted) + self.within)
        allowed = np.where(self.wrong, scale / 40 + self.within / 2, 2 * self.within)
        return bool((apart <= allowed).all())

    def misses(self, guesses: Guesses) -> bool:
        """Whether the answer is further from their prediction than rounding could take it."""
        return bool((_apart(self.got, self.predicted(guesses)) > 2 * self.within).any())

    def moves(self, guesses: Guesses, times: float) -> bool:
        """Whether the prediction is off too, by so many bounds."""
        return bool((_apart(self.predicted(guesses), self.expected) > times * self.within).any())

    def is_spoilt_by(self, guess: Guess) -> bool:
        """Whether the fault does harm here, and not far less than was done. A gradient is taken
        to be spoilt with its forward result, since only that pass has the fault's own steps."""
        if forward := self.request.operation.forward:  # noqa: SIM102
            if disturbs(guess, self.request.replace(op=forward, upstream=None)):
                return True
        harm, scale = _apart(self.predicted([guess]), self.expected), np.abs(self.expected).clip(1)
        foreseen, done = (
            np.nan_to_num(each / scale, nan=1).clip(0, 1) for each in (harm, self.error)
        )
        is_enough = foreseen[self._at] * 30 >= done[self._at] or foreseen.max() >= done.max()
        return bool(is_enough and (harm > self.within / 4).any())

    def fitted(self, guess: Guess, others: Guesses) -> Guess | None:
        """With the most harmless constant that takes the worst element as far as it went."""
        got = self.got[self._at]
        way = np.sign(got - self.predicted(others)[self._at])

        def reaches(power: float) -> bool:
            value = self.predicted([*others, guess._replace(c=np.exp(power))])[self._at]
            return not np.isfinite(value) or (np.isfinite(got) and (value - got) * way >= 0)

        harmless, harmful = np.log(guess.fault.constants)
        if not reaches(harmful) or reaches(harmless):
            return None
        while abs(harmful - harmless) > 2e-4:
            middle = (harmless + harmful) / 2
            harmless, harmful = (harmless, middle) if reaches(middle) else (middle, harmful)
        return guess._replace(c=float(np.exp(harmful)))


class Right:
    """A case that the port passed."""

    def __init__(self, batch: Batch, standard: Standard) -> None:
        self._batch, self._standard, self.request = batch, standard, batch.request_at(0)

    @cached_property
    def _sound(self) -> Floats:
        return simulated(self.request, ())

    def refutes(self, guesses: Guesses) -> bool:
        """Whether code with these faults would clearly have failed it."""
        predicted, draws = simulated(self.request, guesses), self.request["draws"]
        if np.array_equal(predicted, self._sound) or self.request["uniforms"]:
            return False
        # Halfway there must fail too, since the port's own roundings may lean the other way.
        halfway = np.where(np.isfinite(self._sound), (predicted + self._sound) / 2, predicted)
        for each in (predicted, halfway):
            if draws:
                masses = np.nan_to_num(each).reshape(-1, self.request.row_length).cumsum(axis=1)
                each = np.ravel(
                    [row.searchsorted((np.arange(draws) + 0.5) / draws) for row in masses]
                )
            if not judge_values(self._batch, each[None].astype(float), self._standard).misses:
                return False
        return True


def disturbs(guess: Guess, request: Request) -> bool:
    """Whether the fault changes any result by more than a few roundings."""
    sound = simulated(request, ())
    allowed = np.nan_to_num(np.abs(sound), posinf=0) * (8 * request.dtype.out)
    return bool((_apart(simulated(request, [guess]), sound) > allowed).any())


def _apart(first: Floats, second: Floats) -> Floats:
    apart: Floats = np.abs(first - second)
    if np.isnan(apart).any():
        is_same = (first == second) | (np.isnan(first) & np.isnan(second))
        apart[np.isnan(apart)] = np.inf
        apart[is_same] = 0
    return apart


Case = TypeVar("Case", Wrong, Right)


def spread(cases: Sequence[Case], count: int, logits: int) -> list[Case]:
    """About so many cases from all over, with about so many logits between them."""
    short = [case for case in cases if case.request.size * count <= logits]
    long = sorted(
        (c for c in cases if c.request.size * count > logits), key=lambda c: c.request.size
    )
    chosen = short[:: len(short) // count + 1]
    for case in long[:: len(long) // count + 1]:
        logits -= case.request.size
        if logits > 0 or not chosen:
            chosen.append(case)
    return chosen
