"""Which cases a run has: vectors or a user's logits, narrowed by the selectors."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from logitcheck.dtypes import DTYPES
from logitcheck.model import Batch, Case
from logitcheck.names import OPS, Op
from logitcheck.problems import CannotCheck


@dataclass(frozen=True)
class Selection:
    """An empty selector selects everything."""

    ops: tuple[Op, ...] = ()
    dtypes: tuple[str, ...] = ()
    globs: tuple[str, ...] = ()

    @cached_property
    def matches(self) -> Callable[[str], object]:
        return re.compile("|".join(map(fnmatch.translate, self.globs))).match

    def takes(self, case: Case) -> bool:
        request = case.request
        return bool(
            (not self.ops or request.op in self.ops)
            and (not self.dtypes or request.dtype in self.dtypes)
            and self.matches(case.id)
        )


@dataclass(frozen=True)
class Source:
    batches: Callable[[], Iterable[Batch]]  # called once for each port
    count: int  # of cases, at most
    arguments: list[str] = field(default_factory=list)  # to find these cases again
    unselected: Callable[[], Iterable[str]] = tuple
    description: str = ""  # of what was read, so that a misread file shows


def of_cases(cases: Sequence[Case], selection: Selection, arguments: list[str]) -> Source:
    for glob in selection.globs:
        if not fnmatch.filter((case.id for case in cases), glob):
            raise CannotCheck(
                f"--select {glob} matches no case. An id looks like {cases[0].id}, and * crosses /"
            )
    # Long rows and invalid input go last: a port that they crash has then answered the rest.
    chosen = sorted(
        filter(selection.takes, cases),
        key=lambda case: (case.expect.error is not None, case.request.size > 250),
    )
    batches = list(map(Batch.of, chosen))

    def unselected() -> Iterator[str]:
        return (case.id for case in cases if not selection.takes(case))

    return Source(lambda: batches, len(batches), arguments, unselected)


def vectors(paths: Sequence[Path], selection: Selection) -> Source:
    from logitcheck.cases import vectorfile

    arguments = [word for path in paths for word in ("--vectors", str(path))]
    return of_cases(vectorfile.load(paths), selection, arguments)


def logits(
    path: Path,
    selection: Selection,
    key: str | None,
    temperature: float | None,
    targets: str | None,
) -> Source:
    """`targets` is one integer for every row, or the name of a file."""
    from logitcheck.cases import captured
    from logitcheck.cases.tables import TARGET_NAMES, open_logits, open_tables

    tables, aims = open_logits(path, key)
    wanted = None
    if targets is not None and re.fullmatch(r"-?\d+", targets):
        wanted = np.array([float(targets)])
    elif targets is not None:
        found = open_tables(Path(targets))
        aims = next((found[name] for name in TARGET_NAMES if name in found), None)
        if aims is None and len(found) != 1:
            raise CannotCheck(f"{targets} must hold one array, or one named targets")
        aims = aims or next(iter(found.values()))
    if wanted is None and aims is not None:
        if not aims.dtype.startswith(("int", "uint", "float")) or 0 in aims.shape:
            raise CannotCheck(f"{aims.source} holds no integer targets")
        wanted = aims.whole()

    plans = [
        (name, table, dtype, None if wanted is None else captured.targets_for(table, wanted))
        for name, table in tables.items()
        for dtype in [DTYPES[each] for each in dict.fromkeys(selection.dtypes)]
        or [captured.own_dtype(table)]
    ]
    scale = 1.0 if temperature is None else temperature
    for _, _, dtype, _ in plans:
        captured.temperature_in(dtype, scale)
    ops = list(dict.fromkeys(selection.ops or OPS[:5]))

    def every(ops: Sequence[Op]) -> Iterator[Batch]:
        for name, table, dtype, each in plans:
            yield from captured.batches(name, table, ops, dtype, scale, each)

    def batches() -> Iterator[Batch]:
        for batch in every(ops):
            if not selection.globs:
                yield batch
            elif chosen := [i for i, each in enumerate(batch.ids) if selection.matches(each)]:
                yield batch.part(np.array(chosen))

    def unselected() -> Iterator[str]:
        return (each for batch in every(OPS) for each in batch.ids)

    given = {"--logits": path, "--key": key, "--temperature": temperature, "--targets": targets}
    arguments = [
        w for flag, value in given.items() if value is not None for w in (flag, str(value))
    ]
    arguments += [word for dtype in selection.dtypes for word in ("--dtype", dtype)]
    count = sum(table.row_count for _, table, _, _ in plans) * len(ops)
    read = "; ".join(
        f"{table.source}: {table.row_count:,} × {table.shape[-1]:,} logits as {dtype.name}"
        for _, table, dtype, _ in plans
    )
    return Source(batches, count, arguments, unselected, f"{read}, at T = {scale:g}")
