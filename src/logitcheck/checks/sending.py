"""Send a running port the cases that it can take, and have its answers judged."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from logitcheck.harness.eligibility import skip_reason
from logitcheck.harness.session import Answer
from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats
from logitcheck.model.cases import Batch, Expect, Matrix, Parcel, Screened, Stored
from logitcheck.model.ids import CaseId, RowIds
from logitcheck.model.messages import DECLINED, RAISED, Reply, is_typo
from logitcheck.model.operations import ADJUSTMENTS, LOSS_SETTINGS, OPERATIONS
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.truth.bounds import strict_only
from logitcheck.truth.padding import cut, for_sampler, padded, reduced, with_reduction
from logitcheck.verdicts import laws
from logitcheck.verdicts.judge import judge, judge_matrix, numbers
from logitcheck.verdicts.misses import Miss, Verdicts
from logitcheck.verdicts.results import PortResult
from logitcheck.verdicts.undefined import judge_undefined

from .local import Talk
from .probing import Probing
from .recording import Recorder
from .trial import Doubt

NOT_RUN = "not run: the port was given up"
_FOR_FUNCTIONS = {
    f"{name} not declared": f"no {name} parameter"
    for name in (*LOSS_SETTINGS, *ADJUSTMENTS, "penalty_window", "uniforms")
} | {
    "greedy not declared": "no temperature parameter, see --temperature-arg",
    "temperature not declared": "no temperature parameter, see --temperature-arg",
    "ignore_index not declared": "no ignore_index parameter, see --ignore-index",
}
_REDUCED_BLOCKS = 8  # of each operation
_RETRIED = 8  # matrices with a bad reply that are sent again row by row


@dataclass(frozen=True)
class Watching:
    """What the caller wants to see, which changes no verdict."""

    advance: Callable[[int], None] = lambda cases: None
    show: Callable[[str], None] = lambda line: None  # gets a port's first failure at once
    plot: bool = False  # whether to record each answer's share of its bound


class Sender:
    """`doubts` are those that have mattered so far."""

    def __init__(
        self, session: Talk, run: Run, recorder: Recorder, watching: Watching, longest: int
    ) -> None:
        self.session, self.recorder, self._run, self._watching = session, recorder, run, watching
        hello = self.hello = session.hello
        if (run.max_length or math.inf) < (run.multiple_of or 1):
            raise CannotCheck("--max-length is below --multiple-of, so no row fits")
        probing = Probing(session, run, longest) if hello.signature else None
        self._possible = probing.doubts if probing else []
        self.no_gradient = probing.gradient if probing else ""  # why a function's is not checked
        if self.no_gradient:
            self.hello = structs.replace(hello, ops=hello.ops[:1])
        self._may_refuse_greedy = bool(probing and not probing.is_greedy)
        self.doubts: list[Doubt] = []
        self._assumed = replace(run, **session.calling.assumed) if session.calling else run
        limits = hello, self._assumed
        self._step = math.lcm(*(each.multiple_of or 1 for each in limits))
        self._most = min(each.max_length or math.inf for each in limits)
        takes_rows_only = session.calling and max(session.calling.ranks) == 1
        gives_rows = not (takes_rows_only or (hello.signature and self._assumed.fixed_reduction))
        self._takes_matrices = "axis" in hello.features and gives_rows
        recorder.is_function = bool(hello.signature)

    @property
    def own_ops(self) -> list[str]:
        """What a function is checked on although nobody named it, such as its gradient."""
        ops, named = self.hello.ops if self.hello.signature else (), self._run.op
        return [op for op in ops if not named or OPERATIONS[op].forward in named]

    def send(
        self, batches: Iterable[Batch], result: PortResult, stops: Callable[[], bool] = bool
    ) -> None:
        """`stops` is asked after each batch. If it says so, the port is killed."""
        spoilt: list[tuple[Screened, Miss]] = []
        lawful: list[tuple[Batch, Floats, Verdicts]] = []
        blocks: list[Batch] = []
        if self.hello.signature and self._assumed.fixed_reduction:
            batches = self._reduced(batches, blocks)
        for parcel, answers in self.session.exchange(self._parcels(batches, result)):
            batch = parcel.rows if isinstance(parcel, Matrix) else parcel
            verdicts = self._judge(parcel, batch, answers, result)
            if isinstance(verdicts, Miss) and isinstance(batch, Screened):
                if len(spoilt) < _RETRIED:
                    spoilt.append((batch, verdicts))
                else:
                    self._fail_together(batch, verdicts, result)
            elif (
                isinstance(verdicts, Verdicts)
                and not verdicts.misses
                and len(answers) == len(parcel.ids)
                and _has_laws(batch, result)
            ):
                lawful.append((batch, _read(parcel, answers), verdicts))
            elif isinstance(verdicts, Verdicts):
                is_short = len(answers) < len(parcel.ids)
                judged = batch.part(slice(len(answers))) if is_short else batch
                self.recorder.record(judged, verdicts, result)
            self._watching.advance(len(batch.ids))
            if stops():
                result.is_cut_short = True
                self.session.kill()
                return
        for rows, miss in spoilt:
            self._retry(rows, miss, result)
        for block in blocks:
            self._judge_together(block, result)
        for (batch, _, verdicts), misses in zip(
            lawful, self._broken_laws(lawful, result), strict=True
        ):
            self.recorder.record(batch, replace(verdicts, misses=misses), result)

    def _reduced(self, batches: Iterable[Batch], blocks: list[Batch]) -> Iterator[Batch]:
        """A user's rows then go one at a time, which hides the mean. So some blocks are kept."""
        kept: Counter[str] = Counter()
        for batch in batches:
            if batch.request.op not in self.hello.ops:
                yield batch
                continue
            if len(batch.ids) > 1 and kept[batch.request.op] < _REDUCED_BLOCKS:
                kept[batch.request.op] += 1
                blocks.append(batch)
            yield from reduced(batch, self._assumed.fixed_reduction or "")

    def _judge_together(self, block: Batch, result: PortResult) -> None:
        fitted = skip_reason(block, self.hello, result.grade) or self._fitted(block)
        if isinstance(fitted, str) or block.request.ignored.all():
            return
        request = with_reduction(fitted.request, self._assumed.fixed_reduction or "")
        case = Stored(id=block.ids[0], clauses=(), note="", request=request, expect=Expect())
        for _, answers in self.session.exchange([case]):
            if answers and getattr(answers[0], "error", None) != DECLINED:
                for miss in judge(case, answers, result.standard).misses.values():
                    what = f"the {request['reduction']} of {len(block.ids):,} rows from {case.id}"
                    result.problems.append(f"CE-6: {what}: {miss.detail}\n{miss.output}".strip())

    def _parcels(self, batches: Iterable[Batch], result: PortResult) -> Iterator[Parcel]:
        renamed = _FOR_FUNCTIONS if self.hello.signature else {}
        hello = self.hello
        for batch in batches:
            if batch.request.operation.filters and batch.request.op in hello.ops:
                batch = for_sampler(batch, hello.order, is_greedy="greedy" in hello.features)
            fitted = skip_reason(batch, hello, result.grade) or self._fitted(batch)
            if isinstance(fitted, str):
                self.recorder.skip(batch, renamed.get(fitted, fitted), result)
                self._watching.advance(len(batch.ids))
            else:
                yield self._parcel(fitted)

    def _parcel(self, batch: Batch) -> Parcel:
        request = batch.request
        may_be_matrix = self._takes_matrices and request.shape and not request.operation.filters
        return Matrix(batch) if isinstance(batch, Screened) and may_be_matrix else batch

    def _fitted(self, batch: Batch) -> Batch | str:
        """The batch within the port's limits, or why it cannot be."""
        self.doubts += [d for d in self._possible if d not in self.doubts and d.touches(batch)]
        n = batch.request.row_length
        if (length := -(-n // self._step) * self._step) > self._most:
            length = int(self._most) // self._step * self._step
            # Only these families ask about the end of a row, which may now be at the limit.
            is_about_ends = CaseId.parse(batch.ids[0]).family in ("peak", "total")
            shorter = is_about_ends and length > 1 and not self._run.logits and cut(batch, length)
            return shorter or f"longer than {self._most:,} logits"
        if length == n:
            return batch
        may_mask = "masks" in self.hello.features and not self._assumed.no_masks
        longer = padded(batch, length, may_mask=may_mask)
        return longer or f"cannot be padded to a multiple of {self._step:,}"

    def _judge(
        self, parcel: Parcel, batch: Batch, answers: list[Answer], result: PortResult
    ) -> Verdicts | Miss | None:
        """A Miss is about a matrix as a whole. None means that the batch has been skipped."""
        if len(answers) < len(parcel.ids):
            self.recorder.skip(batch.part(slice(len(answers), None)), NOT_RUN, result)
            if not answers:
                return None
        if self.hello.signature:
            replies = [each for each in answers if isinstance(each, Reply)]
            if replies and replies[0].error == DECLINED:  # a batch's cases are all of one kind
                self.recorder.skip(batch, replies[0].message or DECLINED, result)
                return None
            self._note_changes(replies)
        if self.hello.signature and isinstance(batch, Stored) and batch.error:
            miss = judge_undefined(batch, answers[0], result.standard)
            has_nan, raised = batch.error == "non_finite_logit", getattr(answers[0], "error", None)
            if not miss and self._run.logits and (has_nan or raised):  # that shows nothing
                why = "the row holds NaN" if has_nan else "it raises on a wholly masked row"
                self.recorder.skip(batch, why, result)
                return None
            return Verdicts({0: miss} if miss else {})
        if self._may_refuse_greedy and self._refuses_greedy(batch.request, answers[0]):
            if self._run.logits or "greedy" in self._run.require:  # that shows nothing
                self.recorder.skip(batch, "it refuses T = 0", result)
                return None
            return Verdicts({})
        exact_from = self.recorder.exact_from(batch, result)
        if isinstance(parcel, Matrix):
            return judge_matrix(parcel, answers[0], result.standard, exact_from)
        judged = batch.part(slice(len(answers))) if len(answers) < len(batch.ids) else batch
        return judge(judged, answers, result.standard, exact_from)

    def _refuses_greedy(self, request: Request, answer: Answer) -> bool:
        """GRE-2."""
        if not (request["greedy"] and isinstance(answer, Reply)):
            return False
        read = numbers(request, None, answer)
        has_nan = (
            isinstance(read, np.ndarray) and np.isnan(read).any() and not self._assumed.per_row
        )
        return has_nan or (answer.error == RAISED and not is_typo(answer.message or ""))

    def _note_changes(self, replies: list[Reply]) -> None:
        if not (self._run.in_place or any("in_place" in each.options for each in self.doubts)):
            changed = [each.message for each in replies if each.message and not each.error]
            self.doubts += [Doubt(f"it changes its {n}", {"in_place": True}) for n in changed[:1]]

    def _retry(self, rows: Screened, miss: Miss, result: PortResult) -> None:
        """One row may be to blame for a matrix's bad reply. If none is, the matrix is."""
        ((_, answers),) = self.session.exchange([rows])
        if len(answers) == len(rows.ids):
            verdicts = judge(rows, answers, result.standard)
            if any(each.kind == miss.kind for each in verdicts.misses.values()):
                self.recorder.record(rows, verdicts, result)
                return
        self._fail_together(rows, miss, result)

    def _fail_together(self, rows: Screened, miss: Miss, result: PortResult) -> None:
        count = len(Matrix(rows).request.logits)
        miss = replace(miss, detail=f"in a matrix of {count:,} rows: {miss.detail}")
        self.recorder.record(rows, Verdicts(dict.fromkeys(range(len(rows.ids)), miss)), result)

    def _broken_laws(
        self, answered: list[tuple[Batch, Floats, Verdicts]], result: PortResult
    ) -> list[dict[int, Miss]]:
        """BND-8. It takes the port's answers to two more rows for each, which are not cases."""
        misses = [laws.broken_alone(b.request.rows(), p, b.request.dtype) for b, p, _ in answered]
        twins: list[tuple[int, str, list[int], Screened]] = []
        for at, (batch, _, _) in enumerate(answered):
            for law, (logits, found) in laws.twins(batch.request).items():
                twin = batch.request.replace(logits=logits, shape=logits.shape, axis=-1)
                sent = found & (~strict_only(twin) | (result.grade == "strict"))
                if rows := np.flatnonzero(sent).tolist():
                    own = twin.take(rows if batch.request.shape else 0)
                    twins.append((at, law, rows, Screened(RowIds(law, rows), "", False, own)))
        fitted = (self._parcel(each[3]) for each in twins)
        for (at, law, rows, sent_twin), (parcel, answers) in zip(
            twins, self.session.exchange(fitted), strict=True
        ):
            p, dtype = answered[at][1][rows], sent_twin.request.dtype
            read = [numbers(parcel.request_at(0), None, each) for each in answers]
            if miss := next((each for each in read if isinstance(each, Miss)), None):
                misses[at].setdefault(
                    rows[0], replace(miss, detail=f"on the row for {law}: {miss.detail}")
                )
            elif len(answers) == len(parcel.ids):
                broken = laws.broken_between(p, _read(parcel, answers), dtype, law)
                misses[at] = {rows[row]: each for row, each in broken.items()} | misses[at]
        return misses


def _read(parcel: Parcel, answers: list[Answer]) -> Floats:
    """Answers of the right form, with a line for each row."""
    request = parcel.request_at(0)
    table = np.ravel([numbers(request, None, each) for each in answers])
    return request.dtype.round(table).reshape(-1, request.row_length)


def _has_laws(batch: Batch, result: PortResult) -> bool:
    """A fuzzed case is held to them, also when it is run again from a file. Their tolerances are
    those of exact code."""
    is_array = isinstance(batch, Stored) and batch.request.shape
    if batch.request.op != "softmax" or batch.error or is_array or result.standard.is_widened:
        return False
    return CaseId.parse(batch.ids[0]).family == "fuzz"
