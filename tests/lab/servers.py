"""Responses as each server writes them, from rows of logits."""

import json

import numpy as np

from logitcheck import log_softmax


def entries(rows, settings, *, stage="raw", top=20, history=(), tokens=None):
    """Unless `tokens` says otherwise, the output takes the first candidate at each position."""
    found = []
    for place, row in enumerate(rows):
        adjusted = settings.adjusted(row, list(history))
        logs = log_softmax(row)
        if stage == "tempered":
            logs = log_softmax(adjusted, temperature=settings.temperature, masked=True)
        if stage == "sampled":
            logs = np.errstate(divide="ignore")(np.log)(settings.distribution(adjusted).p)

        def entry(index, logs=logs):
            text = f" t{index}"
            value = (
                {"prob": float(np.exp(logs[index]))}
                if stage == "sampled"
                else {"logprob": max(float(np.float32(logs[index])), -9999)}
            )
            return {"token": text, "bytes": list(text.encode()), "id": int(index)} | value

        best = [each for each in np.argsort(-logs)[:top] if logs[each] > -np.inf]
        listed = {"top_probs" if stage == "sampled" else "top_logprobs": list(map(entry, best))}
        found.append(entry(tokens[place] if tokens else 0) | listed)
    return found


def without_ids(found):
    return [
        {k: without_ids(v) if k == "top_logprobs" else v for k, v in each.items() if k != "id"}
        for each in found
    ]


def chat(found, **choice):
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "logprobs": {"content": without_ids(found)}} | choice],
    }


def completions(found):
    tops = [
        {each["token"]: each["logprob"] for each in (*entry["top_logprobs"], entry)}
        for entry in found
    ]
    columns = {
        "tokens": [e["token"] for e in found],
        "token_logprobs": [e["logprob"] for e in found],
    }
    return {"choices": [{"logprobs": columns | {"top_logprobs": tops}}]}


def events(found):
    return "".join(f"data: {json.dumps(chat([each]))}\n\n" for each in found) + "data: [DONE]\n"


def ollama(found):
    return {"model": "m", "done": True, "logprobs": without_ids(found)}


def ollama_stream(found):
    return "".join(json.dumps(ollama([each])) + "\n" for each in found)


def llama_server(found, settings):
    """It reports its settings as float32."""
    own = {"temperature": settings.temperature, "top_p": settings.top_p, "min_p": settings.min_p}
    own |= {
        "repeat_penalty": settings.repetition_penalty,
        "presence_penalty": settings.presence_penalty,
    }
    own = {name: float(np.float32(value)) for name, value in own.items()} | {
        "top_k": settings.top_k
    }
    own |= {
        "logit_bias": [{"token": t, "bias": b} for t, b in settings.logit_bias],
        "dry_multiplier": 0.0,
    }
    return {
        "completion_probabilities": found,
        "generation_settings": own | {"samplers": ["penalties", *settings.order]},
    }
