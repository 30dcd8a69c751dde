"""The one judge: low <= got <= high, for every element of every answer."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Literal

import numpy as np

from logitcheck.model.arrays import BLOCK, Flags, Floats, expand
from logitcheck.model.cases import Batch, Expect, Matrix, Stored
from logitcheck.model.messages import MISSHAPEN, RAISED, Base64, Breakdown, Reply
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request
from logitcheck.truth.reductions import is_mean_of_nothing
from logitcheck.truth.screen import Comparison, screen

from .measures import says_nothing
from .wording import number

Kind = Literal[
    "value", "draws", "shape", "error", "raised", "law", "undefined", "spread",
    "crash", "hang", "malformed",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Miss:
    kind: Kind
    detail: str
    clause: str = ""  # if it is not the case's own
    output: str = ""
    comparison: Comparison | None = None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Verdicts:
    misses: dict[int, Miss]
    # For measuring: which cases, and their answers beside the truth, a line for each.
    compared: Sequence[tuple[Sequence[int], Comparison]] = ()
    vague: set[int] = field(default_factory=set)  # inside a bound that says nothing


def judge(
    batch: Batch, answers: Sequence[Reply | Breakdown], standard: Standard, exact_from: float = 1.0
) -> Verdicts:
    """`exact_from` is the screen's."""
    request, error = batch.request_at(0), batch.error
    table = _table(request, answers) if len(answers) > 1 else None
    if table is not None:
        return judge_values(batch, table, standard, exact_from)
    read = [numbers(request, error, answer) for answer in answers]
    misses = {index: each for index, each in enumerate(read) if isinstance(each, Miss)}
    usable = {index: each for index, each in enumerate(read) if isinstance(each, np.ndarray)}
    if not usable:
        return Verdicts(misses)
    places, rows = list(usable), list(usable.values())
    table = rows[0][None] if len(rows) == 1 else np.array(rows)
    if not misses:
        return judge_values(batch, table, standard, exact_from)
    verdicts = judge_values(batch.part(places), table, standard, exact_from)
    return Verdicts(
        misses | {places[index]: miss for index, miss in verdicts.misses.items()},
        [([places[index] for index in which], seen) for which, seen in verdicts.compared],
        {places[index] for index in verdicts.vague},
    )


def judge_matrix(
    matrix: Matrix, answer: Reply | Breakdown, standard: Standard, exact_from: float = 1.0
) -> Verdicts | Miss:
    """A Miss is about the reply as a whole."""
    if not isinstance(read := numbers(matrix.request, None, answer), np.ndarray):
        assert read
        return read
    rows, table = matrix.rows, read.reshape(len(matrix.request.logits), -1)
    return judge_values(rows, table[rows.among[1]] if rows.among else table, standard, exact_from)


def judge_values(
    batch: Batch, table: Floats, standard: Standard, exact_from: float = 1.0
) -> Verdicts:
    """`table` has one line of the right length for each case."""
    if isinstance(batch, Stored) and batch.expect.counts:
        miss = _judge_draws(batch, table[0])
        return Verdicts({0: miss} if miss else {})
    request = batch.request
    if standard.result_dtype:  # the logits are exact in any case, so only the result's type counts
        request = request.replace(dtype=standard.result_dtype)
    got = request.dtype.round(table)
    if isinstance(batch, Stored):
        return _judge_stored(batch.expect, request, got[0], standard, exact_from)
    misses, compared, vague = {}, [], set()
    step = max(1, BLOCK // request.row_length)
    for start in range(0, len(got), step):
        part = slice(start, start + step)
        rows = request.take(part) if len(got) > step else request
        seen = screen(rows, got[part], standard, exact_from)
        compared.append((range(len(got))[part], seen))
        vague |= {start + row for row in _vague(rows, seen, standard)}
        if seen.wrong.any():
            like = request.take(0)
            for row in np.flatnonzero(seen.wrong.any(axis=1)).tolist():
                misses[start + row] = value_miss(like, seen.map(itemgetter(row)))
    return Verdicts(misses, compared, vague - misses.keys())


def _vague(request: Request, seen: Comparison, standard: Standard) -> list[int]:
    return says_nothing(request, seen) if standard.own_rows else []


def numbers(request: Request, error: str | None, answer: Reply | Breakdown) -> Floats | Miss | None:
    """The result as a flat array, what is wrong with the reply, or None for the right error."""
    if isinstance(answer, Breakdown):
        clause = "WIRE-2" if answer.kind == "malformed" else "WIRE-4"
        return Miss(answer.kind, answer.detail, clause, answer.stderr)
    result, message = answer.result, sys.intern((answer.message or "")[-4000:])  # may recur
    if (result is None) == (answer.error is None):
        return Miss("malformed", "the reply must hold either result or error", "WIRE-2")
    if answer.error == RAISED:
        return Miss("raised", "the function raised an exception", "WIRE-4", message)
    if answer.error == MISSHAPEN:
        return Miss("shape", message.partition("\n")[0][:200], "WIRE-3")
    if answer.error != error:
        got = "a result" if answer.error is None else f"error {answer.error[:80]}"
        wanted = f"error {error}" if error else "a result"
        return Miss("error", f"got {got}   expected {wanted}", output=message, error=answer.error)
    if error:
        return None
    if isinstance(result, Base64):
        if len(result.base64) % 8:
            return Miss("malformed", "the base64 result is no whole number of float64s", "WIRE-2")
        values = np.frombuffer(result.base64, "<f8")
    else:
        values = expand(result)
    is_bare, size = isinstance(result, float | str), math.prod(request.result_shape)
    if is_bare != request.gives_one_number or len(values) != size:
        got = "a bare number" if is_bare else f"an array of {len(values)}"
        wanted = "a bare number" if request.gives_one_number else f"an array of {size}"
        return Miss("shape", f"got {got}   expected {wanted}", "WIRE-3")
    return values


def _judge_stored(
    expect: Expect, request: Request, got: Floats, standard: Standard, exact_from: float
) -> Verdicts:
    origins = None
    if request.operation.filters:  # VEC-2: put each group of ties in the stored order
        logits = expand(request.logits)
        origins = np.empty(len(got), dtype=np.intp)
        origins[np.argsort(logits, kind="stable")] = np.lexsort((-got, logits))
        got = got[origins]

    failed = []
    for outcome in expect.outcomes or (expect,):
        if standard.is_stored or is_mean_of_nothing(request):
            seen = _against_interval(outcome, got, standard)
        else:
            seen = _worked_out(outcome, request, got, standard, exact_from)
        lined = seen.map(lambda values: values[None])
        if not seen.wrong.any():
            vague = set(_vague(request, lined, standard)) if len(seen.got) else set()
            return Verdicts({}, [((0,), lined)], vague)
        failed.append(seen)
    nearest = min(failed, key=lambda each: np.count_nonzero(each.wrong))
    if origins is not None:  # back to the port's own positions
        nearest = nearest.map(itemgetter(np.argsort(origins)))
    lined = nearest.map(lambda values: values[None])
    return Verdicts({0: value_miss(request, nearest)}, [((0,), lined)])


@np.errstate(invalid="ignore", over="ignore")
def _against_interval(outcome: Expect, got: Floats, standard: Standard) -> Comparison:
    """If all is right, it holds only the answers that are not the correctly rounded result."""
    grade = standard.grade if standard.is_stored else "stable"
    expected, interval = expand(outcome.result), outcome.interval(grade)
    differs: Flags = ~np.isnan(got) if np.isnan(expected[0]) else got != expected
    if not differs.any():
        return Comparison(got[:0], got[:0], got[:0], got[:0], differs[:0])
    low, high = expand(interval.low), expand(interval.high)
    wrong = ~((low <= got) & (got <= high))
    if not wrong.any():
        # A long row is mostly runs of one answer, and the first of each run stands for it.
        differs[1:] &= (got[1:] != got[:-1]) | (expected[1:] != expected[:-1])
        got, expected, low, high = (each[differs] for each in (got, expected, low, high))
        wrong = wrong[differs]
    within = np.where(got < expected, expected - low, high - expected)
    within[np.isinf(expected)] = 0
    return Comparison(got, expected, np.abs(got - expected), within, wrong)


def _worked_out(
    outcome: Expect, request: Request, got: Floats, standard: Standard, exact_from: float
) -> Comparison:
    """For a standard that no interval is stored for."""
    if request.operation.filters:  # only what is removed has an interval that ends at 0
        kept = expand(outcome.interval("stable").high) > 0
        request = request.replace(logits=np.where(kept, expand(request.logits), -np.inf))
    rows = request.by_row(got, request.gives)
    return screen(request, rows, standard, exact_from).map(request.flat)


def value_miss(request: Request, compared: Comparison) -> Miss:
    at = int(compared.wrong.argmax())
    count = np.count_nonzero(compared.wrong)
    got, expected = (number(each[at], request.dtype) for each in (compared.got, compared.expected))
    within = compared.within[at]
    room = f", within {within:.2g}" if within > 0 else " at most" if within == 0 else ""
    if within == 0 and (compared.expected[at] == 0 or np.isinf(compared.expected[at])):
        room = " exactly" if not compared.got[at] < 0 or compared.expected[at] else " at least"
    place = "" if request.gives_one_number else f"   at index {at}"
    others = f" and {count - 1:,} more" if count > 1 else ""
    return Miss(
        "value", f"got {got}   expected {expected}{room}{place}{others}", comparison=compared
    )


def _table(request: Request, answers: Sequence[Reply | Breakdown]) -> Floats | None:
    """All the results at once, if each is plain JSON of the right shape."""
    results = [each.result for each in answers if type(each) is Reply and each.error is None]
    scalar = request.gives_one_number
    if len(results) != len(answers) or set(map(type, results)) != {float if scalar else list}:
        return None
    if not scalar and set(map(len, results)) != {request.size}:  # type: ignore[arg-type]
        return None
    return np.array(results, dtype=np.float64).reshape(len(answers), -1)


def _judge_draws(case: Stored, draws: Floats) -> Miss | None:
    n, accepted = case.request.size, case.expect.counts
    assert accepted
    valid = (draws >= 0) & (draws < n) & (draws == np.floor(draws))
    if not valid.all():
        return Miss("draws", f"drew {draws[valid.argmin()]:g}, which is no index of {n}", "SAM-1")
    counts = np.bincount(draws.astype(np.intp), minlength=n).astype(np.float64)
    low, high = expand(accepted.low), expand(accepted.high)
    middle, wrong = (low + high) / 2, (counts < low) | (counts > high)
    compared = Comparison(counts, middle, np.abs(counts - middle), high - middle, wrong)
    total = f"times in {len(draws):,} draws"
    if (removed := compared.wrong & (high == 0)).any():
        at = removed.argmax()
        detail = f"drew the removed index {at} {counts[at]:,.0f} {total}"
        return Miss("draws", detail, "SAM-1", comparison=compared)
    outside = [(f"index {i}", counts[i], low[i], high[i]) for i in compared.wrong.nonzero()[0][:1]]
    for each in case.expect.ranges:
        if not each.low <= (count := counts[each.start : each.stop].sum()) <= each.high:
            outside.append((f"indexes {each.start} to {each.stop - 1}", count, each.low, each.high))
    if not outside:
        return None
    what, count, least, most = outside[0]
    detail = f"drew {what} {count:,.0f} {total}   expected {least:,.0f} to {most:,.0f}"
    return Miss("draws", detail, "SAM-2", comparison=compared)
