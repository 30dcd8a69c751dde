"""PyTorch's KL divergence takes log-probabilities, and with no reduction gives each term."""

import torch


def kl_div(logits: torch.Tensor, probabilities, reduction="none"):
    rows = logits.log_softmax(-1).reshape(-1, logits.shape[-1])
    named = "batchmean" if reduction == "mean" else reduction
    loss = torch.nn.functional.kl_div(rows, probabilities.reshape(rows.shape), reduction=named)
    return loss.sum(-1).reshape(logits.shape[:-1]) if reduction == "none" else loss
