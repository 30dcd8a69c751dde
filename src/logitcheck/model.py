"""What the layers pass to each other: requests, expectations, cases, batches and replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from msgspec import Struct, structs

from logitcheck.dtypes import DTYPES, Dtype, Floats, Indexes
from logitcheck.names import SCALAR_OPS, DtypeName, Grade, Op
from logitcheck.values import Values, expand, length, plain

Number = float | Literal["NaN", "Infinity", "-Infinity"]


class Request(Struct, frozen=True, omit_defaults=True, gc=False):
    """A wire request without its id. A setting that is None is left out of the message."""

    op: Op
    dtype: DtypeName
    logits: Values
    temperature: Any = 1.0
    masked: bool = False
    shape: tuple[int, ...] | None = None
    axis: int | None = None
    target: int | tuple[int, ...] | None = None
    top_k: int | None = None
    top_p: Any = None
    min_p: Any = None
    order: tuple[str, ...] | None = None
    draws: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        for name in ("temperature", "top_p", "min_p"):  # JSON may hold "NaN" or an integer
            if (value := getattr(self, name)) is not None:
                structs.force_setattr(self, name, float(value))

    @property
    def kind(self) -> Dtype:
        return DTYPES[self.dtype]

    @property
    def size(self) -> int:
        return length(self.logits)

    @property
    def row_length(self) -> int:
        return self.size if self.shape is None else self.shape[self.axis or 0]

    @property
    def result_size(self) -> int:
        if self.op in SCALAR_OPS:
            return self.size // max(self.row_length, 1)
        return self.draws or self.size

    @property
    def is_scalar(self) -> bool:
        """Whether the result is a bare number."""
        return self.op in SCALAR_OPS and self.shape is None

    def rows(self, values: Values = None) -> Floats:
        """The logits, or values laid out like them, with one row in each line."""
        flat = expand(self.logits if values is None else values)
        if self.shape is None:
            return flat[None]
        moved = np.moveaxis(flat.reshape(self.shape), self.axis or 0, -1)
        return moved.reshape(-1, self.row_length)

    def flat(self, rows: Floats) -> Floats:
        """The inverse of `rows`, for a result."""
        if self.shape is None or self.op in SCALAR_OPS:
            return rows.reshape(-1)
        others = np.delete(self.shape, self.axis or 0)
        return np.moveaxis(rows.reshape(*others, -1), -1, self.axis or 0).reshape(-1)

    def settings(self) -> dict[str, Any]:
        """Everything but the logits, as JSON values."""
        fields = structs.asdict(self)
        del fields["logits"]
        return {k: plain(v) for k, v in fields.items() if v is not None and v is not False}


class Interval(Struct, frozen=True, gc=False):
    low: Values
    high: Values


class Range(Struct, frozen=True, gc=False):
    start: int
    stop: int
    low: int
    high: int


class Expect(Struct, frozen=True, omit_defaults=True, gc=False):
    """One of the four forms of VEC-2."""

    error: str | None = None
    result: Values = None
    stable: Interval | None = None
    strict: Interval | None = None
    outcomes: "tuple[Expect, ...]" = ()
    counts: Interval | None = None
    ranges: tuple[Range, ...] = ()

    def interval(self, grade: Grade) -> Interval:
        interval = self.stable if grade == "stable" else self.strict
        assert interval is not None
        return interval


class Case(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    id: str
    clauses: tuple[str, ...]
    note: str
    strict_only: bool = False
    request: Request
    expect: Expect


@dataclass(frozen=True, slots=True)
class Batch:
    """One case, or many that differ from `case` only in their logits and target.

    Many are judged as one array, against truth that is computed when the answers arrive.
    """

    case: Case
    ids: Sequence[str]
    rows: Floats | None = None
    targets: Indexes | None = None
    skip: str = ""  # why no port can be sent these

    @staticmethod
    def of(case: Case) -> "Batch":
        return Batch(case, (case.id,))

    def __len__(self) -> int:
        return len(self.ids)

    def request(self, index: int) -> Request:
        if self.rows is None:
            return self.case.request
        target = None if self.targets is None else int(self.targets[index])
        return structs.replace(self.case.request, logits=self.rows[index], target=target)

    def part(self, which: slice | Indexes) -> "Batch":
        if self.rows is None:
            return self
        ids = self.ids[which] if isinstance(which, slice) else [self.ids[i] for i in which]
        targets = None if self.targets is None else self.targets[which]
        return Batch(self.case, ids, self.rows[which], targets, self.skip)


class Base64(Struct, frozen=True, gc=False):
    base64: bytes


class Hello(Struct, frozen=True, omit_defaults=True):
    protocol: int
    name: str
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    features: tuple[str, ...] = ()
    order: tuple[str, ...] | None = None


class Reply(Struct, frozen=True, gc=False):
    id: int
    result: Number | list[Number] | Base64 | None = None
    error: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class Breakdown:
    """What stands in for a reply when the port crashed, hung or printed something else."""

    kind: Literal["crash", "hang", "malformed"]
    detail: str
    stderr: str = ""
