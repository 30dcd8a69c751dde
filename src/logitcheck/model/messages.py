"""What a port says on the wire."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

Number = float | Literal["NaN", "Infinity", "-Infinity"]

# Replies that only the adapter for functions may give, in place of an error code.
DECLINED = "declined"
RAISED = "raised"


class Base64(Struct, frozen=True, gc=False):
    base64: bytes


class Hello(Struct, frozen=True, omit_defaults=True):
    protocol: int
    name: str
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    features: tuple[str, ...] = ()
    order: tuple[str, ...] | None = None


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
