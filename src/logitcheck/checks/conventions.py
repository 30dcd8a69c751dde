"""Find which convention a loss, a gradient or an attention function follows, where they differ."""

from itertools import product
from typing import Any

import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats
from logitcheck.model.messages import (
    NO_GRADIENT,
    ONE_NUMBER,
)
from logitcheck.model.operations import GRADIENTS
from logitcheck.model.runs import Run

from .meanings import rivals
from .trial import Trial

OTHER_LAYOUT = "it is right only with its heads and its sequence the other way round"


def find_no_cap(trial: Trial) -> None:
    """A parameter with no default, or one of 30, does not show what turns the cap off."""
    for is_judged, off in product((True, False), (None, 0.0)):
        if trial.signature.shows_no_cap or trial.no_cap:
            return
        trial.no_cap = (off,)
        outcome = trial.ask(judged=is_judged)
        if outcome.kind != "right" or np.isnan(outcome.numbers).any():
            trial.no_cap = ()


def find_reduction(trial: Trial) -> None:
    rank = trial.run.rank or max(trial.ranks[0], 2)
    if "reduction" not in trial.operation.takes or trial.run.reduction or rank == 1:
        return
    guessed = trial.assumed.pop("reduction", None)
    if (outcome := trial.ask(rank)).evidence != ONE_NUMBER and not guessed:
        return
    trial.doubts = [each for each in trial.doubts if "reduction" not in each.options]
    trial.settles("it gives the {} of the rows' losses", {"reduction": ("mean", "sum")}, rank=rank)
    if "reduction" not in trial.assumed:
        raise CannotCheck(
            "the function gives no loss for each row, and neither their mean nor their sum. "
            f"Give --reduction to see how it differs from what is meant.\n{outcome.evidence}"
        )


def find_attention(trial: Trial) -> None:
    run, parameters = trial.run, trial.signature.parameters
    if not run.attention:
        return
    trial.ranks = (run.rank,) if run.rank else (1, 2, 3, 4)
    trial.settles(OTHER_LAYOUT, {"attention": [other_layout(run)]})
    if not run.queries and trial.assumed.get("queries") != "one":
        ways = ("square", "causal") if _is_always_causal(trial) else ("square",)
        trial.settles("it is right only with --queries {}", {"queries": ways})
    if "mask" in parameters and not (run.mask or run.no_masks):
        what, kinds = "its mask is right only as --mask {}", ("add", "drop", "keep")
        trial.settles(what, {"mask": kinds}, lambda b: b.request["masked"], masked=True)


def _is_always_causal(trial: Trial) -> bool:
    """Whether the first of many queries sees only the first key, with no way to say not to."""
    assumed, trial.assumed = trial.assumed, trial.assumed | {"queries": "causal"}
    first = np.where(np.arange(trial.length), -np.inf, 0)
    outcome, trial.assumed = trial.ask(judged=True, logits=first, masked=True), assumed
    return outcome.kind == "right" and "causal" not in trial.signature.parameters


def require_the_same_meaning(trial: Trial) -> None:
    """Libraries give these names to other functions too, whose answers are then no fault."""
    if trial.run.attention or trial.length < 3 or trial.ask(judged=True).kind != "wrong":
        return

    def gives(predicted: Floats, **changes: Any) -> bool:
        got = trial.ask(**changes).numbers
        return len(got) == len(predicted) and np.allclose(got, predicted, 0.02, 1e-2)

    for meaning, changes, predicted in rivals(trial.plain(trial.ranks[0])):
        if gives(predicted, **changes) and not gives(predicted):  # else it is only inexact
            raise CannotCheck(f"the function seems to be one that {meaning}")


def find_gradient(trial: Trial, dtypes: list[str]) -> None:
    hello, kind = trial.session.hello, trial.assumed.get("array", trial.signature.arrays[0])
    if trial.operation.name not in GRADIENTS:
        return
    if trial.run.no_gradient or kind not in ("torch", "jax"):
        trial.gradient = "--no-gradient" if trial.run.no_gradient else f"{kind} input has none"
        return
    tries = product(trial.ranks[:2], dtypes)
    outcomes = [trial.ask(rank, dtype=dtype, op=hello.ops[1]) for rank, dtype in tries]
    if all(each.evidence == NO_GRADIENT for each in outcomes):
        trial.gradient, trial.assumed["no_gradient"] = NO_GRADIENT, True
    elif all(each.may_be_meant for each in outcomes):
        trial.gradient = "it raises"
        trial.doubt("it raises when it is differentiated", outcomes[0], no_gradient=True)


def other_layout(run: Run) -> str:
    return "bhsd" if run.attention == "bshd" else "bshd"
