"""Sampling settings as engines read them, and the distribution that they give."""

from dataclasses import dataclass

import numpy as np

from logitcheck import reference
from logitcheck.dtypes import Floats, Indexes
from logitcheck.names import ENGINE_ORDERS, STEPS


@dataclass(frozen=True)
class Settings:
    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    order: tuple[str, ...] = STEPS
    keeps_ties: bool = False  # at the k-th candidate

    @property
    def filters(self) -> bool:
        return (self.top_k, self.top_p, self.min_p) != (0, 1, 0)

    def survivors(self, logits: Floats) -> Indexes:
        if self.temperature == 0:
            return np.array([logits.argmax()])
        if not self.filters:
            return np.flatnonzero(logits > -np.inf)
        top_k = self.top_k
        if self.keeps_ties and 0 < top_k < len(logits):
            top_k = int(np.count_nonzero(logits >= np.partition(logits, -top_k)[-top_k]))
        return reference.survivors(
            logits,
            temperature=self.temperature,
            top_k=top_k,
            top_p=self.top_p,
            min_p=self.min_p,
            order=self.order,
            masked=True,
        )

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
