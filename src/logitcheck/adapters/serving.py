"""The port's side of spec/wire.md, for ports written in Python."""

import faulthandler
import os
from collections.abc import Callable
from typing import Any, BinaryIO

import msgspec
import numpy as np

from logitcheck.dtypes import Floats
from logitcheck.model import Base64, Hello, Number, Request
from logitcheck.reference import LogitError
from logitcheck.values import plain


class Incoming(Request, frozen=True):
    logits: list[Number] | Base64
    id: int = 0


class Refusal(Exception):
    """Answer with this error code and message."""


# Takes the request and its logits, in their shape, and gives anything that NumPy can read.
Answer = Callable[[Request, Floats], Any]


def claim_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Take stdin and stdout for the wire, so that whatever else prints goes to stderr."""
    requests, replies = open(os.dup(0), "rb", 1 << 20), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    return requests, replies


def serve(pipes: tuple[BinaryIO, BinaryIO], hello: Hello, answer: Answer) -> None:
    requests, replies = pipes
    decode, encode = msgspec.json.Decoder(Incoming).decode, msgspec.json.Encoder().encode_into
    buffer = bytearray()

    def say(message: object) -> None:
        encode(message, buffer)
        buffer.append(10)
        replies.write(buffer)
        replies.flush()

    say(hello)
    for line in requests:
        try:
            request = decode(line)
        except msgspec.DecodeError as error:
            raise SystemExit(f"not a request: {error}") from None
        say({"id": request.id} | _reply(request, answer))


def _reply(request: Incoming, answer: Answer) -> dict[str, Any]:
    packed = request.logits.base64 if isinstance(request.logits, Base64) else None
    logits = np.array(request.logits, float) if packed is None else np.frombuffer(packed, "<f8")
    try:
        decoded = msgspec.structs.replace(request, logits=logits)
        result = np.asarray(answer(decoded, logits.reshape(request.shape or -1)))
    except LogitError as error:
        return {"error": error.code, "message": str(error)}
    except Refusal as refusal:
        return {"error": refusal.args[0], "message": refusal.args[1]}
    if request.op == "sample" and result.dtype.kind in "iu":
        return {"result": result.ravel().tolist()}
    flat = np.ascontiguousarray(result, "<f8").ravel()
    if request.is_scalar and flat.size == 1:
        return {"result": plain(flat.item())}
    return {"result": plain(flat) if packed is None else {"base64": flat.data}}
