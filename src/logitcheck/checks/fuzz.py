"""`logitcheck fuzz`: generated cases, judged by the oracle and by the laws, and shrunk."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from logitcheck.harness.ports import Port
from logitcheck.model.arrays import expand, shorten
from logitcheck.model.cases import Batch, Expect, Stored
from logitcheck.model.ids import CaseId, RowIds
from logitcheck.model.operations import OPERATIONS, OPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.reports.grouping import Group, groups
from logitcheck.truth.cases import by_kind, id_for, needs_strict, solved
from logitcheck.truth.errors import Ambiguous, error_of, undefined_rows
from logitcheck.truth.reductions import is_mean_of_nothing, unreduced
from logitcheck.vectors.generating import LONGEST, Generator
from logitcheck.vectors.shrinking import shrunk
from logitcheck.verdicts.results import Failure, PortResult

from .checker import Checker, conclude
from .sending import Sender, Watching

NOTE = "Found by fuzzing."
_SCENES = 900  # a run has at least so many, each with its own length, temperature and settings
_MOST_ROWS = 400  # of a scene
_FILTER_TURNS = 7  # for each of another operation, since a filter's scene is a single case
_ROUND = 100  # scenes, after which the search looks at what they found
_MOST_FAILURES = 3000


def fuzz(port: Port, run: Run, watching: Watching) -> tuple[PortResult, list[Stored]]:
    """The result, with one shrunk failure for each fault, and those failures as cases."""
    checker, found = Checker(port, run, LONGEST, Watching(plot=watching.plot)), list[Stored]()

    def work(sender: Sender, result: PortResult) -> None:
        excuses = None
        if run.known_failures:
            from .excuses import Excuses

            excuses = Excuses(sender, run, result)
        _search(sender, run, result, watching, excuses.apply if excuses else lambda new: None)
        excused = [each for each in result.failures if each.known]
        result.failures = [each for each in result.failures if not each.known]
        if result.failures:
            from logitcheck.causes.choosing import name_causes

            name_causes(result)
        if excuses:
            excuses.unblame(result.failures)
        new = [_smallest(sender, group, run) for group in groups(result)]
        result.failures = new + excused
        found.extend(_saved(each) for each in new if each.request)

    result = checker.check(work)
    return conclude(result, [] if found else checker.recorder.unmet, has_causes=True), found


def _search(
    sender: Sender,
    run: Run,
    result: PortResult,
    watching: Watching,
    excuse: Callable[[list[Failure]], None],
) -> None:
    hello, wanted = sender.hello, run.cases or 0
    ops = [op for op in OPS if op in hello.ops and op in (*(run.op or OPS), *sender.own_ops)]
    dtypes = [each for each in run.dtype or DTYPE_NAMES if each in hello.dtypes]
    if not (ops and dtypes):
        return
    generator = Generator(run.seed or 0, dtypes, hello.features, hello.order)
    scenes, done, idle = Scenes(generator, ops, wanted), 0, 0
    new: list[Failure] = []
    while done < wanted and idle < 3 * _ROUND and len(new) < _MOST_FAILURES:
        batches, before, seen = scenes.round(wanted - done), done, len(result.failures)
        sender.send(batches, result)
        excuse(result.failures[seen:])
        new += [each for each in result.failures[seen:] if not each.known]
        totals = result.totals
        done = totals.total() - totals["skipped"]
        idle = 0 if done > before else idle + len(batches) + 1
        watching.advance(done - before)
        scenes.follow(batches, [w.share_case for w in result.worst.values() if w.share <= 1])
        result.is_cut_short = bool(new and run.exit_first)
        if result.is_cut_short or any(each.kind in ("crash", "hang") for each in new):
            return


class Scenes:
    """A quarter lie near the rows that have used most of their bound."""

    def __init__(self, generator: Generator, ops: list[str], cases: int) -> None:
        self._generator, self._count = generator, 0
        self._rows = min(max(cases // _SCENES, 1), _MOST_ROWS)
        turns = min(self._rows, _FILTER_TURNS)
        self._ops = [op for op in ops for _ in range(turns if OPERATIONS[op].filters else 1)]
        self._closest: dict[tuple[str, str], Request] = {}

    def round(self, most: int) -> list[Batch]:
        batches: list[Batch] = []
        for _ in range(_ROUND):
            self._count += 1
            new = list(self._scene(min(self._rows, most)))
            batches += new
            if (most := most - sum(len(each.ids) for each in new)) <= 0:
                break
        return batches

    def _scene(self, rows: int) -> Iterator[Batch]:
        generator = self._generator
        if self._closest and generator.chance(25):
            closest = generator.one_of([*self._closest.values()])
            request, is_block = generator.near(closest, rows), True
        else:
            request, is_block = generator.draw(generator.one_of(self._ops), rows)
        name = f"{self._count}-{{}}" if is_block else str(self._count)
        pattern = str(CaseId(request.op, "fuzz", name, request.dtype.name))
        with suppress(Ambiguous):
            if is_block:
                ids = RowIds(pattern, range(len(request.logits)))
                yield from (batch for _, batch in by_kind(ids, request.replace(masked=None), NOTE))
            else:
                yield case_of(pattern, request)

    def follow(self, batches: list[Batch], closest: list[str]) -> None:
        wanted = {CaseId.parse(each).scene: each for each in closest}
        for batch in batches:
            case_id = wanted.get(CaseId.parse(batch.ids[0]).scene)
            if case_id and case_id in (ids := list(batch.ids)):
                row = batch.request_at(ids.index(case_id))
                if not (row.shape or row.is_reduced or row.operation.filters):
                    self._closest[row.op, row.dtype.name] = row


def case_of(case_id: str, request: Request) -> Batch:
    """Its truth is left to the screen where it can be, which gives the oracle's verdict sooner."""
    is_empty = request.operation.takes_all_masked and request.rows().max(axis=1).min() == -np.inf
    if (
        error_of(request)
        or is_empty
        or is_mean_of_nothing(request)
        or undefined_rows(unreduced(request)).any()
    ):
        return solved(case_id, request, NOTE)
    strict_only, clauses = needs_strict(request, None), (request.operation.clause,)
    return Stored(
        id=case_id,
        clauses=clauses,
        note=NOTE,
        strict_only=strict_only,
        request=request,
        expect=Expect(),
    )


def _smallest(sender: Sender, group: Group, run: Run) -> Failure:
    """The plainest case that can be found with the group's fault."""
    from logitcheck.causes.choosing import predicting

    result, best = group.result, group.failures[0]

    def still_fails(request: Request) -> bool:
        nonlocal best
        trial = PortResult(result.name, result.standard, result.replay)
        with suppress(Ambiguous):
            sender.send([case_of(id_for(request, "fuzz"), request)], trial)
        for each in trial.failures:
            wanted = group.cause if best.is_predicted or each.cause or best.kind == "law" else None
            guess = predicting(each, list(result.faults))
            if (each.cause or (guess and guess.fault.cause)) == wanted and each.kind == best.kind:
                each.is_predicted, best = best.is_predicted, each
                return True
        return False

    # A row may fail only among the others that it was sent with.
    starts = filter(None, (best.request, best.block) if best.kind != "hang" else ())
    if start := next(filter(still_fails, starts), None):
        shrunk(start, still_fails)
    elif best.kind in ("value", "law"):
        best.request, best.detail = None, f"{best.detail}   (not when it was sent again alone)"
    best.cause, best.extent = group.cause, f"before shrinking, {group.extent}"
    best.note = f"Found with seed {run.seed}, and shrunk."
    return best


def _saved(failure: Failure) -> Stored:
    assert failure.request
    request = failure.request.replace(dtype=CaseId.parse(failure.id).dtype)
    short = shorten(expand(request.logits), {"length": 0})
    return solved(
        id_for(request, "fuzz"), request.replace(logits=short), failure.note, failure.clauses
    )
