"""An operation with its inputs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Values, expand, length, plain
from .operations import OPERATIONS, SETTINGS, Setting
from .precision import DTYPES


class Request:
    """One row, or with `shape` and the setting `axis`, an array of rows (AXIS-1).

    `settings` holds those that were given, and `request[name]` gives any setting's value.
    """

    def __init__(
        self, op: str, dtype: Any, logits: Values, shape: Any = None, **settings: Any
    ) -> None:
        self.op, self.operation, self.logits = op, OPERATIONS[op], logits
        self.dtype = DTYPES[str(dtype)]
        self.shape: tuple[int, ...] | None = None if shape is None else tuple(map(int, shape))
        self.settings: dict[str, Any] = {}
        self.arrays = {"logits": "candidate"}  # each one's name, and what it has a value for
        for name, value in settings.items():
            if value is not None and (setting := SETTINGS[name]).per == "call":
                self.settings[name] = setting.kind(value)  # JSON may hold a float as "NaN"
            elif value is not None:
                self.settings[name] = np.asarray(value, np.int64) if setting.kind is int else value
                self.arrays[name] = setting.per

    @staticmethod
    def fitted(op: str, dtype: Any, logits: Values, **offered: Any) -> "Request":
        """With those settings that the operation takes, and usual values for any that it needs."""
        takes = OPERATIONS[op].settings
        shape = offered.get("shape") if "axis" in takes else None
        request = Request(op, dtype, logits, shape, **{name: offered.get(name) for name in takes})
        usual = {s.name: np.full(request.shape_of(s.per), s.usual) for s in request.lacking()}
        return request.replace(**usual)

    def lacking(self) -> list[Setting]:
        takes = self.operation.settings.values()
        return [each for each in takes if each.required and each.name not in self.settings]

    def __getitem__(self, name: str) -> Any:
        return self.settings[name] if name in self.settings else SETTINGS[name].off

    def replace(self, **changes: Any) -> "Request":
        given = {"op": self.op, "dtype": self.dtype, "logits": self.logits, "shape": self.shape}
        return Request(**given | self.settings | changes)

    def is_on(self, name: str) -> bool:
        setting = SETTINGS[name]
        return name in self.settings and (setting.per != "call" or self[name] != setting.off)

    @property
    def size(self) -> int:
        return length(self.logits)

    @property
    def row_length(self) -> int:
        return self.size if self.shape is None else int(self.shape[self["axis"]])

    def shape_of(self, per: str) -> tuple[int, ...]:
        """Of an array with a number for each candidate, row or draw, or for the call."""
        shape = list(self.shape or [self.size])
        if per != "candidate":
            del shape[self["axis"] or 0]
        return () if per == "call" else (*shape, self["draws"]) if per == "draw" else tuple(shape)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.shape_of(self.operation.result)

    @property
    def gives_one_number(self) -> bool:
        """WIRE-3: whether the result is a bare number, not an array."""
        return self.operation.result == "row" and self.shape is None

    def array(self, name: str) -> NDArray[Any]:
        """The logits, or a setting with a value for each row or candidate, in its own shape."""
        if name == "logits":
            return expand(self.logits).reshape(self.shape or -1)
        value = self[name] if SETTINGS[name].kind is int else expand(self[name])
        return np.reshape(value, self.shape_of(SETTINGS[name].per))

    def by_row(self, values: NDArray[Any], per: str) -> NDArray[Any]:
        """An input or a result, as a matrix with a line for each row."""
        if self.shape is None:
            return values.reshape(1, -1)
        if per == "candidate" and self["axis"] not in (-1, len(self.shape) - 1):
            values = np.moveaxis(values.reshape(self.shape), self["axis"], -1)
        return values.reshape(math.prod(self.shape_of("row")), -1)

    def rows(self, name: str = "logits") -> NDArray[Any]:
        return self.by_row(self.array(name), self.arrays[name])

    def flat(self, rows: Floats) -> Floats:
        """The inverse of `by_row`, for a result."""
        if self.shape is not None and self.operation.result == "candidate":
            rows = np.moveaxis(rows.reshape(*self.shape_of("row"), -1), -1, self["axis"])
        return rows.reshape(-1)

    def take(self, which: int | slice | list[int]) -> "Request":
        """One row by itself, or several as a matrix."""
        taken = {name: self.rows(name)[which] for name in self.arrays}
        if not isinstance(which, int):
            return self.replace(**taken, shape=taken["logits"].shape, axis=-1)
        alone = {name: taken[name].item() for name, per in self.arrays.items() if per == "row"}
        return self.replace(**taken | alone, shape=None, axis=None)

    def fields(self) -> dict[str, Any]:
        """As JSON values, in the order of a vector file, with the logits left as they are."""
        fields = {"op": self.op, "dtype": self.dtype.name, "logits": self.logits}
        for name, setting in SETTINGS.items():
            if name == "axis" and self.shape is not None:
                fields["shape"] = list(self.shape)
            # A port that lacks a feature is not told that it is off.
            if name in self.settings and (self.is_on(name) or not setting.feature):
                value = self[name]
                fields[name] = plain(value.ravel() if getattr(value, "ndim", 0) else value)
        return fields
