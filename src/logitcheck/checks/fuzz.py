"""`logitcheck fuzz`: generated cases, judged by the oracle and by the laws, and shrunk."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import hypothesis
import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import HypothesisException

from logitcheck.causes import grades, replies  # noqa: F401 - see _Search.test
from logitcheck.harness.ports import Port
from logitcheck.host.folders import cache
from logitcheck.model.cases import Batch, Screened, Stored
from logitcheck.model.ids import RowIds
from logitcheck.model.operations import OPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.truth import oracle  # noqa: F401 - see _Search.test
from logitcheck.truth.bounds import strict_only
from logitcheck.truth.cases import id_for, solved
from logitcheck.truth.errors import Ambiguous, error_of, undefined_rows
from logitcheck.vectors.strategies import LONGEST, Scene, scenes
from logitcheck.verdicts.results import Failure, PortResult

from .checker import Checker, conclude
from .sending import Sender, Watching

NOTE = "Found by fuzzing."
_SHRINKS = 1500
_IDLE = 300  # scenes in a row with nothing that the port can be sent


class _Enough(BaseException):
    """Stops Hypothesis, which takes an ordinary exception for a failure."""


class _Wrong(Exception):
    pass


def fuzz(port: Port, run: Run, watching: Watching) -> tuple[PortResult, Stored | None]:
    """The result, and the smallest failing case."""
    checker, found = Checker(port, run, LONGEST, Watching(plot=watching.plot)), []

    def work(sender: Sender, result: PortResult) -> None:
        hello = sender.hello
        ops = [op for op in OPS if op in hello.ops and op in (*(run.op or OPS), *sender.own_ops)]
        dtypes = [each for each in run.dtype or DTYPE_NAMES if each in hello.dtypes]
        search = _Search(sender, result, ops, run.cases or 0, watching.advance)
        if ops and dtypes:
            _drive(search, scenes(dtypes, ops, hello.features, hello.order), run.seed or 0)
        if search.smallest:
            failure, request = search.smallest
            failure.note = f"Found with seed {run.seed}, and shrunk."
            result.failures.append(failure)
            found.append(solved(failure.id, request, failure.note, failure.clauses))

    result = checker.check(work)
    return conclude(result, [] if found else checker.recorder.unmet), next(iter(found), None)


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
        try:
            search.test(scene)
        except _Wrong:
            raise
        except Exception as error:  # our own fault, which must not be shrunk as if the port's
            raise _Enough(error) from None

    try:
        with contextlib.suppress(_Wrong):
            test()
    except _Enough as stop:
        if stop.args:
            raise stop.args[0] from None
    except HypothesisException:  # a port that answers differently each time looks flaky
        if search.smallest is None:
            raise


@dataclass
class _Search:
    sender: Sender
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
        new = batches(scene, self.ops, set() if self.smallest else self.seen)
        chosen = {b.ids[0]: b for b in islice(new, None if self.smallest else self.remaining)}
        trial = PortResult("", self.result.standard, self.result.replay)
        self.sender.send(chosen.values(), trial)
        passed = set(trial.passed_ids())
        if not self.smallest:
            self.result.entries += trial.entries
            self.result.shares += trial.shares
            for key, worst in trial.worst.items():
                self.result.worst[key] = self.result.worst.get(key, worst).merged(worst)
            self.idle = 0 if passed else self.idle + 1
            self.remaining -= 0 if trial.failures else len(passed)
            self.advance(len(passed))
        if trial.failures:
            failure = trial.failures[0]
            if not self.smallest or failure.size <= self.smallest[0].size:
                self.smallest = failure, chosen[failure.id].request
            raise _Wrong


def batches(scene: Scene, ops: list[str], seen: set[str]) -> Iterator[Batch]:
    """A new case for each operation."""
    for request in filter(None, map(scene.request, ops)):
        if (name := id_for(request, "fuzz")) not in seen:
            seen.add(name)
            with contextlib.suppress(Ambiguous):
                yield _batch(name, request)


def _batch(case_id: str, request: Request) -> Batch:
    """A single valid row goes through the screen, which gives the oracle's verdict sooner."""
    alone = request["per_row"] or request.shape or error_of(request)
    is_open = not alone and (request.is_reduced or undefined_rows(request).any())
    if alone or is_open or request.rows().max() == -np.inf:
        return solved(case_id, request, NOTE)
    return Screened(RowIds(case_id, [0]), NOTE, bool(strict_only(request)[0]), request)
