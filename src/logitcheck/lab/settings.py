"""Sampling settings as engines read them, and the distribution that they give."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.operations import ENGINE_ORDERS, SETTINGS, STEPS


@dataclass(frozen=True)
class Settings:
    temperature: float = SETTINGS["temperature"].off  # 0 is greedy
    top_k: int = SETTINGS["top_k"].off
    top_p: float = SETTINGS["top_p"].off
    min_p: float = SETTINGS["min_p"].off
    order: tuple[str, ...] = STEPS
    keeps_ties: bool = False  # at the k-th candidate

    @property
    def filters(self) -> bool:
        return any(getattr(self, step) != SETTINGS[step].off for step in STEPS[1:])

    def survivors(self, logits: Floats) -> Indexes:
        if self.temperature == 0:
            return np.array([logits.argmax()])
        if not self.filters:
            return np.flatnonzero(logits > -np.inf)
        top_k = self.top_k
        if self.keeps_ties and 0 < top_k < len(logits):
            top_k = int(np.count_nonzero(logits >= np.partition(logits, -top_k)[-top_k]))
        settings: Any = {name: getattr(self, name) for name in (*STEPS, "order")}
        return reference.survivors(logits, masked=True, **settings | {"top_k": top_k})

    def distribution(self, logits: Floats) -> "Distribution":
        kept = self.survivors(logits)
        p, temperature = np.zeros(len(logits)), self.temperature or 1.0
        p[kept] = reference.softmax(logits[kept], temperature=temperature)
        return Distribution(
            p, len(kept), float(reference.entropy(logits[kept], temperature=temperature))
        )


@dataclass(frozen=True)
class Distribution:
    p: Floats
    kept: int
    entropy: float


ENGINES = {
    "transformers": Settings(1.0, 50, 1.0, 0.0, ENGINE_ORDERS["transformers"], keeps_ties=True),
    "vllm": Settings(1.0, 0, 1.0, 0.0, ENGINE_ORDERS["vllm"], keeps_ties=True),
    "llama.cpp": Settings(0.8, 40, 0.95, 0.05, ENGINE_ORDERS["llama.cpp"]),
    "ollama": Settings(0.8, 40, 0.9, 0.0, ENGINE_ORDERS["ollama"]),
}
