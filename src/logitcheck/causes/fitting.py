"""Find the faults that predict one operation's answers, both the wrong and the right."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from logitcheck.model.requests import Request

from .evidence import Guesses, Right, Wrong, spread
from .forward import FORWARD
from .sampling import SAMPLING
from .simulation import Between, Fault, Guess
from .training import TRAINING

_NEARLY_ALL = 0.85
_TELLING = 4  # distinct values that are too many to be predicted by chance
_SHORTLIST, _MOST_FAULTS = 14, 3
_CATALOGUE = (*SAMPLING, *FORWARD, *TRAINING)


class Fit(NamedTuple):
    guess: Guess
    gained: frozenset[int]  # the places of the wrong answers that it adds to those explained


def _faults(request: Request) -> Sequence[Fault]:
    if request.operation.filters:
        return (*SAMPLING, *FORWARD)
    is_training = request.operation.forward or "reduction" in request.operation.takes
    return (*FORWARD, *TRAINING) if is_training else FORWARD


class Search:
    """`is_thorough` says that the cases are of so many kinds that faults which they cannot tell
    apart are the same in effect."""

    def __init__(self, wrong: list[Wrong], right: list[Right], *, is_thorough: bool) -> None:
        self._wrong, self._right, self._is_thorough = wrong, right, is_thorough
        self._sample = set(spread(wrong, 80, 400_000))
        self.found: list[Fit] = []
        self._fits = cache(lambda at, guesses: wrong[at].fits(wrong[at].predicted(guesses)))

    @property
    def guesses(self) -> tuple[Guess, ...]:
        return tuple(each.guess for each in self.found)

    def _explained(self, more: Guesses, among: Sequence[int] | set[int]) -> frozenset[int]:
        return frozenset(at for at in among if self._fits(at, (*self.guesses, *more)))

    def run(self, known: Guesses) -> None:
        """`known` were found in the port's other operations, and are tried first."""
        refuted = 0  # the most that a fault explained although right answers rule it out
        while len(self.found) < _MOST_FAULTS:
            done = self._explained((), self._sample) if self.found else frozenset()
            left = sorted(self._sample - done)
            if self.found:  # what is off by little more than its bound may be rounding
                left = [at for at in left if self._wrong[at].misses(self.guesses)]
            fits = [
                Fit(each, self._explained([each], left))
                for each in known
                if each not in self.guesses
            ]
            best = next(
                filter(None, (self._holds(f) for f in fits if len(f.gained) * 4 > len(left))), None
            )
            for fit in self._ranked(left) if left and not best else ():
                if best and (self._is_thorough or len(fit.gained) < len(best.gained)):
                    break
                if not (held := self._holds(fit)):
                    refuted = max(refuted, len(done) + len(fit.gained))
                elif best and _cause(held) != _cause(best):
                    return self._withdraw(refuted)  # no case that was run tells them apart
                best = best or held
            if not best or len(best.gained) < 1 + bool(self.found or _is_fitted(best.guess)):
                break
            self.found.append(best)
        return self._withdraw(refuted)

    def _withdraw(self, refuted: int) -> None:
        """Drop each fault that may be only a likeness of the true one."""
        wrong, done = self._wrong, self._explained((), self._sample)
        clear = [at for at in self._sample if at in done or wrong[at].misses(self.guesses)]
        is_whole = len(done) >= _NEARLY_ALL * len(clear)

        def stands(fit: Fit) -> bool:
            claimed = {at for at in clear if wrong[at].moves(wrong[at].predicted([fit.guess]), 2)}
            telling = len({wrong[at].telling for at in fit.gained} - {None})
            precision = len(claimed & done) / (len(claimed) or 1)
            if is_whole and (self._is_thorough or telling > _is_fitted(fit.guess)):
                return True
            return telling >= _TELLING and precision >= (
                0.5 if telling >= 3 * _TELLING else _NEARLY_ALL
            )

        is_outdone = len(done) < _NEARLY_ALL * refuted
        self.found = [] if is_outdone else list(filter(stands, self.found))

    def _ranked(self, left: list[int]) -> list[Fit]:
        """The best candidates, by how much of what is left they explain."""
        cases = [self._wrong[at] for at in left]
        probes = [left[at] for at in spread(cases, 10, 30_000)]
        scored = [(len(self._explained([each], probes)), each) for each in self._candidates(probes)]
        scored.sort(key=lambda each: -each[0])
        cut = max(scored[:_SHORTLIST][-1][0], scored[0][0] / 3, 1) if scored else 0
        best: dict[tuple[int, str], Guess] = {}
        for score, guess in scored:
            if score >= cut:  # one constant for each that is fitted, since it is then improved
                best.setdefault(
                    (id(guess.fault), guess.least if _is_fitted(guess) else repr(guess)), guess
                )
        fits = [self._improved(guess, left) for guess in best.values()]
        return sorted(fits, key=lambda fit: (-len(fit.gained), _CATALOGUE.index(fit.guess.fault)))

    def _candidates(self, probes: list[int]) -> Iterator[Guess]:
        cases = [self._wrong[at] for at in probes]
        least = min(case.request.dtype.bits for case in cases)
        types = ["bfloat16", *["float32"] * (least < 24), *["float64"] * (least < 53)]
        cases.sort(key=lambda case: case.telling is None)
        for fault in _faults(cases[0].request):
            for guess in (
                Guess(fault, None, each) for each in types[: 3 if fault.has_range else 1]
            ):
                if _is_fitted(guess):
                    yield from filter(None, (c.fitted(guess, self.guesses) for c in cases[:6:2]))
                else:
                    yield from (guess._replace(c=each) for each in fault.constants)

    def _improved(self, guess: Guess, left: list[int]) -> Fit:
        """A threshold fitted to one case is only a limit, so fit it again to those it misses."""
        fit = Fit(guess, self._explained([guess], left))
        for _ in range(5 * _is_fitted(guess)):
            missed = [
                at for at in left if at not in fit.gained and self._wrong[at].request.size < 5000
            ]
            others = (
                self._wrong[at].fitted(guess, self.guesses)
                for at in missed[:: len(missed) // 3 + 1]
            )
            better = [Fit(each, self._explained([each], left)) for each in others if each]
            if len((best := max([fit, *better], key=lambda each: len(each.gained))).gained) == len(
                fit.gained
            ):
                break
            fit = best
        for c in _round_numbers(fit.guess.c) if _is_fitted(guess) else ():
            if (gained := self._explained([guess._replace(c=c)], left)) >= fit.gained:
                return Fit(guess._replace(c=c), gained)
        return fit

    def _holds(self, fit: Fit) -> Fit | None:
        """It may hold for long rows alone, which often take a path of their own."""
        requests = [self._wrong[at].request for at in fit.gained]
        dtypes, shortest = {each.dtype for each in requests}, min(r.row_length for r in requests)
        right = [each for each in self._right if each.request.dtype in dtypes]
        right = [right[at] for at in spread(right, 500, 600_000)]
        right.sort(key=lambda each: each.request.row_length < shortest)
        spare = len(fit.gained) // 25
        for case in right:
            if case.refutes([*self.guesses, fit.guess]) and not (
                self.found and case.refutes(self.guesses)
            ):
                if (spare := spare - 1) >= 0:
                    continue
                if case.request.row_length >= shortest or shortest < 32:
                    return None
                passed = max(
                    c.request.row_length for c in self._right if c.request.row_length < shortest
                )
                return Fit(fit.guess._replace(longer_than=passed), fit.gained)
        return fit


def _cause(fit: Fit) -> str:
    return fit.guess.fault.name.partition("/")[0]


def _is_fitted(guess: Guess) -> bool:
    return isinstance(guess.fault.constants, Between)


def _round_numbers(c: float) -> list[float]:
    """Those near it that someone would have written, the likeliest first."""
    near = [float(f"{c:.0e}"), 2.0 ** round(math.log2(c)), float(f"{c:.1e}"), float(f"{c:.2e}")]
    return [each for each in near if abs(each - c) < 0.05 * c]
