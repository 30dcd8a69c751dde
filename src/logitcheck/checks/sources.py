"""Which cases a run has: vectors or a user's logits, narrowed by the selectors."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.model.cases import Batch, Screened, Stored
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import BASIC_OPS, GRADIENTS, OPS, PER_ROW
from logitcheck.model.precision import DTYPES
from logitcheck.model.runs import Run, flag_of
from logitcheck.verdicts.known import Known, parse

_SAMPLING = ("filter", "sample")
_DRAWS = 100  # from each of a user's rows; a function may take a call for each


@dataclass(frozen=True)
class Source:
    batches: Callable[..., Iterable[Batch]]  # called once for each port, with any further ops
    count: int  # of cases, at most
    longest: int  # of its rows
    unselected: Callable[[], Iterable[str]]
    description: str = ""  # of what was read, so that a misread file shows
    known: Sequence[Known] = ()

    def ids(self) -> Iterator[str]:
        """Of every case, selected or not."""
        yield from self.unselected()
        yield from (each for batch in self.batches() for each in batch.ids)


def source_of(run: Run) -> Source:
    source = _logits(run, Path(run.logits)) if run.logits else _vectors(run)
    file = run.known_failures
    return replace(source, known=parse(read_text(Path(file)), file)) if file else source


def _matcher(run: Run) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, run.select))).match


def _vectors(run: Run) -> Source:
    from logitcheck.vectors import loading

    cases, matches = loading.load(list(map(Path, run.vectors))), _matcher(run)
    for glob in run.select:
        if not fnmatch.filter((case.id for case in cases), glob):
            raise CannotCheck(
                f"--select {glob} matches no case. An id looks like {cases[0].id}, and * crosses /"
            )

    def takes(case: Stored, more: Sequence[str]) -> bool:
        op, dtype = case.request.op, case.request.dtype.name
        is_selected = op in (run.op or OPS) or op in more
        return bool(is_selected and dtype in (run.dtype or DTYPES) and matches(case.id))

    # Small cases fail soonest, and a port that the others crash has then answered these.
    cases.sort(key=lambda case: (bool(case.error), max(case.request.size, 250).bit_length()))

    @cache
    def chosen(more: tuple[str, ...]) -> list[Stored]:
        return [case for case in cases if takes(case, more)]

    most = chosen(tuple(GRADIENTS[op] for op in run.op if op in GRADIENTS))
    longest = max((case.request.row_length for case in most), default=0)
    others = [case.id for case in cases if not takes(case, ())]
    return Source(lambda more=(): chosen(tuple(more)), len(most), longest, lambda: others)


def _chain(run: Run) -> dict[str, Any]:
    """The sampler's settings that were given."""
    from logitcheck.inputs.chain import read_bias, read_history

    readers: dict[str, Any] = {"logit_bias": read_bias, "history": read_history}
    given = {name: getattr(run, name) for name in PER_ROW[1:] if getattr(run, name) is not None}
    chain = {name: readers.get(name, lambda value: value)(each) for name, each in given.items()}
    return chain | ({"order": run.order} if run.order and chain else {})


def _logits(run: Run, path: Path) -> Source:
    from logitcheck.inputs import rows
    from logitcheck.inputs.chain import by_row
    from logitcheck.inputs.tables import open_logits

    tables, own_targets = open_logits(path, run.key, run.columns)
    targets, matches = rows.read_targets(run.targets, own_targets), _matcher(run)
    temperature = 1.0 if run.temperature is None else run.temperature
    chain = _chain(run)
    is_sampled = bool(chain) or temperature == 0
    ops = list(dict.fromkeys(run.op or (_SAMPLING if is_sampled else BASIC_OPS)))
    if is_sampled and not set(ops) & set(_SAMPLING):
        raise CannotCheck(f"{flag_of(next(iter(chain), 'temperature 0'))} is for filter and sample")
    plans = []
    for name, table in tables.items():
        settings = (
            {}
            if targets is None
            else {
                "target": rows.targets_for(table, targets, run.ignore_index),
                "ignore_index": run.ignore_index,
            }
        )
        for dtype in map(DTYPES.__getitem__, dict.fromkeys(run.dtype or [rows.own_dtype(table)])):
            own = by_row(chain, table.row_count) | {"draws": run.draws or _DRAWS}
            own["temperature"] = rows.temperature_in(dtype, temperature, ops)
            plans.append((name, table, dtype, settings | own))

    def every(ops: Sequence[str]) -> Iterator[Batch]:
        for name, table, dtype, settings in plans:
            yield from (batch for _, batch in rows.batches(name, table, ops, dtype, settings))

    def batches(more: Sequence[str] = ()) -> Iterator[Batch]:
        if is_sampled:
            more = [op for op in more if op in (*_SAMPLING, *map(GRADIENTS.get, ops))]
        elif "filter" in (*ops, *more) and run.temperature is None:
            raise CannotCheck("a filter needs a setting to be checked with, such as --top-p 0.9")
        for batch in every(list(dict.fromkeys([*ops, *more]))):
            if not run.select:
                yield batch
            elif chosen := [i for i, each in enumerate(batch.ids) if matches(each)]:
                if isinstance(batch, Screened):
                    batch = replace(batch.part(chosen), among=(batch.request, chosen))
                yield batch

    def unselected() -> Iterator[str]:
        ids = (
            CaseId.parse(each)
            for batch in every(OPS if temperature else _SAMPLING)
            for each in batch.ids
        )
        return (str(each._replace(dtype=dtype)) for each in ids for dtype in DTYPES)

    count = sum(table.row_count for _, table, _, _ in plans) * len(ops)
    read = "; ".join(
        f"{table.source}: {table.row_count:,} × {table.shape[-1]:,} logits as {dtype}"
        for _, table, dtype, _ in plans
    )
    read += f", at T = {temperature:g}"
    read += "".join(f", {name} {getattr(run, name)}" for name in chain)
    if targets is not None:
        read += f", with targets from {run.targets or (own_targets and own_targets.source)}"
    longest = max(table.shape[-1] for table in tables.values())
    return Source(batches, count, longest, unselected, read)
