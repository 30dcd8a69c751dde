"""Enter verdicts in a port's result."""

import math
from collections import Counter

import numpy as np

from logitcheck.model.cases import UPSTREAM_VIEWS, VIEWS, Batch, Stored
from logitcheck.model.ids import CaseId
from logitcheck.model.precision import DTYPES, Standard
from logitcheck.model.runs import Run
from logitcheck.verdicts.measures import Worst, shares, ulps
from logitcheck.verdicts.misses import Miss, Verdicts
from logitcheck.verdicts.results import Entry, Failure, PortResult
from logitcheck.verdicts.wording import inputs

from .needs import needs_of

VAGUE = "the {} bound would accept a plainly wrong answer"
_EXAMINED = 12  # failures in each family, operation and dtype; the rest follow them
_EXAMINED_IF_LONG, _LONG = 2, 2500  # a long row takes far longer, and seldom says more


class Recorder:
    def __init__(self, run: Run, *, plot: bool) -> None:
        self.unmet, self._plot = needs_of(run), plot
        self.is_function = False  # whether the port gets arrays in the layout that a case names
        self.examined: Counter[tuple[str, str, str]] = Counter()

    def skip(self, batch: Batch, reason: str, result: PortResult) -> None:
        result.entries.append(Entry(batch.ids, batch.request.op, batch.clauses, reason))

    def record(self, batch: Batch, verdicts: Verdicts, result: PortResult) -> None:
        request, misses = batch.request, verdicts.misses
        self.unmet = {name: need for name, need in self.unmet.items() if not need(batch)}
        self._measure(batch, verdicts, result)
        passed = batch.ids
        if misses or verdicts.vague:
            others = misses.keys() | verdicts.vague
            passed = [each for index, each in enumerate(passed) if index not in others]
        if verdicts.vague:
            self.skip(batch.part(sorted(verdicts.vague)), VAGUE.format(result.grade), result)
        if passed:
            result.entries.append(Entry(passed, request.op, batch.clauses))
        for index, miss in sorted(misses.items()):
            result.failures.append(self._failure(batch, index, miss, result.standard))

    def exact_from(self, batch: Batch, result: PortResult) -> float:
        """The share of its bound above which an answer could be reported."""
        worst = result.worst.get((batch.request.op, batch.request.dtype.name))
        return min(worst.share, 1) if worst and not self._plot else 0

    def _measure(self, batch: Batch, verdicts: Verdicts, result: PortResult) -> None:
        request = batch.request
        key, dtype = (request.op, request.dtype.name), result.standard.result_dtype
        for which, seen in verdicts.compared:
            first = batch.ids[which[0]]
            worst, used = Worst(0, first, 0, first), np.zeros((1, 1))
            if width := seen.got.shape[1]:
                used, units = shares(seen), ulps(seen, DTYPES[dtype] if dtype else request.dtype)
                far, near = (batch.ids[which[each.argmax() // width]] for each in (units, used))
                worst = Worst(float(units.max()), far, float(used.max()), near)
            result.worst[key] = result.worst.get(key, worst).merged(worst)
            if self._plot:
                length, each_row = request.row_length.bit_length() - 1, used.max(axis=1).tolist()
                result.shares.update((request.op, length, _band(each)) for each in each_row)

    def _failure(self, batch: Batch, index: int, miss: Miss, standard: Standard) -> Failure:
        case_id, request = batch.ids[index], batch.request
        clauses = tuple(dict.fromkeys([miss.clause or batch.clauses[0], *batch.clauses]))
        size = request.size // len(batch.ids)
        failure = Failure(case_id, request.op, clauses, batch.note, size, miss.detail, miss.output)
        group = CaseId.parse(case_id).group
        self.examined[group] += 1
        is_view = self.is_function and batch.layout in VIEWS
        is_examined = self.examined[group] <= (_EXAMINED_IF_LONG if size > _LONG else _EXAMINED)
        if isinstance(batch, Stored) or self.examined[group] <= _EXAMINED:
            view = _how(batch.layout) if self.is_function else ""
            failure.inputs = inputs(batch.request_at(index)) + view
        if is_examined or miss.comparison is None:
            from logitcheck.causes import fitting, lower_grade

            own, reason = batch.request_at(index).parts()[miss.row], None
            if miss.comparison:
                met, reason = lower_grade(own, miss.comparison, standard)
                failure.detail += f"   (it meets {met})" if met else ""
            own = own.replace(dtype=standard.result_dtype or own.dtype)
            fits = [reason.name] if reason else fitting(own, miss, is_view=is_view)
            failure.fits = frozenset(fits)
        return failure


def _how(layout: str) -> str:
    if layout in UPSTREAM_VIEWS:
        return f"   as a {layout.removeprefix('upstream-')} view of the upstream"
    if layout in VIEWS:
        return f"   as a {layout} view"
    ways = {"tracked": "with its gradient tracked", "interleaved": "after a second forward pass"}
    return f"   {ways[layout]}" if layout in ways else ""


def _band(share: float) -> int:
    """Quarters of a decade, from 1e-4 to 1e4. Band 0 ends at the bound itself."""
    return math.ceil(4 * math.log10(min(max(share, 1e-4), 1e4)))
