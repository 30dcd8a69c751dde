"""The port's side of spec/wire.md, for ports written in Python."""

import faulthandler
import gc
import os
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from logitcheck.model.arrays import Floats, expand, plain
from logitcheck.model.messages import Base64, Calling, Hello, Number
from logitcheck.model.operations import SETTINGS
from logitcheck.model.requests import Request
from logitcheck.model.runs import DtypeName, Op
from logitcheck.reference import LogitError


class _Encoded(msgspec.Struct):
    """An array as base64, or in the short form."""

    base64: bytes | None = None
    length: int = 0
    fill: Number = 0.0
    set: tuple[tuple[int, int, int, Number], ...] = ()

    def array(self) -> Floats:
        if self.base64 is None:
            return expand(msgspec.structs.asdict(self))
        return np.frombuffer(self.base64, "<f8")


_Floats = list[Number] | _Encoded
_FIELDS: list[Any] = [("op", Op), ("dtype", DtypeName), ("logits", _Floats), ("id", int, 0)]
_ARRAYS = [name for name, each in SETTINGS.items() if each.per != "call" and each.kind is float]
_FIELDS += [(name, _Floats | float if name in _ARRAYS else Any, None) for name in SETTINGS]
_FIELDS += [("shape", Any, None), ("calling", Calling | None, None), ("layout", str, "")]
_Incoming: Any = msgspec.defstruct("Incoming", _FIELDS)


class Refusal(Exception):
    """Answer with this error code and message."""


class Noted(NamedTuple):
    """A function's result, and which of its inputs it changed."""

    result: Any
    changed: str


# Takes the request, and for a function the way to call it. Gives anything that NumPy can read.
Answer = Callable[..., Any]


def claim_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Take stdin and stdout for the wire, so that whatever else prints goes to stderr."""
    requests, replies = open(os.dup(0), "rb", 1 << 20), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    return requests, replies


def serve(pipes: tuple[BinaryIO, BinaryIO], hello: Hello, answer: Answer) -> None:
    requests, replies = pipes
    decode, encode = msgspec.json.Decoder(_Incoming).decode, msgspec.json.Encoder().encode_into
    buffer = bytearray()

    def say(message: object) -> None:
        encode(message, buffer)
        buffer.append(10)
        replies.write(buffer)
        replies.flush()

    say(hello)
    for line in requests:
        try:
            fields = msgspec.structs.asdict(decode(line))
        except msgspec.DecodeError as error:
            raise SystemExit(f"not a request: {error}") from None
        packed = [name for name, value in fields.items() if type(value) is _Encoded]
        fields |= {name: fields[name].array() for name in packed}
        number, calling, layout = map(fields.pop, ("id", "calling", "layout"))
        how = (calling, layout) if hello.signature else ()
        say({"id": number} | reply(answer, Request(**fields), *how, packed=bool(packed)))
    gc.freeze()  # else exiting walks through every object of a framework


def reply(answer: Answer, request: Request, *how: Any, packed: bool) -> dict[str, Any]:
    """The fields of a reply, less its id."""
    try:
        given = answer(request, *how)
    except LogitError as error:
        return {"error": error.code, "message": str(error)}
    except Refusal as refusal:
        return {"error": refusal.args[0], "message": refusal.args[1]}
    result, changed = given if isinstance(given, Noted) else (given, "")
    result, note = np.asarray(result), {"message": changed} if changed else {}
    if request.gives == "draw" and result.dtype.kind in "iu":
        return {"result": result.ravel().tolist()} | note
    flat = np.ascontiguousarray(result, "<f8").ravel()
    if request.gives_one_number and flat.size == 1:
        return {"result": plain(flat.item())} | note
    octets: Any = flat.view(np.uint8).data  # not copied
    return {"result": Base64(octets) if packed else plain(flat)} | note
