"""Give each failure its cause, where a fault predicts it or the case itself shows it."""

import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.cases import UPSTREAM_VIEWS, VIEWS
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import OPS, STEPS
from logitcheck.verdicts.results import Failure, PortResult

from .evidence import Right, Wrong
from .fitting import Search
from .sharing import is_one_factor
from .simulation import Guess

_THOROUGH = 5  # families of one operation
# What a port fails nothing else on is itself the cause.
_KINDS: dict[str, Callable[[Failure], object]] = {
    "strides-ignored": lambda failure: failure.layout in (*VIEWS, *UPSTREAM_VIEWS),
    "saved-state-shared": lambda failure: failure.layout == "interleaved",
    "variate-at-an-end": lambda failure: failure.request and failure.request["uniforms"],
}


@cache
def _advice() -> dict[str, str]:
    return tomllib.loads((files(__package__) / "advice.toml").read_text(encoding="utf-8"))


def advice(name: str, c: Any = None) -> str:
    return _advice()[name].format(c=_said(c))


def _said(c: Any) -> str:
    if isinstance(c, tuple) and c[1:] and isinstance(c[0], tuple):
        return f"{_said(c[0])} after {c[1]}"
    if isinstance(c, tuple):
        return ", ".join(c[-4:] if set(c[-4:]) == set(STEPS) else c)
    return (
        f"{c:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
        if isinstance(c, float)
        else str(c)
    )


def _name(
    result: PortResult, failures: list[Failure], name: str, guess: Guess | None = None
) -> None:
    text = advice(name, guess and guess.c)
    if guess and guess.longer_than:
        text = f"on rows longer than {guess.longer_than:,}, {text}"
    for failure in failures:
        failure.cause = name.partition("/")[0]
        result.explanations.setdefault(failure.cause, text)


@np.errstate(all="ignore")
def name_causes(result: PortResult) -> None:
    by_op: dict[str, list[Failure]] = defaultdict(list)
    for failure in result.failures:
        if failure.cause:  # it was read off the reply
            result.explanations.setdefault(failure.cause, advice(failure.cause))
        elif failure.kind in ("value", "draws"):
            by_op[failure.op].append(failure)
    for op, failures in list(by_op.items()):  # the first few rows stand for the rest
        reasons = [each.reason for each in failures if each.reason or "it meets" in each.detail]
        if (
            len(set(reasons)) == 1
            and reasons[0]
            and len(reasons) >= min(len(failures), 2)
            and result.standard.own_rows
        ):
            _name(result, by_op.pop(op), reasons[0])
    known: list[Guess] = []
    # A whole row says more than one number does, and a result more than its gradient.
    for op in sorted(by_op, key=lambda op: (op.endswith("_backward"), OPS.index(op))):
        known += [each for each in _explain(result, op, by_op[op], known) if each not in known]
    left = [each for failures in by_op.values() for each in failures if not each.cause]
    for name, is_of_kind in _KINDS.items():
        if len(own := list(filter(is_of_kind, left))) > 0.85 * len(left):
            _name(result, own, name)
    if not any(each.cause for failures in by_op.values() for each in failures) and (
        rough := _approximation(result, left)
    ):
        _name(result, left, rough)


def _passed(result: PortResult, op: str) -> Iterator[Right]:
    for batch in (entry.batch for entry in result.entries if entry.op == op and entry.batch):
        if not batch.error:
            yield from (Right(batch.part([at]), result.standard) for at in range(len(batch.ids)))


def _explain(
    result: PortResult, op: str, failures: list[Failure], known: list[Guess]
) -> list[Guess]:
    wrong = [Wrong(each) for each in failures if each.seen]
    families = {CaseId.parse(e.ids[0]).family for e in result.entries if e.op == op and not e.skip}
    families |= {CaseId.parse(each.id).family for each in failures}
    search = Search(
        wrong,
        list(_passed(result, op)),
        is_thorough=len(families) >= _THOROUGH
        or ("fuzz" in families and result.totals.total() > 500),
    )
    if wrong:
        search.run(known)
    # A fault that another operation has shown also claims what it is seen to spoil here.
    guesses = [*search.guesses, *(each for each in known if each not in search.guesses)]
    for case in wrong:
        predictions = [(guess, case.predicted([guess])) for guess in guesses]
        own = [g for g, p in predictions if case.fits(p)] or [
            g for g, p in predictions if case.moves(p, 0.25)
        ]
        if own:
            _name(result, [case.failure], own[0].fault.name, own[0])
    # One that was not examined follows those that were, of its family or of the operation.
    causes: dict[str, set[str | None]] = defaultdict(set)
    for case in wrong:
        causes[CaseId.parse(case.failure.id).family].add(case.failure.cause)
    for failure in (each for each in failures if not each.seen):
        agreed = causes[CaseId.parse(failure.id).family] or set().union(*causes.values())
        failure.cause = next(iter(agreed)) if len(agreed) == 1 else None
    return list(search.guesses)


def _approximation(result: PortResult, failures: list[Failure]) -> str | None:
    """An approximate step has no one answer to predict, but it shows on the plainest rows."""

    def logits_of(request: Any) -> Floats:
        return (
            request.array("logits")
            if request
            and 1 < request.size <= 64
            and len(request.settings) == ("target" in request.settings)
            else np.full(1, np.inf)
        )

    plain = [each for each in failures if np.abs(logits_of(each.request)).max() <= 8]
    if len(plain) < 5 or not all(each.error < 0.07 for each in failures):
        return None
    rows = [each for each in failures if each.seen and each.op in ("softmax", "log_softmax")]
    if rows and sum(map(is_one_factor, rows)) > 0.95 * len(rows):
        return "approximate-reciprocal" if rows[0].op == "softmax" else "approximate-log"
    passed = [logits_of(e.batch.request) for e in result.entries if e.batch and e.op == plain[0].op]
    flat = [
        sum(np.ptp(z) == 0 for z in each)
        for each in (passed, [logits_of(f.request) for f in plain])
    ]
    return (
        "approximate-exp"
        if flat[0] >= 3 and not flat[1] and not plain[0].op.endswith("_backward")
        else None
    )
