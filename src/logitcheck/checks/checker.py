"""One port under test: start it, send it what it declared, and record the verdicts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from logitcheck.calling import DECLINED
from logitcheck.harness.eligibility import skip_reason
from logitcheck.harness.ports import Port
from logitcheck.harness.session import Answer, Session
from logitcheck.model import Batch, Case, Expect, Reply, Request
from logitcheck.names import DTYPE_NAMES, OPS, Grade
from logitcheck.problems import CannotCheck
from logitcheck.verdicts.judge import Miss, judge
from logitcheck.verdicts.results import Entry, Failure, PortResult
from logitcheck.verdicts.wording import inputs

NOT_RUN = "not run: the port was given up"
_FOR_FUNCTIONS = {"temperature not declared": "no temperature parameter, see --temperature-arg"}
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
        # Importing a framework can take far longer than any reply.
        patience = max(options.timeout, 120 if port.is_function else 5)
        self.session = Session(port.launch(download=options.download), options.timeout, patience)
        self.hello = hello = self.session.hello
        self.name = port.label if port.folder else hello.name[:80] or port.label
        declared = (*hello.ops, *hello.dtypes, *hello.features)
        required = dict.fromkeys((*port.manifest.require, *options.require))
        missing = [each for each in required if each not in declared]
        lacks = [f"the port must declare {', '.join(missing)}"] if missing else []
        if port.is_function and not missing:
            lacks = [
                f"{each} is required, but {why}" for each in required if (why := self._lack(each))
            ]
        if lacks:
            self.session.kill()
            raise CannotCheck("; ".join(lacks))
        self._examined: Counter[tuple[str, str, str]] = Counter()

    def _lack(self, need: str) -> str:
        """A function declares what only a call can settle, so it is asked with a plain row."""
        op = next(op for op in OPS if op in self.hello.ops)
        settings: dict[str, Any] = {"target": 0, "draws": 1, "seed": 0, "masked": need == "masks"}
        if need == "axis":
            settings |= {"shape": (2, 2), "axis": 0, "target": (0, 0)}
        if op != "sample":
            del settings["draws"]
        logits = [0, -math.inf if need == "masks" else 1, 0, 0]
        requests = [Request(op, each, logits, **settings) for each in DTYPE_NAMES]
        probes = [
            Batch.of(Case(id=need, clauses=(), note="", request=each, expect=Expect()))
            for each in requests
            if need == each.dtype or need not in DTYPE_NAMES
        ]
        reasons = [_declined(answers) for _, answers in self.session.exchange(probes)]
        return reasons[0] if all(reasons) else ""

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
        renamed = _FOR_FUNCTIONS if self._port.is_function else {}

        def eligible() -> Iterator[Batch]:
            for batch in batches:
                if reason := skip_reason(batch, self.hello, result.grade):
                    _enter(result, batch, renamed.get(reason, reason))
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
        if self._port.is_function and (reason := _declined(answers)):
            _enter(result, batch, reason)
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


def _declined(answers: list[Answer]) -> str:
    """Why a function cannot take a batch, whose cases are all of one kind."""
    first = answers[0] if answers else None
    return first.message or DECLINED if type(first) is Reply and first.error == DECLINED else ""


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
