"""`logitcheck diagnose` on responses, where the tail of each distribution is unseen."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from logitcheck import reference
from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats
from logitcheck.model.operations import ADJUSTMENTS, STEPS, orders_differ

from .engines import assumptions, changed_settings, unmodelled_values, with_changes
from .findings import (
    BFLOAT16_ROUNDING,
    MOVERS,
    NOISE,
    ROUNDING,
    UNKNOWN,
    Change,
    Diagnosis,
    Effect,
    Move,
    Parting,
    change_of,
)
from .heads import Head, Ranges, distance
from .responses import Position, Response, Token, text_of
from .scaling import fit
from .settings import Settings

_STAGES = {
    "raw": "before the sampler",
    "tempered": "after the penalties and the temperature, and before the filters",
    "sampled": "after the sampler",
}


@dataclass(frozen=True)
class _Side:
    """A response, at the positions that are compared."""

    response: Response
    places: list[int]

    @property
    def settings(self) -> Settings:
        return self.response.config.settings

    @property
    def positions(self) -> list[Position]:
        return [self.response.positions[place] for place in self.places]

    @property
    def given_at(self) -> float:
        return 1.0 if self.response.stage == "raw" else self.settings.temperature or 1.0

    def under(self, settings: Settings) -> list[Ranges]:
        return [Head(each, self.given_at).after(settings) for each in self.positions]

    def final(self) -> list[Ranges]:
        is_done = self.response.stage == "sampled"
        return self.under(Settings(self.given_at) if is_done else self.settings)

    def adjustments(self, *, are_shown: bool) -> list[str]:
        """Those that are on, and that the numbers do or do not come after."""
        on = [name for name in ADJUSTMENTS if self.settings.is_on(name)]
        return on if (self.response.stage != "raw") == are_shown else []

    @property
    def hidden(self) -> list[str]:
        """What acts on the draw, but is neither in the numbers nor modelled."""
        others = [] if self.response.stage == "sampled" else self.response.config.other_samplers
        return self.adjustments(are_shown=False) + others

    def rules_out(self, place: int) -> bool:
        """Whether its settings surely remove the token that it has there."""
        position = self.response.positions[place]
        if self.hidden or place not in self.places or position.chosen not in position.logs:
            return False
        final = self.final()[self.places.index(place)]
        kept = [position.logs[token] for token, (_, most) in final.each.items() if most]
        is_below = position.logs[position.chosen] < min(kept, default=-math.inf) - ROUNDING
        return is_below and not final.of(position.chosen)[1]


def compare(before: Response, after: Response) -> Diagnosis:
    parting, places = _aligned(before, after)
    old, new = _staged(_Side(before, places), _Side(after, places))
    changed = changed_settings(old.settings, new.settings)
    both = old.settings, new.settings
    if not orders_differ(
        both[0].order, both[1].order, lambda s: any(each.is_on(s) for each in both)
    ):
        changed.pop("order", None)
    overall = _effect(old.final(), new.final(), places, with_moves=True)
    hidden = dict.fromkeys(old.hidden + new.hidden)
    stages = old.response.stage, new.response.stage
    of_logits, drift = _of_logits(old, new)
    if "sampled" in stages:
        changes = _read_off(changed, of_logits, overall, old, new)
    else:
        changes = of_logits + _worked_out(changed, old, new)
    if all(each.effect.is_noise for each in changes):  # the unseen tails are no sign of a change
        overall = replace(overall, worst_row=0.0)

    notes = [f"The numbers come {_STAGES[stages[0]]}."]
    if stages[0] != stages[1]:
        notes = [f"BEFORE's numbers come {_STAGES[stages[0]]}, and AFTER's {_STAGES[stages[1]]}."]
    if hidden:
        notes.append(f"They do not show {', '.join(hidden)}, which the other figures leave out.")
    if parting:
        sides = {"BEFORE": old, "AFTER": new}
        names = tuple(name for name, side in sides.items() if side.rules_out(parting.position))
        parting = replace(parting, ruled_out=names)
    if hidden or (parting and parting.ruled_out):
        overall = replace(UNKNOWN, worst_row=overall.worst_row)
    others = {name for side in (before, after) for name in side.config.other_samplers}
    unmodelled = unmodelled_values(before.config, after.config)
    count = f"{len(places):,} {'positions' if places[1:] else 'position'}"
    return Diagnosis(
        f"Compared {count} with the same earlier tokens. Distance is total variation"
        f"{', as a mean' if places[1:] else ''}: a range, since the tail is unseen.",
        overall,
        changes,
        {name: pair for name, pair in unmodelled.items() if pair[0] != pair[1] or name in others},
        assumptions(before.config, after.config),
        notes,
        None if new.settings.temperature else 0.0,
        parting,
        drift,
        (before.cached, after.cached),
    )


def _aligned(before: Response, after: Response) -> tuple[Parting | None, list[int]]:
    """The positions up to and with the first whose tokens differ."""
    places, parting = [], None
    for place, (old, new) in enumerate(zip(before.positions, after.positions, strict=False)):
        is_aligned = old.lead == new.lead
        if is_aligned and all(
            max(each.logs.values(), default=-math.inf) > -math.inf for each in (old, new)
        ):
            places.append(place)
        if old.chosen and new.chosen and (old.lead, old.chosen) != (new.lead, new.chosen):
            margins = _margin(old, new.chosen), _margin(new, old.chosen)
            parting = Parting(place, old.text, new.text, *margins if is_aligned else (None, None))
        if parting or not is_aligned or old.is_vague or new.is_vague:
            break
    if not places:
        raise CannotCheck(
            f"{before.path} and {after.path} list no candidates that follow the same text. "
            "If an output starts with a character of several tokens, try another seed or prompt."
        )
    return parting, places


def _margin(position: Position, other: Token) -> float | None:
    own, others = (position.logs.get(each or other, -math.inf) for each in (position.chosen, other))
    return own - others if math.isfinite(own - others) else None


def _logits(old: _Side, new: _Side) -> tuple[list[Floats], list[Floats]]:
    """At each position, those of the candidates that both list, each side's less a constant."""
    firsts, seconds = [], []
    for one, other in zip(old.positions, new.positions, strict=True):
        pairs = np.array([(log, other.logs[t]) for t, log in one.logs.items() if t in other.logs])
        if len(pairs) and len(pairs := pairs[np.isfinite(pairs).all(axis=1)]) > 1:
            firsts.append(pairs[:, 0] * old.given_at)
            seconds.append(pairs[:, 1] * new.given_at)
    return firsts, seconds


def _staged(old: _Side, new: _Side) -> tuple[_Side, _Side]:
    """Some servers can be set to give their numbers after T. That shows where T has changed."""

    def tempered(side: _Side) -> _Side:
        engine = side.response.config.engine
        is_open = side.response.stage == "raw" and engine in ("openai", "vllm", "transformers")
        return _Side(replace(side.response, stage="tempered"), side.places) if is_open else side

    def fits(sides: tuple[_Side, _Side]) -> bool:
        logits = _logits(*sides)
        return _drift(*logits) < min(ROUNDING, misfit / 4) and abs(fit(*logits).scale - 1) < NOISE

    misfit = _drift(*_logits(old, new))
    others = (tempered(old), tempered(new)), (old, tempered(new)), (tempered(old), new)
    return next(filter(fits, others), (old, new)) if misfit else (old, new)


def _moved(old: Floats, new: Floats) -> float:
    """The distance between the shares that these candidates have among themselves."""
    return float(np.abs(reference.softmax(old) - reference.softmax(new)).sum() / 2)


def _drift(olds: list[Floats], news: list[Floats]) -> float:
    """The most that one logit moved against another, at the positions where it matters."""
    pairs = zip(olds, news, strict=True)
    spreads = [np.ptp(new - old) for old, new in pairs if _moved(old, new) >= NOISE / 2]
    return float(max(spreads, default=0))


def _moved_in_part(old: Floats, new: Floats) -> bool:
    """Whether enough candidates moved together for a penalty on the rest to explain it."""
    offsets = (new - old)[:200]
    gaps = np.abs(offsets[:, None] - offsets)
    exactly, nearly = ((gaps < each).sum(axis=1).max() for each in (2 * NOISE, ROUNDING / 3))
    return bool(len(old) < 4 or exactly >= max(2, len(gaps) / 4) or nearly >= max(3, len(gaps) / 2))


def _of_logits(old: _Side, new: _Side) -> tuple[list[Change], float]:
    """Measured on the model's own probabilities, so that a greedy flip is not taken for one.

    Also gives the drift, if rounding could explain it.
    """
    olds, news = _logits(old, new)
    shown = [
        {name: getattr(side.settings, name) for name in side.adjustments(are_shown=True)}
        for side in (old, new)
    ]
    is_penalized = shown[0] != shown[1] or bool(
        shown[0] and old.settings.penalty_window != new.settings.penalty_window
    )
    can_fit = sum(len(each) - 1 for each in olds) > 1 and not is_penalized
    scale = fit(olds, news).scale if can_fit else 1.0
    scale = 1.0 if abs(scale - 1) < NOISE else scale
    news = [each / scale for each in news]
    pairs = [p for p in zip(olds, news, strict=True) if not (is_penalized and _moved_in_part(*p))]
    at = old.given_at
    plain = old.under(Settings(at))
    own = _effect(plain, new.under(Settings(at * scale)), old.places)
    if is_penalized or "sampled" in (old.response.stage, new.response.stage):
        own = replace(UNKNOWN, worst_row=max((_moved(*each) for each in pairs), default=0.0))
    elif scale != 1:
        # Undoing a scale widens every range, but what moved among the listed still moved.
        least = [float(np.exp(a / at).sum()) * _moved(a / at, b / at) for a, b in pairs]
        mean = min(max(own.distance, sum(least) / len(old.places)), own.at_most)
        own = Effect(mean, own.at_most, max(own.worst_row, *least))
    # A drift of d moves at most d / 4. More than that is among candidates that only one side lists.
    drift = 0.0 if own.is_noise else max(_drift(olds, news), 4 * own.worst_row)
    changes = []
    if own.worst_row > 1e-6:
        own = replace(own, worst_row=0.0) if 0 < drift <= ROUNDING else own
        changes.append(Change("logits", None, None, own))
    if scale != 1:
        effect = _effect(plain, old.under(Settings(at / scale)), old.places)
        moved = max(_moved(each, scale * each) for each in olds)
        changes.append(Change("logit_scale", 1.0, scale, replace(effect, worst_row=moved)))
    return changes, drift if drift <= BFLOAT16_ROUNDING else 0.0


def _worked_out(changed: dict[str, tuple[object, object]], old: _Side, new: _Side) -> list[Change]:
    """The numbers come before the filters, so each change can be made by itself."""

    def effect(side: _Side, first: Iterable[str], second: Iterable[str]) -> Effect:
        was, now = (with_changes(old.settings, new.settings, frozenset(e)) for e in (first, second))
        if was.temperature and math.isclose(was.temperature, now.temperature, rel_tol=NOISE):
            now = replace(now, temperature=was.temperature)
        found = _effect(side.under(was), side.under(now), side.places, counts=max)
        return Effect(0.0, 0.0, 0.0) if was == now else found

    changes = []
    for cause, values in changed.items():
        if cause in ADJUSTMENTS:
            changes.append(Change(cause, *values, UNKNOWN))
        else:
            alone, last = effect(old, [], [cause]), effect(new, changed.keys() - {cause}, changed)
            changes.append(change_of(cause, values, alone, last))
    return changes


def _read_off(
    changed: dict[str, tuple[object, object]], of_logits: list[Change], overall: Effect,
    old: _Side, new: _Side,
) -> list[Change]:  # fmt: skip
    """The numbers come after the sampler, so only all the changes together can be measured."""
    pairs = list(zip(old.final(), new.final(), strict=True))
    keeps_the_same = all(_kept(one) == _kept(other) is not None for one, other in pairs)
    idle = {*STEPS[1:], "order"} if keeps_the_same else set()
    if old.settings.temperature == new.settings.temperature == 0:
        idle = {*STEPS, "order"}
    changes = [Change(name, *values, UNKNOWN) for name, values in changed.items()]
    changes += [each for each in of_logits if not each.effect.is_noise]
    configs = old.response.config, new.response.config
    others = [{name: each.unmodelled[name] for name in each.other_samplers} for each in configs]
    live = [each.cause for each in changes if each.cause not in idle]
    most = max(distance(*each)[1] for each in pairs)
    whole = UNKNOWN if old.hidden or new.hidden else replace(overall, worst_row=most, moved_most=[])
    nothing = Effect(0.0, 0.0, 0.0)
    own = whole if (len(live) == 1 and others[0] == others[1]) or whole.is_noise else UNKNOWN
    return [replace(each, effect=own if each.cause in live else nothing) for each in changes]


def _kept(ranges: Ranges) -> set[Token] | None:
    """If it is known."""
    is_known = not ranges.unlisted[1] and all(
        bool(low) == bool(high) for low, high in ranges.each.values()
    )
    return {token for token, (low, _) in ranges.each.items() if low} if is_known else None


def _effect(
    olds: list[Ranges], news: list[Ranges], places: list[int], *,
    counts: Callable[[tuple[float, float]], float] = min, with_moves: bool = False,
) -> Effect:  # fmt: skip
    """`counts` picks the end of each range that decides whether it is noise."""
    ranges = [distance(*each) for each in zip(olds, news, strict=True)]
    moves = [
        Move(place, None, text_of(token), sum(was) / 2, sum(now) / 2)
        for place, old, new in zip(places, olds, news, strict=True)
        for token in (old.each | new.each if with_moves else ())
        for was, now in [(old.of(token), new.of(token))]
        if max(was[0] - now[1], now[0] - was[1]) >= NOISE / 10
    ]
    moves.sort(key=lambda move: -abs(move.after - move.before))
    least, most = np.mean(ranges, axis=0).tolist()
    return Effect(least, most, max(map(counts, ranges)), moved_most=moves[:MOVERS])
