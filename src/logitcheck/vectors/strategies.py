"""Hypothesis strategies for requests over the whole range of each dtype."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st

from logitcheck.model.arrays import Values
from logitcheck.model.operations import OPERATIONS, STEPS
from logitcheck.model.precision import DTYPES, Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.cases import rounded

from .families.family import long_row

_UNIT = st.integers(-(2**53), 2**53)
_PERCENT = st.integers(0, 99)
_LENGTH = st.integers(1, 9)
_LONG = st.sampled_from([16, 32, 64, 128, 256, 1024, 4096])
_MODEST = st.integers(-40 * 16, 40 * 16)
_ORDER = st.permutations(STEPS)
_DRAWS = 2000
LONGEST = 3 * 4096 + 3


@dataclass(frozen=True)
class Scene:
    """One drawn input, which makes a request for each operation."""

    dtype: Dtype
    logits: Values
    settings: dict[str, Any]

    def request(self, op: str) -> Request:
        return rounded(Request.fitted(op, self.dtype, self.logits, draws=_DRAWS, **self.settings))


def _chance(draw: st.DrawFn, percent: int) -> bool:
    """Shrinks to False."""
    return draw(_PERCENT) >= 100 - percent


def _any_size(draw: st.DrawFn, dtype: Dtype) -> float:
    """Every binade is as likely as another, subnormal ones too."""
    exponent = draw(st.integers(2 - dtype.max_exponent - dtype.bits, dtype.max_exponent))
    fraction = draw(_UNIT) / 2**53
    return math.ldexp(math.copysign(1 + abs(fraction) * (1 - 2 * dtype.out), fraction), exponent)


def _temperature(draw: st.DrawFn, dtype: Dtype) -> float:
    kind = draw(_PERCENT)
    if kind < 45:
        return 1.0
    if kind < 75:
        return 2 ** (draw(_MODEST) / 160)
    return abs(_any_size(draw, dtype)) if kind < 90 else 2.0 ** draw(st.integers(-14, 14))


def _values(draw: st.DrawFn, dtype: Dtype, count: int, temperature: float) -> list[float]:
    """Independent logits nearly always differ hugely, so most rows are a centre plus gaps."""
    kind = draw(_PERCENT)
    if kind >= 85:
        return [_any_size(draw, dtype) for _ in range(count)]
    centre = 0.0 if kind < 35 else draw(_MODEST) * 2.0 if kind < 60 else _any_size(draw, dtype)
    if kind >= 75:  # neighbours in the dtype, where dividing by T first loses the gaps
        return [centre * (1 - 2 * dtype.out * draw(st.integers(0, 3))) for _ in range(count)]
    spread = draw(st.sampled_from([0.125, 1.0, 1 / 1024, -math.log(dtype.subnormal) / 60]))
    grain = draw(st.sampled_from([0.0, 0.0371, math.pi / 100]))  # fills the low bits
    steps = [draw(_MODEST) for _ in range(count)]
    if count > 1 and _chance(draw, 20):
        steps[-1] = max(steps)
    values = [centre + step * (1 / 16 + grain) * spread * temperature for step in steps]
    return [max(-dtype.largest, min(value, dtype.largest)) for value in values]


def _filters(draw: st.DrawFn, n: int, order: Sequence[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if _chance(draw, 50):
        settings["top_k"] = draw(st.integers(0, n + 1))
    if _chance(draw, 50):
        settings["top_p"] = 1 - draw(st.integers(0, 999)) / 1000
    if _chance(draw, 50):
        settings["min_p"] = (draw(st.integers(0, 100)) / 100) ** 3
    if order or _chance(draw, 50):
        settings["order"] = tuple(order or draw(_ORDER))
    return settings


@st.composite
def scenes(
    draw: st.DrawFn,
    dtypes: Sequence[str],
    ops: Sequence[str],
    features: Sequence[str],
    order: Sequence[str] | None = None,
) -> Scene:
    """Only what a port with these features can be sent."""
    dtype = DTYPES[draw(st.sampled_from(dtypes))]
    temperature = _temperature(draw, dtype) if "temperature" in features else 1.0
    temperature = min(max(temperature, dtype.subnormal), dtype.largest)
    layout: dict[str, Any] = {}
    if "axis" in features and _chance(draw, 12):
        shape = tuple(draw(st.lists(st.integers(1, 3), min_size=2, max_size=3)))
        layout = {"shape": shape, "axis": draw(st.integers(-len(shape), len(shape) - 1))}
    values = _values(
        draw, dtype, math.prod(layout["shape"]) if layout else draw(_LENGTH), temperature
    )

    masked = "masks" in features and _chance(draw, 20)
    if masked:
        values = [-math.inf if _chance(draw, 35) else value for value in values]
    spoilt = "validation" in features and _chance(draw, 4)
    if spoilt and _chance(draw, 50):
        values[-1] = draw(st.sampled_from([math.nan, math.inf, -math.inf]))
    if spoilt and "temperature" in features and _chance(draw, 50):
        temperature = draw(st.sampled_from([0.0, -temperature, math.inf, math.nan]))

    logits: Values = values
    n = layout["shape"][layout["axis"]] if layout else len(values)
    if not layout and _chance(draw, 15):
        n = draw(_LONG) * draw(st.integers(1, 3)) + draw(st.integers(-3, 3))
        places = [draw(st.integers(0, n - 1)) for _ in values[1:]]
        runs = [slice(at, at + (n if _chance(draw, 15) else 1)) for at in places]
        logits = long_row(n, values[0], *zip(runs, values[1:], strict=True))

    settings = layout | {"temperature": temperature, "masked": masked}
    if any("target" in OPERATIONS[op].takes for op in ops):
        aims = st.integers(-spoilt, n - 1 + spoilt)
        settings["target"] = [draw(aims) for _ in range(len(values) // n)] if layout else draw(aims)
    if any(OPERATIONS[op].filters for op in ops):
        settings |= _filters(draw, n, order)
    return Scene(dtype, logits, settings)
