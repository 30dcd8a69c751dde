"""One port under test: start it, send it what it declared, and record the verdicts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from logitcheck.calling import DECLINED
from logitcheck.harness.eligibility import features, skip_reason
from logitcheck.harness.ports import Port
from logitcheck.harness.session import Answer, Session
from logitcheck.model import Batch, Reply
from logitcheck.names import Grade
from logitcheck.problems import CannotCheck
from logitcheck.verdicts.judge import Miss, judge
from logitcheck.verdicts.results import Entry, Failure, PortResult
from logitcheck.verdicts.wording import inputs

NOT_RUN = "not run: the port was given up"
_EXAMINED = 12  # failures in each family, operation and dtype; the rest follow them


@dataclass(frozen=True)
class Options:
    grade: Grade | None = None  # None leaves it to the port
    require: tuple[str, ...] = ()
    timeout: float = 30.0
    download: bool = True
    measure: bool = False  # whether to record each answer's share of its bound


def blank_result(port: Port, options: Options, command: str, arguments: list[str]) -> PortResult:
    grade = ["--grade", options.grade] if options.grade else []
    timeout = ["--timeout", f"{options.timeout:g}"] * (options.timeout != Options.timeout)
    replay = ["logitcheck", command, *port.arguments, *grade, *timeout, *arguments]
    return PortResult(port.label, options.grade or port.grade, replay)


class Checker:
    """Raises CannotCheck if the port does not build, say hello or declare what it must."""

    def __init__(self, port: Port, options: Options) -> None:
        self._port, self._measure = port, options.measure
        self._required = (*port.manifest.require, *options.require)
        # Importing a framework can take far longer than any reply.
        patience = max(options.timeout, 120 if port.is_function else 5)
        self.session = Session(port.launch(download=options.download), options.timeout, patience)
        self.hello = hello = self.session.hello
        self.name = port.label if port.folder else hello.name[:80] or port.label
        declared = (*hello.ops, *hello.dtypes, *hello.features)
        if missing := [each for each in self._required if each not in declared]:
            self.session.kill()
            raise CannotCheck(f"the port must declare {', '.join(dict.fromkeys(missing))}")
        self._examined: Counter[tuple[str, str, str]] = Counter()

    def run(
        self,
        batches: Iterable[Batch],
        result: PortResult,
        advance: Callable[[int], None] = lambda cases: None,
    ) -> None:
        for batch, answers in self.exchange(batches, result, advance):
            self.record(batch, answers, result)
            advance(len(batch))

    def exchange(
        self,
        batches: Iterable[Batch],
        result: PortResult,
        advance: Callable[[int], None] = lambda cases: None,
    ) -> Iterator[tuple[Batch, list[Answer]]]:
        def eligible() -> Iterator[Batch]:
            for batch in batches:
                if reason := skip_reason(batch, self.hello, result.grade):
                    _enter(result, batch, reason)
                    advance(len(batch))
                else:
                    yield batch

        return self.session.exchange(eligible())

    def record(self, batch: Batch, answers: list[Answer], result: PortResult) -> None:
        if len(answers) < len(batch):
            _enter(result, batch.part(slice(len(answers), None)), NOT_RUN)
            if not answers:
                return
            batch = batch.part(slice(len(answers)))
        if (
            self._port.is_function
            and type(first := answers[0]) is Reply
            and first.error == DECLINED
        ):
            self._declined(batch, first.message or "", result)  # the whole batch is of one kind
            return

        verdicts = judge(batch, answers, result.grade, measure=self._measure)
        request = batch.case.request
        if verdicts.shares:
            length = request.row_length.bit_length() - 1
            result.shares.update((request.op, length, _band(each)) for each in verdicts.shares)
        if not verdicts.misses:
            _enter(result, batch)
            return
        if passed := [each for i, each in enumerate(batch.ids) if i not in verdicts.misses]:
            result.entries.append(Entry(passed, request.op, batch.case.clauses))
        for index, miss in sorted(verdicts.misses.items()):
            result.failures.append(self.failure(batch, index, miss))

    def _declined(self, batch: Batch, reason: str, result: PortResult) -> None:
        _enter(result, batch, reason)
        needs = (batch.case.request.dtype, *features(batch.case))
        for each in self._required:
            obstacle = f"{each} is required, but {reason}"
            if each in needs and each in reason and obstacle not in result.obstacles:
                result.obstacles.append(obstacle)

    def failure(self, batch: Batch, index: int, miss: Miss) -> Failure:
        case, request = batch.case, batch.case.request
        clauses = (
            tuple(dict.fromkeys([miss.clause, *case.clauses])) if miss.clause else case.clauses
        )
        failure = Failure(
            batch.ids[index], request.op, clauses, case.note, request.size, miss.detail, miss.output
        )
        family = request.op, case.id.split("/")[1], request.dtype
        self._examined[family] += 1
        if batch.rows is None or self._examined[family] <= _EXAMINED:
            failure.inputs = inputs(batch.request(index))
        if self._examined[family] <= _EXAMINED or miss.comparison is None:
            from logitcheck.verdicts.causes import fitting

            failure.fits = fitting(batch.request(index), miss)
        return failure

    def forget_examined(self) -> None:
        self._examined.clear()


def _enter(result: PortResult, batch: Batch, skip: str = "") -> None:
    result.entries.append(Entry(batch.ids, batch.case.request.op, batch.case.clauses, skip))


def _band(share: float) -> int:
    """Quarters of a decade, from 1e-4 to 1e4. Band 0 ends at the bound itself."""
    return math.ceil(4 * math.log10(min(max(share, 1e-4), 1e4)))


def conclude(result: PortResult) -> None:
    """Name the causes, and refuse a verdict that no case supports."""
    if result.failures:
        from logitcheck.verdicts.causes import name_causes

        name_causes(result)
    elif not result.obstacles and all(entry.skip for entry in result.entries):
        reasons = ", ".join(reason for reason, _ in result.skips.most_common(4))
        result.obstacles.append(f"no case was run: {reasons or 'the selectors match none'}")
