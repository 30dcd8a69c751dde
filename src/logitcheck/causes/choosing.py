"""Give each failure its cause, where a fault predicts it or the case itself shows it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np

from logitcheck.model.cases import UPSTREAM_VIEWS, VIEWS
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import GRADIENTS, OPS
from logitcheck.model.requests import Request
from logitcheck.verdicts.laws import twins
from logitcheck.verdicts.measures import oddness
from logitcheck.verdicts.misses import NUMERIC
from logitcheck.verdicts.results import Failure, PortResult

from .advice import advice
from .approximations import approximation
from .evidence import Right, Wrong, disturbs
from .fitting import Search
from .simulation import Guess, is_simulated, simulated

_THOROUGH = 5  # families that were run of one operation, or fuzzed scenes that failed
_DTYPES = ("float32", "float64", "float16", "bfloat16")
# What a port fails nothing else on is itself the cause.
_KINDS: dict[str, Callable[[Failure], object]] = {
    "strides-ignored": lambda failure: failure.layout in (*VIEWS, *UPSTREAM_VIEWS),
    "saved-state-shared": lambda failure: failure.layout == "interleaved",
    "variate-at-an-end": lambda failure: failure.request and failure.request["uniforms"],
}


def _name(result: PortResult, failures: list[Failure], name: str) -> None:
    for failure in failures:
        failure.cause = name.partition("/")[0]
        result.explanations.setdefault(failure.cause, advice(name))


@np.errstate(all="ignore")
def name_causes(result: PortResult) -> None:
    parts: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for failure in result.failures:
        if failure.cause:  # it was read off the reply
            _name(result, [failure], failure.cause)
        elif failure.kind in NUMERIC and is_simulated(failure.op):
            parts[CaseId.parse(failure.id)[::3]].append(failure)
    naming = _Naming(result)
    # A whole row says more than one number does, and a result more than its gradient.
    for op, dtype in product(sorted(OPS, key=lambda op: op in GRADIENTS.values()), _DTYPES):
        if parts[op, dtype]:
            naming.explain(parts[op, dtype])
    # What gives wrong values may also be what hides a NaN.
    for failure in (each for each in result.failures if each.cause == "undefined-hidden"):
        if parts[CaseId.parse(failure.id)[::3]]:
            hiding = (g.fault.cause for g in naming.known if _hides(g, failure.request))
            failure.cause = next(hiding, None)
    for failure in (each for each in result.failures if each.kind == "law"):
        guess = predicting(failure, list(naming.known))
        failure.cause = guess and guess.fault.cause
    for guess, _ in reversed(naming.known.most_common()):  # the best founded words and constant
        where = f"on rows longer than {guess.longer_than:,}, " if guess.longer_than else ""
        result.explanations[guess.fault.cause] = where + advice(guess.fault.name, guess.c)
    left = [each for failures in parts.values() for each in failures if not each.cause]
    for name, is_of_kind in () if result.is_cut_short else _KINDS.items():
        if len(own := list(filter(is_of_kind, left))) > 0.85 * len(left):
            _name(result, own, name)
    failing = next(filter(None, (parts[each] for each in product(OPS, _DTYPES))), [])
    first = [each for each in failing if each.seen]
    if _scenes(first) >= _THOROUGH and not (naming.known or any(each.cause for each in first)):
        passed = [case.request for case in _passed(result, first[0])]
        if rough := approximation(first, passed):
            _name(result, left, rough)


@np.errstate(all="ignore")
def predicting(failure: Failure, known: list[Guess]) -> Guess | None:
    """Of these faults, one that gives this very answer, alone or with the others. A broken law has
    no answer outside its bound, so there it is one that disturbs the rows that were compared."""
    if (request := failure.request) and failure.kind == "law":
        rows = [request, *(request.replace(logits=z[0]) for z, _ in twins(request).values())]
        return next((g for g in known if any(disturbs(g, row) for row in rows)), None)
    if not failure.seen:
        return None
    case = Wrong(failure)
    if alone := next((each for each in known if case.fits([each])), None):
        return alone
    is_explained = case.fits(known) or not case.misses(known)
    return next((each for each in known if is_explained and case.moves([each], 0.25)), None)


def _scenes(failures: list[Failure]) -> int:
    """How many unlike cases these are. Fuzzing draws many rows of one kind."""
    names = (CaseId.parse(each.id) for each in failures)
    return len({each.scene if each.family == "fuzz" else each for each in names})


def _hides(guess: Guess, request: Request | None) -> bool:
    """Whether the fault gives a row with no result a plausible one."""
    assert request
    return bool((np.isfinite(simulated(request, [guess])) & np.isnan(simulated(request, []))).any())


def _passed(result: PortResult, like: Failure) -> list[Right]:
    batches = (entry.batch for entry in result.entries if entry.op == like.op and entry.batch)
    dtype = CaseId.parse(like.id).dtype
    own = (b for b in batches if b.request.dtype.name == dtype and not b.error)
    return [
        Right(b.part([at]) if len(b.ids) > 1 else b, result.standard)
        for b in own
        for at in range(len(b.ids))
    ]


class _Naming:
    def __init__(self, result: PortResult) -> None:
        self._result = result
        self.known: Counter[Guess] = result.faults
        self._in_vain: set[tuple[bool, str]] = set()  # families, of results and of gradients

    def explain(self, failures: list[Failure]) -> None:
        """Of one operation and dtype."""
        result, op = self._result, failures[0].op
        reasons = {each.reason for each in failures if each.reason or "it meets" in each.detail}
        if result.standard.own_rows and len(reasons) == 1 and (reason := reasons.pop()):
            _name(result, failures, reason)  # the first few rows stand for the rest
            return
        wrong = [Wrong(each) for each in failures if each.seen]
        is_gradient = op in GRADIENTS.values()
        failed = {(is_gradient, CaseId.parse(each.id).family) for each in failures}
        families = {
            CaseId.parse(e.ids[0]).family for e in result.entries if e.op == op and not e.skip
        }
        families |= {family for _, family in failed}
        kinds = _scenes(failures) if families == {"fuzz"} else len(families)
        counted = [case for case in wrong if not case.request["uniforms"]]
        is_thorough = kinds >= _THOROUGH and not result.is_cut_short
        search = Search(counted, _passed(result, failures[0]), is_thorough=is_thorough)
        found = search.run(list(self.known), may_search=not failed <= self._in_vain)
        self.known.update(dict.fromkeys(found, 0))
        self._attribute(wrong, list(dict.fromkeys([*found, *self.known])))
        if len(families) > 1:
            left = (case.failure for case in wrong if not case.failure.is_predicted)
            self._in_vain |= {(is_gradient, CaseId.parse(f.id).family) for f in left}
        # One that was not examined follows most of those that were, of its family or of them all.
        causes: dict[str, Counter[str | None]] = defaultdict(Counter)
        for case in wrong:
            causes[CaseId.parse(case.failure.id).family][case.failure.cause] += 1
        every = sum(causes.values(), Counter())
        for failure in (each for each in failures if not each.seen and every):
            votes = causes[CaseId.parse(failure.id).family] or every
            failure.cause = votes.most_common(1)[0][0]

    def _attribute(self, wrong: list[Wrong], guesses: list[Guess]) -> None:
        """A fault claims the answers that it predicts, and those that it is seen to spoil."""
        for case in wrong:
            guess = next((each for each in guesses if case.fits([each])), None)
            if guess:
                case.failure.is_predicted = True
                self.known[guess] += case.telling is not None
            if guess := guess or next((each for each in guesses if case.is_spoilt_by(each)), None):
                case.failure.cause = guess.fault.cause
        # Where rounding or overflow decides, only the fault's exact steps would predict an answer.
        stray = [case.failure for case in wrong if not case.failure.cause]
        families = {CaseId.parse(c.failure.id).family for c in wrong if c.failure.cause} - {"fuzz"}
        for failure in stray if len(stray) < len(wrong) / 10 else ():
            _, family, _, dtype = CaseId.parse(failure.id)
            is_slight = failure.error < 0.01 and guesses[0].fault.has_range
            is_odd = oddness(failure.request) >= 2 or dtype.endswith("16")
            if is_slight or is_odd or (family in families and len(guesses) == 1):
                failure.cause = guesses[0].fault.cause
