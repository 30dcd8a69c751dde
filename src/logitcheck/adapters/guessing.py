"""Find a user's function, and guess from its signature and its module how to call it."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

from logitcheck.calling import ArrayKind, CallOptions
from logitcheck.names import Op
from logitcheck.problems import CannotCheck

Function = Callable[..., Any]

# What each of a request's settings is called in the wild.
_SPELLINGS: dict[str, tuple[str, ...]] = {
    "axis": ("axis", "dim", "axes"),
    "temperature": ("temperature", "temp", "T", "tau"),
    "masked": ("masked",),
}
_FILTERS = {
    "top_k": ("top_k", "topk", "k"),
    "top_p": ("top_p", "topp", "p"),
    "min_p": ("min_p", "minp"),
    "order": ("order",),
}
_SPELLINGS_BY_OP: dict[Op, dict[str, tuple[str, ...]]] = {
    "cross_entropy": {
        "target": ("target", "targets", "label", "labels"),
        "reduction": ("reduction",),
    },
    "filter": {**_FILTERS},
    "sample": {
        **_FILTERS,
        "draws": ("draws", "num_samples", "n_samples", "size", "n"),
        "seed": ("seed",),
        "rng": ("rng", "generator", "key"),
    },
}


def find(target: str) -> Function:
    """`module:function` or `file.py:function`."""
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise CannotCheck(f"--call takes module:function or file.py:function, not {target}")
    module = _run_file(Path(place)) if place.endswith(".py") else _import(place)
    try:
        function: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise CannotCheck(f"{place} has no {name}") from None
    if not callable(function) or inspect.isclass(function):
        raise CannotCheck(f"{target} is not a function; for a class, name an instance of it")
    return function  # type: ignore[no-any-return]


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise CannotCheck(
            f"{error}. Install logitcheck and the function's packages in one environment; "
            f"this one is {sys.prefix}"
        ) from None


def _run_file(file: Path) -> Any:
    from importlib.util import module_from_spec, spec_from_file_location

    if not file.is_file():
        raise CannotCheck(f"there is no file {file}")
    sys.path.insert(0, str(file.absolute().parent))
    spec = spec_from_file_location(file.stem, file)
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    # Compiled afresh: Python's bytecode cache misses an edit of the same size in the same second.
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    return module


def _body(function: Function) -> Function:
    """What has the signature and the code: a torch.nn.Module only passes its arguments on."""
    return inspect.unwrap(getattr(function, "forward", function))  # type: ignore[no-any-return]


def _parameters(function: Function) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(_body(function)).parameters.values())
    except (TypeError, ValueError):  # written in C
        return []


def keywords(function: Function, op: Op, options: CallOptions) -> dict[str, str]:
    """The function's own name for each setting that it takes."""
    parameters = _parameters(function)
    names = [each.name for each in parameters[1:] if each.kind != each.POSITIONAL_ONLY]
    if not parameters and _library(function) == "torch":
        names = ["dim"]
    spellings = _SPELLINGS | _SPELLINGS_BY_OP.get(op, {})
    found = {key: name for key, each in spellings.items() for name in each[::-1] if name in names}
    found |= {"axis": options.axis_arg or found.get("axis", "none")}
    found |= {"temperature": options.temperature_arg or found.get("temperature", "none")}
    found = {setting: name for setting, name in found.items() if name != "none"}

    positional = [None] * (2 if op == "cross_entropy" and "target" not in found else 1)
    try:
        if parameters:
            inspect.Signature(parameters).bind(*positional, **dict.fromkeys(found.values()))
    except TypeError as error:
        raise CannotCheck(
            f"the function cannot be called: {error}. Name its parameters with --axis-arg and "
            "--temperature-arg, or wrap it."
        ) from None
    return found


def _library(function: Function) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def array_kinds(function: Function, options: CallOptions) -> list[ArrayKind]:
    """The array types to try, most likely first."""
    if options.array:
        return [options.array]
    first = _parameters(function)[:1]
    annotation = str(first[0].annotation) if first else ""
    code = getattr(_body(function), "__code__", None)
    scope = getattr(_body(function), "__globals__", {})
    used = [scope[name] for name in getattr(code, "co_names", ()) if name in scope]
    homes = " ".join(
        getattr(each, "__module__", getattr(each, "__name__", "")) or "" for each in used
    )
    clues: dict[ArrayKind, str] = {
        "torch": r"\btorch\b|Tensor",
        "jax": r"\bjax|\bjnp\b",
        "numpy": r"\b(numpy|scipy|np|NDArray)\b",
        "list": r"\b(list|List|Sequence|math)\b",
    }
    likely = [
        kind
        for evidence in (_library(function), annotation, homes)
        for kind, clue in clues.items()
        if re.search(clue, evidence)
    ]
    loaded = [kind for kind in clues if kind in sys.modules or kind == "list"]
    kinds = list(dict.fromkeys(likely + loaded))
    if options.device != "cpu":  # only these have devices, and the CPU must not stand in
        return [kind for kind in kinds if kind in ("torch", "jax")] or ["torch"]
    return kinds
