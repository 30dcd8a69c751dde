"""Read off a function's signature and its code how it wants to be called."""

import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Any

from logitcheck.host.errors import CannotCheck
from logitcheck.model.messages import HISTORIES
from logitcheck.model.operations import MARKS, SETTINGS, Operation
from logitcheck.model.runs import Run

from .finding import Function

_KEYWORD = Parameter.KEYWORD_ONLY
_LOGITS = ("logits", "logit", "y_pred", "scores")
# Parameters that are no setting of the spec's, by the setting whose operations may have them.
_COMPANIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "reduction": {"from_logits": ("from_logits",)},
    "seed": {"rng": ("rng", "generator", "key")},
}
_ATTENDED = ("query", "key", "value")
_ATTENTION = {
    "scale": ("scale", "softmax_scale", "sm_scale", "scaling"),
    "mask": ("attn_mask", "mask", "attention_mask", "attn_bias", "bias"),
    "causal": ("is_causal", "causal"),
    "dropout": ("dropout_p", "dropout"),
}
_CLUES = {
    "torch": r"torch|triton",
    "jax": r"jax|jaxlib|jnp|optax|flax|chex",
    "numpy": r"numpy|scipy|np|npt|NDArray",
    "list": r"list|List|Sequence|collections\.abc\.Sequence|math",
}


@dataclass(frozen=True)
class Binding:
    """Which parameter gets what. The keys are `logits`, settings and their companions."""

    positional: dict[str, str]
    keywords: dict[str, str]
    parameters: dict[str, Parameter]

    @property
    def names(self) -> dict[str, str]:
        return self.positional | self.keywords

    def default(self, setting: str) -> Any:
        """None if its annotation allows that and it has no other. A hidden one is taken as off."""
        parameter = self.parameters.get(self.names[setting])
        if parameter is None:
            return SETTINGS[setting].off if setting in SETTINGS else None
        is_optional = re.search("Optional|None", str(parameter.annotation))
        return None if is_optional and parameter.default not in (0, -1) else parameter.default

    def off(self, setting: str, everything: int | None) -> Any:
        """Many functions write "off" as None or -1. Their default or annotation then shows it.

        Where nothing shows that a top_k of 0 is off, it is passed as `everything`, if given.
        """
        default, off = self.default(setting), SETTINGS[setting].off
        if default is None:
            return None
        if setting == "top_k":
            return default if default in (0, -1) else everything or off
        return -100 if setting == "ignore_index" else off


def _body(function: Any) -> Function:
    """What has the code: a partial and a torch.nn.Module only pass their arguments on."""
    while isinstance(function, partial):
        function = function.func
    return inspect.unwrap(getattr(function, "forward", function))  # type: ignore[no-any-return]


def _parameters(function: Function) -> list[Parameter]:
    try:
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):
        return []


def _documented(function: Function) -> list[str]:
    """A function written in C may show its parameters only in its docstring's first line."""
    listed = re.match(r"\s*[\w.]+\(((?:.|(?<=,)\n)*)\)", _body(function).__doc__ or "")
    return re.findall(r",\s*(\w+)", listed[1]) if listed else []


def _open_parameters(function: Function) -> tuple[dict[str, Parameter], list[str]]:
    """All of them, and the names of those that may be given a value."""
    parameters = {each.name: each for each in _parameters(function)}
    names = [n for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if not names:
        body = _body(function)  # most of PyTorch's own show them nowhere
        is_native = inspect.isbuiltin(body) or inspect.ismethoddescriptor(body)
        listed = _documented(function) or ["dim"] * (
            is_native and _homes([body]).startswith("torch")
        )
        names = ["argument 1", *listed]
    fixed = function.keywords if isinstance(function, partial) else {}  # part of the code given
    return parameters, [name for name in names if name not in fixed]


def bind(function: Function, operation: Operation, run: Run) -> Binding:
    if run.attention:
        return _bind_attention(function, run)
    parameters, names = _open_parameters(function)
    spellings: dict[str, tuple[str, ...]] = {"logits": _LOGITS}
    for name in ("axis", *(each for each in operation.settings if each not in MARKS)):
        spellings |= {name: (name, *SETTINGS[name].aliases)} | _COMPANIONS.get(name, {})
    found = {key: name for key, each in spellings.items() for name in each[::-1] if name in names}
    # The first parameter takes the logits, whatever it is called, unless another is named for them.
    may_be_first = map(found.get, ("target", "rng", "upstream", "history"))
    is_labels = found.get("probabilities") in SETTINGS["target"].aliases
    if (
        "logits" not in found
        and names[0] not in may_be_first
        and not (is_labels and names[0] == found["probabilities"])
    ):
        found = {key: name for key, name in found.items() if name != names[0]}
    told = {"axis": run.axis_arg, "temperature": run.temperature_arg} | _told(run, spellings)
    for key, choice in told.items():
        given = parameters.get(found.get(key, ""))
        if choice == "none" and not (key == "axis" and given and given.default is given.empty):
            found.pop(key, None)  # a required axis is still passed, as -1
        elif choice and choice != "none":
            found = {other: name for other, name in found.items() if name != choice} | {key: choice}

    # The arrays that have no parameter by name take the first ones that are free.
    arrays = [
        "logits",
        *(
            name
            for name, each in operation.settings.items()
            if each.required and each.per != "call"
        ),
    ]
    places = [n for n in names if not (n in parameters and parameters[n].kind == _KEYWORD)]
    places += [f"argument {place + 1}" for place in range(len(places), len(places) + len(arrays))]
    free = (name for name in places if name not in found.values())
    found |= {key: next(free) for key in arrays if key not in found}
    return _placed(found, arrays, places, parameters)


def _bind_attention(function: Function, run: Run) -> Binding:
    parameters, names = _open_parameters(function)
    if len(names) < 3 and names[0] != "argument 1":
        raise CannotCheck("attention takes q, k and v as its first three arguments; wrap it")
    places = [*names, *("argument 2", "argument 3")[len(names) - 1 :]]
    found = dict(zip(_ATTENDED, places, strict=False))
    found |= {key: name for key, each in _ATTENTION.items() for name in each[::-1] if name in names}
    found |= _told(run, dict.fromkeys([*_ATTENDED, *_ATTENTION]))
    found = {key: name for key, name in found.items() if name != "none"}
    return _placed(found, _ATTENDED, places, parameters)


def _placed(
    found: dict[str, str],
    arrays: Sequence[str],
    places: list[str],
    parameters: dict[str, Parameter],
) -> Binding:
    """The arrays go by position for as long as they can, and the rest by keyword."""
    by_name, positional = {name: key for key, name in found.items()}, {}
    for name in places:
        is_unnamed = name in parameters and parameters[name].kind == Parameter.POSITIONAL_ONLY
        if not (by_name.get(name) in arrays or (name in by_name and is_unnamed)):
            break
        positional[by_name[name]] = name
    keywords = {key: name for key, name in found.items() if key not in positional}
    try:
        if parameters:
            signature = inspect.Signature(list(parameters.values()))
            signature.bind(*positional, **dict.fromkeys(keywords.values()))
    except TypeError as error:
        raise CannotCheck(
            f"the function cannot be called: {error}. Name its parameters with "
            "--arg SETTING=NAME, or wrap it."
        ) from None
    return Binding(positional, keywords, parameters)


def _told(run: Run, settings: dict[str, Any]) -> dict[str, str]:
    told: dict[str, str] = {}
    for each in run.arg:
        setting, _, name = each.partition("=")
        told[setting] = name
        if setting not in settings or not name:
            raise CannotCheck(f"--arg {each}: write SETTING=NAME, for one of {', '.join(settings)}")
    return told


def _kinds(text: str) -> list[str]:
    root = r"(?<![\w.])(?:typing\.)?(?:{})\b"
    return [kind for kind, clue in _CLUES.items() if re.search(root.format(clue), text)]


def _homes(objects: Any) -> str:
    """The package that each of these modules, functions and classes comes from."""
    owners = [getattr(each, "__objclass__", each) for each in objects]  # of a method in C
    names = (o.__name__ if inspect.ismodule(o) else getattr(o, "__module__", "") for o in owners)
    return " ".join(name for name in names if isinstance(name, str))


def array_kinds(function: Function, parameter: Parameter | None, run: Run) -> tuple[str, ...]:
    """The one type that the function asks for. If it names none, those that it may take."""
    if run.array:
        return (run.array,)
    body = _body(function)
    scope = getattr(body, "__globals__", {})
    used: list[Any] = []
    with suppress(TypeError, ValueError):  # it is not written in Python
        variables = inspect.getclosurevars(body)
        used = [*variables.nonlocals.values(), *variables.globals.values()]
    imported = [each for each in scope.values() if inspect.ismodule(each)]
    evidence = ([body, function, type(function)], used, imported)
    likely = [kind for objects in evidence for kind in _kinds(_homes(objects))]
    kinds = list(dict.fromkeys([*likely, "numpy", "list"]))

    annotation = _annotation(parameter, scope)
    if asked := _kinds(annotation):
        kinds = [next((kind for kind in kinds if kind in asked), asked[0])]
    elif re.search(r"(?<![\w.])(?!typing\.|collections\.|jaxtyping\.)\w+\.\w", annotation):
        raise CannotCheck(
            f"the function asks for {annotation}. Name what makes one from a NumPy array, with "
            "--array module:function."
        )
    if run.device != "cpu":  # only these have devices, and the CPU must not stand in
        kinds = [kind for kind in kinds if kind in ("torch", "jax")] or ["torch"]
    return tuple(kinds)


def histories(function: Function, binding: Binding) -> tuple[str, ...]:
    """The forms of a history that its parameter's annotation allows."""
    parameter = binding.parameters.get(binding.names.get("history", ""))
    kinds = _kinds(_annotation(parameter, getattr(_body(function), "__globals__", {})))
    asked = {"list" if kind == "list" else "array" for kind in kinds} or {"list", "array"}
    return tuple(
        form for form in HISTORIES if "history" in binding.names and form.split()[-1] in asked
    )


def _annotation(parameter: Parameter | None, scope: dict[str, Any]) -> str:
    annotation = parameter.annotation if parameter else Parameter.empty
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, dict(scope))
        except Exception:  # it names something imported only for type checkers
            return str(annotation)
    return "" if annotation is Parameter.empty else inspect.formatannotation(annotation)
