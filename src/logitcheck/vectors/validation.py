"""Check a vector file: its schema, its clause links, and that what it stores is true."""

import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from logitcheck.host.errors import CannotCheck
from logitcheck.host.folders import SPEC
from logitcheck.model.arrays import MAX_ROW, expand, is_short, length
from logitcheck.model.cases import Stored
from logitcheck.model.clauses import GENERAL, titles
from logitcheck.model.ids import CaseId
from logitcheck.model.requests import Request
from logitcheck.truth.cases import in_dtype, solved
from logitcheck.truth.errors import Ambiguous

from .vectorfile import FORMAT, decode, document, require_unique
from .workers import in_parallel

_SHOWN = 20


def count_of_suite(texts: dict[Path, str], *, whole_spec: bool) -> int:
    """Of valid files. Raises CannotCheck if they do not make a suite together."""
    cases = {file: decode(text) for file, text in texts.items()}
    require_unique(cases)
    named = {clause for each in cases.values() for case in each for clause in case.clauses}
    untested = [c for c in titles() if c not in named and not c.startswith(GENERAL)]
    if whole_spec and untested:
        raise CannotCheck(f"no vector tests these clauses: {', '.join(untested)}")
    return sum(map(len, cases.values()))


def require_valid(texts: dict[Path, str]) -> None:
    found = zip(texts, in_parallel(_faults, list(texts.values())), strict=True)
    faults = [f"{file}: {fault}" for file, each in found for fault in each]
    if faults:
        more = [f"and {len(faults) - _SHOWN} more"] * (len(faults) > _SHOWN)
        raise CannotCheck("\n  ".join(["invalid vectors", *faults[:_SHOWN], *more]))


@cache
def _validator() -> Draft202012Validator:
    return Draft202012Validator(
        msgspec.json.decode((SPEC / "schemas" / "vectors.schema.json").read_bytes())
    )


def _faults(text: str) -> list[str]:
    try:
        content = msgspec.json.decode(text)  # unlike the json module, it refuses a bare NaN
        if isinstance(content, dict) and isinstance(newer := content.get("format"), int):  # noqa: SIM102
            if newer > FORMAT:
                return [f"format {newer} needs a newer logitcheck; this one reads {FORMAT}"]
        return list(_schema_faults(content)) or [
            f"case {case.id}: {fault}" for case in decode(text) for fault in _case_faults(case)
        ]
    except msgspec.DecodeError as error:
        hint = '. Non-finite numbers are the strings "NaN", "Infinity" and "-Infinity"'
        return [f"{error}{hint if re.search(r'[:,[] *(NaN|-?Inf)', text) else ''}"]
    except (RecursionError, OverflowError, TypeError) as error:
        return [f"cannot be read: {error}"]


def _schema_faults(content: Any) -> Iterator[str]:
    for each in _validator().iter_errors(content):
        error = best_match([each])
        path, where = list(error.absolute_path), ""
        if len(path) > 1:
            case = content["cases"][path[1]]
            name = case.get("id") if isinstance(case, dict) else None
            path, where = path[2:], f"case {name or f'number {int(path[1]) + 1}'}: "
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
        message = error.message if len(error.message) < 200 else f"…{error.message[-120:]}"
        yield f"{where}{field[1:] + ': ' if field else ''}{message}"


def _case_faults(case: Stored) -> Iterator[str]:
    request, parts = case.request, CaseId.parse(case.id)
    if (parts.op, parts.dtype) != (request.op, request.dtype.name):
        yield f"id: must start with {request.op}/ and end with /{request.dtype}"
    for clause in case.clauses:
        if clause not in titles():
            yield f"clauses: the spec has no {clause}"
    if fault := request_fault(request):
        yield f"request.{fault}"
        return
    for name, values in (each for row in request.parts() for each in in_dtype(row).items()):
        given = expand(values)
        if not np.array_equal(request.dtype.round(given), given, equal_nan=True):
            yield f"request.{name}: not exact in {request.dtype}"
            return
    try:
        true = solved(case.id, request, case.note, held=case.expect)
    except Ambiguous as reason:
        yield f"request: {reason}"
        return
    if case.strict_only and not true.strict_only:
        yield "strict_only: must be false (BND-2)"
    yield from _differences("expect", document(case.expect), document(true.expect))


def request_fault(request: Request) -> str | None:
    """What the schema cannot say about a request that a port could not be sent."""
    if request.size > MAX_ROW:
        return f"logits: more than the limit of {MAX_ROW:,}"
    for name, value in ({"logits": request.logits} | request.settings).items():
        spans = value["set"] if is_short(value) else ()
        if any(not start < stop <= value["length"] for start, stop, *_ in spans):
            return f"{name}.set: a range is empty or runs past the length"
    if request.shape and math.prod(request.shape) != request.size:
        return f"shape: does not hold {request.size} logits"
    if request.shape and not -len(request.shape) <= request["axis"] < len(request.shape):
        return "axis: outside the shape"
    if request["per_row"] and (request.size % len(request["per_row"]) or request["uniforms"]):
        return "per_row: the logits must be that many rows of one length, with no uniforms"
    if request["uniforms"] and len(request["uniforms"]) != request["draws"]:
        return "uniforms: must be one for each draw"
    for name, per in request.arrays.items() - {("logits", "candidate")}:
        value = request[name]
        count, is_array = math.prod(request.shape_of(per)), np.ndim(value) or type(value) is dict
        if per == "row" and request.shape is None:
            if is_array:
                return f"{name}: must be one number"
        elif request.size and not (is_array and length(value) == count):
            return f"{name}: must be an array of {count}, one for each {per}"
    return None


def _differences(field: str, stored: Any, true: Any) -> Iterator[str]:
    if stored == true:
        return
    if _is_array(stored) and _is_array(true):
        if length(stored) != length(true):
            yield f"{field}: holds {length(stored)} values, not {length(true)}"
        elif len(wrong := np.flatnonzero(expand(stored) != expand(true))):
            at = wrong[0]
            yield f"{field}[{at}]: stored {expand(stored)[at]}, but it is {expand(true)[at]}"
    elif isinstance(stored, dict) and isinstance(true, dict):
        if stored.keys() != true.keys():
            yield f"{field}: must hold {', '.join(true)}" + (
                f" {true['error']}" if "error" in true else ""
            )
        for key in [key for key in true if key in stored]:
            yield from _differences(f"{field}.{key}", stored[key], true[key])
    elif isinstance(stored, list) and isinstance(true, list) and len(stored) == len(true):
        for index, pair in enumerate(zip(stored, true, strict=True)):
            yield from _differences(f"{field}[{index}]", *pair)
    else:
        yield f"{field}: stored {str(stored)[:80]}, but it is {str(true)[:80]}"


def _is_array(item: Any) -> bool:
    if isinstance(item, list):
        return not any(isinstance(each, dict) for each in item[:1])
    return isinstance(item, dict) and "length" in item
