"""Hypothesis strategies for requests over the whole range of each dtype."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from logitcheck.model.arrays import Floats, Values, expand
from logitcheck.model.operations import (
    ADJUSTMENTS,
    BASIC_OPS,
    CUTS,
    LOSS_SETTINGS,
    OPERATIONS,
    STEPS,
)
from logitcheck.model.precision import DTYPES, Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.cases import rounded
from logitcheck.truth.formula import is_composed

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
    sampling: dict[str, Any]
    seed: int = 0  # of the upstream, the probabilities and the weights

    def request(self, op: str) -> Request | None:
        """None where a term of the formula could overflow although the result does not."""
        if OPERATIONS[op].filters:
            settings = {"draws": _DRAWS} | self.settings | self.sampling
            logits = np.tile(expand(self.logits), 2) if "per_row" in settings else self.logits
            return rounded(Request.fitted(op, self.dtype, logits, **settings))
        request = rounded(Request.fitted(op, self.dtype, self.logits, **self.settings))
        if not is_composed(request):
            return request
        rows, t, limit = request.rows(), request["temperature"], self.dtype.largest ** (1 / 3)
        if np.abs(rows[np.isfinite(rows)]).max(initial=1) > limit * min(t, 1) > 0:
            return request.replace(**dict.fromkeys(LOSS_SETTINGS[1:])) if op in BASIC_OPS else None
        random = np.random.default_rng(self.seed)
        made = {name: _ARRAYS[name](random, request) for name in _ARRAYS if request.is_on(name)}
        return rounded(request.replace(**made))


def _few(random: np.random.Generator, values: Floats, count: int) -> Floats:
    """A long array repeats a few values, so that the oracle has little to work out."""
    return random.choice(values, count) if count > len(values) else values[:count]


def _upstream(random: np.random.Generator, request: Request) -> Any:
    scale = 2.0 ** random.integers(-6, 3) * (random.random(9) > 0.15)
    per = request.per("upstream")
    values = _few(random, random.normal(size=9) * scale, math.prod(request.shape_of(per)))
    if per == "candidate":
        values[request.array("logits").ravel() == -np.inf] = 0  # GRAD-9
    return values if request.shape_of(per) else values.item()


def _probabilities(random: np.random.Generator, request: Request) -> Floats:
    """Sixteenths, which sum to exactly 1. Few fall on a mask."""
    labels = np.zeros_like(request.rows())
    for row, own in zip(request.rows(), labels, strict=True):
        odds = np.where(row == -np.inf, 1e-3, 1) * random.random(len(row)) ** 3 + 1e-9
        own[:] = random.multinomial(16, odds / odds.sum()) / 16
    return request.replace(op="softmax", **dict.fromkeys(_ARRAYS), reduction=None).flat(labels)


def _weight(random: np.random.Generator, request: Request) -> Floats:
    return _few(random, random.uniform(0.05, 3, 9) * (random.random(9) > 0.1), request.row_length)


_ARRAYS = {"upstream": _upstream, "probabilities": _probabilities, "weight": _weight}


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


def _chain(draw: st.DrawFn, features: Sequence[str], n: int) -> dict[str, Any]:
    """One row's bias and penalties."""
    indexes, size = st.integers(0, n - 1), draw(_MODEST) / 213
    values = {
        "logit_bias": {draw(indexes): draw(_MODEST) / 71 for _ in range(draw(st.integers(1, 3)))},
        "repetition_penalty": 2 ** (size / 2),
        "presence_penalty": size,
        "frequency_penalty": -size / 3,
        "penalty_window": draw(st.integers(1, 9)),
    }
    on = {name: value for name, value in values.items() if name in features and _chance(draw, 50)}
    return on | {"history": draw(st.lists(indexes, min_size=1, max_size=8))}


def _sampling(
    draw: st.DrawFn, features: Sequence[str], n: int, order: Sequence[str] | None, dtype: Dtype
) -> dict[str, Any]:
    """What only a filter or a sampler gets. With `per_row` the row is there twice."""
    settings = _filters(draw, n, order)
    if set(features) & set(ADJUSTMENTS) and _chance(draw, 40):
        settings |= _chain(draw, features, n)
        if not order and _chance(draw, 25):
            settings["order"] = (*draw(st.permutations((*ADJUSTMENTS, STEPS[0]))), *CUTS)
    if "greedy" in features and _chance(draw, 8):
        settings |= {"greedy": True, "temperature": 0.0}
    if "per_row" in features and _chance(draw, 10):
        other = _filters(draw, n, STEPS) | {
            "temperature": 2.0 if "temperature" in features else 1.0
        }
        settings["per_row"] = [{}, {name: other[name] for name in other if name != "order"}]
    elif "uniforms" in features and _chance(draw, 15):
        settings |= {"uniforms": [0, 1 - min(dtype.out, 2**-24)], "draws": 2}
    return settings


def _loss(draw: st.DrawFn, features: Sequence[str], n: int, temperature: float) -> dict[str, Any]:
    share = draw(st.integers(1, 100)) / 100
    values = {
        "ignore_index": draw(st.sampled_from([-100, 0, n - 1])),
        "weight": np.ones(n),
        "label_smoothing": share,
        "reduction": "mean" if share < 0.6 else "sum",
        "z_loss": share**4,
        "softcap": 50 * share**2 + 0.5 if temperature == 1 else 0,  # CE-8
    }
    return {name: value for name, value in values.items() if name in features and _chance(draw, 40)}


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

    settings: dict[str, Any] = layout | {"temperature": temperature, "masked": masked}
    if any("target" in OPERATIONS[op].takes for op in ops):
        aims = st.integers(-spoilt, n - 1 + spoilt)
        settings["target"] = [draw(aims) for _ in range(len(values) // n)] if layout else draw(aims)
    if any("reduction" in OPERATIONS[op].takes for op in ops) and _chance(draw, 60):
        settings |= _loss(draw, features, n, temperature)
        if "ignore_index" in settings and "target" in settings and _chance(draw, 50):
            settings["target"] = np.array(settings["target"])
            settings["target"].flat[0] = settings["ignore_index"]
    has_filters = any(OPERATIONS[op].filters for op in ops)
    sampling = (
        _sampling(draw, features, n if not layout else len(values), order, dtype)
        if has_filters
        else {}
    )
    return Scene(dtype, logits, settings, sampling, draw(_PERCENT))
