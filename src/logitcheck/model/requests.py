"""An operation with its inputs."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Flags, Floats, Indexes, Values, expand, length, plain
from .operations import OPERATIONS, SETTINGS, Per, Setting
from .precision import DTYPES

_PLACES = {name: place for place, name in enumerate(SETTINGS)}


class Shares(NamedTuple):
    """What a reduction over so many rows multiplies each row's loss and z-loss by (CE-6)."""

    rows: int
    loss: Fraction
    z_loss: Fraction


class Request:
    """One row, or with `shape` and the setting `axis`, an array of rows (AXIS-1).

    A filter's logits are one row, or one for each entry of its setting `per_row` (ROW-1).
    `settings` holds those that were given, and `request[name]` gives any setting's value.
    `shares` is never sent: it marks rows that were taken out of a reduction.
    """

    def __init__(
        self, op: str, dtype: Any, logits: Values, shape: Any = None,
        shares: Shares | None = None, **settings: Any,
    ) -> None:  # fmt: skip
        self.op, self.operation, self.logits, self.shares = op, OPERATIONS[op], logits, shares
        self.dtype = DTYPES[str(dtype)]
        self.shape: tuple[int, ...] | None = None if shape is None else tuple(map(int, shape))
        self.is_reduced = settings.get("reduction") not in (None, "none")
        self.settings: dict[str, Any] = {}
        self.arrays: dict[str, Per] = {"logits": "candidate"}  # and what each has a value for
        for name, value in settings.items():
            if value is None:
                continue
            kind, per = SETTINGS[name].kind, self.per(name)
            if per == "call":
                self.settings[name] = SETTINGS[name].read(value)
            else:
                self.settings[name] = np.asarray(value, np.int64) if kind is int else value
                self.arrays[name] = per

    def per(self, name: str) -> Per:
        """What this setting has one number for."""
        if (per := SETTINGS[name].per) != "result":
            return per
        return "call" if self.is_reduced else OPERATIONS[self.operation.forward or self.op].result

    @property
    def gives(self) -> Per:
        """What the result has one number for."""
        return self.operation.result if self.operation.forward else self.per("upstream")

    @staticmethod
    def fitted(op: str, dtype: Any, logits: Values, **offered: Any) -> "Request":
        """With those settings that the operation takes, and usual values for any that it needs."""
        takes = OPERATIONS[op].settings
        shape = offered.get("shape") if "axis" in takes else None
        request = Request(op, dtype, logits, shape, **{name: offered.get(name) for name in takes})
        usual = {
            s.name: (request.shape_of(request.per(s.name)), s.usual) for s in request.lacking()
        }
        return request.replace(**{name: np.full(*each) for name, each in usual.items()})

    def lacking(self) -> list[Setting]:
        takes = self.operation.settings.values()
        return [each for each in takes if each.required and each.name not in self.settings]

    def __getitem__(self, name: str) -> Any:
        return self.settings[name] if name in self.settings else SETTINGS[name].off

    def replace(self, **changes: Any) -> "Request":
        own: dict[str, Any] = {"op": self.op, "dtype": self.dtype, "logits": self.logits}
        own |= {"shape": self.shape, "shares": self.shares}
        return Request(**own | self.settings | changes)

    def is_on(self, name: str) -> bool:
        """In any of its rows."""
        if name in self.settings and (name in self.arrays or self[name] != SETTINGS[name].off):
            return True
        rows = self.settings.get("per_row", ())
        return bool(rows) and any(row.get(name, self[name]) != self[name] for row in rows)

    def parts(self) -> list["Request"]:
        """Each row that has its own settings as a request, or else itself."""
        if not self["per_row"]:
            return [self]
        pairs = zip(self.rows(), self["per_row"], strict=True)
        return [self.replace(logits=row, per_row=None, **own) for row, own in pairs]

    @property
    def is_greedy(self) -> bool:
        """GRE-1, of one row."""
        return bool(self["greedy"] and self["temperature"] == 0)

    @property
    def ignored(self) -> Flags:
        """CE-3: for each row, whether its target is the one to ignore."""
        if not (self.is_on("ignore_index") and self.is_on("target")):
            return np.zeros(math.prod(self.shape_of("row")), dtype=bool)
        ignored: Flags = self["target"].ravel() == self["ignore_index"]
        return ignored

    @property
    def size(self) -> int:
        return length(self.logits)

    @property
    def row_length(self) -> int:
        if self.shape is None:
            return self.size // (len(self["per_row"]) or 1)
        return int(self.shape[self["axis"]])

    def shape_of(self, per: Per) -> tuple[int, ...]:
        shape = list(self.shape or [self.size])
        if self["per_row"] and self.shape is None:
            shape = [len(self["per_row"]), self.row_length]
        if per == "class":
            return (self.row_length,)
        if per != "candidate":
            del shape[-1 if self.shape is None else self["axis"]]
        return () if per == "call" else (*shape, self["draws"]) if per == "draw" else tuple(shape)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.shape_of(self.gives)

    @property
    def kept_shape(self) -> tuple[int, ...]:
        """That of a value for each row, with the axis kept."""
        return np.expand_dims(np.empty(self.shape_of("row"), bool), self["axis"]).shape

    @property
    def gives_one_number(self) -> bool:
        """WIRE-3: whether the result is a bare number, not an array."""
        return self.gives == "call" or (self.gives == "row" and self.shape is None)

    def array(self, name: str) -> NDArray[Any]:
        """The logits or a setting, in its own shape."""
        if name == "logits":
            return expand(self.logits).reshape(self.shape or -1)
        value = self[name] if SETTINGS[name].kind is int else expand(self[name])
        return np.reshape(value, self.shape_of(self.per(name)))

    def by_row(self, values: NDArray[Any], per: Per) -> NDArray[Any]:
        """An input or a result, as a matrix with a line for each row, or one for them all."""
        if self.shape is None or per in ("call", "class"):
            return values.reshape(len(self["per_row"]) or 1, -1)
        if per == "candidate" and self["axis"] not in (-1, len(self.shape) - 1):
            values = np.moveaxis(values.reshape(self.shape), self["axis"], -1)
        return values.reshape(math.prod(self.shape_of("row")), -1)

    def rows(self, name: str = "logits") -> NDArray[Any]:
        return self.by_row(self.array(name), self.arrays.get(name, "call"))

    def flat(self, rows: Floats) -> Floats:
        """The inverse of `by_row`, for a result."""
        if self.shape is not None and self.gives == "candidate":
            rows = np.moveaxis(rows.reshape(*self.shape_of("row"), -1), -1, self["axis"])
        return rows.reshape(-1)

    def take(self, which: int | slice | list[int]) -> "Request":
        """One row by itself, or several as a matrix."""
        taken = {
            name: self.rows(name)[which] for name, per in self.arrays.items() if per != "class"
        }
        if not isinstance(which, int):
            return self.replace(**taken, shape=taken["logits"].shape, axis=-1)
        alone = {name: taken[name].item() for name, per in self.arrays.items() if per == "row"}
        return self.replace(**taken | alone, shape=None, axis=None)

    def view(self, block: slice | Indexes) -> "Request":
        """Some rows as a matrix, whose arrays keep their types. No other row is copied."""

        def lines(values: NDArray[Any], per: Per) -> Any:
            if per != "candidate" or values.ndim <= 2:
                return self.by_row(values, per)[block]
            places = np.unravel_index(np.r_[block], self.shape_of("row"))
            return np.moveaxis(values, self["axis"], -1)[places]

        given = {"logits": self.logits} | self.settings
        taken = {
            name: lines(given[name], per) for name, per in self.arrays.items() if per != "class"
        }
        return self.replace(**taken, shape=taken["logits"].shape, axis=-1)

    def fields(self, *, arrays: bool = True) -> dict[str, Any]:
        """As JSON values, in the order of a vector file, with the logits left as they are."""
        fields = {
            "op": self.op,
            "dtype": self.dtype.name,
            "logits": self.logits if arrays else None,
        }
        for name in sorted(self.settings, key=_PLACES.__getitem__):
            if name == "axis" and self.shape is not None:
                fields["shape"] = list(self.shape)
            # A port that lacks a feature is not told that it is off.
            if (arrays or name not in self.arrays) and (
                not SETTINGS[name].feature or self.is_on(name)
            ):
                value = self[name]
                fields[name] = plain(value.ravel() if getattr(value, "ndim", 0) else value)
        return fields
