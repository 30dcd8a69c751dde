"""Read sampling settings as engines do: from a request, a configuration or a capture."""

import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from logitcheck.host.errors import CannotCheck
from logitcheck.inputs.tables import read_json
from logitcheck.model.operations import ADJUSTMENTS, ENGINE_ORDERS, PENALTIES, STEPS, is_order

from .settings import Settings

_LLAMA = Settings(0.8, 40, 0.95, 0.05, ENGINE_ORDERS["llama.cpp"], penalty_window=64)
ENGINES = {
    "transformers": Settings(top_k=50, keeps_ties=True),
    "vllm": Settings(order=ENGINE_ORDERS["vllm"], keeps_ties=True),
    "sglang": Settings(order=ENGINE_ORDERS["sglang"]),
    "llama.cpp": _LLAMA,
    "ollama": replace(_LLAMA, top_p=0.9, min_p=0.0),
    "ollama-v1": replace(_LLAMA, temperature=1.0, top_p=1.0, min_p=0.0),
    "ollama-mlx": replace(_LLAMA, top_p=0.9, min_p=0.0, order=ENGINE_ORDERS["ollama-mlx"]),
    "openai": Settings(),
}
KEEPS_ONE = 1e-300  # what a top_p of 0 is read as

_SPELLINGS = {
    "temp": "temperature",
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "penalty_window",
    "sequence_bias": "logit_bias",
    "typ_p": "typical_p",
}
_NESTED = ("options", "extra_body", "generation_config", "generation_settings")
# Samplers that are not modelled: the value that turns each off, and how its other keys begin.
_OTHER_SAMPLERS: dict[str, tuple[float, str]] = {
    "dry_multiplier": (0, "dry_"),
    "dynatemp_range": (0, "dynatemp_"),
    "mirostat": (0, "mirostat_"),
    "xtc_probability": (0, "xtc_"),
    "top_n_sigma": (0, "top_n_sigma"),
    "typical_p": (1, "typical_p"),
    "tfs_z": (1, "tfs_z"),
    "min_keep": (0, "min_keep"),
    "epsilon_cutoff": (0, "epsilon_cutoff"),
    "eta_cutoff": (0, "eta_cutoff"),
    "no_repeat_ngram_size": (0, "no_repeat_ngram_size"),
    "num_beams": (1, "num_beams"),
}
# These say how much is returned, and in what form.
_HARMLESS = re.compile(
    r"max_\w*(tokens|length)|n_predict|num_predict|(top_)?logprobs|n_probs|post_sampling_probs|n"
    r"|stream(_options)?|echo|user|keep_alive|timings_per_token|_from_model_config"
    r"|transformers_version|(bos|eos|pad)_token_id"
)

_Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class _Modelled(msgspec.Struct):
    temperature: _Finite | None = None
    top_k: Annotated[int, Meta(ge=-1)] | None = None  # several engines write off as -1
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    repetition_penalty: Annotated[float, Meta(gt=0, le=1e300)] | None = None
    presence_penalty: _Finite | None = None
    frequency_penalty: _Finite | None = None
    penalty_window: Annotated[int, Meta(ge=-1)] | None = None
    logit_bias: Any = None
    order: tuple[str, ...] | None = None
    samplers: list[str] | str | None = None
    engine: str | None = None
    do_sample: bool | None = None


@dataclass(frozen=True)
class Request:
    path: Path | None
    content: dict[str, Any]


@dataclass(frozen=True)
class Configured:
    settings: Settings
    engine: str  # empty if none is known
    assumed: tuple[str, ...]  # the settings that have the engine's defaults
    unmodelled: dict[str, Any]
    ignores_do_sample: bool  # where transformers would have been greedy

    @property
    def is_stated(self) -> bool:
        return len(self.assumed) < len(STEPS)

    @property
    def other_samplers(self) -> list[str]:
        return [name for name in _OTHER_SAMPLERS if name in self.unmodelled]


def read_request(path: Path | None) -> Request:
    """A request body, or a generation_config.json."""
    if path is None:
        return Request(None, {})
    if not isinstance(content := read_json(path), dict):
        raise CannotCheck(f"{path} is no request: that is a JSON object of settings")
    if content.keys() & {"choices", "completion_probabilities", "eval_count"}:
        raise CannotCheck(f"{path} is a response. Give the body of the request that got it.")
    if path.name.endswith("generation_config.json"):
        content.setdefault("transformers_version", "")
    return Request(path, flattened(path, content))


def flattened(source: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Under our own names, with what engines keep in an object of its own brought out."""
    flat: dict[str, Any] = {}
    for key, value in content.items():
        is_nested = key in _NESTED and isinstance(value, dict)
        for name, each in value.items() if is_nested else [(key, value)]:
            # `in` tries identity first, so a NaN is left for the check of its value.
            if each not in [flat.setdefault(_SPELLINGS.get(name, name), each)]:
                where = next((each for each in _NESTED if each in content), "another name")
                raise CannotCheck(
                    f"{source}: {name} has one value under {where} and another outside"
                )
    return flat


def configured(source: Path, own: dict[str, Any], request: Request, engine: str) -> Configured:
    """`engine` is what the source looks like. A key `engine` outranks it."""
    try:
        return _configured(request.path or source, request.content | own, engine)
    except CannotCheck:
        _configured(source, own, engine)  # names the source instead, if the fault is there
        raise


def _configured(source: Path, content: dict[str, Any], engine: str) -> Configured:
    try:
        given = msgspec.convert(content, _Modelled, strict=False)
    except msgspec.ValidationError as error:
        raise CannotCheck(f"{source}: {error}") from None
    is_config = "transformers_version" in content
    if is_config and engine in ("", "openai"):  # any server that adds no keys of its own
        engine = "transformers"
    engine = _engine(source, given.engine) or engine
    is_greedy = given.do_sample is False or (is_config and not given.do_sample)
    reads_do_sample = engine in ("", "openai", "transformers")
    names = (*STEPS, *PENALTIES, "penalty_window", "order")
    values = {name: _as_typed(each) for name in names if (each := getattr(given, name)) is not None}
    if is_greedy and reads_do_sample:
        values["temperature"] = 0.0
    if values.get("temperature", 0) < 0 and ENGINES.get(engine, Settings()).penalty_window is None:
        raise CannotCheck(f"{source}: the temperature is below 0 - at `$.temperature`")
    if not is_order(values.get("order", STEPS)):
        raise CannotCheck(f"{source}: order must hold each of {', '.join(STEPS)} once")
    values["logit_bias"] = _biases(source, given.logit_bias or {})
    unmodelled = {k: v for k, v in content.items() if k not in _Modelled.__struct_fields__}
    if given.samplers is not None:
        values |= _chain(given.samplers, unmodelled)
    assumed = tuple(name for name in STEPS if name not in values and engine)
    settings = _tidied(replace(ENGINES.get(engine, Settings()), **values))
    return Configured(
        settings, engine, assumed, _in_use(unmodelled), is_greedy and not reads_do_sample
    )


def _engine(source: Path, name: str | None) -> str:
    if not name:
        return ""
    known = {re.sub(r"[\W_]", "", each): each for each in ENGINES} | {"llamaserver": "llama.cpp"}
    if (engine := known.get(re.sub(r"[\W_]", "", name.lower()))) is None:
        raise CannotCheck(
            f"{source}: the engine {name} is not one of {', '.join(ENGINES)}. "
            "Leave it out, and give its order and settings."
        )
    return engine


@np.errstate(over="ignore")
def _as_typed(value: Any) -> Any:
    """llama-server reports the 0.8 that it was given as 0.800000011920929."""
    is_float32 = isinstance(value, float) and float(np.float32(value)) == value
    return float(str(np.float32(value))) if is_float32 else value


def _biases(source: Path, given: Any) -> tuple[tuple[int | str, float], ...]:
    """OpenAI has an object, llama-server pairs or records, and transformers lists of tokens."""
    found: dict[int | str, float] = {}
    try:
        for entry in given.items() if isinstance(given, dict) else given:
            token, bias = (entry["token"], entry["bias"]) if isinstance(entry, dict) else entry
            token = " ".join(map(str, token)) if isinstance(token, list) else str(token)
            value = -math.inf if bias is False or bias is None else _as_typed(float(bias))
            if not value < math.inf:
                raise ValueError
            found[int(token) if token.isdecimal() else token] = value
    except (TypeError, ValueError, KeyError):
        raise CannotCheck(f"{source}: logit_bias must give a number for each token") from None
    return tuple(sorted(((token, bias) for token, bias in found.items() if bias), key=str))


def _chain(samplers: list[str] | str, unmodelled: dict[str, Any]) -> dict[str, Any]:
    """llama.cpp's list gives the order, and a sampler that it leaves out is off."""
    listed = samplers.split(";") if isinstance(samplers, str) else samplers
    names = list(dict.fromkeys(_SPELLINGS.get(each, each).replace("-", "_") for each in listed))
    steps = [name for name in names if name in STEPS]
    if "penalties" in names and steps and names.index("penalties") > names.index(steps[0]):
        unmodelled["samplers"] = samplers
    absent = [step for step in STEPS if step not in steps]
    off = (*absent, *(() if "penalties" in names else PENALTIES))
    return {name: getattr(Settings, name) for name in off} | {"order": (*steps, *absent)}


def _tidied(settings: Settings) -> Settings:
    """With one way to write each meaning."""
    if settings.penalty_window == 0:
        settings = replace(settings, **{name: getattr(Settings, name) for name in PENALTIES})
    window = settings.penalty_window
    return replace(
        settings,
        temperature=max(settings.temperature, 0.0),
        top_k=max(settings.top_k, 0),
        top_p=settings.top_p or KEEPS_ONE,
        penalty_window=window if window and window > 0 else None,
    )


def _in_use(unmodelled: dict[str, Any]) -> dict[str, Any]:
    idle = []
    for name, (off, start) in _OTHER_SAMPLERS.items():
        value = unmodelled.get(name)
        if not isinstance(value, int | float) or value == off or value < 0:
            idle += [name, start]
    return {
        name: value
        for name, value in unmodelled.items()
        if value not in (None, "", []) and value is not False
        if not (name.startswith(tuple(idle)) or _HARMLESS.fullmatch(name))
    }


def changed_settings(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    pairs = {
        name: (getattr(old, name), getattr(new, name)) for name in (*STEPS, "order", *ADJUSTMENTS)
    }
    for name in PENALTIES:
        if old.is_on(name) and new.is_on(name) and old.penalty_window != new.penalty_window:
            pairs[name] = _over(old, name), _over(new, name)
    if old.keeps_ties != new.keeps_ties and old.top_k == new.top_k != 0:
        was, now = (f"{each.top_k}{' and ties' if each.keeps_ties else ''}" for each in (old, new))
        pairs["top_k"] = was, now
    if old.logit_bias != new.logit_bias:
        pairs["logit_bias"] = _listed(old), _listed(new)
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def with_changes(old: Settings, new: Settings, changes: frozenset[str]) -> Settings:
    names = {name for name in changes if hasattr(Settings, name)}
    names |= {"keeps_ties"} if "top_k" in changes else set()
    names |= {"penalty_window"} if changes & set(PENALTIES) else set()
    return replace(old, **{name: getattr(new, name) for name in names})


def _over(settings: Settings, name: str) -> str:
    return f"{getattr(settings, name):g} over {settings.penalty_window or 'all'} tokens"


def _listed(settings: Settings) -> str:
    return ", ".join(f"{token}: {bias:+g}" for token, bias in settings.logit_bias) or "off"


def unmodelled_values(before: Configured, after: Configured) -> dict[str, tuple[str, str]]:
    """Each side's value, as JSON."""

    def shown(side: Configured, name: str) -> str:
        if name not in side.unmodelled:
            return "not given"
        return json.dumps(side.unmodelled[name], sort_keys=True, ensure_ascii=False)

    found = {}
    for name in before.unmodelled | after.unmodelled:
        same = before.unmodelled.get(name, ...) == after.unmodelled.get(name, ...)  # 1 is 1.0
        found[name] = shown(before, name), shown(before if same else after, name)
    return found


def assumptions(before: Configured, after: Configured) -> list[str]:
    """Each default that was taken, but for a setting that is off in both."""

    def value(settings: Settings, step: str) -> str:
        is_off = step != "temperature" and not settings.is_on(step)
        return "off" if is_off else f"{getattr(settings, step):g}"

    said = {}
    for name, side in (("BEFORE", before), ("AFTER", after)):
        on = [s for s in side.assumed if before.settings.is_on(s) or after.settings.is_on(s)]
        values = ", ".join(f"{step} {value(side.settings, step)}" for step in on)
        said[name] = [f"{side.engine}'s default {values}"] if on else []
        if side.ignores_do_sample:
            said[name].append(f"that {side.engine} ignores do_sample")
    if said["BEFORE"] == said["AFTER"]:
        said = {"both": said["AFTER"]}
    return [f"for {name}, {text}" for name, texts in said.items() for text in texts]
