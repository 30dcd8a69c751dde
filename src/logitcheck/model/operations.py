"""One record for each operation and each setting. docs/extending.md shows how to add one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf
from typing import Any, Literal

STEPS: tuple[str, ...] = ("temperature", "top_k", "top_p", "min_p")
ENGINE_ORDERS = {
    "transformers": STEPS,
    "vllm": ("temperature", "min_p", "top_k", "top_p"),
    "llama.cpp": ("top_k", "top_p", "min_p", "temperature"),
    "ollama": ("top_k", "temperature", "top_p", "min_p"),
}


@dataclass(frozen=True)
class Setting:
    """An input other than the logits."""

    name: str
    kind: type  # of its value, or of each element
    off: Any = None  # what leaving it out means
    aliases: tuple[str, ...] = ()  # other names of a function's parameter for it
    per: Literal["call", "row", "candidate"] = "call"
    usual: Any = None  # if it cannot be left out, its value in a case about something else
    in_dtype: bool = False  # whether it is an exact value of the request's dtype
    # Takes the value, or an array with one for each row, and the length of a row.
    valid: Callable[[Any, int], Any] = lambda value, n: True
    error: str = ""  # for a value that is not valid
    limits: tuple[int, int] = (1 - 2**53, 2**53 - 1)  # of an integer; nothing else is ever sent
    feature: str = ""  # that a port declares to be sent it switched on

    @property
    def required(self) -> bool:
        return self.usual is not None


def is_order(steps: tuple[str, ...]) -> bool:
    return sorted(steps) == sorted(STEPS)


_DRAWS = ("num_samples", "n_samples", "size", "n")
_filter = partial(Setting, error="invalid_filter")
_SETTINGS = (  # in the order in which a vector file lists them
    Setting(
        "temperature",
        float,
        1.0,
        ("temp", "T", "tau"),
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
        aliases=("targets", "label", "labels", "y_true"),
        per="row",
        usual=0,
        valid=lambda target, n: (target >= 0) & (target < n),
        error="invalid_target",
    ),
    _filter("top_k", int, 0, ("topk", "k"), valid=lambda k, n: k >= 0),
    _filter("top_p", float, 1.0, ("topp", "p"), valid=lambda p, n: 0 < p <= 1),
    _filter("min_p", float, 0.0, ("minp",), valid=lambda p, n: 0 <= p <= 1),
    _filter("order", tuple, STEPS, valid=lambda steps, n: is_order(steps)),
    Setting("draws", int, None, _DRAWS, usual=10_000, limits=(1, 10**7)),
    Setting("seed", int, usual=1, limits=(0, 2**32 - 1)),
)
SETTINGS = {setting.name: setting for setting in _SETTINGS}
FILTERS = (*STEPS[1:], "order")
FEATURES = (*(each.feature for each in _SETTINGS if each.feature), "validation", "base64")


@dataclass(frozen=True)
class Operation:
    name: str
    clause: str  # that defines it
    result: Literal["candidate", "row", "draw"]  # what it gives one number for
    takes: tuple[str, ...] = ("axis",)  # beside the temperature and masks
    takes_all_masked: bool = False

    @cached_property
    def settings(self) -> dict[str, Setting]:
        return {name: SETTINGS[name] for name in ("temperature", "masked", *self.takes)}

    @property
    def filters(self) -> bool:
        return "order" in self.takes


_OPERATIONS = (
    Operation("softmax", "SM-1", "candidate"),
    Operation("log_softmax", "LSM-1", "candidate"),
    Operation("logsumexp", "LSE-1", "row", takes_all_masked=True),
    Operation("cross_entropy", "CE-1", "row", ("axis", "target")),
    Operation("entropy", "ENT-1", "row"),
    Operation("filter", "FIL-1", "candidate", FILTERS),
    Operation("sample", "SAM-2", "draw", (*FILTERS, "draws", "seed")),
)
OPERATIONS = {operation.name: operation for operation in _OPERATIONS}
OPS = tuple(OPERATIONS)
ROW_OPS = tuple(each.name for each in _OPERATIONS if not each.filters)
