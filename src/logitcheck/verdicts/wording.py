"""Numbers and inputs as a failure shows them."""

import math
from itertools import pairwise

import numpy as np

from logitcheck.model.arrays import Floats, expand, spell
from logitcheck.model.operations import SETTINGS
from logitcheck.model.precision import Dtype
from logitcheck.model.requests import Request

_SHOWN = 9


def number(value: float, dtype: Dtype | None = None) -> str:
    """The shortest digits that identify the value: as a float32, if the dtype fits in one."""
    if not math.isfinite(value):
        return str(spell(value))
    value += 0.0  # the sign of zero is not judged
    narrow = dtype and dtype.name != "float64" and abs(value) <= dtype.largest
    return str(np.float32(value) if narrow else float(value)).removesuffix(".0")


def row(values: Floats, dtype: Dtype) -> str:
    """A list in which `n × v` is v repeated n times."""
    if len(values) <= _SHOWN:
        return f"[{', '.join(number(value, dtype) for value in values.tolist())}]"
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1])[:_SHOWN] + 1).tolist(), len(values)]
    parts = [
        f"{stop - start} × " * (stop - start > 1) + number(values[start], dtype)
        for start, stop in pairwise(starts[: _SHOWN + 1])
    ]
    more = f", … {len(values):,} in all" if len(starts) > _SHOWN + 1 else ""
    return f"[{', '.join(parts)}{more}]"


def inputs(request: Request) -> str:
    parts, arrays = [], request.arrays
    for name, value in request.fields().items():
        is_floats = name == "logits" or (name in arrays and SETTINGS[name].kind is float)
        if is_floats and request.shape_of(arrays[name]):
            parts.append(f"{name} {row(expand(value), request.dtype)}")
        elif name in SETTINGS and SETTINGS[name].in_dtype:
            parts.append(f"{name} {number(request.array(name).item(), request.dtype)}")
        elif name == "per_row":
            said = (", ".join(_setting(*each) for each in own.items()) for own in value[:_SHOWN])
            parts += [f"row {at}: {each or 'as the rest'}" for at, each in enumerate(said)]
        elif name not in ("op", "dtype"):
            parts.append(_setting(name, value))
    return "   ".join(parts)


def _setting(name: str, value: object) -> str:
    if not isinstance(value, list | dict):
        return name if value is True else f"{name} {value}"
    items = [f"{k}: {v}" for k, v in value.items()] if isinstance(value, dict) else value
    more = f", … {len(items):,} in all" if len(items) > _SHOWN else ""
    opens, closes = "{}" if isinstance(value, dict) else "[]"
    return f"{name} {opens}{', '.join(map(str, items[:_SHOWN]))}{more}{closes}"
