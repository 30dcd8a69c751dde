"""`assert_conforms`: the suite's verdict on arrays that a test already has."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from logitcheck.adapters.frameworks import dtype_name, to_numpy
from logitcheck.cases import captured
from logitcheck.cases.tables import check_logits, of_array
from logitcheck.clauses import DEFINITIONS, titles
from logitcheck.dtypes import DTYPES, Floats
from logitcheck.model import Batch, Request
from logitcheck.names import FILTER_OPS, GRADES, OPS, SCALAR_OPS, Grade, Op
from logitcheck.problems import CannotCheck
from logitcheck.verdicts.judge import Miss, judge_values
from logitcheck.verdicts.wording import inputs


def assert_conforms(
    op: Op,
    logits: Any,
    got: Any,
    *,
    temperature: float = 1.0,
    target: Any = None,
    axis: int = -1,
    dtype: Any = None,
    grade: Grade = "stable",
    **filters: Any,
) -> None:
    """Raise AssertionError unless every element of `got` is within the spec's bound.

    `logits` and `got` are lists, or NumPy, PyTorch or JAX arrays, with rows along `axis`.
    -inf is a mask. The dtype is that of `logits`, and float64 for a list. `filter` and `sample`
    take `top_k`, `top_p`, `min_p` and `order`; for `sample`, `got` holds the indexes drawn.
    Input that the spec has no result for raises ValueError.
    """
    __tracebackhide__ = True
    dtype = None if dtype is None else dtype_name(dtype)
    for name, value, allowed in (
        ("op", op, OPS),
        ("grade", grade, GRADES),
        ("dtype", dtype or "float64", DTYPES),
    ):
        if value not in allowed:
            raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    if unknown := filters.keys() - (
        {"top_k", "top_p", "min_p", "order"} if op in FILTER_OPS else set()
    ):
        raise TypeError(f"{op} takes no {', '.join(unknown)}")
    if (target is None) == (op == "cross_entropy"):
        raise TypeError("cross_entropy needs a target, and no other operation takes one")

    given = to_numpy(logits)
    table = of_array("logits", np.moveaxis(given, axis, -1) if given.ndim else given)
    try:
        check_logits(table)
        kind = DTYPES[dtype] if dtype else captured.own_dtype(table)
        answers = _by_row(op, to_numpy(got), given.shape, axis)
        aims = None if target is None else captured.targets_for(table, to_numpy(target))
        batches = captured.batches("logits", table, [op], kind, float(temperature), aims)
        if op in FILTER_OPS:
            batches = (one for each in batches for one in _one_by_one(each, answers, filters))
        misses = _misses(batches, answers, grade)
        first, count = next(misses, None), 1 + sum(1 for _ in misses)
    except CannotCheck as reason:
        raise ValueError(str(reason)) from None

    if first:
        row, request, miss = first
        clause = miss.clause or DEFINITIONS[op]
        raise AssertionError(
            f"{op} in {kind.name} is outside the {grade} bound in {count:,} of "
            f"{table.row_count:,} rows. {clause}: {titles()[clause]}\n"
            f"  row {row}: {inputs(request)}\n  {miss.detail}"
        )


def _misses(
    batches: Iterable[Batch], answers: Any, grade: Grade
) -> Iterator[tuple[int, Request, Miss]]:
    for batch in batches:
        rows = _row_numbers(batch)
        _require_judgeable(batch, rows[0], grade)
        for index, miss in judge_values(batch, answers[rows].astype(float), grade).misses.items():
            yield rows[index], batch.request(index), miss


def _by_row(op: Op, got: Any, shape: tuple[int, ...], axis: int) -> Any:
    others = tuple(np.delete(shape, axis).tolist())
    if got.dtype.kind not in "fiu" and got.dtype.name != "bfloat16":
        raise AssertionError(f"the result holds {got.dtype}, not real numbers")
    if op in SCALAR_OPS:
        kept = list(shape)
        kept[axis] = 1
        if got.shape in (others, tuple(kept)):
            return got.reshape(-1, 1)
    elif op == "sample":
        if got.shape[:-1] == others and got.ndim and got.size:
            return got.reshape(-1, got.shape[-1])
    elif got.shape == shape:
        return np.moveaxis(got, axis, -1).reshape(-1, shape[axis])
    wanted = others if op in SCALAR_OPS else (*others, "draws") if op == "sample" else shape
    raise AssertionError(f"the result has shape {got.shape}, not {wanted}")


def _row_numbers(batch: Batch) -> list[int]:
    if isinstance(batch.ids, captured.RowIds):
        return list(batch.ids.rows)
    return [int(batch.ids[0].split("/")[2].removeprefix("row-"))]


def _one_by_one(batch: Batch, answers: Floats, filters: dict[str, Any]) -> list[Batch]:
    """Filters have no screen, so each row goes to the oracle."""
    from msgspec import structs

    from logitcheck.cases.solving import solved
    from logitcheck.truth.kept import Ambiguous

    if filters.get("order") is not None:
        filters = filters | {"order": tuple(filters["order"])}
    if batch.case.request.op == "sample":
        filters = filters | {"draws": answers.shape[1], "seed": 0}
    singles = []
    for index, row in enumerate(_row_numbers(batch)):
        request = structs.replace(batch.request(index), masked=True, **filters)
        try:
            singles.append(Batch.of(solved("logits", f"row-{row}", request, captured.NOTE, ())))
        except Ambiguous as reason:
            raise ValueError(f"row {row} cannot be judged: {reason}") from None
    return singles


def _require_judgeable(batch: Batch, row: int, grade: Grade) -> None:
    if error := batch.case.expect.error:
        raise ValueError(f"row {row} is invalid input ({error}), so no result conforms")
    if batch.case.strict_only and grade != "strict":
        raise ValueError(f"row {row} is outside what stable covers (BND-2); use grade='strict'")
