"""One port under test: start it, send it what it declared, record the verdicts, and stop it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from logitcheck.harness.eligibility import skip_reason
from logitcheck.harness.ports import Port
from logitcheck.harness.session import Answer, Session
from logitcheck.host.errors import CannotCheck
from logitcheck.model.cases import Batch, Expect, Stored
from logitcheck.model.ids import CaseId
from logitcheck.model.messages import DECLINED, Reply
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.verdicts import known
from logitcheck.verdicts.judge import Miss, judge
from logitcheck.verdicts.results import Entry, Failure, PortResult
from logitcheck.verdicts.wording import inputs

NOT_RUN = "not run: the port was given up"
_FOR_FUNCTIONS = {"temperature not declared": "no temperature parameter, see --temperature-arg"}
_EXAMINED = 12  # failures in each family, operation and dtype; the rest follow them


@dataclass(frozen=True)
class Watching:
    """What the caller wants to see, which changes no verdict."""

    advance: Callable[[int], None] = lambda cases: None
    measure: bool = False  # whether to record each answer's share of its bound


class Checker:
    session: Session

    def __init__(self, port: Port, run: Run, watching: Watching | None = None) -> None:
        self._port, self._run, self._watching = port, run, watching or Watching()
        self._name, self._obstacle, self.is_running = port.label, "", False
        self._replay = run.replayer(port.arguments)
        self._examined: Counter[tuple[str, str, str]] = Counter()

    def check(self, work: Callable[[PortResult], None], *, last: bool = True) -> PortResult:
        """Do `work` with the port running. It is left running for more, unless this is the last."""
        if not self.is_running and not self._obstacle:
            try:
                self._start()
            except CannotCheck as reason:
                self._obstacle = str(reason)
        result = PortResult(self._name, self._run.grade or self._port.manifest.grade, self._replay)
        if self._obstacle:
            result.obstacles.append(self._obstacle)
            return result
        self.is_running = False
        try:
            work(result)
            if last:
                self.session.finish()
            # After a problem the next work starts afresh, so it is neither blamed nor skipped.
            self.is_running = not (last or self.session.problems)
        finally:
            if not self.is_running:
                self.session.kill()
        result.problems += self.session.problems
        return result

    def _start(self) -> None:
        """Raises CannotCheck if the port does not build, say hello or declare what it must."""
        port, run = self._port, self._run
        # Importing a framework can take far longer than any reply.
        patience = max(run.timeout, 120 if port.is_function else 5)
        self.session = Session(port.launch(download=not run.no_download), run.timeout, patience)
        hello = self.session.hello
        self._name = port.label if port.folder else hello.name[:80] or port.label
        needs = {need: self._lack(need) for need in (*port.manifest.require, *run.require)}
        if lacks := [f"{need} is required, but {why}" for need, why in needs.items() if why]:
            self.session.kill()
            raise CannotCheck("; ".join(lacks))

    def _lack(self, need: str) -> str:
        hello = self.session.hello
        if need not in (*hello.ops, *hello.dtypes, *hello.features):
            return f"the port must declare {need}"
        if not self._port.is_function:
            return ""
        # A function declares what only a call can settle, so it is asked with a plain row.
        logits = [0, -math.inf if need == "masks" else 1, 0, 0]
        more: Any = {"shape": (2, 2), "axis": 0} if need == "axis" else {"masked": need == "masks"}
        dtypes = [need] if need in DTYPE_NAMES else DTYPE_NAMES
        asked = [Request.fitted(hello.ops[0], each, logits, draws=1, **more) for each in dtypes]
        probes = [Stored(id=need, clauses=(), note="", request=r, expect=Expect()) for r in asked]
        reasons = [_declined(answers) for _, answers in self.session.exchange(probes)]
        return reasons[0] if all(reasons) else ""

    def send(self, batches: Iterable[Batch], result: PortResult) -> None:
        for batch, answers in self.exchange(batches, result):
            self.record(batch, answers, result)
            self._watching.advance(len(batch.ids))

    def exchange(
        self, batches: Iterable[Batch], result: PortResult
    ) -> Iterator[tuple[Batch, list[Answer]]]:
        renamed = _FOR_FUNCTIONS if self._port.is_function else {}

        def eligible() -> Iterator[Batch]:
            for batch in batches:
                if reason := skip_reason(batch, self.session.hello, result.grade):
                    _enter(result, batch, renamed.get(reason, reason))
                    self._watching.advance(len(batch.ids))
                else:
                    yield batch

        return self.session.exchange(eligible())

    def record(self, batch: Batch, answers: list[Answer], result: PortResult) -> None:
        if len(answers) < len(batch.ids):
            _enter(result, batch.part(slice(len(answers), None)), NOT_RUN)
            if not answers:
                return
            batch = batch.part(slice(len(answers)))
        if self._port.is_function and (reason := _declined(answers)):
            _enter(result, batch, reason)
            return

        verdicts = judge(batch, answers, result.grade, measure=self._watching.measure)
        request = batch.request
        if verdicts.shares:
            length = request.row_length.bit_length() - 1
            result.shares.update((request.op, length, _band(each)) for each in verdicts.shares)
        if not verdicts.misses:
            _enter(result, batch)
            return
        if passed := [each for i, each in enumerate(batch.ids) if i not in verdicts.misses]:
            result.entries.append(Entry(passed, request.op, batch.clauses))
        for index, miss in sorted(verdicts.misses.items()):
            result.failures.append(self.failure(batch, index, miss))

    def failure(self, batch: Batch, index: int, miss: Miss) -> Failure:
        case_id, request = batch.ids[index], batch.request
        clauses = tuple(dict.fromkeys([miss.clause or batch.clauses[0], *batch.clauses]))
        size = request.size // len(batch.ids)
        failure = Failure(case_id, request.op, clauses, batch.note, size, miss.detail, miss.output)
        group = CaseId.parse(case_id).group
        self._examined[group] += 1
        if isinstance(batch, Stored) or self._examined[group] <= _EXAMINED:
            failure.inputs = inputs(batch.request_at(index))
        if self._examined[group] <= _EXAMINED or miss.comparison is None:
            from logitcheck.causes import fitting

            failure.fits = fitting(batch.request_at(index), miss)
        return failure

    def forget_examined(self) -> None:
        self._examined.clear()


def _declined(answers: list[Answer]) -> str:
    """Why a function cannot take a batch, whose cases are all of one kind."""
    first = answers[0] if answers else None
    return first.message or DECLINED if type(first) is Reply and first.error == DECLINED else ""


def _enter(result: PortResult, batch: Batch, skip: str = "") -> None:
    result.entries.append(Entry(batch.ids, batch.request.op, batch.clauses, skip))


def _band(share: float) -> int:
    """Quarters of a decade, from 1e-4 to 1e4. Band 0 ends at the bound itself."""
    return math.ceil(4 * math.log10(min(max(share, 1e-4), 1e4)))


def conclude(
    result: PortResult, listed: Sequence[known.Known] = (), unselected: Iterable[str] = ()
) -> PortResult:
    """Name the causes, refuse a verdict that no case supports, and excuse the known failures."""
    if result.obstacles:
        return result
    if result.failures:
        from logitcheck.causes import name_causes

        name_causes(result)
    elif all(entry.skip for entry in result.entries):
        reasons = ", ".join(reason for reason, _ in result.skips.most_common(4))
        result.obstacles.append(f"no case was run: {reasons or 'the selectors match none'}")
    known.apply(listed, result, unselected)
    return result
