"""What `diagnose` finds, from captures or from responses."""

from dataclasses import dataclass, field
from typing import Any

NOISE = 0.001
MOVERS = 5
# In nats, how far one logit moves against another.
ROUNDING = 0.05  # llama-server's prompt cache alone moves them by 0.01 to 0.02
BFLOAT16_ROUNDING = 0.251  # two steps of a logit from 16 to 32


@dataclass(frozen=True)
class Shape:
    """Of the final distribution, averaged over the rows."""

    entropy: float
    perplexity: float
    kept: float


@dataclass(frozen=True)
class Move:
    row: int
    index: int | None
    token: str | int | None
    before: float
    after: float


@dataclass(frozen=True)
class Effect:
    """Total variation, averaged over the rows, lies from `distance` to `at_most`."""

    distance: float
    at_most: float
    worst_row: float  # the largest that counts in any one row
    before: Shape | None = None  # if the whole distribution is known
    after: Shape | None = None
    moved_most: list[Move] = field(default_factory=list)

    @property
    def is_noise(self) -> bool:
        return self.worst_row < NOISE


UNKNOWN = Effect(0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Change:
    cause: str
    before: Any
    after: Any
    effect: Effect
    needs_the_others: bool = False  # it shows only once the other changes are made


def change_of(cause: str, values: tuple[Any, Any], alone: Effect, last: Effect) -> Change:
    """It is made to BEFORE, and is also undone from AFTER: a wider top_k moves nothing while the
    old top_p still binds."""
    is_hidden = alone.is_noise and not last.is_noise
    return Change(cause, *values, last if is_hidden else alone, is_hidden)


@dataclass(frozen=True)
class Parting:
    """Where two outputs first differ. A margin is by how much a side's log-probability for its
    own token is above that for the other's, if it lists both."""

    position: int
    before: str
    after: str
    before_margin: float | None
    after_margin: float | None
    ruled_out: tuple[str, ...] = ()  # the sides whose own settings remove their token


@dataclass(frozen=True)
class Diagnosis:
    compared: str  # a sentence
    overall: Effect
    changes: list[Change]
    unmodelled: dict[str, tuple[str, str]]  # each side's value, as JSON
    assumed: list[str]
    notes: list[str]
    draws_differ: float | None  # the chance that two draws from one row of AFTER differ
    parting: Parting | None = None
    drift: float = 0.0  # in nats, the most that the logits moved, if rounding could have done it
    cached: tuple[int | None, int | None] = (None, None)  # each prompt's tokens from a cache

    def __post_init__(self) -> None:
        self.changes.sort(key=lambda each: (each.effect.is_noise, -each.effect.distance))

    @property
    def causes(self) -> list[Change]:
        return [change for change in self.changes if not change.effect.is_noise]

    @property
    def unexplained(self) -> list[str]:
        return [name for name, (old, new) in self.unmodelled.items() if old != new]
