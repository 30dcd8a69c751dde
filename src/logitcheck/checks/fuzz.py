"""`logitcheck fuzz`: generated cases, judged by the oracle and by the laws, and shrunk."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import hypothesis
import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import HypothesisException

from logitcheck import causes  # noqa: F401 - see _Search.test
from logitcheck.harness.ports import Port
from logitcheck.harness.session import Answer
from logitcheck.host.folders import cache
from logitcheck.model.arrays import expand
from logitcheck.model.cases import Batch, Screened, Stored
from logitcheck.model.ids import RowIds
from logitcheck.model.operations import OPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.truth import oracle  # noqa: F401 - see _Search.test
from logitcheck.truth.bounds import divides_exactly, strict_only
from logitcheck.truth.cases import id_for, solved
from logitcheck.truth.errors import error_of
from logitcheck.truth.kept import Ambiguous
from logitcheck.vectors.strategies import Scene, exact_shift, scenes
from logitcheck.verdicts import laws
from logitcheck.verdicts.judge import Miss, numbers
from logitcheck.verdicts.results import Failure, PortResult

from .checker import Checker, Watching, conclude

NOTE = "Found by fuzzing."
_SHRINKS = 1500
_IDLE = 300  # scenes in a row with nothing that the port can be sent


class _Enough(BaseException):
    """Stops Hypothesis, which takes an ordinary exception for a failure."""


class _Wrong(Exception):
    pass


def fuzz(port: Port, run: Run, watching: Watching) -> tuple[PortResult, Stored | None]:
    """The result, and the smallest failing case."""
    checker, found = Checker(port, run, Watching(measure=watching.measure)), []

    def work(result: PortResult) -> None:
        hello = checker.session.hello
        ops = [op for op in run.op or OPS if op in hello.ops]
        dtypes = [each for each in run.dtype or DTYPE_NAMES if each in hello.dtypes]
        search = _Search(checker, result, ops, run.cases or 0, watching.advance)
        if ops and dtypes:
            _drive(search, scenes(dtypes, ops, hello.features, hello.order), run.seed or 0)
        if search.smallest:
            failure, request = search.smallest
            failure.note = f"Found with seed {run.seed}, and shrunk."
            result.failures.append(failure)
            found.append(solved(failure.id, request, failure.note, failure.clauses))

    return conclude(checker.check(work)), next(iter(found), None)


def _drive(
    search: "_Search", strategy: hypothesis.strategies.SearchStrategy[Scene], seed: int
) -> None:
    set_hypothesis_home_dir(cache("hypothesis"))  # else it writes into the working directory

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=10**9,  # the search counts cases, and stops itself
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def test(scene: Scene) -> None:
        search.test(scene)

    try:
        with contextlib.suppress(_Enough, _Wrong):
            test()
    except HypothesisException:  # a port that answers differently each time looks flaky
        if search.smallest is None:
            raise


@dataclass
class _Search:
    checker: Checker
    result: PortResult
    ops: list[str]
    remaining: int
    advance: Callable[[int], None]
    smallest: tuple[Failure, Request] | None = None
    shrinks: int = 0
    idle: int = 0
    seen: set[str] = field(default_factory=set)

    def test(self, scene: Scene) -> None:
        """Hypothesis mixes in constants from the modules that are loaded, so for a seed to
        replay, nothing of ours may be imported from here on."""
        self.shrinks += self.smallest is not None
        if self.remaining <= 0 or self.shrinks > _SHRINKS or self.idle > _IDLE:
            raise _Enough
        # Count each case once, and stop at the number asked for.
        batches = _batches(scene, self.ops, set() if self.smallest else self.seen)
        chosen = dict(islice(batches, None if self.smallest else self.remaining))
        trial = PortResult("", self.result.grade, self.result.replay)
        self.checker.forget_examined()
        answers = {}
        for batch, answered in self.checker.exchange(chosen.values(), trial):
            self.checker.record(batch, answered, trial)
            answers[batch.ids[0]] = answered
        passed = set(trial.passed_ids())
        sound = {r: (b, answers[b.ids[0]][0]) for r, b in chosen.items() if b.ids[0] in passed}
        for case, miss in _broken_laws(sound):
            trial.failures.append(self.checker.failure(case, 0, miss))
            trial.entries = [entry for entry in trial.entries if entry.ids[0] != case.ids[0]]

        if not self.smallest:
            self.result.entries += trial.entries
            self.result.shares += trial.shares
            self.idle = 0 if passed else self.idle + 1
            self.remaining -= 0 if trial.failures else len(passed)
            self.advance(len(passed))
        if trial.failures:
            failure = trial.failures[0]
            if not self.smallest or failure.size <= self.smallest[0].size:
                wrong = next(each for each in chosen.values() if each.ids[0] == failure.id)
                self.smallest = failure, wrong.request
            raise _Wrong


def _batches(scene: Scene, ops: list[str], seen: set[str]) -> Iterator[tuple[str, Batch]]:
    """A new case for each operation, and the two that the laws compare softmax with."""
    requests: dict[str, Request] = {op: scene.request(op) for op in ops}
    plain = requests.get("softmax")
    if plain and plain.shape is None and not error_of(plain):
        requests["reversed"] = plain.replace(logits=expand(plain.logits)[::-1])
        if divides_exactly(plain["temperature"]) and (moved := exact_shift(plain)) is not None:
            requests["shifted"] = plain.replace(logits=moved)
    for role, request in requests.items():
        if (name := id_for(request, "fuzz")) not in seen:
            seen.add(name)
            with contextlib.suppress(Ambiguous):
                yield role, _batch(name, request)


def _batch(case_id: str, request: Request) -> Batch:
    """A single valid row goes through the screen, which gives the oracle's verdict sooner."""
    alone = request.operation.filters or request.shape or error_of(request)
    if alone or request.rows().max() == -np.inf:
        return solved(case_id, request, NOTE)
    return Screened(RowIds(case_id, [0]), NOTE, bool(strict_only(request)[0]), request)


def _broken_laws(sound: dict[str, tuple[Batch, Answer]]) -> Iterator[tuple[Batch, Miss]]:
    answers = {
        role: case.request.dtype.round(got)
        for role, (case, answer) in sound.items()
        if case.request.op == "softmax" and case.request.shape is None
        if isinstance(got := numbers(case.request, case.error, answer), np.ndarray)
    }
    if "softmax" not in answers:
        return
    case, p = sound["softmax"][0], answers["softmax"]
    dtype = case.request.dtype
    miss = laws.broken_alone(expand(case.request.logits), p, dtype)
    if not miss and "reversed" in answers:
        again = answers["reversed"][::-1]
        miss = laws.broken_between(p, again, dtype, "LAW-4", "with the row reversed")
    if not miss and "shifted" in answers:
        miss = laws.broken_between(p, answers["shifted"], dtype, "LAW-3", "after an exact shift")
    if miss:
        yield case, miss
