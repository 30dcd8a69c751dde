"""Find how a filter or a sampler takes its history, its variates and its rows."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from logitcheck.model.messages import VARIATES
from logitcheck.model.operations import ADJUSTMENTS

from .trial import Outcome, Trial

_CUTS: dict[str, Any] = {"top_k": 2, "top_p": 0.8, "min_p": 0.25}
ADJUSTED: dict[str, Any] = dict.fromkeys(ADJUSTMENTS, 1.5)


def forms(trial: Trial) -> list[tuple[str, str]]:
    """Each way to give it a history and variates."""
    variates = VARIATES if "uniforms" in trial.signature.parameters else VARIATES[:1]
    is_by_row = trial.assumed.get("per_row", trial.run.per_row)
    histories = [each for each in trial.signature.histories if not (is_by_row and "flat" in each)]
    return list(product(histories or [trial.history], variates))


def _with_each(trial: Trial, rank: int = 0, alone: Sequence[Outcome] = ()) -> list[Outcome]:
    """With no setting, and with each by itself, in the form that gets most of them right.

    A faulty function is wrong in every form, but in its own it is wrong as it was `alone`.
    """
    own = [{n: on} for n, on in (_CUTS | ADJUSTED).items() if n in trial.signature.parameters]
    tried = {}
    for form in forms(trial):
        trial.history, trial.uniforms = form
        tried[form] = [trial.ask(rank, judged=True, **each) for each in [{}, *own]]
        if all(each.kind == "right" for each in tried[form]):
            break

    def merit(form: tuple[str, str]) -> tuple[int, ...]:
        same = sum(one[:2] == two[:2] for one, two in zip(alone, tried[form], strict=False))
        return (
            sum(e.answered for e in tried[form]),
            sum(e.kind == "right" for e in tried[form]),
            same,
        )

    trial.history, trial.uniforms = best = max(tried, key=merit)
    return tried[best]


def find_returns(trial: Trial) -> None:
    if trial.operation.name == "filter" and not trial.run.returns:
        trial.settles("it returns logits, not probabilities", {"returns": ["logits"]})


def find_stacking(trial: Trial) -> None:
    """A filter has one row, which a function of matrices gets among others."""
    alone, form = _with_each(trial), (trial.history, trial.uniforms)
    if trial.run.rank == 1 or trial.stacked:
        return
    trial.stacked = True
    together = _with_each(trial, 2, alone)
    worse = [
        two for one, two in zip(alone, together, strict=True) if one.kind == "right" != two.kind
    ]
    has_typo = any(each.kind == "refused" and not each.may_be_meant for each in together)
    answers = all(each.answered for each in together)
    if has_typo or (answers and (trial.ranks != (1,) or not worse)):
        trial.ranks = (2,)
        return
    trial.stacked, (trial.history, trial.uniforms) = False, form
    if answers:
        trial.doubt("a matrix gets a wrong answer", worse[0], rank=1)


def find_greedy(trial: Trial) -> None:
    if "greedy" in trial.session.hello.features:
        trial.is_greedy = trial.ask(judged=True, temperature=0, greedy=True).kind == "right"
