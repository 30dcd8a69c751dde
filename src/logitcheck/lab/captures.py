"""A capture: the logits of one prompt, and the settings that sampled from them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from logitcheck.host.errors import CannotCheck
from logitcheck.inputs.tables import Table, check_logits, of_json, only_table, read_json
from logitcheck.model.arrays import Floats
from logitcheck.model.operations import STEPS, is_order

from .settings import ENGINES, Settings


class _Modelled(msgspec.Struct):
    temperature: Annotated[float, Meta(ge=0, le=1e300)] | None = None
    top_k: Annotated[int, Meta(ge=-1)] | None = None  # several engines write off as -1
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    order: tuple[str, ...] | None = None
    engine: str | None = None
    do_sample: bool | None = None
    tokens: list[str | int] | None = None


@dataclass(frozen=True)
class Capture:
    path: Path
    logits: Table
    settings: Settings
    tokens: list[str | int] | None
    unmodelled: dict[str, Any]
    files: list[Path]  # that it was read from

    def rows(self) -> "list[Floats]":
        rows = self.logits.whole()
        if not (valid := np.isfinite(peaks := rows.max(axis=1))).all():
            row = valid.argmin()
            what = "is wholly masked" if peaks[row] < 0 else "holds NaN or +Infinity"
            raise CannotCheck(f"{self.logits.source}: row {row} {what}")
        return list(rows)


def read_capture(path: Path, key: str | None, columns: str | None) -> Capture:
    """`key` and `columns` choose the logits in a file that the capture names."""
    content = (
        read_json(path) if path.suffix.lower() not in (".npy", ".npz", ".safetensors") else None
    )
    if not isinstance(content, dict) or "logits" not in content:
        raise CannotCheck(
            f'{path} is no capture: that is a JSON object such as {{"logits": [1, 2]}}'
        )
    given_logits = content.pop("logits")
    files = [path, path.parent / given_logits] if isinstance(given_logits, str) else [path]
    if files[1:]:
        logits = only_table(files[1], key, columns)
    else:
        logits = of_json(f"{path}: logits", given_logits)
    check_logits(logits)
    if isinstance(options := content.get("options"), dict):  # where Ollama keeps its settings
        del content["options"]
        if twice := [name for name, value in options.items() if content.get(name, value) != value]:
            raise CannotCheck(f"{path}: {twice[0]} has one value under options and another outside")
        content |= options
    try:
        given = msgspec.convert(content, _Modelled, strict=False)
    except msgspec.ValidationError as error:
        raise CannotCheck(f"{path}: {error}") from None
    if given.order is not None and not is_order(given.order):
        raise CannotCheck(f"{path}: order must hold each of {', '.join(STEPS)} once")
    if given.tokens is not None and len(given.tokens) != logits.shape[-1]:
        raise CannotCheck(
            f"{path}: tokens names {len(given.tokens):,} candidates, "
            f"but a row has {logits.shape[-1]:,} logits"
        )
    unmodelled = {k: v for k, v in content.items() if k not in _Modelled.__struct_fields__}
    return Capture(path, logits, _settings(path, given, content), given.tokens, unmodelled, files)


def _settings(path: Path, given: _Modelled, content: dict[str, Any]) -> Settings:
    defaults = Settings()
    if given.engine is not None:
        known = {re.sub(r"[\W_]", "", name): each for name, each in ENGINES.items()}
        if (name := re.sub(r"[\W_]", "", given.engine.lower())) not in known:
            raise CannotCheck(
                f"{path}: the engine {given.engine} is not one of {', '.join(ENGINES)}. "
                "Leave it out, and give its order and settings."
            )
        defaults = known[name]
        if name == "transformers" and content.get("top_k", 0) is None:  # there, None is off
            defaults = replace(defaults, top_k=0)
    values = {name: getattr(given, name) for name in (*STEPS, "order")}
    settings = replace(defaults, **{k: v for k, v in values.items() if v is not None})
    settings = replace(settings, top_k=max(settings.top_k, 0))
    return replace(settings, temperature=0.0) if given.do_sample is False else settings
