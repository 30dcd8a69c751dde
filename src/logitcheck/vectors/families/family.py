"""How a family is declared, and the few ways in which families write rows."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from logitcheck.model.arrays import Values
from logitcheck.model.operations import BASIC_OPS
from logitcheck.model.precision import Dtype

WITH_FILTER = (*BASIC_OPS, "filter")
WITH_SAMPLING = (*WITH_FILTER, "sample")


class Row:
    """One input. Each operation takes those of its settings that it has."""

    def __init__(self, name: str, logits: Values, clause: Any = "", **settings: Any) -> None:
        self.name, self.logits, self.clause, self.settings = name, logits, clause, settings


Rows = Iterator[Row]
Generator = Callable[[str, Dtype], Rows]


@dataclass(frozen=True)
class Family:
    rows: Generator
    ops: tuple[str, ...]
    note: str
    clause: dict[str, str]

    def clauses(self, op: str, row: Row) -> tuple[str, ...]:
        """A row's own clause comes first, then the family's for this operation."""
        return tuple(f"{row.clause} {self.clause.get(op, self.clause[''])}".split())


FAMILIES: dict[str, Family] = {}


def family(
    clause: str, note: str, ops: Iterable[str] = BASIC_OPS, **clause_by_op: str
) -> Callable[[Generator], Generator]:
    """Register a generator of rows under its own name. `note` is what a failure usually means."""

    def register(rows: Generator) -> Generator:
        name = rows.__name__.replace("_", "-")
        FAMILIES[name] = Family(rows, tuple(ops), note, {"": clause} | clause_by_op)
        return rows

    return register


def long_row(length: int, fill: float, *changes: tuple[int | slice, float]) -> dict[str, Any]:
    """`length` copies of `fill`, with each change made as `row[where] = value` would."""
    entries = []
    for where, value in changes:
        span = range(length)[where]
        span = span if isinstance(span, range) else range(span, span + 1)
        if span:
            entries.append([span.start, span.stop, span.step, value])
    return {"length": length, "fill": fill, "set": entries}


def cycle(length: int, *values: float) -> dict[str, Any]:
    later = ((slice(at, None, len(values)), value) for at, value in enumerate(values) if at)
    return long_row(length, values[0], *later)


def scattered(count: int, low: float, high: float) -> list[float]:
    """Irregular values. Python promises the same random() stream in every version."""
    stream = random.Random(count)
    return [low + (high - low) * stream.random() for _ in range(count)]


def is_wide(dtype: Dtype) -> bool:
    return dtype.bits > 16


def within(dtype: Dtype, *sizes: float) -> list[float]:
    """Those that neither overflow nor vanish in the dtype."""
    return [size for size in sizes if dtype.subnormal <= abs(size) <= dtype.largest]


def label(number: float) -> str:
    return f"{number:g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
