"""Users' own rows as batches of cases, one case for each row, operation and dtype."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.cases import Batch
from logitcheck.model.ids import CaseId, RowIds
from logitcheck.model.operations import OPERATIONS, PER_ROW, SETTINGS
from logitcheck.model.precision import DTYPES, Dtype
from logitcheck.model.requests import Request, Shares
from logitcheck.truth.cases import by_kind

from .tables import Table, open_tables, target_names

NOTE = "A row of the given logits."


def own_dtype(table: Table) -> str:
    return table.dtype if table.dtype in DTYPES else "float64"


def temperature_in(dtype: Dtype, temperature: float, ops: Sequence[str]) -> float:
    rounded = float(dtype.round(temperature))
    is_greedy = temperature == 0 and all(OPERATIONS[op].filters for op in ops)
    if not (0 < rounded < np.inf or is_greedy):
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


def targets_for(table: Table, targets: Floats, ignored: int | None) -> Indexes:
    """One for each row. A single target serves every row."""
    flat = targets.reshape(-1).astype(np.float64)
    if len(flat) not in (1, table.row_count):
        raise CannotCheck(f"{table.source} has {table.row_count:,} rows, for {len(flat):,} targets")
    whole = (flat == np.floor(flat)) & (np.abs(flat) < 2**53)
    if not whole.all():
        raise CannotCheck(f"a target is {flat[whole.argmin()]}, which is not an integer")
    if not (((flat >= 0) & (flat < table.shape[-1])) | (flat == ignored)).any():
        raise CannotCheck(f"no target is from 0 to {table.shape[-1] - 1}; the first is {flat[0]:g}")
    return np.broadcast_to(flat.astype(np.intp), table.row_count)


def batches(
    name: str, table: Table, ops: Sequence[str], dtype: Dtype, settings: dict[str, Any],
    shares: Shares | None = None,
) -> Iterator[tuple[RowIds, Batch]]:  # fmt: skip
    """An array among the settings has a line for each row of the table, unless it is by class.

    `per_row` has an entry for each row too. A filter's rows are batches of one.
    """
    family = re.sub(r"[^A-Za-z0-9_.+-]+", "-", name).lstrip("_.+-") or "logits"
    stop = 0
    for block in table.blocks():
        rows = block if table.dtype == dtype.name else dtype.round(block)
        start, stop = stop, stop + len(rows)
        for op in ops:
            own = {name: settings[name] for name in OPERATIONS[op].settings if name in settings}
            for name in own:
                if SETTINGS[name].per not in ("call", "class"):
                    own[name] = own[name][start:stop].astype(SETTINGS[name].kind)
            ids = RowIds(str(CaseId(op, family, "row-{}", dtype.name)), range(start, stop))
            if not OPERATIONS[op].filters:
                request = Request(op, dtype, rows, rows.shape, shares, axis=-1, **own)
                yield from by_kind(ids, _completed(request, start), NOTE)
                continue
            by_row = own.pop("per_row", None)
            for index, number in enumerate(ids.numbers):
                chain = own | (by_row[number] if by_row else {})
                chain |= {"greedy": chain["temperature"] == 0} | (
                    {"seed": number} if "draws" in own else {}
                )
                request = Request(
                    op, dtype, rows[index, None], (1, rows.shape[1]), axis=-1, **chain
                )
                for each in by_kind(ids.part([index]), request, NOTE):
                    yield _with_valid_settings(*each)


def _with_valid_settings(ids: RowIds, batch: Batch) -> tuple[RowIds, Batch]:
    """Nobody means an invalid setting as a case. The reference can say what is wrong with it."""
    if batch.error == "invalid_filter":
        given = batch.request.settings
        chain = {name: given[name] for name in (*PER_ROW, "order", "masked") if name in given}
        try:
            reference.filter(batch.request.array("logits"), **chain)
        except reference.InvalidFilter as error:
            raise CannotCheck(f"row {ids.numbers[0]}: {error}") from None
    return ids, batch


def _completed(request: Request, start: int) -> Request:
    """With an upstream and probabilities where none are given. Each row always gets the same."""
    lacking, made = [each.name for each in request.lacking()], {}
    rows = request.rows()
    numbers = np.arange(len(rows))
    if "upstream" in lacking:
        places = (start + numbers)[:, None] + np.arange(
            rows.shape[1] if request.per("upstream") == "candidate" else 1
        )
        made["upstream"] = (7 * places % 11 - 4.5) / 4
        if request.per("upstream") == "candidate":
            made["upstream"][rows == -np.inf] = 0  # GRAD-9
    if "probabilities" in lacking:  # on the largest logit and on the smallest
        made["probabilities"] = labels = np.zeros_like(rows)
        labels[numbers, rows.argmax(axis=1)] = 0.75
        labels[numbers, np.where(rows == -np.inf, np.inf, rows).argmin(axis=1)] += 0.25
    return request.replace(**made) if made else request
