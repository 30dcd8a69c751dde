"""The one judge: low <= got <= high, for every element of every answer."""

import math
import sys
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from logitcheck.model.arrays import BLOCK, Floats, expand
from logitcheck.model.cases import Batch, Expect, Matrix, Stored
from logitcheck.model.messages import MISSHAPEN, RAISED, Base64, Breakdown, Reply
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request
from logitcheck.truth.screen import Comparison, screen

from .measures import says_nothing
from .misses import Miss, Verdicts, against_interval, value_miss
from .sampling import judge_sampling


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
    if batch.request.operation.filters:
        return judge_sampling(batch, table, standard, exact_from)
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
    if (standard.is_stored and expect.stable) or expect.outcomes:
        each = (against_interval(outcome, got, standard) for outcome in expect.outcomes or [expect])
        seen = min(each, key=lambda each: np.count_nonzero(each.wrong))
    else:
        rows = request.by_row(got, request.gives)
        seen = screen(request, rows, standard, exact_from).map(request.flat)
    lined = seen.map(lambda values: values[None])
    if seen.wrong.any():
        return Verdicts({0: value_miss(request, seen)}, [((0,), lined)])
    return Verdicts(
        {}, [((0,), lined)], set(_vague(request, lined, standard) if len(seen.got) else ())
    )


def _table(request: Request, answers: Sequence[Reply | Breakdown]) -> Floats | None:
    """All the results at once, if each is plain JSON of the right shape."""
    results = [each.result for each in answers if type(each) is Reply and each.error is None]
    scalar = request.gives_one_number
    if len(results) != len(answers) or set(map(type, results)) != {float if scalar else list}:
        return None
    if not scalar and set(map(len, results)) != {math.prod(request.result_shape)}:  # type: ignore[arg-type]
        return None
    return np.array(results, dtype=np.float64).reshape(len(answers), -1)
