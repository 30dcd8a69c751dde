"""What failures have in common that the passing cases do not. Each statement is an observation."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from logitcheck.model.ids import CaseId
from logitcheck.model.requests import Request
from logitcheck.verdicts.results import Failure, PortResult

_SAID = {"masked": "masks", "temperature": "T other than 1", "axis": "several rows"}


def is_one_factor(failure: Failure) -> bool:
    """Whether one wrong total, or log of it, would give the whole answer."""
    seen, request = failure.seen, failure.request
    assert seen
    assert request
    got, expected, within = (
        request.by_row(each, "candidate") for each in (seen.got, seen.expected, seen.within)
    )
    top = np.arange(len(got))[:, None], expected.argmax(axis=1)[:, None]
    is_log = request.op == "log_softmax"
    predicted = (
        expected + (got[top] - expected[top]) if is_log else expected * (got[top] / expected[top])
    )
    return bool(((np.abs(got - predicted) <= 2 * within) | (got == predicted)).all())


@cache
def _measures() -> dict[str, tuple[Callable[[Request], float], float]]:
    """What may have a threshold, with the value from which that is worth saying."""

    def finite(request: Request) -> np.ndarray:
        logits = request.array("logits")
        return np.append(logits[np.isfinite(logits)], logits.max())

    return {
        "rows longer than {:,.0f}": (lambda r: r.row_length, 8),
        "a T below {:.3g}": (lambda r: -r["temperature"], -0.3),
        "a T above {:.3g}": (lambda r: r["temperature"], 4),
        "a largest logit above {:.3g}": (lambda r: finite(r).max(), 10),
        "a largest logit below {:.3g}": (lambda r: -finite(r).max(), 10),
        "logits beyond ±{:.3g}": (lambda r: np.abs(finite(r)).max(), 10),
        "logits over {:.3g} apart, after T": (
            lambda r: np.ptp(finite(r)) / (r["temperature"] or 1),
            10,
        ),
    }


@np.errstate(all="ignore")
def shared(result: PortResult, failures: list[Failure]) -> list[str]:
    """As in "rows longer than 4,096", to follow "only"."""
    ops, dtypes = ({CaseId.parse(each.id)[at] for each in failures} for at in (0, 3))
    passed = [
        e.batch.request for e in result.entries if e.batch and e.op in ops and not e.batch.error
    ]
    said = [" and ".join(sorted(dtypes))] * bool({each.dtype.name for each in passed} - dtypes)
    failed = [each.request for each in failures if each.request and each.request.size]
    passed = [each for each in passed if each.dtype.name in dtypes and each.size]
    is_known = len(failed) == len(failures) > 2 and len(passed) > 20
    return said + (list(_traits(failed, passed))[:3] if is_known else [])


def _traits(failed: list[Request], passed: list[Request]) -> Iterator[str]:
    for name in failed[0].settings:
        if all(each.is_on(name) for each in failed) and not all(
            each.is_on(name) for each in passed
        ):
            yield f"with {_SAID.get(name, name)}"
    short = [each for each in passed if each.size <= 5000]
    for words, (measure, notable) in _measures().items():
        is_cheap = "logit" not in words
        least = min(map(measure, failed))
        below = (
            [v for v in map(measure, passed if is_cheap else short) if v < least]
            if least > notable
            else []
        )
        if below and max(below) >= notable:
            yield ("with " * ("rows" not in words)) + words.format(
                -max(below) if "below" in words else max(below)
            )
            if not is_cheap:
                return
    for size in (2, 4, 8, 16, 32, 64, 128, 256):
        if all(each.row_length % size for each in failed) and len(failed) > 8 * size**0.5:
            yield f"lengths that are no multiple of {size}"
            return
