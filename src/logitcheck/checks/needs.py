"""What the user named, each of which needs a judged case before the run can pass."""

import fnmatch
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial

from logitcheck.model.cases import Batch, Stored
from logitcheck.model.operations import ENCODINGS, GRADIENTS, SETTINGS
from logitcheck.model.runs import Run

Need = Callable[[Batch], bool]


def needs_of(run: Run) -> dict[str, Need]:
    """Each under the words that named it."""
    named = {"--op": run.op, "--dtype": run.dtype, "--require": run.require}
    needs: dict[str, Need] = {
        f"{flag} {name}": partial(_shows, name) for flag, names in named.items() for name in names
    }
    for op in run.op:  # a function's gradient comes with it, and a selector may leave only that
        if op in GRADIENTS and GRADIENTS[op] not in run.op:
            needs[f"--op {op}"] = partial(_computes, op)
    return needs | {f"--select {glob}": partial(_matches, glob) for glob in run.select}


def without(run: Run, needs: Container[str]) -> Run:
    """The run less these selectors and requirements. With no selector it would run everything."""
    select = tuple(each for each in run.select if f"--select {each}" not in needs)
    require = tuple(each for each in run.require if f"--require {each}" not in needs)
    return replace(run, select=select or run.select, require=require)


def _matches(glob: str, batch: Batch) -> bool:
    return bool(fnmatch.filter(batch.ids, glob))


def _computes(op: str, batch: Batch) -> bool:
    return op in (batch.request.op, batch.request.operation.forward)


def _shows(name: str, batch: Batch) -> bool:
    request = batch.request
    if name == "axis":  # any function of matrices has the last one
        is_last = request["axis"] in (-1, len(request.shape or ()) - 1)
        return isinstance(batch, Stored) and bool(request.shape) and not is_last
    if name == "validation":
        return bool(batch.error)
    on = [SETTINGS[each].feature for each in request.settings if request.is_on(each)]
    on = [] if batch.error else on  # an error shows nothing of a setting
    # An encoding is a way to send cases, not a kind of case, so to declare it is enough.
    return name in (request.op, request.dtype.name, *on, *ENCODINGS)
