"""What failures have in common that the passing cases do not. Each statement is an observation."""

from collections.abc import Callable, Iterator

import numpy as np

from logitcheck.model.ids import CaseId
from logitcheck.model.requests import Request
from logitcheck.verdicts.results import Failure, PortResult

_SAID = {"masked": "masks", "temperature": "T other than 1", "axis": "several rows"}


def _finite(request: Request) -> np.ndarray:
    logits = request.array("logits")
    return np.append(logits[np.isfinite(logits)], logits.max())


# What may have a threshold, with the value from which that is worth saying.
_MEASURES: dict[str, tuple[Callable[[Request], float], float]] = {
    "rows longer than {:,.0f}": (lambda r: r.row_length, 8),
    "with a T below {:.3g}": (lambda r: -r["temperature"], -0.3),
    "with a T above {:.3g}": (lambda r: r["temperature"], 4),
    "with a largest logit above {:.3g}": (lambda r: _finite(r).max(), 10),
    "with a largest logit below {:.3g}": (lambda r: -_finite(r).max(), 10),
    "with logits beyond ±{:.3g}": (lambda r: np.abs(_finite(r)).max(), 10),
    "with logits over {:.3g} apart, after T": (
        lambda r: np.ptp(_finite(r)) / (r["temperature"] or 1),
        10,
    ),
}


@np.errstate(all="ignore")
def shared(result: PortResult, failures: list[Failure]) -> list[str]:
    """As in "rows longer than 4,096", to follow "only"."""
    failures = [each for each in failures if each.kind not in ("spread", "undefined")] or failures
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
    """Each must rule out most of the passing cases that the earlier ones have left."""

    def narrows(kept: list[Request]) -> bool:
        is_telling = len(passed) - len(kept) >= max(len(passed) / 2, 5)
        passed[:] = kept if is_telling else passed
        return is_telling

    for name in failed[0].settings:
        if all(r.is_on(name) for r in failed) and narrows([r for r in passed if r.is_on(name)]):
            yield f"with {_SAID.get(name, name)}"
    for words, (measure, notable) in _MEASURES.items():
        if not (least := np.min([measure(r) for r in failed])) > notable:
            continue
        values = list(map(measure, passed))
        edge = max([notable, *(each for each in values if each < least)])
        if narrows([r for r, value in zip(passed, values, strict=True) if value > edge]):
            yield words.format(-edge if "below" in words else edge)
            return
    lengths, others = ({r.row_length for r in each} for each in (failed, passed))
    for size in (2**power for power in range(1, 11)):
        share = np.mean([n % size > 0 for n in lengths | others])
        if all(n % size for n in lengths) and share ** len(lengths) < 0.01:
            yield f"lengths that are no multiple of {size}"
            return
