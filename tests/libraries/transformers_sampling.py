"""transformers' own logits processors, chained as `generate` chains them."""

import torch
from transformers import (
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    SequenceBiasLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)


def filter(
    scores: torch.Tensor, input_ids: torch.Tensor,
    temperature, top_k, top_p, min_p, logit_bias, repetition_penalty,
):  # fmt: skip
    steps = [
        logit_bias and SequenceBiasLogitsProcessor({(i,): b for i, b in logit_bias.items()}),
        repetition_penalty != 1 and RepetitionPenaltyLogitsProcessor(repetition_penalty),
        temperature != 1 and TemperatureLogitsWarper(temperature),
        top_k != 0 and TopKLogitsWarper(top_k),
        top_p < 1 and TopPLogitsWarper(top_p),
        min_p != 0 and MinPLogitsWarper(min_p),
    ]
    # generate() casts the model's logits to float32; float64 is left as it is.
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    # With no token so far, the bias is not applied. generate() always has one.
    prompt = torch.zeros(len(scores), 1, dtype=torch.long)
    for step in steps:
        ids = prompt if step is steps[0] else input_ids
        scores = step(ids, scores) if step else scores
    return scores


def sample(
    scores: torch.Tensor, input_ids: torch.Tensor,
    temperature, top_k, top_p, min_p, logit_bias, repetition_penalty, draws, generator,
):  # fmt: skip
    cuts = (temperature, top_k, top_p, min_p) if temperature else (1, 0, 1, 0)
    scores = filter(scores, input_ids, *cuts, logit_bias, repetition_penalty)
    if not temperature:  # do_sample=False
        return scores.argmax(dim=-1, keepdim=True).expand(-1, draws)
    return torch.multinomial(scores.softmax(dim=-1), draws, replacement=True, generator=generator)
