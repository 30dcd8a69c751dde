"""Find a user's function, and guess from its signature and its module how to call it."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

from logitcheck.host.errors import CannotCheck
from logitcheck.model.operations import SETTINGS, Operation
from logitcheck.model.runs import ArrayKind, Run

Function = Callable[..., Any]

# Parameters that are no setting of the spec's, by the setting whose operations may have them.
_COMPANIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "target": {"reduction": ("reduction",)},
    "seed": {"rng": ("rng", "generator", "key")},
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


def keywords(function: Function, operation: Operation, options: Run) -> dict[str, str]:
    """The function's own name for each setting that it takes."""
    parameters = _parameters(function)
    names = [each.name for each in parameters[1:] if each.kind != each.POSITIONAL_ONLY]
    if not parameters and _library(function) == "torch":
        names = ["dim"]
    spellings: dict[str, tuple[str, ...]] = {}
    for name in ("axis", *operation.settings):
        spellings |= {name: (name, *SETTINGS[name].aliases)} | _COMPANIONS.get(name, {})
    found = {key: name for key, each in spellings.items() for name in each[::-1] if name in names}
    found |= {"axis": options.axis_arg or found.get("axis", "none")}
    found |= {"temperature": options.temperature_arg or found.get("temperature", "none")}
    found = {setting: name for setting, name in found.items() if name != "none"}

    positional = [None] * (1 + len(unnamed(operation, found)))
    try:
        if parameters:
            inspect.Signature(parameters).bind(*positional, **dict.fromkeys(found.values()))
    except TypeError as error:
        raise CannotCheck(
            f"the function cannot be called: {error}. Name its parameters with --axis-arg and "
            "--temperature-arg, or wrap it."
        ) from None
    return found


def unnamed(operation: Operation, keywords: dict[str, str]) -> list[str]:
    """The arrays that follow the logits by position, since no parameter has their name."""
    return [n for n, each in operation.settings.items() if each.per != "call" and n not in keywords]


def _library(function: Function) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def array_kinds(function: Function, options: Run) -> list[ArrayKind]:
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
