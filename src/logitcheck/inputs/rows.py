"""Users' own rows as batches of cases, one case for each row, operation and dtype."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.cases import Batch
from logitcheck.model.ids import CaseId, RowIds
from logitcheck.model.operations import OPERATIONS, SETTINGS
from logitcheck.model.precision import DTYPES, Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.cases import by_kind

from .tables import Table, open_tables, target_names

NOTE = "A row of the given logits."


def own_dtype(table: Table) -> str:
    return table.dtype if table.dtype in DTYPES else "float64"


def temperature_in(dtype: Dtype, temperature: float) -> float:
    rounded = float(dtype.round(temperature))
    if not 0 < rounded < np.inf:
        raise CannotCheck(
            f"the temperature {temperature} is not finite and above 0 in {dtype.name}"
        )
    return rounded


def read_targets(given: str | None, own: Table | None) -> Floats | None:
    """`given` is one integer for every row, or the name of a file. It outranks the logits' own."""
    if given is not None and re.fullmatch(r"-?\d+", given):
        return np.array([float(given)])
    if given is not None:
        found = open_tables(Path(given))
        named = [found[name] for name in target_names(found)]
        if not named and len(found) != 1:
            raise CannotCheck(f"{given} must hold one array, or one named targets")
        own = next(iter(named or found.values()))
    if own and (not own.dtype.startswith(("int", "uint", "float")) or 0 in own.shape):
        raise CannotCheck(f"{own.source} holds no integer targets")
    return own.whole() if own else None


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
    name: str, table: Table, ops: Sequence[str], dtype: Dtype, settings: dict[str, Any]
) -> Iterator[tuple[RowIds, Batch]]:
    """An array among the settings has a line for each row of the table."""
    family = re.sub(r"[^A-Za-z0-9_.+-]+", "-", name).lstrip("_.+-") or "logits"
    stop = 0
    for block in table.blocks():
        rows = block if table.dtype == dtype.name else dtype.round(block)
        start, stop = stop, stop + len(rows)
        for op in ops:
            own = {
                name: value if SETTINGS[name].per == "call" else value[start:stop]
                for name, value in settings.items()
                if name in OPERATIONS[op].settings
            }
            ids = RowIds(str(CaseId(op, family, "row-{}", dtype.name)), range(start, stop))
            yield from by_kind(ids, Request(op, dtype, rows, rows.shape, axis=-1, **own), NOTE)
