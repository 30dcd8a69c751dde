"""A sampler's settings as users give them: in words, or one for each row."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.model.operations import PENALTIES, PER_ROW, SETTINGS

from .tables import open_tables


def read_bias(text: str) -> dict[int, float]:
    """As in 5:-1.5,7:2. A JSON object reads the same."""
    entries = re.sub(r"""[{}"'\s]""", "", text.replace("−", "-")).split(",")
    try:
        return {int(index): float(value) for index, value in (re.split("[:=]", e) for e in entries)}
    except ValueError:
        raise CannotCheck(f"--logit-bias takes INDEX:VALUE with commas, not {text:.80}") from None


def read_history(text: str) -> Any:
    """Indexes, or a file that holds them, or a list of them for each row."""
    if re.fullmatch(r"[-\d\s,]*", text):
        return [int(each) for each in re.findall(r"-?\d+", text)]
    if text.startswith("[") or text.endswith(".json"):  # its rows may differ in length
        try:
            content = text if text.startswith("[") else read_text(Path(text))
            return msgspec.json.decode(content, type=list[int | list[int]], strict=False)
        except msgspec.DecodeError as error:
            raise CannotCheck(
                f"{text:.80} must hold indexes, or a list of them for each row: {error}"
            ) from None
    found = open_tables(Path(text))
    if len(found) != 1:
        raise CannotCheck(f"{text} must hold one array of indexes")
    return np.squeeze(next(iter(found.values())).whole()).tolist()


def by_row(settings: dict[str, Any], count: int) -> dict[str, Any]:
    """With those that were given once for each of `count` rows moved into `per_row`."""
    shared, rows = dict(settings), [dict[str, Any]() for _ in range(count * _varies(settings))]
    for name in (name for name in PER_ROW if name in settings):
        if not _is_by_row(name, settings[name]):
            shared[name] = _read(name, settings[name])
            continue
        if len(values := shared.pop(name)) not in (1, count):
            raise CannotCheck(f"{name} is given for {len(values):,} rows, and there are {count:,}")
        for row, value in zip(rows, values * (count // len(values)), strict=True):
            row |= {} if value is None else {name: _read(name, value)}
    for name in () if "history" in settings else PENALTIES:
        if np.not_equal(settings.get(name, SETTINGS[name].off), SETTINGS[name].off).any():
            raise CannotCheck(f"{name} needs a history, the indexes so far")
    return shared | ({"per_row": rows} if rows else {})


def _varies(settings: dict[str, Any]) -> bool:
    return any(_is_by_row(name, settings[name]) for name in PER_ROW if name in settings)


def _is_by_row(name: str, value: Any) -> bool:
    if name == "history":
        return isinstance(value, list) and any(isinstance(each, list) for each in value)
    return isinstance(value, list)


def _read(name: str, value: Any) -> Any:
    setting = SETTINGS[name]
    if isinstance(value, list) and len(value) == 1 and setting.kind in (int, float):
        (value,) = value  # a column
    try:
        read = setting.read(value)
        indexes = list(value) if isinstance(value, Mapping) else value
        if setting.kind is not float and np.any(np.asarray(indexes, float) % 1):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        forms = {dict: "a dict from index to value", tuple: "a list of indexes", int: "an integer"}
        wanted = forms.get(setting.kind, "a number")
        raise CannotCheck(f"{name} must be {wanted}, not {value!r:.80}") from None
    return read
