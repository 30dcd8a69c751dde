"""`logitcheck diagnose`: change one thing at a time, and measure how far each moves the output."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats
from logitcheck.model.operations import STEPS

from .captures import Capture
from .scaling import Fit, fit
from .settings import Distribution

NOISE = 0.001
_SETTINGS = (*STEPS, "order")
_MOVERS = 5

Applied = frozenset[str]  # the changes that have been made to BEFORE


@dataclass(frozen=True)
class Shape:
    """Of the final distribution, averaged over the rows."""

    entropy: float
    perplexity: float
    kept: float


@dataclass(frozen=True)
class Move:
    row: int
    index: int
    token: str | int | None
    before: float
    after: float


@dataclass(frozen=True)
class Effect:
    distance: float  # total variation, averaged over the rows
    worst_row: float
    before: Shape
    after: Shape
    moved_most: list[Move]

    @property
    def is_noise(self) -> bool:
        return self.worst_row < NOISE


@dataclass(frozen=True)
class Change:
    cause: str
    before: Any
    after: Any
    effect: Effect
    needs_the_others: bool  # it shows only once the other changes are made


@dataclass(frozen=True)
class Diagnosis:
    rows: int
    candidates: int
    overall: Effect
    changes: list[Change]  # the largest first
    unmodelled: dict[str, tuple[str, str]]  # each capture's value, as JSON
    draws_differ: float  # the chance that two draws from one row of AFTER differ

    @property
    def causes(self) -> list[Change]:
        return [change for change in self.changes if not change.effect.is_noise]

    @property
    def unexplained(self) -> list[str]:
        return [name for name, (old, new) in self.unmodelled.items() if old != new]


def diagnose(before: Capture, after: Capture) -> Diagnosis:
    _require_comparable(before, after)
    old_rows, new_rows = before.rows(), after.rows()
    scaling = fit(old_rows, new_rows)
    changed = _changed(before, after, scaling)
    nothing: Applied = frozenset()
    everything = frozenset(changed)
    # Each change is made to BEFORE, and is also undone from AFTER: a wider top_k moves nothing
    # while the old top_p still binds.
    steps = {(nothing, everything)}
    for cause in changed:
        steps |= {(nothing, frozenset([cause])), (everything - {cause}, everything)}

    meters: dict[tuple[Applied, Applied], _Meter] = defaultdict(_Meter)
    collisions = []
    for number, (old, new) in enumerate(zip(old_rows, new_rows, strict=True)):
        final = cache(partial(_distribution, before, after, scaling, old, new))
        for step in steps:
            meters[step].add(number, final(step[0]), final(step[1]), before.tokens or after.tokens)
        collisions.append(float(np.square(final(everything).p).sum()))

    changes = []
    for cause, (was, now) in changed.items():
        alone = meters[nothing, frozenset([cause])].effect()
        last = meters[everything - {cause}, everything].effect()
        hidden = alone.is_noise and not last.is_noise
        changes.append(Change(cause, was, now, last if hidden else alone, hidden))
    changes.sort(key=lambda change: (change.effect.is_noise, -change.effect.distance))
    return Diagnosis(
        len(old_rows),
        len(old_rows[0]),
        meters[nothing, everything].effect(),
        changes,
        _unmodelled(before, after),
        max(1 - float(np.mean(collisions)), 0.0),
    )


def _require_comparable(before: Capture, after: Capture) -> None:
    old, new = before.logits, after.logits
    if old.shape[-1] != new.shape[-1]:
        raise CannotCheck(
            f"{before.path} has {old.shape[-1]:,} logits in a row and {after.path} has "
            f"{new.shape[-1]:,}: the vocabulary changed, so the candidates do not correspond"
        )
    if old.row_count != new.row_count:
        raise CannotCheck(
            f"{before.path} has {old.row_count:,} rows and {after.path} has {new.row_count:,}. "
            "Capture the same positions of the same prompt; if you did, the tokenization changed."
        )
    if before.tokens and after.tokens and before.tokens != after.tokens:
        at = next(i for i, token in enumerate(before.tokens) if token != after.tokens[i])
        raise CannotCheck(
            f"token {at} is {before.tokens[at]!a} in {before.path} and {after.tokens[at]!a} in "
            f"{after.path}. Each row must list the same tokens in the same order; "
            "if you captured whole rows, the vocabulary changed."
        )


def _changed(before: Capture, after: Capture, scaling: Fit) -> dict[str, tuple[Any, Any]]:
    old, new = before.settings, after.settings
    changed = {name: (getattr(old, name), getattr(new, name)) for name in _SETTINGS}
    changed["logit_scale"] = 1.0, scaling.scale
    changed = {name: pair for name, pair in changed.items() if pair[0] != pair[1]}
    if old.keeps_ties != new.keeps_ties and old.top_k == new.top_k != 0:
        was, now = (f"{each.top_k}{' and ties' * each.keeps_ties}" for each in (old, new))
        changed["top_k"] = was, now
    return changed | ({"logits": (None, None)} if scaling.has_remainder else {})


@np.errstate(over="ignore")
def _distribution(
    before: Capture, after: Capture, scaling: Fit, old: Floats, new: Floats, applied: Applied
) -> Distribution:
    names = [name for name in _SETTINGS if name in applied] + ["keeps_ties"] * ("top_k" in applied)
    settings = replace(before.settings, **{name: getattr(after.settings, name) for name in names})
    logits, scale = (new, 1 / scaling.scale) if "logits" in applied else (old, 1.0)
    if "logit_scale" in applied:
        scale = 1.0 if "logits" in applied else scaling.scale
    return settings.distribution(logits if scale == 1 else (logits - logits.max()) * scale)


class _Meter:
    """Gathers, row by row, how one final distribution differs from another."""

    def __init__(self) -> None:
        self.figures: list[tuple[float, ...]] = []
        self.moves: list[Move] = []

    def add(self, row: int, old: Distribution, new: Distribution, tokens: list[Any] | None) -> None:
        shifts = np.abs(new.p - old.p)
        self.figures.append((shifts.sum() / 2, old.entropy, old.kept, new.entropy, new.kept))
        moved = np.flatnonzero(shifts >= max(NOISE / 10, shifts.max() / 100))
        for i in moved[np.argsort(-shifts[moved], kind="stable")[:_MOVERS]].tolist():
            token = tokens[i] if tokens else None
            self.moves.append(Move(row, i, token, float(old.p[i]), float(new.p[i])))

    def effect(self) -> Effect:
        distance, old_entropy, old_kept, new_entropy, new_kept = np.mean(self.figures, 0).tolist()
        return Effect(
            distance,
            float(max(each[0] for each in self.figures)),
            Shape(old_entropy, math.exp(old_entropy), old_kept),
            Shape(new_entropy, math.exp(new_entropy), new_kept),
            sorted(self.moves, key=lambda move: -abs(move.after - move.before))[:_MOVERS],
        )


def _unmodelled(before: Capture, after: Capture) -> dict[str, tuple[str, str]]:
    def shown(capture: Capture, name: str) -> str:
        if name not in capture.unmodelled:
            return "not given"
        return json.dumps(capture.unmodelled[name], sort_keys=True, ensure_ascii=False)

    found = {}
    for name in before.unmodelled | after.unmodelled:
        same = before.unmodelled.get(name, ...) == after.unmodelled.get(name, ...)  # 1 is 1.0
        found[name] = shown(before, name), shown(before if same else after, name)
    return found
