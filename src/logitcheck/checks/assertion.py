"""`assert_conforms`: the suite's verdict on arrays that a test already has."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from logitcheck.adapters.frameworks import to_numpy
from logitcheck.host.errors import CannotCheck
from logitcheck.inputs import rows
from logitcheck.inputs.tables import check_logits, of_array
from logitcheck.model.cases import Batch, Screened
from logitcheck.model.clauses import titles
from logitcheck.model.ids import RowIds
from logitcheck.model.operations import OPERATIONS
from logitcheck.model.precision import DTYPES, GRADES, Grade, dtype_name
from logitcheck.model.requests import Request
from logitcheck.truth.cases import solved
from logitcheck.truth.kept import Ambiguous
from logitcheck.verdicts.judge import Miss, judge_values
from logitcheck.verdicts.wording import inputs

_READ_OFF_THE_ARRAYS = {"masked", "draws", "seed"}


def assert_conforms(
    op: str,
    logits: Any,
    got: Any,
    *,
    temperature: float = 1.0,
    axis: int = -1,
    dtype: Any = None,
    grade: Grade = "stable",
    **settings: Any,
) -> None:
    """Raise AssertionError unless every element of `got` is within the spec's bound.

    `logits` and `got` are lists, or NumPy, PyTorch or JAX arrays, with rows along `axis`.
    -inf is a mask. The dtype is that of `logits`, and float64 for a list. The other keywords are
    the operation's settings, such as `target` or `top_k`. For `sample`, `got` holds the draws.
    Input that the spec has no result for raises ValueError.
    """
    __tracebackhide__ = True
    dtype = None if dtype is None else dtype_name(dtype)
    for name, value, allowed in (
        ("op", op, OPERATIONS),
        ("grade", grade, GRADES),
        ("dtype", dtype or "float64", DTYPES),
    ):
        if value not in allowed:
            raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    operation = OPERATIONS[op]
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
        settings["temperature"] = rows.temperature_in(kind, float(temperature))
        batches = rows.batches("logits", table, [op], kind, settings | drawn)
        misses = _misses(batches, _by_row(like, got), grade)
        first, count = next(misses, None), 1 + sum(1 for _ in misses)
    except CannotCheck as reason:
        raise ValueError(str(reason)) from None

    if first:
        row, request, miss = first
        clause = miss.clause or operation.clause
        raise AssertionError(
            f"{op} in {kind.name} is outside the {grade} bound in {count:,} of "
            f"{table.row_count:,} rows. {clause}: {titles()[clause]}\n"
            f"  row {row}: {inputs(request)}\n  {miss.detail}"
        )


def _misses(
    batches: Iterable[tuple[RowIds, Batch]], answers: Any, grade: Grade
) -> Iterator[tuple[int, Request, Miss]]:
    for ids, batch in batches:
        row = ids.numbers[0]
        if batch.error:
            raise ValueError(f"row {row} is invalid input ({batch.error}), so no result conforms")
        if batch.strict_only and grade != "strict":
            raise ValueError(f"row {row} is outside what stable covers (BND-2); use grade='strict'")
        if isinstance(batch, Screened) and batch.request.operation.filters:
            yield from _misses(_one_by_one(batch), answers, grade)
            continue
        verdicts = judge_values(batch, answers[list(ids.numbers)].astype(float), grade)
        for index, miss in verdicts.misses.items():
            yield ids.numbers[index], batch.request_at(index), miss


def _one_by_one(batch: Screened) -> Iterator[tuple[RowIds, Batch]]:
    """Filters have no screen, so each row goes to the oracle."""
    for index, case_id in enumerate(batch.ids):
        try:
            yield batch.ids.part([index]), solved(case_id, batch.request_at(index), batch.note)
        except Ambiguous as reason:
            raise ValueError(f"row {batch.ids.numbers[index]} cannot be judged: {reason}") from None


def _by_row(like: Request, got: Any) -> Any:
    per, wanted = like.operation.result, like.result_shape
    if got.dtype.kind not in "fiu" and got.dtype.name != "bfloat16":
        raise AssertionError(f"the result holds {got.dtype}, not real numbers")
    kept = np.expand_dims(np.empty(wanted, bool), like["axis"]).shape if per == "row" else wanted
    if got.shape not in (wanted, kept):
        raise AssertionError(f"the result has shape {got.shape}, not {wanted}")
    return like.by_row(got, per)
