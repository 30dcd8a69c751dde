"""A server's response: at each position, its token and the most probable candidates."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.inputs.tables import read_json

from .captures import Capture, capture_of
from .engines import Configured, Request, configured, flattened

# What the numbers are: the model's own; after the penalties and T; or after the whole sampler.
Stage = Literal["raw", "tempered", "sampled"]
Token = tuple[bytes, int]  # its bytes, and how many earlier candidates have the same
_TOO_SMALL = -9000  # OpenAI writes -9999


class _Entry(msgspec.Struct):
    token: str
    id: int | None = None
    bytes: list[int] | None = None
    logprob: float | None = None
    prob: float | None = None
    top_logprobs: "list[_Entry] | None" = None
    top_probs: "list[_Entry] | None" = None


class _Keyed(_Entry):
    """Its candidates came as an object, which holds only one for each text."""


class _Columns(msgspec.Struct):
    """OpenAI's completions API."""

    tokens: list[str]
    token_logprobs: list[float | None]
    top_logprobs: list[dict[str, float | None] | None] | None = None


@dataclass(frozen=True)
class Position:
    chosen: Token | None  # None in a capture
    logs: dict[Token, float]  # of those listed; the chosen one need not be among the top
    ids: dict[Token, int]
    lead: bytes = b""  # of tokens just before it that have no entry
    ceiling: float = -math.inf  # an unlisted candidate may be up to here, though above listed ones

    @property
    def text(self) -> str:
        return text_of((self.lead + self.chosen[0], 0)) if self.chosen else ""

    @property
    def is_vague(self) -> bool:
        """Whether another token could pass for the chosen one."""
        return self.chosen is not None and self.chosen not in self.ids and _is_vague(self.chosen)


@dataclass(frozen=True)
class Response:
    path: Path
    positions: list[Position]
    stage: Stage
    config: Configured
    files: list[Path]
    cached: int | None = None  # how many tokens of the prompt came from a cache


def text_of(token: Token) -> str:
    return token[0].decode(errors="backslashreplace")


def read_side(
    path: Path, request: Request, key: str | None, columns: str | None
) -> Capture | Response:
    chunks = [] if path.suffix.lower() in (".npy", ".npz", ".safetensors") else _chunks(path)
    if len(chunks) == 1 and "logits" in chunks[0]:
        return capture_of(path, chunks[0], request, key, columns)
    if not chunks and path.stat().st_size == 0:
        raise CannotCheck(f"{path} is empty")
    whole = {name: value for chunk in chunks for name, value in chunk.items() if value is not None}
    if "error" in whole:
        raise CannotCheck(f"{path} is an error from the server: {json.dumps(whole['error'])[:200]}")
    if not whole.keys() & {"choices", "completion_probabilities", "logprobs", "done", "stop_type"}:
        raise CannotCheck(
            f'{path} is no capture, such as {{"logits": [1, 2]}}, and no response of the OpenAI '
            "chat or completions API, llama-server or Ollama"
        )
    try:
        entries = [entry for chunk in chunks for entry in _entries(chunk)]
        positions = list(map(_position, entries))
    except (msgspec.ValidationError, ValueError, TypeError, AttributeError) as error:
        raise CannotCheck(f"{path}: its log-probabilities cannot be read: {error}") from None
    if not any(entry.top_logprobs or entry.top_probs for entry in entries):
        raise CannotCheck(
            f'{path} has no top log-probabilities. Ask for them with "logprobs": true and '
            '"top_logprobs": 20; of a completions API with "logprobs": 20; of llama-server\'s own '
            'with "n_probs": 20.'
        )
    own = flattened(path, {"generation_settings": whole.get("generation_settings")})
    own |= {
        name: whole[name] for name in ("model", "prompt", "system_fingerprint") if name in whole
    }
    config = configured(path, own, request, _engine(whole))
    stage: Stage = "tempered" if config.engine == "sglang" else "raw"
    is_sampled = any(entry.top_probs is not None for entry in entries)
    stage = "sampled" if is_sampled else stage
    return Response(path, positions, stage, config, [path], _cached(whole))


def _cached(whole: dict[str, Any]) -> int | None:
    match whole:
        case {"timings": {"cache_n": int(count)}}:
            return count
        case {"usage": {"prompt_tokens_details": {"cached_tokens": int(count)}}}:
            return count
    return None


def _chunks(path: Path) -> list[dict[str, Any]]:
    """One object, or those of a stream: a line for each, perhaps as server-sent events."""
    try:
        content = read_json(path)
    except CannotCheck as whole:
        lines = (
            re.sub(r"^data:|^(event)?:.*", "", line).strip() for line in read_text(path).split("\n")
        )
        try:
            content = [json.loads(line) for line in lines if line not in ("", "[DONE]")]
        except (ValueError, RecursionError):
            raise whole from None
    chunks = content if isinstance(content, list) else [content]
    return chunks if all(isinstance(each, dict) for each in chunks) else []


def _first_choice(chunk: dict[str, Any]) -> dict[str, Any]:
    choices = chunk.get("choices")
    own = (each for each in choices if isinstance(each, dict)) if isinstance(choices, list) else ()
    return next((each for each in own if each.get("index") in (None, 0, "0")), {})


def _entries(chunk: dict[str, Any]) -> list[_Entry]:
    found = _first_choice(chunk).get("logprobs") or chunk.get("completion_probabilities")
    found = found or chunk.get("logprobs") or []
    if isinstance(found, dict) and "tokens" in found:
        columns = msgspec.convert(found, _Columns, strict=False)
        tops = columns.top_logprobs or [None] * len(columns.tokens)
        return [
            _Keyed(
                token,
                logprob=log,
                top_logprobs=[_Entry(t, logprob=each) for t, each in (top or {}).items()],
            )
            for token, log, top in zip(columns.tokens, columns.token_logprobs, tops, strict=True)
        ]
    return msgspec.convert(
        found.get("content") or [] if isinstance(found, dict) else found, list[_Entry], strict=False
    )


def _position(entry: _Entry) -> Position:
    logs, ids = {}, {}
    seen: Counter[bytes] = Counter()
    text, listed = _bytes(entry), None
    for each in entry.top_logprobs or entry.top_probs or []:
        token = (_bytes(each), seen[_bytes(each)])
        seen[token[0]] += 1
        logs[token] = _log(each)
        if each.id is not None:
            ids[token], listed = each.id, token if each.id == entry.id else listed
    chosen, lead = listed or (text, 0), b""
    # llama-server gives a character that spans tokens one entry, with the last token's candidates.
    sample = listed or next(iter(ids), chosen)
    if _continues(sample[0]) and _continues(text[-1:]) and not _continues(text):
        chosen = listed or (text[-1:], seen[text[-1:]])
        lead = text.removesuffix(chosen[0])
    ceiling = _ceiling(logs) if isinstance(entry, _Keyed) else -math.inf
    if logs:
        logs.setdefault(chosen, _log(entry))
    if isinstance(entry, _Keyed):
        logs = {token: log for token, log in logs.items() if not _is_vague(token)}
    if math.fsum(map(math.exp, logs.values())) > 1.02:
        raise ValueError(f"those beside {entry.token!r} add up to more than 1")
    return Position(chosen, logs, ids, lead, ceiling)


def _continues(text: bytes) -> bool:
    """Whether it starts inside a UTF-8 character."""
    return b"\x80" <= text < b"\xc0"


def _is_vague(token: Token) -> bool:
    """Servers write any part of a character as U+FFFD, or as nothing."""
    return not token[0] or "\ufffd".encode() in token[0]


def _ceiling(logs: dict[Token, float]) -> float:
    """How large the candidates that share a vague key can be. It holds the value of only one."""
    if not any(map(_is_vague, logs)):
        return -math.inf
    clear = [log for token, log in logs.items() if not _is_vague(token)]
    most = math.log(max(1 - math.fsum(map(math.exp, clear)), 1e-300))
    # A key stays where it was first written, so in a ranked object it follows all that are larger.
    place = list(map(_is_vague, logs)).index(True)
    return min(most, clear[place - 1]) if place and clear == sorted(clear, reverse=True) else most


def _bytes(entry: _Entry) -> bytes:
    return bytes(entry.bytes) if entry.bytes else entry.token.encode(errors="replace")


def _log(entry: _Entry) -> float:
    log = math.log(entry.prob) if entry.prob else entry.logprob
    if log is not None and not log < 0.01:
        raise ValueError(f"{entry.token!r} has the log-probability {log}")
    return log if log is not None and log > _TOO_SMALL else -math.inf


def _engine(whole: dict[str, Any]) -> str:
    """By the keys that each adds to its responses."""
    choice = _first_choice(whole)
    if whole.keys() & {"generation_settings", "timings", "completion_probabilities"}:
        return "llama.cpp"
    if "choices" not in whole:
        return "ollama"
    if whole.get("system_fingerprint") == "fp_ollama":
        return "ollama-v1"
    return "sglang" if "matched_stop" in choice else "vllm" if "stop_reason" in choice else "openai"


def as_response(side: Capture | Response, other: Capture | Response) -> Response:
    """A capture, with its rows taken as the other side's positions."""
    if isinstance(side, Response):
        return side
    assert isinstance(other, Response)
    known = {index: token for each in other.positions for token, index in each.ids.items()}
    if not (known or side.tokens):
        raise CannotCheck(f"{side.path} needs tokens, since {other.path} gives no ids")
    labels = side.tokens or range(side.logits.shape[-1])
    seen: Counter[bytes] = Counter(token[0] for token in known.values())
    tokens = []
    for index, label in enumerate(labels):
        text = str(label).encode(errors="replace")
        tokens.append(known.get(index) or (text, seen[text]))
        seen[text] += 1
    logs = (row - np.logaddexp.reduce(row) for row in side.rows()[: len(other.positions)])
    positions = [Position(None, dict(zip(tokens, each.tolist(), strict=True)), {}) for each in logs]
    return Response(side.path, positions, "raw", side.config, side.files)
