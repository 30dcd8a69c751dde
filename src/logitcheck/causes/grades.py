"""What a wrong answer is still good for: the lower grade that it meets, and why only that one."""

from dataclasses import replace

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.precision import GRADES, Grade, Standard
from logitcheck.model.requests import Request
from logitcheck.truth.adjusting import prepared
from logitcheck.truth.bounds import strict_only
from logitcheck.truth.formula import is_composed
from logitcheck.truth.lanes import lost_by_one_sum
from logitcheck.truth.operations import FORMULAS
from logitcheck.truth.reductions import is_mean_of_nothing
from logitcheck.truth.screen import Comparison, screen
from logitcheck.verdicts.measures import says_nothing
from logitcheck.verdicts.sampling import judge_row

# How a total that is too small moves each logarithm.
_SIGNS = {"log_softmax": 1, "logsumexp": -1, "cross_entropy": -1}


@np.errstate(all="ignore")
def lower_grade(request: Request, seen: Comparison, standard: Standard) -> tuple[str, str | None]:
    """The best grade below the standard's that the answer meets, if any, and a known reason."""
    if standard.grade == "stable" or request.gives == "draw" or is_mean_of_nothing(request):
        return "", None
    lower = [] if strict_only(request).any() else GRADES[: GRADES.index(standard.grade)]
    met = ""
    if request.operation.filters:
        found = {g: judge_row(request, seen.got, replace(standard, grade=g)) for g in lower}
        met = next((g for g in reversed(lower) if not (found[g].miss or found[g].is_vague)), "")
        kept, row = (seen.expected > 0) | (seen.within > standard.atol), prepared(request)
        request = row.replace(logits=np.where(kept, row.array("logits"), -np.inf))
    narrow, request = request.dtype, request.replace(dtype=standard.result_dtype or request.dtype)
    got = request.by_row(seen.got, request.gives)

    def meets(rival: Request, grade: Grade) -> bool:
        against = screen(rival, got, replace(standard, grade=grade))
        return not (against.wrong.any() or says_nothing(rival, against))

    met = met or next((grade for grade in reversed(lower) if meets(request, grade)), "")
    if standard.grade != "accurate" or request.shape:  # the other causes cover `strict`
        return met, None
    if is_composed(request):
        return met, "rounded-on-the-way" if met and request.dtype.bits < 16 else None
    logits, t = request.array("logits"), request["temperature"]
    if narrow.bits < 16 and t != 1:
        inverse, short = np.float32(1 / t), narrow.round(t)
        for scaled in (logits / t, logits * inverse, logits / short, logits * narrow.round(1 / t)):
            rounded = narrow.round(scaled)
            rival = request.replace(logits=rounded, temperature=1)
            if (np.isfinite(rounded) == np.isfinite(logits)).all() and meets(rival, "accurate"):
                return met, "quotient-rounded"
    if met and _fits_one_sum(request, seen, got):
        return met, "one-running-sum"
    return met, "rounded-on-the-way" if met and request.dtype.bits < 16 else None


def _fits_one_sum(request: Request, seen: Comparison, got: Floats) -> bool:
    """Whether the total is off by about what such a sum loses, and the answer by nothing else."""
    formula, lost = FORMULAS[request.op], lost_by_one_sum(request)
    if formula.is_probability:
        predicted = seen.expected * (1 + lost)
    elif request.op in _SIGNS:
        predicted = seen.expected + _SIGNS[request.op] * lost
    else:
        return False
    left, error = (np.abs(got[0] - each)[seen.wrong] for each in (predicted, seen.expected))
    return bool((left < error / 3).all())
