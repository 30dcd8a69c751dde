"""transformers' own logits processors, chained as `generate` chains them."""

import torch
from transformers import (
    MinPLogitsWarper,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)


def filter(logits: torch.Tensor, temperature, top_k, top_p, min_p):
    steps = [
        temperature != 1 and TemperatureLogitsWarper(temperature),
        top_k != 0 and TopKLogitsWarper(top_k),
        top_p < 1 and TopPLogitsWarper(top_p),
        min_p != 0 and MinPLogitsWarper(min_p),
    ]
    # generate() casts the model's logits to float32; float64 is left as it is.
    scores = logits[None].to(torch.promote_types(logits.dtype, torch.float32))
    for step in steps:
        scores = step(None, scores) if step else scores
    return torch.softmax(scores, dim=-1)[0]


def sample(logits: torch.Tensor, temperature, top_k, top_p, min_p, draws, generator):
    p = filter(logits, temperature, top_k, top_p, min_p)
    return torch.multinomial(p, draws, replacement=True, generator=generator)
