"""How `--call` calls a function. Whatever is None is guessed."""

from dataclasses import dataclass
from typing import Literal

from logitcheck.names import Op

ArrayKind = Literal["numpy", "torch", "jax", "list"]

# Replies that only the adapter for functions may give, in place of an error code.
DECLINED = "declined"
RAISED = "raised"


@dataclass(frozen=True)
class CallOptions:
    op: Op | None = None
    array: ArrayKind | None = None
    rank: int | None = None
    axis_arg: str | None = None
    temperature_arg: str | None = None
    order: tuple[str, ...] | None = None
    no_masks: bool = False
    device: str = "cpu"
    dtypes: tuple[str, ...] = ()  # those asked for by name
    path: tuple[str, ...] = ()  # added to sys.path


# In the order in which to look for them, since some names hold others.
_WORDS: dict[str, Op] = {
    "crossentropy": "cross_entropy",
    "logsoftmax": "log_softmax",
    "logsumexp": "logsumexp",
    "entropy": "entropy",
    "sample": "sample",
    "filter": "filter",
    "softmax": "softmax",
}


def op_in_name(target: str) -> Op | None:
    name = target.rpartition(":")[2].replace("_", "").lower()
    return next((op for word, op in _WORDS.items() if word in name), None)
