"""The port's side of spec/wire.md, for ports written in Python."""

import faulthandler
import os
from collections.abc import Callable
from typing import Any, BinaryIO

import msgspec
import numpy as np

from logitcheck.model.arrays import plain
from logitcheck.model.messages import Base64, Hello, Number
from logitcheck.model.operations import SETTINGS
from logitcheck.model.requests import Request
from logitcheck.model.runs import DtypeName, Op
from logitcheck.reference import LogitError

_Floats = list[Number] | Base64
_FIELDS: list[Any] = [("op", Op), ("dtype", DtypeName), ("logits", _Floats), ("id", int, 0)]
_FIELDS += [(name, _Floats if s.per == "candidate" else Any, None) for name, s in SETTINGS.items()]
_Incoming: Any = msgspec.defstruct("Incoming", [*_FIELDS, ("shape", Any, None)])


class Refusal(Exception):
    """Answer with this error code and message."""


Answer = Callable[[Request], Any]  # it gives anything that NumPy can read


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
        say({"id": fields.pop("id")} | _reply(fields, answer))


def _reply(fields: dict[str, Any], answer: Answer) -> dict[str, Any]:
    packed = [name for name, value in fields.items() if type(value) is Base64]
    fields |= {name: np.frombuffer(fields[name].base64, "<f8") for name in packed}
    request = Request(**fields)
    try:
        result = np.asarray(answer(request))
    except LogitError as error:
        return {"error": error.code, "message": str(error)}
    except Refusal as refusal:
        return {"error": refusal.args[0], "message": refusal.args[1]}
    if request.operation.result == "draw" and result.dtype.kind in "iu":
        return {"result": result.ravel().tolist()}
    flat = np.ascontiguousarray(result, "<f8").ravel()
    if request.gives_one_number and flat.size == 1:
        return {"result": plain(flat.item())}
    return {"result": {"base64": flat.data} if packed else plain(flat)}
