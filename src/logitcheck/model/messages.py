"""What a port says on the wire."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Number = float | Literal["NaN", "Infinity", "-Infinity"]

# Replies that only the adapter for functions may give, in place of an error code.
DECLINED = "declined"
RAISED = "raised"
MISSHAPEN = "misshapen"
# The messages of two misshapen replies, which the harness acts on.
NO_GRADIENT = "the result carries no gradient"
ONE_NUMBER = "the function returned one number for several rows"

# How a function may take them. Only a flat history is not one for each row of a matrix.
HISTORIES = ("list", "array", "flat list", "flat array")
VARIATES = ("all at once", "one at a time")
Length = Annotated[int, Meta(ge=1)]


def is_typo(traceback: str) -> bool:
    """Nobody means a name that does not exist, so such an exception is never a refusal.

    One that a library has caught and raised as its own error may be about what it lacks.
    """
    last = traceback.rpartition("Traceback (most recent call last)")[2]
    return bool(re.search(r"^(Name|UnboundLocal|Attribute)Error\b", last, re.MULTILINE))


class Base64(Struct, frozen=True, gc=False):
    base64: bytes


class Signature(Struct, frozen=True):
    """What the adapter for functions has read off one."""

    arrays: tuple[str, ...]  # the types that it may take, the likeliest first
    parameters: dict[str, str]  # for the logits and for each setting that it takes
    shows_no_cap: bool = True  # whether its default or annotation shows how to turn softcap off
    histories: tuple[str, ...] = ()  # the forms that its annotation allows the history


class Calling(Struct, frozen=True):
    """How that adapter is to call the function. The harness finds it out by trying."""

    assumed: dict[str, Any]  # options, on top of the user's
    ranks: tuple[int, ...]  # that the logits may have
    stacked: bool = False  # whether a filter's row goes into a matrix, among others
    no_cap: tuple[float | None, ...] = ()  # the value that turns softcap off, if one was found
    history: str = HISTORIES[0]
    uniforms: str = VARIATES[0]


class Hello(Struct, frozen=True, omit_defaults=True):
    protocol: int
    name: str
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    features: tuple[str, ...] = ()
    order: tuple[str, ...] | None = None
    max_length: Length | None = None
    multiple_of: Length | None = None
    signature: Signature | None = None


class Reply(Struct, frozen=True, gc=False):
    id: int
    result: Number | list[Number] | Base64 | None = None
    error: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class Breakdown:
    """What stands in for a reply when the port crashed, hung or printed something else."""

    kind: Literal["crash", "hang", "malformed"]
    detail: str
    stderr: str = ""
