"""One record for each operation and each setting. docs/extending.md shows how to add one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf
from typing import Any, Literal

STEPS: tuple[str, ...] = ("temperature", "top_k", "top_p", "min_p")
CUTS = STEPS[1:]
PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
ADJUSTMENTS = ("logit_bias", *PENALTIES)  # in the order in which they run by default
ENGINE_ORDERS = {
    "transformers": STEPS,
    "vllm": ("temperature", "min_p", "top_k", "top_p"),
    "llama.cpp": ("top_k", "top_p", "min_p", "temperature"),
    "ollama": ("top_k", "top_p", "min_p", "temperature"),
    "ollama-mlx": ("top_k", "temperature", "top_p", "min_p"),
    "sglang": (*ADJUSTMENTS[::-1], "temperature", "top_p", "top_k", "min_p"),
}
REDUCTIONS = ("none", "mean", "sum")
# What an array has one number for. A class is a place in the row, the same in every row.
Per = Literal["call", "row", "class", "candidate", "draw"]


@dataclass(frozen=True)
class Setting:
    """An input other than the logits."""

    name: str
    kind: type  # of its value, or of each element if `per` makes it an array
    off: Any = None  # what leaving it out means
    aliases: tuple[str, ...] = ()  # other names of a function's parameter for it
    per: Per | Literal["result"] = "call"  # "result" is shaped like the forward result
    usual: Any = None  # if it cannot be left out, its value in a case about something else
    in_dtype: bool = False  # whether it is an exact value of the request's dtype
    # Takes the value, or an array with one for each row, and the length of a row.
    valid: Callable[[Any, int], Any] = lambda value, n: True
    error: str = ""  # for a value that is not valid
    limits: tuple[int, int] = (1 - 2**53, 2**53 - 1)  # of an integer; nothing else is ever sent
    feature: str = ""  # that a port declares to be sent it switched on
    item: type | None = None  # of each element of a tuple

    @property
    def required(self) -> bool:
        return self.usual is not None

    def read(self, value: Any) -> Any:
        """From what JSON holds, where a float may be "NaN" and a key is text."""
        if self.kind is dict:
            return {int(index): float(each) for index, each in dict(value).items()}
        if self.item is dict:
            return tuple({n: SETTINGS[n].read(v) for n, v in row.items()} for row in value)
        return tuple(map(self.item, value)) if self.item else self.kind(value)


ORDER_RULE = (
    f"each of {', '.join(STEPS)} once; {', '.join(ADJUSTMENTS)} may each stand once before the "
    "first of those that removes candidates"
)


def is_order(steps: tuple[str, ...]) -> bool:
    """FIL-5, ADJ-5."""
    if sorted(step for step in steps if step not in ADJUSTMENTS) != sorted(STEPS):
        return False
    is_late = set(steps[min(map(steps.index, CUTS)) :]) & set(ADJUSTMENTS)
    return len(set(steps)) == len(steps) and not is_late


_NOT_COMMUTING = (
    ("temperature", "top_p"),
    ("temperature", "min_p"),
    ("top_k", "top_p"),
    ("top_p", "min_p"),
)


def orders_differ(
    first: tuple[str, ...], second: tuple[str, ...], is_on: Callable[[str], bool]
) -> bool:
    """FIL-5: whether they disagree on two steps that are on and do not commute."""
    return any(
        (first.index(one) < first.index(other)) != (second.index(one) < second.index(other))
        for one, other in _NOT_COMMUTING
        if is_on(one) and is_on(other)
    )


_DRAWS = ("num_samples", "n_samples", "size", "n")
_filter = partial(Setting, error="invalid_filter")


def _loss(name: str, kind: type, off: Any, aliases: str, **more: Any) -> Setting:
    error = "invalid_loss" if "valid" in more else ""
    return Setting(name, kind, off, tuple(aliases.split()), error=error, feature=name, **more)


def _adjustment(name: str, kind: type, off: Any, aliases: str, valid: Any) -> Setting:
    return _filter(name, kind, off, tuple(aliases.split()), valid=valid, feature=name)


def _is_finite(value: Any, n: int) -> Any:
    return abs(value) < inf


def _is_bias(bias: dict[int, float], n: int) -> bool:
    return all(0 <= index < n and value < inf for index, value in bias.items())


def _is_size(value: Any, n: int) -> Any:
    return (value >= 0) & (value < inf)


def _is_share(value: Any, n: int) -> Any:
    return (value >= 0) & (value <= 1)


_LABELS = ("targets", "label", "labels", "y_true")
_SOFT_LABELS = ("target_probs", "soft_targets", "soft_labels", "teacher_probs", "probs", "q")
_UPSTREAM = (
    "grad_output",
    "grad_out",
    "grad_loss",
    "grad",
    "dy",
    "dout",
    "dloss",
    "cotangent",
    "g",
)
_HISTORY = (
    *("input_ids", "token_ids", "output_ids", "generated_ids", "tokens", "output_tokens"),
    *("generated_tokens", "prev_tokens", "previous_tokens", "past_tokens", "last_tokens"),
    *("generated", "context"),
)
_UNIFORMS = ("uniform", "uniform_samples", "variates", "variate", "coin", "u")
_SETTINGS = (  # in the order in which a vector file lists them
    Setting(
        "temperature",
        float,
        1.0,
        ("temp", "T", "tau", "temperatures"),
        in_dtype=True,
        valid=lambda t, n: 0 < t < inf,
        error="invalid_temperature",
        feature="temperature",
    ),
    Setting("masked", bool, False, feature="masks"),
    Setting("axis", int, None, ("dim", "axes"), feature="axis"),
    Setting(
        "target",
        int,
        aliases=_LABELS,
        per="row",
        usual=0,
        valid=lambda target, n: (target >= 0) & (target < n),
        error="invalid_target",
    ),
    Setting(
        "probabilities",
        float,
        aliases=(*_SOFT_LABELS, "target", *_LABELS),
        per="candidate",
        usual=0.25,
        in_dtype=True,
        valid=_is_share,
        error="invalid_target",
    ),
    _loss("ignore_index", int, None, "ignore_idx ignored_index ignore_class ignore_label"),
    _loss(
        "weight",
        float,
        None,
        "class_weight class_weights ce_weight weights",
        per="class",
        in_dtype=True,
        valid=_is_size,
    ),
    _loss("label_smoothing", float, 0.0, "smoothing label_smooth", valid=_is_share),
    _loss("reduction", str, "none", ""),
    _loss(
        "z_loss",
        float,
        0.0,
        "lse_square_scale z_loss_scale z_loss_weight z_loss_coef z_loss_multiplier",
        valid=_is_size,
    ),
    _loss(
        "softcap",
        float,
        0.0,
        "soft_cap logit_softcapping final_logit_softcapping logit_softcap logits_soft_cap cap",
        valid=_is_size,
    ),
    Setting("upstream", float, aliases=_UPSTREAM, per="result", usual=1.0, in_dtype=True),
    _filter("top_k", int, 0, ("topk", "k", "top_ks"), valid=lambda k, n: k >= 0),
    _filter("top_p", float, 1.0, ("topp", "p", "top_ps"), valid=lambda p, n: 0 < p <= 1),
    _filter("min_p", float, 0.0, ("minp", "min_ps"), valid=_is_share),
    _filter("order", tuple, STEPS, valid=lambda steps, n: is_order(steps), item=str),
    Setting("greedy", bool, False, feature="greedy"),
    _adjustment("logit_bias", dict, {}, "logit_biases bias biases", _is_bias),
    _adjustment(
        "repetition_penalty",
        float,
        1.0,
        "repetition_penalties repeat_penalty rep_penalty rep_pen penalty_repeat penalty",
        lambda r, n: 0 < r < inf,
    ),
    _adjustment(
        "presence_penalty",
        float,
        0.0,
        "presence_penalties presence penalty_present alpha_presence",
        _is_finite,
    ),
    _adjustment(
        "frequency_penalty",
        float,
        0.0,
        "frequency_penalties frequency freq_penalty penalty_freq alpha_frequency",
        _is_finite,
    ),
    _filter(
        "history", tuple, (), _HISTORY, valid=lambda h, n: all(0 <= i < n for i in h), item=int
    ),
    _adjustment(
        "penalty_window",
        int,
        None,
        "window repeat_last_n penalty_last_n last_n repetition_window repetition_context_size",
        lambda count, n: count >= 0,
    ),
    Setting("per_row", tuple, (), feature="per_row", item=dict),
    Setting("uniforms", tuple, (), _UNIFORMS, feature="uniforms", item=float),
    Setting("draws", int, None, _DRAWS, usual=10_000, limits=(1, 10**7)),
    Setting("seed", int, usual=1, limits=(0, 2**32 - 1)),
)
SETTINGS = {setting.name: setting for setting in _SETTINGS}
FILTERS = (*CUTS, "order")
PER_ROW = (*STEPS, *ADJUSTMENTS, "history", "penalty_window")  # what each row may have its own of
MARKS = ("greedy", "per_row")  # they say how to read a request, so no function takes them
LOSS_SETTINGS = ("ignore_index", "weight", "label_smoothing", "reduction", "z_loss", "softcap")
ENCODINGS = ("base64", "short")  # of long arrays on the wire
FEATURES = (*(each.feature for each in _SETTINGS if each.feature), "validation", *ENCODINGS)
# Never sent: how far rounding can move each adjusted logit, in units of u (BND-13).
SETTINGS["blur"] = Setting("blur", float, per="candidate")


@dataclass(frozen=True)
class Operation:
    name: str
    clause: str  # that defines it
    result: Per  # what it gives one number for, unless a reduction is on
    takes: tuple[str, ...] = ("axis",)  # beside the temperature and masks
    takes_all_masked: bool = False
    forward: str = ""  # the operation that this is the gradient of

    @cached_property
    def settings(self) -> dict[str, Setting]:
        return {name: SETTINGS[name] for name in ("temperature", "masked", *self.takes)}

    @property
    def filters(self) -> bool:
        return "order" in self.takes


def _with_gradient(forward: Operation, clause: str) -> tuple[Operation, Operation]:
    name, takes = f"{forward.name}_backward", (*forward.takes, "upstream")
    return forward, Operation(name, clause, "candidate", takes, forward=forward.name)


_HARD, _SOFT = ("axis", "target"), ("axis", "probabilities")
_CHAIN = (*FILTERS, "greedy", *PER_ROW[len(STEPS) :], "per_row")
_OPERATIONS = (
    *_with_gradient(Operation("softmax", "SM-1", "candidate"), "GRAD-1"),
    *_with_gradient(Operation("log_softmax", "LSM-1", "candidate"), "GRAD-2"),
    *_with_gradient(Operation("logsumexp", "LSE-1", "row", takes_all_masked=True), "GRAD-3"),
    *_with_gradient(Operation("cross_entropy", "CE-1", "row", _HARD + LOSS_SETTINGS), "GRAD-4"),
    *_with_gradient(Operation("entropy", "ENT-1", "row"), "GRAD-5"),
    *_with_gradient(
        Operation("soft_cross_entropy", "SCE-1", "row", _SOFT + LOSS_SETTINGS[1:]), "GRAD-6"
    ),
    *_with_gradient(Operation("kl_divergence", "KL-1", "row", (*_SOFT, "reduction")), "GRAD-7"),
    Operation("filter", "FIL-1", "candidate", _CHAIN),
    Operation("sample", "SAM-2", "draw", (*_CHAIN, "uniforms", "draws", "seed")),
)
OPERATIONS = {operation.name: operation for operation in _OPERATIONS}
OPS = tuple(OPERATIONS)
GRADIENTS = {each.forward: each.name for each in _OPERATIONS if each.forward}
ROW_OPS = tuple(each.name for each in _OPERATIONS if not each.filters)
# Those that need no second array of numbers.
BASIC_OPS = tuple(
    op for op in ROW_OPS if not {"probabilities", "upstream"} & {*OPERATIONS[op].takes}
)
