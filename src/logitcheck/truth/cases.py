"""Turn a request into cases: a stored one from the oracle, or rows for the screen."""

import hashlib
from collections.abc import Iterator

import numpy as np

from logitcheck.model.arrays import Values, expand
from logitcheck.model.cases import Batch, Expect, Screened, Stored
from logitcheck.model.clauses import ERRORS
from logitcheck.model.ids import CaseId, RowIds
from logitcheck.model.operations import SETTINGS
from logitcheck.model.precision import Dtype
from logitcheck.model.requests import Request

from .bounds import past_32_bits, strict_only
from .errors import error_of, faults, undefined_rows


def rounded(request: Request) -> Request:
    """The request with what must be exact in its dtype made so."""
    exact = {name: _rounded(values, request.dtype) for name, values in in_dtype(request).items()}
    if rows := request["per_row"]:
        exact["per_row"] = [
            {n: _rounded(v, request.dtype) if SETTINGS[n].in_dtype else v for n, v in row.items()}
            for row in rows
        ]
    return request.replace(**exact)


def in_dtype(request: Request) -> dict[str, Values]:
    given = {name: value for name, value in request.settings.items() if SETTINGS[name].in_dtype}
    return {"logits": request.logits} | given


def _rounded(values: Values, dtype: Dtype) -> Values:
    if isinstance(values, dict):
        entries = [[*where, float(dtype.round(value))] for *where, value in values["set"]]
        return values | {"fill": float(dtype.round(values["fill"])), "set": entries}
    is_zero = isinstance(values, float) and not values  # a temperature of -0 must stay -0
    return values if is_zero else dtype.round(values)


def solved(
    case_id: str,
    request: Request,
    note: str,
    clauses: tuple[str, ...] = (),
    held: Expect | None = None,
) -> Stored:
    """The clause that defines the operation, or the error, is added after `clauses`."""
    from .oracle import expect

    request = rounded(request)
    expected = expect(request, held)
    defining = ERRORS[expected.error] if expected.error else request.operation.clause
    return Stored(
        id=case_id,
        clauses=tuple(dict.fromkeys([*clauses, defining])),
        note=note,
        strict_only=needs_strict(request, expected.error),
        request=request,
        expect=expected,
    )


def needs_strict(request: Request, error: str | None) -> bool:
    return bool(request.size and (past_32_bits if error else strict_only)(request).any())


def id_for(request: Request, family: str, name: str | None = None) -> str:
    """With no name, it gets one that the same input always gets."""
    if name is None:
        fields = {"op": None, "dtype": None, "temperature": 1.0} | request.fields()
        content = expand(fields.pop("logits")).tobytes() + repr(fields).encode()
        name = hashlib.sha256(content).hexdigest()[:12]
    return str(CaseId(request.op, family, name, request.dtype.name))


_MASKED, _STRICT, _ALONE = 1, 2, 4


def by_kind(ids: RowIds, request: Request, note: str) -> Iterator[tuple[RowIds, Batch]]:
    """Each row as a case, with -inf as a mask. Rows that need different features are kept apart.

    A valid row with no defined answer gets no case.
    """
    rows = request.rows()
    if request.operation.filters and error_of(request.take(0).replace(masked=True)):  # its only row
        yield ids, solved(ids[0], request.take(0).replace(masked=np.isneginf(rows).any()), note)
        return
    kinds = _STRICT * strict_only(request)
    if not np.isfinite(rows).all():  # the screen has nothing to estimate in a wholly masked row
        kinds |= _MASKED * np.isneginf(rows).any(axis=1) | _ALONE * np.isneginf(rows).all(axis=1)
    for _, invalid in faults(request.replace(masked=True)):
        kinds |= _ALONE * invalid
    if request.lacking():
        kinds[:] = 0  # no port is sent these, so the oracle is not asked
    else:
        kinds[
            undefined_rows(request.replace(masked=(kinds & _MASKED).any())) & (kinds < _ALONE)
        ] = -1
    if not kinds.any():
        yield ids, Screened(ids, note, False, request)
        return
    for kind in np.flatnonzero(np.bincount(kinds[kinds >= 0])).tolist():
        which = np.flatnonzero(kinds == kind).tolist()
        own, chosen = ids.part(which), request.take(which).replace(masked=kind & _MASKED)
        if not kind & _ALONE:
            yield own, Screened(own, note, bool(kind & _STRICT), chosen)
        for index in range(len(own)) if kind & _ALONE else ():
            yield own.part([index]), solved(own[index], chosen.take(index), note)
