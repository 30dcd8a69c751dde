"""The harness's side of spec/wire.md: write requests, read the hello and the replies."""

import math
import re

import msgspec
import numpy as np

from logitcheck.model.arrays import is_short, plain
from logitcheck.model.cases import Parcel
from logitcheck.model.messages import Base64, Breakdown, Calling, Hello, Reply
from logitcheck.model.operations import FEATURES, OPS, ORDER_RULE, is_order
from logitcheck.model.precision import DTYPE_NAMES

from .pipes import Broken, excerpt

_BASE64_FROM = 32  # shorter rows stay readable, and test every port's handling of JSON numbers
_encode_lines = msgspec.json.Encoder().encode_lines
_decode_reply = msgspec.json.Decoder(Reply).decode


def read_hello(line: bytes) -> Hello:
    try:
        hello = msgspec.json.decode(line, type=Hello)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Broken("malformed", f"its first line is {excerpt(line)}: {error}") from None
    if hello.protocol != 1:
        raise Broken("malformed", f"it speaks protocol {hello.protocol}, and the harness 1")
    if hello.order is not None and not is_order(hello.order):
        raise Broken("malformed", f"its order must hold {ORDER_RULE}")
    wrong = []
    for key, known in (("ops", OPS), ("dtypes", DTYPE_NAMES), ("features", FEATURES)):
        if unknown := [repr(name[:40]) for name in getattr(hello, key) if name not in known]:
            wrong.append(f"its {key} hold {', '.join(unknown[:9])}; they may be {', '.join(known)}")
    if wrong:
        raise Broken("malformed", ". And ".join(wrong))
    return hello


def request_lines(batch: Parcel, first_id: int, hello: Hello, calling: Calling | None) -> bytes:
    """One line for each case."""
    first, count = batch.request_at(0), len(batch.ids)
    arrays = first.arrays
    shared = first.fields(arrays=False) | {"temperature": first["temperature"]}
    if hello.order and first.operation.filters:
        shared["order"] = hello.order
    shared = plain(shared) | ({"calling": calling, "layout": batch.layout} if calling else {})
    messages = [{"id": each, **shared} for each in range(first_id, first_id + count)]
    for name, per in arrays.items():
        stored = first.logits if name == "logits" else first[name]
        if is_short(stored) and count == 1 and "short" in hello.features:
            messages[0][name] = plain(stored)
            continue
        array = batch.request.array(name)
        lines = np.tile(array, (count, 1)) if per == "class" else array.reshape(count, -1)
        if per == "row":
            column = plain(lines if first.shape else lines[:, 0])
        elif "base64" in hello.features and lines.shape[1] >= _BASE64_FROM:
            column = [Base64(line.data) for line in np.ascontiguousarray(lines, "<f8")]
        else:
            column = plain(lines)
        for message, value in zip(messages, column, strict=True):
            message[name] = value
    return _encode_lines(messages)


def reply_limit(batch: Parcel) -> int:
    request = batch.request
    return (1 << 20) + 128 * max(request.size, math.prod(request.result_shape)) // len(batch.ids)


def read_reply(line: bytes, expected_id: int) -> Reply | Breakdown:
    """Raises Broken if the line shows that the port and the harness are out of step."""
    try:
        reply = _decode_reply(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        detail = f"the reply {excerpt(line)} is malformed: {error}"
        # A null or a bare NaN spoils this reply only.
        is_object = line.startswith(b"{") and line.rstrip().endswith(b"}")
        if is_object and re.search(rb'"id"\s*:\s*%d\s*[,}]' % expected_id, line):
            if re.search(rb"[\[,:]\s*(null|-?(nan|inf))", line, re.IGNORECASE):
                detail += " (a non-finite number is not written as a string)"
            return Breakdown("malformed", detail)
        raise Broken("malformed", detail) from None
    if reply.id != expected_id:
        raise Broken("malformed", f"the reply has id {reply.id}, not {expected_id}")
    return reply
