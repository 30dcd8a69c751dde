"""WIRE-5: what a function, which has no error codes, may answer where a row has no result."""

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.cases import Stored
from logitcheck.model.ids import RowIds
from logitcheck.model.messages import RAISED, Breakdown, Reply, is_typo
from logitcheck.model.operations import OPERATIONS
from logitcheck.model.precision import Standard
from logitcheck.truth.cases import by_kind
from logitcheck.truth.operations import FORMULAS

from .judge import judge_values, numbers
from .misses import Miss
from .wording import row as shown


def judge_undefined(case: Stored, answer: Reply | Breakdown, standard: Standard) -> Miss | None:
    request = case.request
    if isinstance(answer, Reply) and answer.error == RAISED and not is_typo(answer.message or ""):
        return None
    if not isinstance(read := numbers(request, None, answer), np.ndarray):
        return read
    got, rows = request.by_row(read, request.gives), request.rows()
    has_nan = np.isnan(rows).any(axis=1)
    undefined = has_nan | (np.isneginf(rows).all(axis=1) & (not request.operation.takes_all_masked))
    for row in np.flatnonzero(undefined).tolist():
        if wanted := _unmet(request.op, rows[row], got[row]):
            where = f"   in row {row}" if request.shape else ""
            detail = f"got {shown(got[row], request.dtype)}   expected {wanted}{where}"
            return Miss("undefined", detail, "WIRE-5")

    others = np.flatnonzero(~undefined).tolist()
    for ids, batch in by_kind(RowIds("{}", others), request.take(others), "") if others else ():
        if standard.grade == "strict" or not batch.strict_only:
            verdicts = judge_values(batch, got[list(ids.numbers)], standard)
            for index, miss in verdicts.misses.items():
                detail = f"{miss.detail}   in row {ids.numbers[index]}, beside an undefined row"
                return Miss("spread", detail, "WIRE-5")
    return None


def _unmet(op: str, logits: Floats, got: Floats) -> str:
    """What the answer for an undefined row should have been, if it is anything else."""
    if np.isnan(logits).any():
        # A mask's own entry is known whatever the rest is. A filter may remove some NaNs.
        open_ = got[logits != -np.inf] if len(got) == len(logits) else got
        flagged = np.isnan(open_).any() if op == "filter" else np.isnan(open_).all()
        return "" if flagged else "NaN, or an exception"
    if OPERATIONS[op].forward:  # with no result, there is no gradient to be right or wrong
        return ""
    allowed = np.isnan(got) | (got == 0) | (got == FORMULAS[op].masked)
    return "" if allowed.all() else "NaN, zeros or an exception"
