"""`assert_conforms`: the suite's verdict on arrays that a test already has."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitcheck.adapters.frameworks import to_numpy
from logitcheck.host.errors import CannotCheck
from logitcheck.inputs import rows
from logitcheck.inputs.tables import check_logits, of_array
from logitcheck.model.cases import Batch, Screened, Stored
from logitcheck.model.clauses import titles
from logitcheck.model.ids import RowIds
from logitcheck.model.operations import OPERATIONS
from logitcheck.model.precision import DTYPES, GRADES, Dtype, Grade, Standard, dtype_name
from logitcheck.model.requests import Request
from logitcheck.truth.kept import Ambiguous
from logitcheck.truth.oracle import expect
from logitcheck.truth.screen import screen
from logitcheck.verdicts.judge import Miss, judge_values
from logitcheck.verdicts.wording import inputs

from .recording import VAGUE

_READ_OFF_THE_ARRAYS = {"masked", "draws", "seed"}


def assert_conforms(
    op: str,
    logits: Any,
    got: Any,
    *,
    temperature: float = 1.0,
    axis: int = -1,
    dtype: Any = None,
    grade: Grade = "accurate",
    result_dtype: Any = None,
    rtol: float = 0.0,
    atol: float = 0.0,
    **settings: Any,
) -> None:
    """Raise AssertionError unless every element of `got` is within the spec's bound.

    `logits` and `got` are lists, or NumPy, PyTorch or JAX arrays, with rows along `axis`.
    -inf is a mask. The dtype is that of `logits`, and float64 for a list. The other keywords are
    the operation's settings, such as `target` or `top_k`. For `sample`, `got` holds the draws.
    A row that cannot be judged raises ValueError: one that has no result, or whose bound would
    accept a plainly wrong answer.
    """
    __tracebackhide__ = True
    dtype, result_dtype = (None if d is None else dtype_name(d) for d in (dtype, result_dtype))
    for name, value, allowed in (
        ("op", op, OPERATIONS),
        ("grade", grade, GRADES),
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
        got = to_numpy(got)
        drawn = {"draws": max((1, *got.shape)[-1], 1), "seed": 0}
        like = Request(op, kind, given, given.shape, axis=axis, **drawn)
        for name, value in settings.items():
            if takes[name].per == "row":
                settings[name] = rows.targets_for(table, to_numpy(value))
            elif takes[name].per == "candidate":
                values = np.broadcast_to(to_numpy(value), given.shape)
                settings[name] = kind.round(like.by_row(values, "candidate"))
        # A kernel takes its temperature in the type that it computes in.
        settings["temperature"] = rows.temperature_in(_computing(kind), float(temperature))
        batches = rows.batches("logits", table, [op], kind, settings | drawn)
        judged = list(_judged(batches, _by_row(like, got), standard))
    except CannotCheck as reason:
        raise ValueError(str(reason)) from None

    if wrong := [each for each in judged if each.miss]:
        what = " ".join([f"{op} in {kind} is outside the {grade} bound", *standard.qualifiers()])
        raise AssertionError(
            f"{what} in {sum(each.rows for each in wrong):,} of {table.row_count:,} rows. "
            + _described(min(wrong, key=lambda each: each.row), standard)
        )
    if judged:
        raise ValueError(
            f"row {min(each.row for each in judged)} could not be judged: {VAGUE.format(grade)}. "
            "Try a higher grade, or a smaller rtol or atol."
        )


class _Unpassed(NamedTuple):
    """The first of some rows that are wrong, or with no `miss`, that could not be judged."""

    row: int
    rows: int
    request: Request
    miss: Miss | None


def _described(first: _Unpassed, standard: Standard) -> str:
    from logitcheck.causes import lower_grade

    assert first.miss
    clause = first.miss.clause or first.request.operation.clause
    lines = [f"{clause}: {titles()[clause]}", f"row {first.row}: {inputs(first.request)}"]
    lines.append(first.miss.detail)
    if first.miss.comparison:
        met, reason = lower_grade(first.request, first.miss.comparison, standard)
        lines += [f"This row meets only the {met} grade (grade={met!r})."] if met else []
        lines += [f"Likely cause: {reason.explanation}"] if reason else []
    return "\n  ".join(lines)


def _computing(dtype: Dtype) -> Dtype:
    return DTYPES["float32"] if dtype.bits < 16 else dtype


def _judged(
    batches: Iterable[tuple[RowIds, Batch]], answers: Any, standard: Standard
) -> Iterator[_Unpassed]:
    for ids, batch in batches:
        row = ids.numbers[0]
        if batch.error:
            raise ValueError(f"row {row} is invalid input ({batch.error}), so no result conforms")
        if batch.strict_only and standard.grade != "strict":
            raise ValueError(
                f"row {row} is outside what {standard.grade} covers (BND-2); use grade='strict'"
            )
        if isinstance(batch, Screened) and batch.request.operation.filters:
            yield from _one_by_one(batch, answers, standard)
            continue
        verdicts = judge_values(batch, answers[list(ids.numbers)].astype(float), standard)
        for places in (verdicts.misses.keys(), verdicts.vague):
            if places:
                at = min(places)
                request, miss = batch.request_at(at), verdicts.misses.get(at)
                yield _Unpassed(ids.numbers[at], len(places), request, miss)


def _one_by_one(batch: Screened, answers: Any, standard: Standard) -> Iterator[_Unpassed]:
    """Filters have no screen, so each row goes to the oracle. Above `stable`, their thresholds
    have the tolerances of the type that 16-bit code computes in."""
    dtype = batch.request.dtype
    deciding = _computing(dtype) if standard.grade != "stable" or standard.result_dtype else dtype
    held = replace(standard, result_dtype=standard.result_dtype or dtype.name)
    for index, row in enumerate(batch.ids.numbers):
        request = batch.request_at(index).replace(dtype=deciding)
        if request.operation.result == "draw":  # the counts allow what `stable` allows a mass
            softmax = Request.fitted("softmax", deciding, request.logits, **request.settings)
            seen = screen(softmax, np.zeros((1, request.size)), Standard())
            if not seen.within.sum() < 0.5:
                yield _Unpassed(row, 1, request, None)
        try:
            expected = expect(request)
        except Ambiguous as reason:
            raise ValueError(f"row {row} cannot be judged: {reason}") from None
        case = Stored(id="", clauses=(), note="", request=request, expect=expected)
        yield from _judged([(batch.ids.part([index]), case)], answers, held)


def _by_row(like: Request, got: Any) -> Any:
    per, wanted = like.operation.result, like.result_shape
    if got.dtype.kind not in "fiu" and got.dtype.name != "bfloat16":
        raise AssertionError(f"the result holds {got.dtype}, not real numbers")
    kept = np.expand_dims(np.empty(wanted, bool), like["axis"]).shape if per == "row" else wanted
    if got.shape not in (wanted, kept):
        raise AssertionError(f"the result has shape {got.shape}, not {wanted}")
    return like.by_row(got, per)
