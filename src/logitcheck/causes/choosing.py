"""One answer fits many faults, so a cause is chosen by how much of an operation it explains."""

from collections import Counter, defaultdict

import numpy as np

from logitcheck.model.ids import CaseId
from logitcheck.model.operations import LOSS_SETTINGS, OPERATIONS, STEPS
from logitcheck.model.requests import Request
from logitcheck.truth.adjusting import is_adjusted
from logitcheck.verdicts.misses import Miss
from logitcheck.verdicts.results import Failure, PortResult

from .arithmetic import ARITHMETIC, WRITTEN_FOR
from .cause import Cause
from .evidence import Evidence
from .grades import OF_GRADES
from .replies import REPLIES
from .sampling import SAMPLING

_VIEWS = Cause(
    "strides-ignored",
    "a view is read as if it were contiguous. Follow the strides of the logits and the targets, "
    "or copy them first. If callers must pass contiguous arrays, say so with --contiguous.",
    lambda e: False,  # it is known from the case, not from the answer
)
CAUSES = {cause.name: cause for cause in (*REPLIES, *OF_GRADES, _VIEWS, *ARITHMETIC, *SAMPLING)}

_SHARE = {"sharp": 0.4, "vague": 0.8}  # of the unexplained failures, to be named at all
_NEARLY_BEST = 0.85  # of the best coverage, for an earlier cause to be preferred


@np.errstate(all="ignore")
def fitting(request: Request, miss: Miss, *, is_view: bool = False) -> frozenset[str]:
    """The causes that could give this answer."""
    evidence = Evidence(request, miss)
    if miss.comparison is None:
        tried: tuple[Cause, ...] = REPLIES
    elif request.operation.filters:
        tried = (
            ()
            if is_adjusted(request)
            or request["history"]
            or request["greedy"]
            or request["uniforms"]
            else SAMPLING
        )
    else:
        is_plain = not any(map(request.is_on, LOSS_SETTINGS))
        tried = ARITHMETIC if request.op in WRITTEN_FOR and is_plain else ()
    fits = [_VIEWS.name] if is_view else []
    unfiltered = not request.settings.keys() & STEPS[1:]
    if request.op == "filter" and tried and unfiltered and miss.comparison:  # that is a softmax
        fits += fitting(request.replace(op="softmax", order=None), miss)
    for cause in tried:
        if cause.fits(evidence):
            if cause.strength == "direct":
                return frozenset([cause.name])
            fits.append(cause.name)
    return frozenset(fits)


def name_causes(result: PortResult) -> None:
    if not result.failures:
        return
    passed = {entry.ids[0] for entry in result.entries if not entry.skip}
    ran = passed | {failure.id for failure in result.failures}
    by_op = defaultdict(list)
    for failure in result.failures:
        if failure.fits is not None:
            by_op[failure.op].append(failure)
    # A whole row says more than one number does, so softmax is read first. Another operation
    # that fails on the same inputs then most likely shares its fault.
    earlier: dict[tuple[object, ...], str] = {}
    for op, operation in OPERATIONS.items():
        inputs = [(operation.filters, *CaseId.parse(failure.id)[1:]) for failure in by_op[op]]
        _choose(by_op[op], [earlier.get(each) for each in inputs], passed, ran)
        for each, failure in zip(inputs, by_op[op], strict=True):
            if failure.cause and CAUSES[failure.cause].strength != "direct":
                earlier.setdefault(each, failure.cause)

    # A failure that was not examined follows its family, if the examined ones agree.
    agreed = defaultdict(set)
    for failure in result.failures:
        if failure.fits is not None:
            agreed[CaseId.parse(failure.id).group].add(failure.cause)
    for failure in result.failures:
        if failure.fits is None and len(causes := agreed[CaseId.parse(failure.id).group]) == 1:
            (failure.cause,) = causes


def _witness(name: str, failure: Failure) -> str:
    op, _, _, dtype = CaseId.parse(failure.id)
    return f"{op}/{CAUSES[name].witness}/{dtype}"


def _choose(
    failures: list[Failure], suggested: list[str | None], passed: set[str], ran: set[str]
) -> None:
    """Name the cause that explains most, then look for another in what is left."""
    left = []
    for failure, suggestion in zip(failures, suggested, strict=True):
        fits = {name for name in failure.fits or () if _witness(name, failure) not in passed}
        failure.cause = next((name for name in fits if CAUSES[name].strength == "direct"), None)
        if failure.cause is None and not failure.clauses[0].startswith("WIRE"):
            left.append((failure, fits | ({suggestion} if suggestion else set())))

    fewest, examined = 1.0, len(left)
    while left:
        counts = Counter(name for _, fits in left for name in fits)
        worthy = [
            name
            for name, cause in CAUSES.items()
            if counts[name] >= max(fewest, _SHARE.get(cause.strength, 1) * len(left))
            if counts[name] > 1 or cause.witness  # one answer can fit by chance
        ]
        if not worthy:
            return
        best = max(counts[name] for name in worthy)
        shared = [name for name in worthy if 2 * suggested.count(name) > examined]
        sharp = [name for name in worthy if CAUSES[name].strength == "sharp"]
        chosen = next(n for n in shared + sharp + worthy if counts[n] >= _NEARLY_BEST * best)
        rivals = [name for name in sharp if counts[name] == counts[chosen]]
        if len(rivals) > 1 and any(
            CAUSES[name].witness and _witness(name, left[0][0]) not in ran for name in rivals
        ):
            return  # the case that would tell them apart was not run
        for failure, fits in left:
            if chosen in fits:
                failure.cause = chosen
        left = [each for each in left if each[0].cause is None]
        fewest = max(5, examined / 5)  # a few leftovers can fit a second cause by coincidence
