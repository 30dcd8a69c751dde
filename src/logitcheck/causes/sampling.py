"""Faults in a filter, a penalty or a sampler."""

import math
from itertools import permutations
from typing import Any

import numpy as np

from logitcheck.model.operations import ADJUSTMENTS, CUTS, PER_ROW, STEPS

from .forward import COUNT, normalised
from .simulation import Between, Fault

_ORDERS = [(*ADJUSTMENTS, *steps) for steps in permutations(STEPS)]


def moved(order: tuple[str, ...], steps: tuple[str, ...], after: str) -> tuple[str, ...]:
    """With these steps just after another, or else last."""
    rest = [each for each in order if each not in steps]
    at = rest.index(after) + 1 if after in rest else len(rest)
    return (*rest[:at], *steps, *rest[at:])


def of_first_row(r: Any, names: tuple[str, ...]) -> Any:
    first = r.parts()[0]
    return r.replace(
        per_row=[row | {n: first[n] for n in names if first[n] is not None} for row in r["per_row"]]
    )


def warmed(r: Any, t: float) -> Any:
    return r.replace(
        per_row=[row | {"temperature": row.get("temperature", 1) or t} for row in r["per_row"]]
    )


def swapped(r: Any) -> Any:
    return r.replace(
        presence_penalty=r["frequency_penalty"], frequency_penalty=r["presence_penalty"]
    )


def ignoring(r: Any, name: str) -> Any:
    rows = [{key: value for key, value in row.items() if key != name} for row in r["per_row"]]
    return r.replace(**{name: None}, per_row=rows)


def unfiltered(s: Any, temperature: float) -> Any:
    return normalised(np.exp((s.adjusted - s.adjusted.max()) / temperature))


def one_draw(p: Any, s: Any) -> Any:
    """Any that can be drawn, so the one that the port drew if it can be."""
    return 1.0 * (s.index == np.argmax(p if s.preferred is None else (p > 0) * (1 + s.preferred)))


_GROUPS = [*((each,) for each in ADJUSTMENTS), ADJUSTMENTS[1:], ADJUSTMENTS[2:], ADJUSTMENTS]
_MOVES = [
    (steps, after)
    for after in (*ADJUSTMENTS[1::2], STEPS[0], "the filters")
    for steps in _GROUPS
    if after not in steps
]

SAMPLING = (
    Fault("setting-ignored", "request", lambda r, s, c: ignoring(r, c),
          (*CUTS, *ADJUSTMENTS, "penalty_window")),
    Fault("off-is-not-off", "top_k", lambda keeps, s, c: keeps if s.value else s.rank < c, (0, 1)),
    Fault("off-is-not-off", "request", lambda r, s, c: r.replace(top_k=r["top_k"] or 1)),
    Fault("top-k-off-by-one", "top_k",
          lambda keeps, s, c: s.rank < max(s.value + c, 1) if s.value else keeps, (1, -1)),
    Fault("top-k-off-by-one", "top_k",
          lambda keeps, s, c: s.before > s.before[keeps].min() if 0 < s.value < s.n else keeps),
    Fault("top-k-off-by-one", "top_k",
          lambda keeps, s, c: s.before >= s.before[s.rank <= s.value].min() if s.value else keeps),
    Fault("top-k-ranks/smallest", "top_k",
          lambda keeps, s, c: s.rank >= s.n - s.value if s.value else keeps),
    Fault("top-k-ranks/size", "top_k",
          lambda keeps, s, c: abs(s.before) >= np.sort(abs(s.before))[-min(s.value, s.n)]),
    Fault("hidden-limit/top-k", "top_k",
          lambda keeps, s, c: keeps & (s.rank < c) if s.value else keeps, COUNT),
    Fault("hidden-limit/top-p", "top_p", lambda keeps, s, c: keeps & (s.rank < c), COUNT),
    Fault("hidden-limit/top-p", "top_p",
          lambda keeps, s, c: (s.rank < c) & (s.ahead < s.value * s.odds[s.rank < c].sum())
              if s.value < 1 else keeps,
          COUNT),
    Fault("hidden-limit/default", "request",
          lambda r, s, c: r.replace(top_k=r["top_k"] or math.ceil(c)), COUNT),
    *(Fault("keeps-at-least", step, lambda keeps, s, c: keeps | (s.rank < c), (2, 3, 4, 5))
              for step in ("keeps", *CUTS)),
    Fault("top-p-exact", "top_p", lambda keeps, s, c: s.ahead <= s.value),
    Fault("top-p-drops-crossing", "top_p",
          lambda keeps, s, c: (s.ahead + s.odds <= s.value) | (s.rank < c), (1, 0)),
    Fault("top-p-drops-crossing", "top_p",
          lambda keeps, s, c: (s.ahead + s.odds < s.value) | (s.rank < c), (1, 0)),
    Fault("top-p-keeps-one-more", "top_p", lambda keeps, s, c: s.rank <= keeps.sum()),
    Fault("top-p-keeps-ties", "top_p", lambda keeps, s, c: s.before >= s.before[keeps].min()),
    Fault("top-p-unsorted", "top_p", lambda keeps, s, c: s.odds.cumsum() - s.odds < s.value),
    Fault("top-p-complement", "top_p", lambda keeps, s, c: s.ahead < 1 - s.value),
    Fault("top-p-near-1", "top_p", lambda keeps, s, c: keeps | (1 - s.value <= c),
          Between(1e-17, 0.3)),
    Fault("nothing-survives", "top_p", lambda keeps, s, c: keeps & (np.float32(1 - s.value) < 1)),
    Fault("top-p-not-renormalised", "odds", lambda odds, s, c: unfiltered(s, s.seen)),
    Fault("wrong-order", "order",
          lambda order, s, c: (*(each for each in order if each in ADJUSTMENTS), *c[4:]), _ORDERS),
    Fault("wrong-order/unseen", "order",
          lambda order, s, c: moved(order, (c,), "frequency_penalty"), CUTS[1:]),
    Fault("wrong-order/unseen", "odds", lambda odds, s, c: odds**s.seen / (odds**s.seen).sum()),
    Fault("min-p-absolute", "min_p",
          lambda keeps, s, c: (s.relative >= s.value * s.relative.sum()) | (s.rank < c), (1, 0)),
    Fault("min-p-on-logits", "min_p",
          lambda keeps, s, c: (s.before >= s.value * s.before.max()) | (s.rank < c) | (not s.value),
          (1, 0)),
    Fault("min-p-exact", "min_p",
          lambda keeps, s, c: (s.relative > s.value) | (s.rank < c) | (not s.value), (1, 0)),
    Fault("removed-is-finite", "left", lambda z, s, c: np.where(s.keeps, z, c),
          (0, -100, -1e3, -1e4, -1e9)),
    Fault("not-renormalised", "filtered",
          lambda p, s, c: p if s.r.is_greedy else unfiltered(s, s.t) * (s.final > -np.inf)),
    Fault("left-sorted", "filtered", lambda p, s, c: np.sort(p)[::c], (-1, 1)),
    Fault("left-sorted", "filtered", lambda p, s, c: p if s.r.is_greedy else np.sort(p)[::-1]),
    Fault("left-sorted", "filtered", lambda p, s, c: np.sort(p)[::-1] if s.r.is_on(c) else p, CUTS),
    Fault("not-renormalised/draws", "filtered",
          lambda p, s, c: p if s.r.is_greedy
              else np.diff((unfiltered(s, s.t) * (p > 0)).cumsum()[:-1], prepend=0, append=1)),
    Fault("narrow-index", "filtered",
          lambda p, s, c: np.bincount(s.index % 2**c, p, s.n) if s.r.gives == "draw" else p,
          (16, 15, 8)),
    Fault("index-off-by-one", "filtered",
          lambda p, s, c: np.bincount((s.index + c).clip(0, s.n - 1), p, s.n), (1, -1)),
    Fault("always-greedy", "filtered", lambda p, s, c: 1.0 * (s.index == p.argmax())),
    Fault("one-draw-repeated", "filtered", lambda p, s, c: one_draw(p, s) if s.r["draws"] else p),
    Fault("softmax-twice", "filtered", lambda p, s, c: (w := np.exp(p) * ((p > 0) | c)) / w.sum(),
          (False, True)),
    Fault("variate-range", "filtered",
          lambda p, s, c: np.diff(p.cumsum().clip(max=1 - c), prepend=0) / (1 - c),
          Between(1e-4, 0.5)),
    Fault("repetition-sign/divides", "repetition_penalty", lambda z, s, c: s.before / s.value),
    Fault("repetition-sign/multiplies", "repetition_penalty", lambda z, s, c: s.before * s.value),
    Fault("repetition-sign/reversed", "repetition_penalty",
          lambda z, s, c: np.where(s.before > 0, s.before * s.value, s.before / s.value)),
    Fault("repetition-sign/positive", "repetition_penalty",
          lambda z, s, c: np.where(s.before > 0, z, s.before)),
    Fault("repetition-subtracted", "repetition_penalty",
          lambda z, s, c: s.before - (s.value, s.value - 1, np.log(s.value))[c], (0, 1, 2)),
    Fault("repetition-compounds", "repetition_penalty",
          lambda z, s, c: s.before * s.value ** (-np.sign(s.before) * s.counts)),
    Fault("penalties-swapped", "request", lambda r, s, c: swapped(r)),
    Fault("frequency-once", "frequency_penalty", lambda counts, s, c: counts > 0),
    Fault("frequency-share", "frequency_penalty",
          lambda counts, s, c: counts / max(counts.sum(), 1)),
    Fault("presence-each-time", "presence_penalty", lambda seen, s, c: s.counts),
    *(Fault("penalty-sign", each, lambda counts, s, c: -1.0 * counts, (each,))
              for each in ADJUSTMENTS[2:]),
    Fault("narrow-counts", "counts", lambda counts, s, c: counts.astype(c).astype(int),
          ("int8", "uint8")),
    Fault("narrow-counts/limit", "counts", lambda counts, s, c: counts.clip(max=c),
          (2, 3, 127, 255)),
    Fault("history-padded", "counts", lambda counts, s, c: counts + (s.index == 0)),
    Fault("history-lacks/index-0", "counts", lambda counts, s, c: counts * (s.index > 0)),
    Fault("history-lacks/last", "recent", lambda recent, s, c: recent[:-1]),
    Fault("narrow-index", "recent", lambda recent, s, c: recent % 2**c, (16, 15, 8)),
    Fault("window/start", "recent", lambda recent, s, c: s.history[: len(recent)]),
    Fault("window/off-by-one", "recent",
          lambda recent, s, c: s.history[max(len(s.history) - c - (s.r["penalty_window"] or 1 <<
              30), 0) :],
          (1, -1)),
    Fault("window/hidden", "recent", lambda recent, s, c: recent[-math.ceil(c) :], COUNT),
    Fault("bias/replaces", "logit_bias", lambda z, s, c: np.where(s.bias, s.bias, z)),
    Fault("bias/subtracted", "logit_bias", lambda z, s, c: s.before - s.bias),
    Fault("bias/clamped", "logit_bias", lambda z, s, c: s.before + s.bias.clip(-c, c),
          Between(1e6, 0.5)),
    Fault("bias/off-by-one", "logit_bias", lambda z, s, c: s.before + np.roll(s.bias, c), (1, -1)),
    Fault("wrong-order/bias", "logit_bias",
          lambda z, s, c: s.before + s.bias * (s.r["temperature"] or 1)),
    Fault("wrong-order/penalties", "order", lambda order, s, c: moved(order, *c), _MOVES),
    Fault("greedy-too-soon", "greedy",
          lambda z, s, c: np.where(s.index == s.r.array("logits").argmax(), 0, -np.inf)),
    Fault("zero-temperature/as-1", "greedy", lambda z, s, c: s.before),
    Fault("zero-temperature", "greedy",
          lambda z, s, c: s.before * np.nan if s.r.gives != "draw"
              else np.where(s.index == np.argmax(s.before / 0.0 * c), 0, -np.inf),
          (1, 0)),
    Fault("zero-temperature/mixed", "request", lambda r, s, c: warmed(r, c), (1.0, np.nan)),
    Fault("first-rows-setting", "request", lambda r, s, c: of_first_row(r, c),
          [*((name,) for name in PER_ROW), PER_ROW]),
)  # fmt: skip
