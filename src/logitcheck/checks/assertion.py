"""`assert_conforms`: the suite's verdict on arrays that a test already has."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from logitcheck.adapters.frameworks import to_numpy
from logitcheck.adapters.sampler import of_logits
from logitcheck.host.errors import CannotCheck
from logitcheck.host.threads import in_threads
from logitcheck.inputs import rows
from logitcheck.inputs.tables import Table, check_logits, of_array
from logitcheck.model.arrays import Flags
from logitcheck.model.cases import Batch, Stored
from logitcheck.model.clauses import titles
from logitcheck.model.ids import RowIds
from logitcheck.model.operations import MARKS, OPERATIONS
from logitcheck.model.precision import DTYPES, GRADES, Grade, Standard, dtype_name
from logitcheck.model.requests import Request
from logitcheck.truth.errors import UNDEFINED
from logitcheck.truth.oracle import expect
from logitcheck.truth.reductions import is_mean_of_nothing, unreduced
from logitcheck.truth.screen import screen_total
from logitcheck.truth.sieve import cleared
from logitcheck.verdicts.judge import judge_values
from logitcheck.verdicts.measures import says_nothing
from logitcheck.verdicts.misses import Miss, value_miss
from logitcheck.verdicts.wording import inputs

from .arguments import numbers_of, result_by_row, with_settings
from .recording import VAGUE

_READ_OFF_THE_ARRAYS = {"masked", "draws", "seed", *MARKS}


def assert_conforms(
    op: str,
    logits: Any,
    got: Any,
    *,
    temperature: Any = 1.0,
    axis: int = -1,
    dtype: Any = None,
    grade: Grade = "accurate",
    result_dtype: Any = None,
    rtol: float = 0.0,
    atol: float = 0.0,
    returns: str = "probabilities",
    **settings: Any,
) -> None:
    """Raise AssertionError unless every element of `got` is within the spec's bound.

    `logits` and `got` are lists, or NumPy, PyTorch or JAX arrays, with rows along `axis`.
    -inf is a mask. The dtype is that of `logits`, and float64 for a list. The other keywords are
    the operation's settings, such as `target`, `upstream` or `top_k`. For `sample`, `got` holds
    the draws. A sampler's setting may be a list with one for each row, and `returns="logits"`
    takes a filter's masked logits. A row that cannot be judged raises ValueError: one that has no
    result, or whose bound would accept a plainly wrong answer.
    """
    __tracebackhide__ = True
    dtype, result_dtype = (None if d is None else dtype_name(d) for d in (dtype, result_dtype))
    for name, value, allowed in (
        ("op", op, OPERATIONS),
        ("grade", grade, GRADES),
        ("returns", returns, ("probabilities", "logits")[: 1 + (op == "filter")]),
        ("dtype", dtype or "float64", DTYPES),
        ("result_dtype", result_dtype or "float64", DTYPES),
    ):
        if value not in allowed:
            raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    if not (0 <= rtol < math.inf and 0 <= atol < math.inf):
        raise ValueError("rtol and atol must be finite, and 0 or more")
    operation, standard = OPERATIONS[op], Standard(grade, result_dtype, rtol, atol, own_rows=True)
    takes = {n: each for n, each in operation.settings.items() if n not in _READ_OFF_THE_ARRAYS}
    settings = {name: value for name, value in settings.items() if value is not None}
    if unknown := settings.keys() - takes.keys():
        raise TypeError(f"{op} takes no {', '.join(unknown)}")
    if missing := [name for name in takes if takes[name].required and name not in settings]:
        raise TypeError(f"{op} needs {', '.join(missing)}")

    given = to_numpy(logits)
    table = of_array("logits", np.moveaxis(given, axis, -1) if given.ndim else given)
    try:
        check_logits(table)
        kind = DTYPES[dtype or rows.own_dtype(table)]
        got = numbers_of("the result", got, AssertionError)
        like = Request(op, kind, given, given.shape, axis=axis)
        settings["temperature"] = temperature
        if operation.result == "draw":
            got = got[..., None] if got.shape == like.shape_of("row") else got
            settings |= {"draws": max((1, *got.shape)[-1], 1), "seed": 0}
        whole = with_settings(like, table, settings)
        answers = result_by_row(whole, got)
        answers = of_logits(answers) if returns == "logits" else answers
        first = _judged_whole(whole, table, answers, standard)
    except CannotCheck as reason:
        raise ValueError(str(reason)) from None

    if first and first.miss:
        what = " ".join([f"{op} in {kind} is outside the {grade} bound", *standard.qualifiers()])
        count = f"in {first.rows:,} of {table.row_count:,} rows"
        if whole.gives == "call":
            count = f"as the {whole['reduction']} of {table.row_count:,} rows"
        raise AssertionError(f"{what} {count}. {_described(first, standard)}")
    if first:
        raise ValueError(
            f"row {first.row} could not be judged: {VAGUE.format(grade)}. "
            "Try a higher grade, or a smaller rtol or atol."
        )


def _judged_whole(
    whole: Request, table: Table, answers: Any, standard: Standard
) -> "_Unpassed | None":
    if (is_clear := cleared(whole, answers, standard)).all():
        return None
    if whole.is_reduced:  # the divisor of a mean needs valid targets and weights
        deque(_batches(whole.replace(reduction=None, upstream=None), table, standard), maxlen=0)
    if is_mean_of_nothing(whole):
        whole = whole.replace(masked=True)
        case = Stored(id="", clauses=(), note="", request=whole, expect=expect(whole))
        miss = judge_values(case, whole.flat(answers.astype(float))[None], standard).misses.get(0)
        return _Unpassed(0, table.row_count, whole, miss) if miss else None
    if whole.gives != "call":
        return _judged(_batches(unreduced(whole), table, standard), answers, standard, is_clear)

    dtype = DTYPES[standard.result_dtype or whole.dtype.name]

    def parts() -> Iterator[Request]:
        for _, batch in _batches(unreduced(whole), table, standard):
            yield batch.request.replace(dtype=dtype)

    seen = screen_total(parts, dtype.round(answers).item(), standard)
    miss = value_miss(whole, seen.map(np.ravel)) if seen.wrong.any() else None
    return _Unpassed(0, 1, whole, miss) if miss or says_nothing(whole, seen) else None


def _batches(whole: Request, table: Table, standard: Standard) -> Iterator[tuple[RowIds, Batch]]:
    """Raises ValueError for a row that cannot be judged."""
    settings = {name: whole[name] for name in whole.settings.keys() - {"axis"}}
    for name in settings.keys() & whole.arrays.keys() - {"weight"}:
        settings[name] = whole.by_row(settings[name], whole.per(name))
    missed = np.ones(table.row_count, dtype=bool)
    batches = rows.batches("logits", table, [whole.op], whole.dtype, settings, whole.shares)
    for ids, batch in batches:
        row, missed[ids.numbers] = ids.numbers[0], False
        if batch.error:
            hint = ""
            if batch.error == "invalid_target" and batch.request.is_on("probabilities"):
                hint = ". Each probability must be from 0 to 1"
            elif batch.error == "invalid_target" and batch.request["target"] == -100:
                hint = ". To ignore its target, give ignore_index=-100"
            raise ValueError(
                f"row {row} is invalid input ({batch.error}), so no result conforms{hint}"
            )
        if batch.strict_only and standard.grade != "strict":
            raise ValueError(
                f"row {row} is outside what {standard.grade} covers (BND-2); use grade='strict'"
            )
        yield ids, batch
    if missed.any():
        raise ValueError(f"row {missed.argmax()} cannot be judged: {UNDEFINED} (GRAD-9)")


class _Unpassed(NamedTuple):
    """The first of some rows that are wrong, or with no `miss`, that could not be judged."""

    row: int
    rows: int
    request: Request
    miss: Miss | None


def _described(first: _Unpassed, standard: Standard) -> str:
    from logitcheck.causes.advice import advice
    from logitcheck.causes.grades import lower_grade

    assert first.miss
    clause = first.miss.clause or first.request.operation.clause
    place = "" if first.request.is_reduced else f"row {first.row}: "
    lines = [f"{clause}: {titles()[clause]}", place + inputs(first.request)]
    lines.append(first.miss.detail)
    if first.miss.comparison:
        met, reason = lower_grade(first.request, first.miss.comparison, standard)
        lines += [f"This row meets only the {met} grade (grade={met!r})."] if met else []
        lines += [f"Likely cause: {advice(reason)}"] if reason else []
    return "\n  ".join(lines)


def _judged(
    batches: Iterable[tuple[RowIds, Batch]], answers: Any, standard: Standard, is_clear: Flags
) -> _Unpassed | None:
    """The wrong rows, or if there are none, the vague ones."""

    def judged(job: tuple[RowIds, Batch]) -> list[_Unpassed]:
        ids, batch = job
        if not (left := np.flatnonzero(~is_clear[ids.numbers]).tolist()):
            return []
        if len(left) < len(ids):
            ids, batch = ids.part(left), batch.part(left)
        verdicts = judge_values(batch, answers[list(ids.numbers)].astype(float), standard)
        kinds = [(min(each), len(each)) for each in (verdicts.misses, verdicts.vague) if each]
        return [
            _Unpassed(ids.numbers[at], count, batch.request_at(at), verdicts.misses.get(at))
            for at, count in kinds
        ]

    first: dict[bool, _Unpassed] = {}  # of the wrong and of the vague; each holds on to its block
    for each in chain.from_iterable(in_threads(judged, batches)):
        earlier = first.get(bool(each.miss), each._replace(rows=0))
        lowest = each if each.row < earlier.row else earlier
        first[bool(each.miss)] = lowest._replace(rows=earlier.rows + each.rows)
    return first.get(True) or first.get(False)
