"""Enter verdicts in a port's result."""

import math
from collections import Counter

from logitcheck.model.cases import Batch, Stored
from logitcheck.model.ids import CaseId
from logitcheck.model.runs import Run
from logitcheck.verdicts.judge import Miss, Verdicts
from logitcheck.verdicts.results import Entry, Failure, PortResult
from logitcheck.verdicts.wording import inputs

from .needs import needs_of

_EXAMINED = 12  # failures in each family, operation and dtype; the rest follow them
_EXAMINED_IF_LONG, _LONG = 2, 2500  # a long row takes far longer, and seldom says more


class Recorder:
    def __init__(self, run: Run) -> None:
        self.unmet = needs_of(run)
        self.has_views = False  # whether the port gets arrays in the layout that a case names
        self.examined: Counter[tuple[str, str, str]] = Counter()

    def skip(self, batch: Batch, reason: str, result: PortResult) -> None:
        result.entries.append(Entry(batch.ids, batch.request.op, batch.clauses, reason))

    def record(self, batch: Batch, verdicts: Verdicts, result: PortResult) -> None:
        request, misses = batch.request, verdicts.misses
        self.unmet = {name: need for name, need in self.unmet.items() if not need(batch)}
        length = request.row_length.bit_length() - 1
        result.shares.update((request.op, length, _band(each)) for each in verdicts.shares)
        passed = batch.ids
        if misses:
            passed = [each for index, each in enumerate(passed) if index not in misses]
        if passed:
            result.entries.append(Entry(passed, request.op, batch.clauses))
        result.failures += [self._failure(batch, *each) for each in sorted(misses.items())]

    def _failure(self, batch: Batch, index: int, miss: Miss) -> Failure:
        case_id, request = batch.ids[index], batch.request
        clauses = tuple(dict.fromkeys([miss.clause or batch.clauses[0], *batch.clauses]))
        size = request.size // len(batch.ids)
        failure = Failure(case_id, request.op, clauses, batch.note, size, miss.detail, miss.output)
        group = CaseId.parse(case_id).group
        self.examined[group] += 1
        is_view = self.has_views and bool(batch.layout)
        is_examined = self.examined[group] <= (_EXAMINED_IF_LONG if size > _LONG else _EXAMINED)
        if isinstance(batch, Stored) or self.examined[group] <= _EXAMINED:
            view = f"   as a {batch.layout} view" if is_view else ""
            failure.inputs = inputs(batch.request_at(index)) + view
        if is_examined or miss.comparison is None:
            from logitcheck.causes import fitting

            failure.fits = fitting(batch.request_at(index), miss, is_view=is_view)
        return failure


def _band(share: float) -> int:
    """Quarters of a decade, from 1e-4 to 1e4. Band 0 ends at the bound itself."""
    return math.ceil(4 * math.log10(min(max(share, 1e-4), 1e4)))
