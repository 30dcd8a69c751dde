"""A capture: the logits of one prompt, and the settings that sampled from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.inputs.tables import Table, check_logits, of_json, only_table
from logitcheck.model.arrays import Floats

from .engines import Configured, Request, configured, flattened


class _Labels(msgspec.Struct):
    tokens: list[str | int] | None = None
    history: list[int | list[int]] | None = None


@dataclass(frozen=True)
class Capture:
    path: Path
    logits: Table
    config: Configured
    tokens: list[str | int] | None
    histories: list[list[int]] | None  # for each row, the tokens so far
    files: list[Path]  # that it was read from

    def rows(self) -> "list[Floats]":
        rows = self.logits.whole()
        if not (valid := np.isfinite(peaks := rows.max(axis=1))).all():
            row = valid.argmin()
            what = "is wholly masked" if peaks[row] < 0 else "holds NaN or +Infinity"
            raise CannotCheck(f"{self.logits.source}: row {row} {what}")
        return list(rows)


def capture_of(
    path: Path,
    content: dict[str, Any],
    request: Request,
    key: str | None,
    columns: str | None,
) -> Capture:
    """`key` and `columns` choose the logits in a file that the capture names."""
    given_logits = content.pop("logits")
    files = [path, path.parent / given_logits] if isinstance(given_logits, str) else [path]
    if files[1:]:
        logits = only_table(files[1], key, columns)
    else:
        logits = of_json(f"{path}: logits", given_logits)
    check_logits(logits)
    try:
        labels = msgspec.convert(content, _Labels)
    except msgspec.ValidationError as error:
        raise CannotCheck(f"{path}: {error}") from None
    if labels.tokens is not None and len(labels.tokens) != logits.shape[-1]:
        raise CannotCheck(
            f"{path}: tokens names {len(labels.tokens):,} candidates, "
            f"but a row has {logits.shape[-1]:,} logits"
        )
    own = flattened(path, {k: v for k, v in content.items() if k not in _Labels.__struct_fields__})
    config = configured(path, own, request, "llama.cpp" if "generation_settings" in content else "")
    return Capture(
        path, logits, config, labels.tokens, _histories(path, labels.history, logits), files
    )


def _histories(path: Path, given: Any, logits: Table) -> list[list[int]] | None:
    if given is None:
        return None
    is_one = not any(isinstance(each, list) for each in given)
    histories = [given] * logits.row_count if is_one else given
    if len(histories) != logits.row_count or not all(isinstance(each, list) for each in histories):
        raise CannotCheck(f"{path}: history must be one list of indexes, or one for each row")
    if not all(0 <= token < logits.shape[-1] for each in histories for token in each):
        raise CannotCheck(f"{path}: history holds an index outside the row")
    return list(histories)
