"""Enter verdicts in a port's result."""

import math
from collections import Counter

import numpy as np

from logitcheck.model.cases import UPSTREAM_VIEWS, VIEWS, Batch, Stored
from logitcheck.model.ids import CaseId
from logitcheck.model.precision import DTYPES, Standard
from logitcheck.model.runs import Run
from logitcheck.verdicts.measures import Worst, how_far, shares, ulps
from logitcheck.verdicts.misses import Miss, Verdicts
from logitcheck.verdicts.results import Entry, Failure, PortResult
from logitcheck.verdicts.wording import inputs

from .needs import needs_of

VAGUE = "the {} bound would accept a plainly wrong answer"
_SHOWN = 12  # of a user's rows that fail in one operation and dtype, those whose inputs are shown
# For each operation, dtype and outcome, causes get so many short rows,
# and long ones with so many logits in all.
_ROWS, _LONG, _LOGITS = 500, 300, 500_000


class Recorder:
    def __init__(self, run: Run, *, plot: bool) -> None:
        self.unmet, self._plot = needs_of(run), plot
        self.is_function = False  # whether the port gets arrays in the layout that a case names
        self._is_fuzzing = bool(run.cases)
        self._kept: Counter[tuple[object, ...]] = Counter()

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
            clauses, kept = _applying(batch.clauses, result.grade), self._passing(batch, verdicts)
            result.entries.append(Entry(passed, request.op, clauses, batch=kept))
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

    def _has_room(self, size: int, *key: object) -> bool:
        key, most = ((*key, "long"), _LOGITS) if size > _LONG else (key, _ROWS)
        self._kept[key] += size if size > _LONG else 1
        # To fuzz is to look for a rare fault behind a common one, so it examines every failure.
        return self._kept[key] - size < most or (self._is_fuzzing and "failed" in key)

    def _passing(self, batch: Batch, verdicts: Verdicts) -> Batch | None:
        request = batch.request
        key = request.op, request.dtype, "passed"
        if isinstance(batch, Stored):
            return batch if not self._is_fuzzing or self._has_room(request.size, *key) else None
        first = [at for at in range(min(len(batch.ids), 8)) if at not in verdicts.misses]
        if not (first and self._has_room(request.row_length * len(first), *key)):
            return None
        return batch.part(first) if request.shape else batch

    def _failure(self, batch: Batch, index: int, miss: Miss, standard: Standard) -> Failure:
        from logitcheck.causes.grades import lower_grade
        from logitcheck.causes.replies import cause_of

        case_id, op, size = batch.ids[index], batch.request.op, batch.request.size // len(batch.ids)
        beside = [] if miss.kind == "hang" else ["LAW-8"]  # which is about time
        beside += [] if batch.request.dtype.bits < 16 else ["ALG-5"]  # and this about 16-bit sums
        own = _applying(batch.clauses, standard.grade, *beside)
        clauses = tuple(dict.fromkeys([miss.clause or own[0], *own]))
        failure = Failure(
            case_id, op, clauses, batch.note, size, miss.detail, miss.kind, miss.output
        )
        failure.cause, failure.row = cause_of(miss, batch.error), miss.row
        failure.layout = batch.layout if self.is_function else ""
        if miss.comparison:
            failure.error, failure.off = how_far(miss.comparison, batch.request)
        group = CaseId.parse(case_id).group
        self._kept[group] += 1
        is_examined = miss.comparison and self._has_room(size, op, batch.request.dtype, "failed")
        is_shown = isinstance(batch, Stored) or self._kept[group] <= _SHOWN or miss.kind == "law"
        failure.block = batch.request if self._is_fuzzing else None
        if is_examined or is_shown:
            failure.request = request = batch.request_at(index)
            failure.inputs = inputs(request) + _how(failure.layout)
        if is_examined and miss.comparison:
            failure.request = request.replace(dtype=standard.result_dtype or request.dtype)
            failure.seen = miss.comparison.map(np.array)  # a view would keep its whole block
            if self._kept[group] <= (2 if size > _LONG else _SHOWN):
                met, failure.reason = lower_grade(
                    request.parts()[miss.row], miss.comparison, standard
                )
                failure.detail += f"   (it meets {met})" if met else ""
        return failure


def _applying(clauses: tuple[str, ...], grade: str, *idle: str) -> tuple[str, ...]:
    """Less the idle ones, and those that hold at `strict` alone."""
    idle += () if grade == "strict" else ("ALG-6", "ALG-7", "ALG-8")
    return tuple(each for each in clauses if each not in idle) or clauses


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
