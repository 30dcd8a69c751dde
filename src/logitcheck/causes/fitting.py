"""Find the faults that predict the answers of one operation and dtype, the wrong and the right."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from .advice import advice
from .evidence import Guesses, Right, Wrong, spread
from .forward import FORWARD
from .sampling import SAMPLING
from .simulation import Between, Guess
from .training import TRAINING

_NEARLY_ALL = 0.85
_TELLING = 4  # distinct values that are too many to be predicted by chance
_SHORTLIST, _MOST_FAULTS = 12, 3
_CATALOGUE = (*SAMPLING, *TRAINING, *FORWARD)


class Fit(NamedTuple):
    guess: Guess
    gained: frozenset[Wrong]  # the answers that it adds to those explained

    @property
    def telling(self) -> int:
        return len({case.telling for case in self.gained} - {None})


class Search:
    """`is_thorough` says that the cases are of so many kinds that faults which they cannot tell
    apart are the same in effect."""

    def __init__(self, wrong: list[Wrong], right: list[Right], *, is_thorough: bool) -> None:
        self._wrong, self._right, self._is_thorough = wrong, right, is_thorough
        self._found: list[Guess] = []
        self._refuted = 0.0  # the largest share explained by a fault that right answers rule out

    def run(self, known: Guesses, *, may_search: bool) -> list[Guess]:
        """`known` were found in the port's other cases, and are tried first."""
        fits: list[Fit] = []
        left = wrong = self._wrong
        while left and len(fits) < _MOST_FAULTS:
            sample = spread(left, 60, 300_000 if left[6:] else 600_000)
            fit = self._best([self._improved(each, sample) for each in known], len(sample) / 4)
            if not fit and may_search:
                fit = self._best(self._ranked(sample), 1 + bool(fits), len(sample) * (not fits))
            if not fit:
                break
            fits.append(fit)
            self._found.append(fit.guess)
            # What is off by little more than its bound may be rounding.
            left = [c for c in wrong if not c.fits(self._found) and c.misses(self._found)]
        done = {case for case in wrong if fits and case.fits(self._found)}
        share = len(done) / (len(done) + len(left) or 1)

        def stands(fit: Fit) -> bool:
            """Whether it cannot be a mere likeness of the true fault."""
            if fit.guess._replace(c=None) in (each._replace(c=None) for each in known):
                return True
            if share >= _NEARLY_ALL and (self._is_thorough or fit.telling > _is_fitted(fit.guess)):
                return True
            claimed = {case for case in (*done, *left) if case.moves([fit.guess], 2)}
            return fit.telling >= _TELLING and len(claimed & done) > len(claimed) / 2

        is_outdone = share < _NEARLY_ALL * self._refuted
        return [fit.guess for fit in fits if stands(fit) and not is_outdone]

    def _best(self, fits: list[Fit], fewest: float, among: int = 0) -> Fit | None:
        """Of those that hold and explain about the most, the simplest."""
        held: list[Fit] = []
        for fit in sorted(fits, key=lambda fit: -len(fit.gained)):
            if len(fit.gained) < max([fewest, *(0.93 * len(each.gained) for each in held)]):
                break
            is_simpler = not held or _simplicity(fit) < min(map(_simplicity, held))
            if (self._is_thorough and not is_simpler) or len(fit.gained) <= _is_fitted(fit.guess):
                continue
            if each := self._holds(fit):
                held.append(each)
            elif among:
                self._refuted = max(self._refuted, len(fit.gained) / among)
        if not self._is_thorough and len({_words(each.guess) for each in held}) > 1:
            return None  # no case that was run tells them apart
        return min(held, key=_simplicity, default=None)

    def _fit(self, guess: Guess, cases: Iterable[Wrong]) -> Fit:
        return Fit(guess, frozenset(case for case in cases if case.fits([*self._found, guess])))

    def _ranked(self, sample: Sequence[Wrong]) -> list[Fit]:
        """Every fault is tried on a few answers, and the best of them on the rest."""
        probes = spread(sample, 8, 20_000)
        if not any(case.telling for case in probes):
            probes += [case for case in sample if case.telling and case.request.size < 1000][:2]
        guesses = list(self._candidates(probes))
        if len(probes) > 4 and any(self._misses_under(1, each, probes) for each in guesses):
            guesses = [each for each in guesses if self._misses_under(2, each, probes)]
        fits = [self._fit(each, probes) for each in guesses]
        fits.sort(key=lambda fit: -len(fit.gained))
        cut = max(len(fits[:_SHORTLIST][-1].gained), len(fits[0].gained) / 3, 1)
        best: dict[Guess, Guess] = {}
        for guess in (fit.guess for fit in fits if len(fit.gained) >= cut):
            best.setdefault(guess._replace(c=None) if _is_fitted(guess) else guess, guess)
        return [self._improved(guess, sample) for guess in best.values()]

    def _misses_under(self, count: int, guess: Guess, cases: Sequence[Wrong]) -> bool:
        missed = (case for case in cases if not case.fits([*self._found, guess]))
        return len(list(islice(missed, count))) < count

    def _candidates(self, probes: Sequence[Wrong]) -> Iterator[Guess]:
        request = probes[0].request
        faults = (*SAMPLING, *FORWARD) if request.operation.filters else FORWARD
        if request.operation.forward or "reduction" in request.operation.takes:
            faults = (*FORWARD, *TRAINING)
        requests = [case.request for case in self._wrong] + [case.request for case in self._right]
        if not any(each.is_on("temperature") for each in requests):
            faults = tuple(each for each in faults if each.step != "t")
        types = ["bfloat16", "float32", "float64"]
        del types[1 : 1 + (request.dtype.bits >= 24) + (request.dtype.bits > 24)]
        short = [case for case in probes if case.request.size < 20_000]  # a fit takes 20 runs
        to_fit = sorted(short, key=lambda case: case.telling is None)[:4:2] or probes[:1]
        for fault in faults:
            for guess in (
                Guess(fault, None, each) for each in types[: 3 if fault.has_range else 1]
            ):
                if _is_fitted(guess):
                    yield from filter(None, (case.fitted(guess, self._found) for case in to_fit))
                else:
                    yield from (guess._replace(c=each) for each in fault.constants)

    def _improved(self, guess: Guess, sample: Sequence[Wrong]) -> Fit:
        """A threshold fitted to one case is only a limit, so fit it again to those it misses."""
        fit = self._fit(guess, sample)
        for _ in range(5 * _is_fitted(guess)):
            missed = spread([case for case in sample if case not in fit.gained], 3, 10_000)
            others = filter(None, (case.fitted(guess, self._found) for case in missed))
            best = max(
                [fit, *(self._fit(each, sample) for each in others)], key=lambda f: len(f.gained)
            )
            if best is fit:
                break
            fit = best
        rounder = _round_numbers(fit.guess.c) if _is_fitted(guess) else []
        again = (self._fit(guess._replace(c=c), sample) for c in rounder)
        return next((each for each in again if each.gained >= fit.gained), fit)

    def _holds(self, fit: Fit) -> Fit | None:
        """It may hold for long rows alone, which often take a path of their own."""
        shortest, spare = min(case.request.row_length for case in fit.gained), len(fit.gained) // 20
        right = spread(self._right, 300, 300_000)
        for case in sorted(right, key=lambda case: case.request.row_length < shortest):
            if case.refutes([*self._found, fit.guess]) and not case.refutes(self._found):
                spare -= 1
            if spare < 0:
                if case.request.row_length >= shortest or shortest < 32 or fit.telling < 2:
                    return None
                return Fit(fit.guess._replace(longer_than=self._threshold(fit)), fit.gained)
        return fit

    def _threshold(self, fit: Fit) -> int:
        """The longest row that passed and is shorter than all that the fault explains."""
        explained = [case for case in self._wrong if case.fits([fit.guess])] or fit.gained
        shortest = min(case.request.row_length for case in explained)
        lengths = (case.request.row_length for case in self._right)
        return max((n for n in lengths if n < shortest), default=0)


def _is_fitted(guess: Guess) -> bool:
    return isinstance(guess.fault.constants, Between)


def _words(guess: Guess) -> str:
    return advice(guess.fault.name, None if _is_fitted(guess) else guess.c)


def _simplicity(fit: Fit) -> tuple[int, ...]:
    guess = fit.guess
    digits = len(f"{guess.c:.2e}".partition("e")[0].rstrip("0")) if _is_fitted(guess) else 0
    place = _CATALOGUE.index(guess.fault)
    return bool(guess.longer_than), _is_fitted(guess), -len(fit.gained), digits, place


def _round_numbers(c: float) -> list[float]:
    """Those near it that someone would have written, the likeliest first."""
    near = [float(f"{c:.0e}"), float(f"{c:.1e}"), 2.0 ** round(math.log2(c)), float(f"{c:.2e}")]
    near += [float(math.ceil(c))]
    return [each for each in near if abs(each - c) < 0.05 * c]
