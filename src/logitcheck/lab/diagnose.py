"""`logitcheck diagnose` on captures: change one thing at a time, and measure what each moves."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats
from logitcheck.model.operations import ADJUSTMENTS, PENALTIES

from .captures import Capture
from .engines import assumptions, changed_settings, unmodelled_values, with_changes
from .findings import MOVERS, NOISE, UNKNOWN, Change, Diagnosis, Effect, Move, Shape, change_of
from .scaling import Fit, fit
from .settings import Distribution

Applied = frozenset[str]  # the changes that have been made to BEFORE


def diagnose(before: Capture, after: Capture) -> Diagnosis:
    _require_comparable(before, after)
    old_rows, new_rows = before.rows(), after.rows()
    scaling, both = fit(old_rows, new_rows), (before.config.settings, after.config.settings)
    changed = changed_settings(*both)
    changed |= {"logit_scale": (1.0, scaling.scale)} if scaling.scale != 1 else {}
    changed |= {"logits": (None, None)} if scaling.has_remainder else {}
    histories = before.histories or after.histories
    blind = (
        [] if histories else [name for name in PENALTIES if any(each.is_on(name) for each in both)]
    )
    if any(isinstance(token, str) for each in both for token, _ in each.logit_bias):
        blind.append(ADJUSTMENTS[0])
    nothing: Applied = frozenset()
    everything = frozenset(changed)
    steps = {(nothing, everything)}
    for cause in changed:
        steps |= {(nothing, frozenset([cause])), (everything - {cause}, everything)}

    meters: dict[tuple[Applied, Applied], _Meter] = defaultdict(_Meter)
    collisions = []
    for number, (old, new) in enumerate(zip(old_rows, new_rows, strict=True)):
        history = histories[number] if histories else []
        final = cache(partial(_distribution, before, after, scaling, old, new, history))
        for step in steps:
            meters[step].add(number, final(step[0]), final(step[1]), before.tokens or after.tokens)
        collisions.append(float(np.square(final(everything).p).sum()))

    changes = []
    for cause, values in changed.items():
        alone, last = meters[nothing, frozenset([cause])], meters[everything - {cause}, everything]
        measured = change_of(cause, values, alone.effect(), last.effect())
        changes.append(Change(cause, *values, UNKNOWN) if cause in blind else measured)
    rows = f"{len(old_rows):,} {'rows' if old_rows[1:] else 'row'} of {len(old_rows[0]):,} logits"
    means = ", and figures are means over the rows" if old_rows[1:] else ""
    left_out = (
        f"The other figures leave out {', '.join(blind)}: give `history`, and tokens as indexes."
    )
    overall = UNKNOWN if changed.keys() & blind else meters[nothing, everything].effect()
    notes = [left_out] if blind else []
    if others := dict.fromkeys(before.config.other_samplers + after.config.other_samplers):
        notes.append(f"The other figures leave out {', '.join(others)}.")
        overall = replace(UNKNOWN, worst_row=overall.worst_row)
    return Diagnosis(
        f"Compared {rows}. Distance is total variation{means}.",
        overall,
        changes,
        unmodelled_values(before.config, after.config),
        assumptions(before.config, after.config),
        notes,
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
    if before.histories and after.histories and before.histories != after.histories:
        raise CannotCheck(
            f"{before.path} and {after.path} differ in history, so in their positions"
        )
    if before.tokens and after.tokens and before.tokens != after.tokens:
        at = next(i for i, token in enumerate(before.tokens) if token != after.tokens[i])
        raise CannotCheck(
            f"token {at} is {before.tokens[at]!a} in {before.path} and {after.tokens[at]!a} in "
            f"{after.path}. Each row must list the same tokens in the same order; "
            "if you captured whole rows, the vocabulary changed."
        )


@np.errstate(over="ignore")
def _distribution(
    before: Capture, after: Capture, scaling: Fit, old: Floats, new: Floats, history: list[int],
    applied: Applied,
) -> Distribution:  # fmt: skip
    settings = with_changes(before.config.settings, after.config.settings, applied)
    logits, scale = (new, 1 / scaling.scale) if "logits" in applied else (old, 1.0)
    if "logit_scale" in applied:
        scale = 1.0 if "logits" in applied else scaling.scale
    # A repetition penalty sees the logits' signs, so for it they are not shifted.
    origin = 0 if settings.is_on("repetition_penalty") else logits.max()
    adjusted = settings.adjusted(logits if scale == 1 else (logits - origin) * scale, history)
    if not np.isfinite(adjusted.max()):
        raise CannotCheck("the bias or a penalty leaves no finite logit")
    return settings.distribution(adjusted)


class _Meter:
    """Gathers, row by row, how one final distribution differs from another."""

    def __init__(self) -> None:
        self.figures: list[tuple[float, ...]] = []
        self.moves: list[Move] = []

    def add(self, row: int, old: Distribution, new: Distribution, tokens: list[Any] | None) -> None:
        shifts = np.abs(new.p - old.p)
        self.figures.append((shifts.sum() / 2, old.entropy, old.kept, new.entropy, new.kept))
        moved = np.flatnonzero(shifts >= max(NOISE / 10, shifts.max() / 100))
        for i in moved[np.argsort(-shifts[moved], kind="stable")[:MOVERS]].tolist():
            token = tokens[i] if tokens else None
            self.moves.append(Move(row, i, token, float(old.p[i]), float(new.p[i])))

    def effect(self) -> Effect:
        distance, old_entropy, old_kept, new_entropy, new_kept = np.mean(self.figures, 0).tolist()
        return Effect(
            distance,
            distance,
            float(max(each[0] for each in self.figures)),
            Shape(old_entropy, math.exp(old_entropy), old_kept),
            Shape(new_entropy, math.exp(new_entropy), new_kept),
            sorted(self.moves, key=lambda move: -abs(move.after - move.before))[:MOVERS],
        )
