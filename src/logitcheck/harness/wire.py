"""The harness's side of spec/wire.md: write requests, read the hello and the replies."""

import re

import msgspec
import numpy as np

from logitcheck.model import Base64, Batch, Breakdown, Hello, Reply
from logitcheck.names import FILTER_OPS, STEPS
from logitcheck.values import expand, plain

from .pipes import Broken, excerpt

_BASE64_FROM = 32  # shorter rows stay readable, and test every port's handling of JSON numbers
_encode = msgspec.json.Encoder().encode
_decode_reply = msgspec.json.Decoder(Reply).decode


def read_hello(line: bytes) -> Hello:
    try:
        hello = msgspec.json.decode(line, type=Hello)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Broken("malformed", f"its first line is {excerpt(line)}: {error}") from None
    if hello.protocol != 1:
        raise Broken("malformed", f"it speaks protocol {hello.protocol}, and the harness 1")
    if hello.order is not None and sorted(hello.order) != sorted(STEPS):
        raise Broken("malformed", f"its order must hold each of {', '.join(STEPS)} once")
    return hello


def request_lines(batch: Batch, first_id: int, hello: Hello) -> list[bytes]:
    """Parts that join into one line for each case."""
    request = batch.case.request
    settings = request.settings()
    if hello.order and request.op in FILTER_OPS:
        settings["order"] = hello.order
    if batch.targets is None:
        middles = [_encode(settings)[1:-1]] * len(batch)
    else:
        shared = _encode(settings)[1:-1]
        middles = [b'%s,"target":%d' % (shared, target) for target in batch.targets.tolist()]

    rows = expand(request.logits)[None] if batch.rows is None else batch.rows
    if "base64" in hello.features and rows.shape[1] >= _BASE64_FROM:
        logits = [_encode(Base64(row.data)) for row in np.ascontiguousarray(rows, "<f8")]
    else:
        logits = list(map(_encode, plain(rows)))
    if len(batch) == 1:  # spares a long row a copy
        return [b'{"id":%d,%s,"logits":' % (first_id, middles[0]), logits[0], b"}\n"]
    parts = zip(range(first_id, first_id + len(batch)), middles, logits, strict=True)
    return [b"".join([b'{"id":%d,%s,"logits":%s}\n' % each for each in parts])]


def reply_limit(batch: Batch) -> int:
    request = batch.case.request
    return (1 << 20) + 128 * max(request.size, request.draws or 0)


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
