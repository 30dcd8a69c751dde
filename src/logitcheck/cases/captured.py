"""Users' own rows as batches of cases, one case for each row, operation and dtype."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np
from msgspec import structs

from logitcheck.clauses import DEFINITIONS
from logitcheck.dtypes import DTYPES, Dtype, Flags, Floats, Indexes
from logitcheck.model import Batch, Case, Expect, Request
from logitcheck.names import FILTER_OPS, Op
from logitcheck.problems import CannotCheck
from logitcheck.truth.bounds import strict_only

from .tables import Table

NOTE = "A row of the given logits."


@dataclass(frozen=True)
class RowIds(Sequence[str]):
    """Ids that are spelt out only when asked for, since a file may hold millions of rows."""

    prefix: str
    rows: Sequence[int]
    suffix: str

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "RowIds": ...
    def __getitem__(self, index: int | slice) -> "str | RowIds":
        if isinstance(index, slice):
            return RowIds(self.prefix, self.rows[index], self.suffix)
        return f"{self.prefix}{self.rows[index]}{self.suffix}"

    def __iter__(self) -> Iterator[str]:
        return (f"{self.prefix}{row}{self.suffix}" for row in self.rows)


def own_dtype(table: Table) -> Dtype:
    return DTYPES.get(table.dtype, DTYPES["float64"])


def temperature_in(dtype: Dtype, temperature: float) -> float:
    rounded = float(dtype.round(temperature))
    if not 0 < rounded < np.inf:
        raise CannotCheck(
            f"the temperature {temperature} is not finite and above 0 in {dtype.name}"
        )
    return rounded


def targets_for(table: Table, targets: Floats) -> Indexes:
    """One for each row. A single target serves every row."""
    flat = targets.reshape(-1).astype(np.float64)
    if len(flat) not in (1, table.row_count):
        raise CannotCheck(f"{table.source} has {table.row_count:,} rows, for {len(flat):,} targets")
    whole = (flat == np.floor(flat)) & (np.abs(flat) < 2**53)
    if not whole.all():
        raise CannotCheck(f"a target is {flat[whole.argmin()]}, which is not an integer")
    if not ((flat >= 0) & (flat < table.shape[-1])).any():
        raise CannotCheck(f"no target is from 0 to {table.shape[-1] - 1}; the first is {flat[0]:g}")
    return np.broadcast_to(flat.astype(np.intp), table.row_count)


def batches(
    name: str,
    table: Table,
    ops: Sequence[Op],
    dtype: Dtype,
    temperature: float,
    targets: Indexes | None,
) -> Iterator[Batch]:
    family = re.sub(r"[^A-Za-z0-9_.+-]+", "-", name).lstrip("_.+-") or "logits"
    temperature = temperature_in(dtype, temperature)
    start = 0
    for block in table.blocks():
        rows = block if table.dtype == dtype.name else dtype.round(block)
        numbers = range(start, start := start + len(rows))
        kinds = _kinds(rows, dtype, temperature)
        for op in ops:
            aimed = (
                None if targets is None or op != "cross_entropy" else targets[numbers.start : start]
            )
            template = Request(op, dtype.name, rows[0], temperature)
            yield from _split(family, template, rows, numbers, aimed, kinds)


_PLAIN, _MASKED, _STRICT, _ALONE = 0, 1, 2, 4


def _kinds(rows: Floats, dtype: Dtype, temperature: float) -> Indexes:
    """What sets each row apart, since rows that need different features go in different batches."""
    kinds = np.zeros(len(rows), dtype=np.intp)
    valid: Flags | slice = slice(None)
    if not np.isfinite(rows).all():
        valid = np.isfinite(rows.max(axis=1))
        kinds = _MASKED * (rows == -np.inf).any(axis=1) + _ALONE * ~valid
    if len(rows[valid]):
        kinds[valid] += _STRICT * strict_only(dtype, rows[valid], temperature)
    return kinds


def _split(
    family: str,
    like: Request,
    rows: Floats,
    numbers: range,
    targets: Indexes | None,
    kinds: Indexes,
) -> Iterator[Batch]:
    op, dtype = like.op, like.dtype
    skip = "no filter settings for own logits" if op in FILTER_OPS else ""
    if op == "cross_entropy" and targets is None:
        skip = "no targets given"
    if targets is not None:
        kinds = kinds | _ALONE * ((targets < 0) | (targets >= rows.shape[1]))
    for kind in [_PLAIN] if skip or not kinds.any() else np.unique(kinds).tolist():
        chosen = slice(None) if skip or not kinds.any() else np.flatnonzero(kinds == kind)
        own = numbers if isinstance(chosen, slice) else (chosen + numbers.start).tolist()
        ids = RowIds(f"{op}/{family}/row-", own, f"/{dtype}")
        request = Request(op, dtype, rows[chosen][0], like.temperature, bool(kind & _MASKED))
        aimed = None if targets is None else targets[chosen]
        batch = screened(ids, request, NOTE, rows[chosen], aimed, strict=bool(kind & _STRICT))
        if kind & _ALONE:  # invalid or wholly masked: there is nothing to screen
            from .solving import solved

            for index, number in enumerate(own):
                yield Batch.of(solved(family, f"row-{number}", batch.request(index), NOTE, ()))
        else:
            yield replace(batch, skip=skip) if skip else batch


def screened(
    ids: Sequence[str],
    first: Request,
    note: str,
    rows: Floats,
    targets: Indexes | None,
    *,
    strict: bool,
) -> Batch:
    """Valid rows with nothing stored about their results."""
    case = Case(
        id=ids[0],
        clauses=(DEFINITIONS[first.op],),
        note=note,
        strict_only=strict,
        request=structs.replace(first, target=None),
        expect=Expect(),
    )
    return Batch(case, ids, rows, targets)
