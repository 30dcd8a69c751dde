"""Random requests over the whole range of each dtype, drawn many rows at a time."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from logitcheck.model.arrays import BLOCK, Floats
from logitcheck.model.operations import ADJUSTMENTS, CUTS, OPERATIONS, STEPS
from logitcheck.model.precision import DTYPES, Dtype
from logitcheck.model.requests import Request
from logitcheck.truth.cases import rounded
from logitcheck.truth.formula import is_composed

_DRAWS = 2000
_LONG = (16, 32, 64, 128, 256, 1024, 4096)
LONGEST = 3 * _LONG[-1] + 3
_EXTREME_ROWS = 2  # Arb must judge most of those, and they differ less than their scenes do
Item = TypeVar("Item")


@np.errstate(invalid="ignore")
def _is_extreme(z: Floats, t: float, dtype: Dtype) -> bool:
    """Whether the screen would leave it to Arb: z/T is huge, or a float64 weight underflows."""
    size = np.abs(z[z > -np.inf]).max(initial=0)
    if not (2**-24 < t < 2**24 and size < 2**24 * t):
        return True
    return dtype.name == "float64" and bool(
        (z.max(axis=1, keepdims=True) - z > 450 * t)[z > -np.inf].any()
    )


class Generator:
    """Draws only what a port with these features can be sent."""

    def __init__(
        self, seed: int, dtypes: Sequence[str], features: Sequence[str],
        order: Sequence[str] | None = None,
    ) -> None:  # fmt: skip
        self._random = np.random.default_rng(seed % 2**64)
        self._dtypes, self._features, self._order = dtypes, features, order

    def one_of(self, items: Sequence[Item]) -> Item:
        return items[int(self._random.random() * len(items))]

    def chance(self, percent: float, feature: str = "") -> bool:
        return self._random.random() * 100 < percent and (not feature or feature in self._features)

    def draw(self, op: str, rows: int = 1) -> tuple[Request, bool]:
        """A request, and whether each of its rows, of which there are up to so many, is a case."""
        while not (drawn := self._draw(op, rows)):
            pass
        return drawn

    def near(self, row: Request, rows: int) -> Request:
        """Rows that differ a little from this one."""
        rows = (
            min(rows, _EXTREME_ROWS)
            if _is_extreme(row.rows(), row["temperature"], row.dtype)
            else rows
        )
        z = np.tile(row.array("logits"), (max(min(rows, BLOCK // row.size), 1), 1))
        scale = self.one_of(
            [np.abs(z.clip(-row.dtype.largest)) * row.dtype.out * 4, row["temperature"] / 8]
        )
        with np.errstate(over="ignore"):
            moved = (
                z
                + scale * self._random.normal(size=z.shape) * self._random.random((len(z), 1)) ** 2
            )
        moved = np.where(z == -np.inf, z, moved.clip(-row.dtype.largest, row.dtype.largest))
        tiled = {
            n: np.tile(row.rows(n), (len(z), 1)) for n, per in row.arrays.items() if per != "class"
        }
        return rounded(row.replace(**tiled | {"logits": moved}, shape=z.shape, axis=-1))

    def _draw(self, op: str, rows: int) -> tuple[Request, bool] | None:
        """None where a term of the formula could overflow although the result does not."""
        operation, dtype = OPERATIONS[op], DTYPES[self.one_of(self._dtypes)]
        t, n, shape = self._temperature(dtype), self._length(), None
        settings = self._loss(n, t) if "reduction" in operation.takes and self.chance(60) else {}
        is_spoilt = self.chance(4, "validation")
        if "axis" in operation.takes and self.chance(60 if "reduction" in settings else 10, "axis"):
            shape = [self.one_of((1, 2, 3)) for _ in range(self.one_of((2, 3)))]
            settings["axis"] = axis = self.one_of(range(-len(shape), len(shape)))
            shape[axis] = n
        is_block = (
            not (shape or is_spoilt or operation.filters or "reduction" in settings) and rows > 1
        )
        if operation.filters:
            settings |= self._chain(n, dtype)
        count = len(settings.get("per_row", [0])) * math.prod(shape or [n]) // n
        z = self._rows(dtype, max(min(rows, BLOCK // n), 1) if is_block else count, n, t)
        z = z[:_EXTREME_ROWS] if is_block and _is_extreme(z, t, dtype) else z
        if masked := self.chance(20, "masks"):
            z[self._random.random(z.shape) < self.one_of((0.1, 0.35))] = -np.inf
            z[(z == -np.inf).all(axis=1) & (np.arange(len(z)) > 0), 0] = 0  # one such row will do
        if "top_p" in settings and self.chance(25):
            settings["top_p"] = self._near_a_mass(z[0], t, dtype)
        if is_spoilt and self.chance(50):
            z[-1, -1] = self.one_of([math.nan, math.inf, -math.inf])
        if is_spoilt and self.chance(50, "temperature"):
            t = self.one_of([-t, math.inf, math.nan, *[0.0] * (not operation.filters)])
        if is_block:
            shape, settings["axis"] = list(z.shape), -1
        if shape and not is_block:
            z = np.moveaxis(z.reshape(*np.delete(shape, axis), n), -1, axis)
        settings = {"temperature": t, "masked": masked, "draws": _DRAWS, "shape": shape} | settings
        request = Request.fitted(op, dtype, z if is_block else z.ravel(), **settings)
        if not operation.filters and is_composed(request):
            limit = dtype.largest ** (1 / 3) * min(t, 1)
            if np.abs(z[np.isfinite(z)]).max(initial=1) > limit > 0:
                return None
        made = {
            n: getattr(self, f"_{n}")(request, is_spoilt) for n in request.arrays if n != "logits"
        }
        return rounded(request.replace(**made)), is_block

    def _any_size(self, dtype: Dtype, shape: Any = None) -> Any:
        """Every binade is as likely as another, subnormal ones too."""
        random, lowest = self._random, 2 - dtype.max_exponent - dtype.bits
        fraction = random.uniform(-1, 1, shape) * (1 - 2 * dtype.out)
        return np.ldexp(
            fraction + np.sign(fraction), random.integers(lowest, dtype.max_exponent + 1, shape)
        )

    def _temperature(self, dtype: Dtype) -> float:
        if not self.chance(55, "temperature"):
            return 1.0
        if self.chance(55):
            return float(dtype.round(2 ** self._random.uniform(-4, 4)))
        t = abs(self._any_size(dtype)) if self.chance(60) else 2.0 ** self.one_of(range(-14, 15))
        return float(np.clip(dtype.round(t), dtype.subnormal, dtype.largest))

    def _length(self) -> int:
        if self.chance(85):
            return self.one_of(range(1, 10))
        return self.one_of(_LONG) * self.one_of((1, 2, 3)) + self.one_of(range(-3, 4))

    @np.errstate(over="ignore", invalid="ignore")
    def _rows(self, dtype: Dtype, count: int, n: int, t: float) -> Floats:
        """Independent logits nearly always differ hugely, so most rows are a centre plus gaps."""
        random, kind, shape = self._random, self._random.random(), (count, min(n, 9))
        centre = 0.0 if kind < 0.35 else random.integers(-640, 641, (count, 1)) * 2.0
        centre = centre if kind < 0.6 else self._any_size(dtype, (count, 1))
        spread = self.one_of([0.125, 1.0, 1 / 1024, -math.log(dtype.subnormal) / 60]) * t
        if kind >= 0.85:
            z = self._any_size(dtype, shape)
        elif kind >= 0.75:  # neighbours in the dtype, where dividing by T first loses the gaps
            z = centre * (1 - 2 * dtype.out * random.integers(0, 4, shape))
        elif kind < 0.6 and 2**-4 <= t <= 16 and n > 9 and self.chance(30):  # as a model's are
            return dtype.round(centre / 16 + random.normal(0, 3 * t, (count, n)))
        else:
            reach = self.one_of((2, 40, 640))  # a small one makes ties
            steps = random.integers(-reach, reach + 1, shape) * (
                640 // reach if self.chance(50) else 1
            )
            z = centre + steps * (1 / 16 + self.one_of([0.0, 0.0371, math.pi / 100])) * spread
        z = dtype.round(np.nan_to_num(z).clip(-dtype.largest, dtype.largest))
        if n <= 9:
            return z
        places = np.zeros(n, int)  # a long row has few values, so that the oracle has little to do
        for value, at in enumerate(random.integers(n, size=self.one_of(range(9))), 1):
            places[at : n if self.chance(15) else at + 1] = value
        return z[:, places]

    def _few(self, values: Floats, shape: tuple[int, ...]) -> Floats:
        return values[self._random.integers(len(values), size=shape)]

    def _target(self, request: Request, is_spoilt: bool) -> Any:
        shape = request.shape_of("row")
        targets = self._random.integers(-is_spoilt, request.row_length + is_spoilt, shape)
        is_ignored = (self._random.random(shape) < 0.3) & request.is_on("ignore_index")
        return np.where(is_ignored, request["ignore_index"] or 0, targets)

    def _upstream(self, request: Request, is_spoilt: bool) -> Any:
        random, per = self._random, request.per("upstream")
        values = random.normal(size=9) * 2.0 ** random.integers(-6, 3) * (random.random(9) > 0.15)
        upstream = self._few(values, request.shape_of(per))
        if per == "candidate":
            upstream[request.array("logits") == -np.inf] = 0  # GRAD-9
        return upstream if request.shape_of(per) else upstream.item()

    def _probabilities(self, request: Request, is_spoilt: bool) -> Floats:
        """Sixteenths, which sum to exactly 1. Few fall on a mask."""
        z = request.rows()
        odds = np.where(z == -np.inf, 1e-3, 1) * self._random.random(z.shape) ** 3 + 1e-9
        labels = self._random.multinomial(16, odds / odds.sum(axis=1, keepdims=True)) / 16
        return np.moveaxis(labels.reshape(*request.shape_of("row"), -1), -1, request["axis"] or 0)

    def _weight(self, request: Request, is_spoilt: bool) -> Floats:
        values = self._random.uniform(0.05, 3, 9) * (self._random.random(9) > 0.1)
        return self._few(values, (request.row_length,))

    def _some(self, values: dict[str, Any], percent: int) -> dict[str, Any]:
        return {name: value for name, value in values.items() if self.chance(percent, name)}

    def _loss(self, n: int, t: float) -> dict[str, Any]:
        share = self.one_of(range(1, 101)) / 100
        values = {
            "ignore_index": self.one_of([-100, 0, n - 1]),
            "weight": np.ones(n),
            "label_smoothing": share,
            "reduction": "mean" if share < 0.6 else "sum",
            "z_loss": share**4,
            "softcap": 50 * share**2 + 0.5 if t == 1 else 0,  # CE-8
        }
        return self._some(values, 40)

    def _row_settings(self, n: int) -> dict[str, Any]:
        random, size = self._random, self._random.uniform(-3, 3)
        cuts = {
            "top_k": self.one_of(range(n + 2)),
            "top_p": self.one_of(range(1, 1001)) / 1000,
            "min_p": (self.one_of(range(101)) / 100) ** 3,
        }
        settings = {name: value for name, value in cuts.items() if self.chance(50)}
        if not (set(self._features) & set(ADJUSTMENTS) and self.chance(40)):
            return settings
        adjustments = {
            "logit_bias": dict(
                zip(random.integers(n, size=3), random.uniform(-9, 9, 3), strict=True)
            ),
            "repetition_penalty": 2 ** (size / 2),
            "presence_penalty": size,
            "frequency_penalty": -size / 3,
            "penalty_window": self.one_of(range(1, 10)),
        }
        return settings | self._some(adjustments, 50) | {"history": random.integers(n, size=6)}

    def _chain(self, n: int, dtype: Dtype) -> dict[str, Any]:
        settings, shuffled = self._row_settings(n), self._random.permutation
        if self._order or self.chance(50):
            settings["order"] = self._order or shuffled(STEPS).tolist()
        if not self._order and settings.keys() & set(ADJUSTMENTS) and self.chance(25):
            settings["order"] = (*shuffled((*ADJUSTMENTS, STEPS[0])).tolist(), *CUTS)
        if self.chance(8, "greedy"):
            settings |= {"greedy": True, "temperature": 0.0}
        if self.chance(10, "per_row"):
            other = self._row_settings(n) | self._some({"temperature": 2.0}, 80)
            settings["per_row"] = [other, {}][:: self.one_of((1, -1))]
        elif self.chance(15, "uniforms"):
            settings |= {"uniforms": [0, 1 - min(dtype.out, 2**-24)], "draws": 2}
        return settings

    @np.errstate(all="ignore")
    def _near_a_mass(self, z: Floats, t: float, dtype: Dtype) -> float:
        masses = np.exp((np.sort(z)[::-1] - z.max()) / t).cumsum()
        top_p = self.one_of(masses) / masses[-1] + dtype.out * self.one_of((0, 3, -3, 300, -300))
        return float(top_p) if 0 < top_p <= 1 else 0.5
