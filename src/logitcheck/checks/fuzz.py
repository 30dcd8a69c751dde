"""`logitcheck fuzz`: generated cases, judged by the oracle and by the laws, and shrunk."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import hypothesis
import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import HypothesisException
from msgspec import structs

from logitcheck.cases.captured import screened
from logitcheck.cases.solving import content_name, needs_strict, solved
from logitcheck.cases.strategies import Scene, exact_shift, scenes
from logitcheck.harness.ports import Port
from logitcheck.harness.session import Answer
from logitcheck.model import Batch, Case, Request
from logitcheck.names import DTYPE_NAMES, FILTER_OPS, OPS, Op
from logitcheck.places import cache
from logitcheck.problems import CannotCheck
from logitcheck.truth.bounds import divides_exactly
from logitcheck.truth.kept import Ambiguous
from logitcheck.truth.oracle import error_of
from logitcheck.values import expand
from logitcheck.verdicts import causes, laws  # noqa: F401 - see _Search.test
from logitcheck.verdicts.judge import Miss, numbers
from logitcheck.verdicts.results import Failure, PortResult

from .checker import Checker, Options, blank_result, conclude
from .sources import Selection

NOTE = "Found by fuzzing."
_SHRINKS = 1500
_IDLE = 300  # scenes in a row with nothing that the port can be sent


class _Enough(BaseException):
    """Stops Hypothesis, which takes an ordinary exception for a failure."""


class _Wrong(Exception):
    pass


def fuzz(
    port: Port,
    selection: Selection,
    options: Options,
    count: int,
    seed: int,
    advance: Callable[[int], None] = lambda cases: None,
) -> tuple[PortResult, Case | None]:
    """The result, and the smallest failing case."""
    arguments = [w for op in selection.ops for w in ("--op", op) if not port.is_function]
    arguments += [word for dtype in selection.dtypes for word in ("--dtype", dtype)]
    arguments += ["--seed", str(seed), "--cases", str(count)]
    result = blank_result(port, options, "fuzz", arguments)
    result.selectable = False
    try:
        checker = Checker(port, options)
    except CannotCheck as reason:
        result.obstacles.append(str(reason))
        return result, None
    result.name, hello = checker.name, checker.hello
    ops = [op for op in selection.ops or OPS if op in hello.ops]
    dtypes = [each for each in selection.dtypes or DTYPE_NAMES if each in hello.dtypes]
    search = _Search(checker, result, ops, count, advance)
    try:
        if ops and dtypes:
            _drive(search, scenes(dtypes, ops, hello.features, hello.order), seed)
        checker.session.finish()
    finally:
        checker.session.kill()
    result.problems += checker.session.problems
    case = None
    if search.smallest:
        failure, request = search.smallest
        failure.note = f"Found with seed {seed}, and shrunk."
        result.failures.append(failure)
        case = solved("fuzz", content_name(request), request, failure.note, failure.clauses)
    conclude(result)
    return result, case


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
    ops: list[Op]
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
        cases = {role: batch.case for role, batch in chosen.items()}
        trial = PortResult("", self.result.grade, [])
        self.checker.forget_examined()
        answers = {}
        for batch, answered in self.checker.exchange(chosen.values(), trial):
            self.checker.record(batch, answered, trial)
            answers[batch.case.id] = answered
        passed = set(trial.passed_ids())
        sound = {role: (c, answers[c.id][0]) for role, c in cases.items() if c.id in passed}
        for case, miss in _broken_laws(sound):
            trial.failures.append(self.checker.failure(Batch.of(case), 0, miss))
            trial.entries = [entry for entry in trial.entries if entry.ids[0] != case.id]

        if not self.smallest:
            self.result.entries += trial.entries
            self.result.shares += trial.shares
            self.idle = 0 if passed else self.idle + 1
            self.remaining -= 0 if trial.failures else len(passed)
            self.advance(len(passed))
        if trial.failures:
            failure = trial.failures[0]
            if not self.smallest or failure.size <= self.smallest[0].size:
                self.smallest = (
                    failure,
                    next(c.request for c in cases.values() if c.id == failure.id),
                )
            raise _Wrong


def _batches(scene: Scene, ops: list[Op], seen: set[str]) -> Iterator[tuple[str, Batch]]:
    """A new case for each operation, and the two that the laws compare softmax with."""
    requests: dict[str, Request] = {op: scene.request(op) for op in ops}
    plain = requests.get("softmax")
    if plain and plain.shape is None and not error_of(plain):
        requests["reversed"] = structs.replace(plain, logits=expand(plain.logits)[::-1])
        if divides_exactly(plain.temperature) and (moved := exact_shift(plain)) is not None:
            requests["shifted"] = structs.replace(plain, logits=moved)
    for role, request in requests.items():
        if (name := content_name(request)) not in seen:
            seen.add(name)
            with contextlib.suppress(Ambiguous):
                yield role, _batch(name, request)


def _batch(name: str, request: Request) -> Batch:
    """A single valid row goes through the screen, which gives the oracle's verdict sooner."""
    rows = request.rows()
    if request.op in FILTER_OPS or request.shape or error_of(request) or rows.max() == -np.inf:
        return Batch.of(solved("fuzz", name, request, NOTE, ()))
    ids = [f"{request.op}/fuzz/{name}/{request.dtype}"]
    targets = None if request.target is None else np.array([request.target])
    return screened(ids, request, NOTE, rows, targets, strict=needs_strict(request))


def _broken_laws(sound: dict[str, tuple[Case, Answer]]) -> Iterator[tuple[Case, Miss]]:
    answers = {
        role: case.request.kind.round(got)
        for role, (case, answer) in sound.items()
        if case.request.op == "softmax" and case.request.shape is None
        if isinstance(got := numbers(case.request, case.expect.error, answer), np.ndarray)
    }
    if "softmax" not in answers:
        return
    case, p = sound["softmax"][0], answers["softmax"]
    dtype = case.request.kind
    miss = laws.broken_alone(expand(case.request.logits), p, dtype)
    if not miss and "reversed" in answers:
        again = answers["reversed"][::-1]
        miss = laws.broken_between(p, again, dtype, "LAW-4", "with the row reversed")
    if not miss and "shifted" in answers:
        miss = laws.broken_between(p, answers["shifted"], dtype, "LAW-3", "after an exact shift")
    if miss:
        yield case, miss
