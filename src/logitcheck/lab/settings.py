"""A sampler's settings, and the distribution that they give."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.operations import ADJUSTMENTS, PENALTIES, SETTINGS, STEPS
from logitcheck.reference.adjustments import adjusted


@dataclass(frozen=True)
class Settings:
    temperature: float = SETTINGS["temperature"].off  # 0 is greedy
    top_k: int = SETTINGS["top_k"].off
    top_p: float = SETTINGS["top_p"].off
    min_p: float = SETTINGS["min_p"].off
    order: tuple[str, ...] = STEPS
    keeps_ties: bool = False  # at the k-th candidate
    logit_bias: tuple[tuple[int | str, float], ...] = ()  # a token may be given by its text
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    penalty_window: int | None = None  # how many of the last tokens count; None is all

    def is_on(self, name: str) -> bool:
        return bool(getattr(self, name) != getattr(Settings, name))

    @property
    def filters(self) -> bool:
        return any(map(self.is_on, STEPS[1:]))

    def adjusted(self, logits: Floats, history: list[int]) -> Floats:
        if not any(map(self.is_on, ADJUSTMENTS)):
            return logits
        bias = {
            i: value for i, value in self.logit_bias if isinstance(i, int) and 0 <= i < len(logits)
        }
        own = {name: getattr(self, name) for name in (*PENALTIES, "penalty_window")}
        return adjusted(logits, self.order, logit_bias=bias, history=history, **own)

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
