"""Faults in the softmax itself. Of two that give the same answers, the earlier is named."""

from math import e, log, log2
from typing import Any

import numpy as np

from logitcheck.model.precision import DTYPES

from .simulation import Between, Fault, row_sum

_POWERS = [2**power for power in range(1, 17)]
BLOCKS = sorted({*_POWERS, *(3 * n for n in _POWERS[:9]), 10, 100, 1000}, reverse=True)
LANES = [size for size in _POWERS if size <= 1024]
NARROWER = tuple(DTYPES[name] for name in ("float32", "float16", "bfloat16"))
SIZE, SMALL, COUNT = Between(1e39, 0.5), Between(1e-45, 2), Between(3e5, 0.9)


def unmasked(s: Any, values: Any) -> Any:
    return np.where(s.z == -np.inf, -np.inf, values)


def only(values: Any, kept: Any, neutral: float = 0) -> Any:
    """A loop that would cover nothing is taken to cover all, as a fallback would."""
    return np.where(kept, values, neutral) if kept.any() else values


def normalised(weights: Any) -> Any:
    return weights / row_sum(weights)


def peak_of(s: Any, kept: Any) -> Any:
    return only(s.z, kept, -np.inf).max(axis=1, keepdims=True)


def blocks(values: Any, size: int, padding: float) -> Any:
    filler = np.full((len(values), -values.shape[1] % size), padding)
    return np.hstack([values, filler]).reshape(len(values), -1, size)


def block_peaks(s: Any, size: int) -> Any:
    return blocks(s.z, min(size, s.n), -np.inf).max(axis=2)


def against(s: Any, peaks: Any, size: int) -> Any:
    """The weights if each block were shifted by its own one of these."""
    shifts = np.repeat(np.where(peaks == -np.inf, 0, peaks), min(size, s.n), axis=1)
    return np.exp((s.z - shifts[:, : s.n]) / s.t)


def padding(s: Any, size: int) -> int:
    return int(-s.n % (size or 2 ** (s.n - 1).bit_length()))


def scaled_first(s: Any, scaled: Any, unit: float = 1) -> Any:
    return (s.round(scaled) - s.round(scaled).max(axis=1, keepdims=True)) * unit


def shifted(s: Any, scaled: Any, least: float = -np.inf) -> Any:
    """Once they are clipped, a shift by no less than 0 does what no shift does."""
    peak = scaled.max(axis=1, keepdims=True, initial=least)
    s.shift = peak * s.t
    return scaled - peak


def weights_from_p(s: Any) -> Any:
    return s.ranged(s.ranged(normalised(np.exp(s.z - s.shift))) ** (1 / s.t))


def less_logsumexp(s: Any) -> Any:
    return s.round(s.z / s.t) - s.round(s.round(s.shift / s.t) + s.round(np.log(s.total)))


def running(terms: Any, s: Any, lanes: int, least: Any) -> Any:
    narrow = blocks(terms, lanes, 0).astype(max(s.r.dtype, least, key=lambda d: d.bits).numpy)
    return row_sum(narrow.cumsum(axis=1, dtype=narrow.dtype)[:, -1].astype(float))


def along(r: Any, axis: Any) -> Any:
    if not r.shape or r.gives != "candidate" or len(r.arrays) > 1:
        return r
    return r.replace(shape=None, axis=None) if axis is None else r.replace(axis=axis)


FORWARD = (
    Fault("clipped", "z", lambda z, s, c: np.where(z == -np.inf, z, z.clip(-c, c)), SIZE),
    Fault("clipped", "z", lambda z, s, c: z.clip(-c, c), SIZE),
    Fault("clipped/above", "z", lambda z, s, c: np.minimum(z, c), SIZE),
    Fault("clipped/instead", "gaps", lambda d, s, c: shifted(s, np.minimum(s.z, c) / s.t, 0), SIZE,
          True),
    Fault("clipped/instead", "gaps", lambda d, s, c: shifted(s, np.minimum(s.z / s.t, c), 0), SIZE,
          True),
    Fault("clipped/scaled", "gaps",
          lambda d, s, c: shifted(s, unmasked(s, (s.z / s.t).clip(-c, c))), SIZE),
    Fault("clipped/scaled", "gaps", lambda d, s, c: shifted(s, (s.z / s.t).clip(-c, c)), SIZE),
    Fault("finite-mask", "z", lambda z, s, c: np.where(z == -np.inf, -c, z), Between(1e308, 1)),
    Fault("finite-mask/lowest", "z", lambda z, s, c: np.maximum(z, -s.r.dtype.largest)),
    Fault("finite-mask/zero", "z", lambda z, s, c: np.where(z == -np.inf, 0, z)),
    Fault("clipped/below", "z", lambda z, s, c: np.maximum(z, -c), SIZE),
    Fault("softmax-twice/input", "z",
          lambda z, s, c: normalised(np.exp(z - z.max(1, keepdims=True)))),
    Fault("wrong-sign/logits", "z", lambda z, s, c: np.where(z == -np.inf, z, -z)),
    Fault("narrow-type/logits", "z", lambda z, s, c: c.round(z), NARROWER),
    Fault("first-row", "z", lambda z, s, c: np.broadcast_to(z[:1], z.shape)),
    Fault("wrong-axis", "request", lambda r, s, c: along(r, c), (-1, 0)),
    Fault("wrong-axis/all", "request", lambda r, s, c: along(r, None)),
    Fault("temperature-ignored", "t", lambda t, s, c: t**0),
    Fault("temperature-multiplies", "t", lambda t, s, c: 1 / t),
    Fault("temperature-twice", "t", lambda t, s, c: t * t),
    Fault("temperature-limited/floor", "t", lambda t, s, c: np.maximum(t, c), Between(1e-300, 1)),
    Fault("temperature-limited/ceiling", "t", lambda t, s, c: np.minimum(t, c), Between(1e300, 1)),
    Fault("temperature-limited/offset", "t", lambda t, s, c: t + c, SMALL),
    Fault("temperature-limited/near-1", "t", lambda t, s, c: 1.0 if abs(t - 1) <= c else t,
          Between(1e-17, 0.4)),
    Fault("temperature-limited/skipped", "t", lambda t, s, c: 1.0 if t <= c else t,
          Between(1e-300, 1)),
    Fault("temperature-limited/greedy", "weights",
          lambda w, s, c: w if s.t > c else 1.0 * (s.index == s.z.argmax(axis=1)[:, None]),
          Between(1e-300, 0.9)),
    Fault("narrow-type/temperature", "t", lambda t, s, c: c.round(t), NARROWER),
    Fault("no-shift", "peak", lambda m, s, c: np.zeros_like(m), has_range=True),
    Fault("lazy-shift", "peak", lambda m, s, c: np.where(abs(m) <= c, 0, m), Between(1, 1e4), True),
    Fault("lazy-shift/below", "peak", lambda m, s, c: np.where(m <= c, 0, m), Between(1, 1e4),
          True),
    Fault("peak-starts-at-zero", "peak", lambda m, s, c: np.maximum(m, 0), has_range=True),
    Fault("peak-starts-finite", "peak", lambda m, s, c: np.maximum(m, -c), Between(1e308, 1), True),
    Fault("mask-threshold", "z", lambda z, s, c: np.where(z <= -c, -np.inf, z), Between(1e308, 1)),
    Fault("peak-of-magnitudes", "peak",
          lambda m, s, c: unmasked(s, abs(s.z)).max(axis=1, keepdims=True), has_range=True),
    Fault("peak-missed/minimum", "peak",
          lambda m, s, c: -unmasked(s, -s.z).max(axis=1, keepdims=True), has_range=True),
    Fault("peak-missed/mean", "peak", lambda m, s, c: s.z.mean(axis=1, keepdims=True),
          has_range=True),
    Fault("peak-missed/first", "peak", lambda m, s, c: peak_of(s, s.index > 0), has_range=True),
    Fault("peak-missed/last", "peak", lambda m, s, c: peak_of(s, s.index < s.n - 1),
          has_range=True),
    Fault("peak-missed/tail", "peak", lambda m, s, c: peak_of(s, s.index < s.n - s.n % c), BLOCKS,
          True),
    Fault("peak-missed/after", "peak", lambda m, s, c: peak_of(s, s.index < c), (1, *BLOCKS), True),
    Fault("shared-peak", "peak", lambda m, s, c: np.full_like(m, m.max()), has_range=True),
    Fault("all-masked", "shift", lambda m, s, c: s.peak),
    Fault("peak-not-scaled/gaps", "gaps", lambda d, s, c: s.z / s.t - s.shift, has_range=True),
    Fault("quotient-first", "gaps", lambda d, s, c: scaled_first(s, s.z / s.t), has_range=True),
    Fault("quotient-first", "gaps", lambda d, s, c: scaled_first(s, s.z * s.round(1 / s.t)),
          has_range=True),
    Fault("cancellation/base-2", "gaps",
          lambda d, s, c: scaled_first(s, s.z * s.round(log2(e) / s.t), log(2)), has_range=True),
    Fault("cancellation/base-2", "gaps",
          lambda d, s, c: scaled_first(s, s.z * s.round(log2(e)), log(2) / s.t), has_range=True),
    Fault("span-overflows", "gaps",
          lambda d, s, c: np.where(np.isinf(s.round(s.z - s.shift)), -np.inf, d), has_range=True),
    Fault("floored/gap", "gaps", lambda d, s, c: unmasked(s, np.maximum(d, -c)), SIZE),
    Fault("floored/gap", "gaps", lambda d, s, c: np.maximum(d, -c), SIZE),
    Fault("floored/exp", "weights", lambda w, s, c: np.maximum(w, np.exp(-c)), Between(800, 1)),
    Fault("floored/exp", "weights", lambda w, s, c: np.maximum(w, np.exp(-c)) * (s.z > -np.inf),
          Between(800, 1)),
    Fault("wrong-base/exp", "weights", lambda w, s, c: np.exp2(s.gaps)),
    Fault("wrong-base/exp", "gaps", lambda d, s, c: d * log(2)),
    Fault("short-constant", "weights", lambda w, s, c: np.exp(s.gaps * (1 + c)),
          Between(1e-16, 0.02)),
    Fault("short-constant", "weights", lambda w, s, c: np.exp(s.gaps * (1 - c)),
          Between(1e-16, 0.02)),
    Fault("flushed", "weights", lambda w, s, c: np.where(w < s.working.tiny, 0, w), has_range=True),
    Fault("cut-off", "weights", lambda w, s, c: np.where(s.gaps <= -c, 0, w), Between(800, 1)),
    Fault("narrow-type/weights", "weights", lambda w, s, c: c.round(w), NARROWER),
    Fault("tail-skipped", "terms", lambda w, s, c: np.where(s.gaps <= -c, 0, w), Between(800, 1)),
    Fault("weight-dropped/first", "terms", lambda w, s, c: only(w, s.index > 0)),
    Fault("weight-dropped/last", "terms", lambda w, s, c: only(w, s.index < s.n - 1)),
    Fault("weight-dropped/tail", "terms", lambda w, s, c: only(w, s.index < s.n - s.n % c), BLOCKS),
    Fault("weight-dropped/tail", "terms", lambda w, s, c: w * (s.index < s.n - s.n % c), LANES),
    Fault("weight-dropped/after", "terms", lambda w, s, c: only(w, s.index < c), COUNT),
    Fault("weight-dropped/ties", "terms",
          lambda w, s, c: w * ((s.gaps < 0) | (s.index == s.z.argmax(axis=1)[:, None]))),
    Fault("weight-doubled/first", "total", lambda total, s, c: total + s.terms[:, :1]),
    Fault("weight-doubled/last", "total", lambda total, s, c: total + s.terms[:, -1:]),
    Fault("weight-doubled/edges", "total", lambda total, s, c: total + row_sum(s.terms[:, c::c]),
          BLOCKS),
    Fault("weight-doubled/overlap", "total",
          lambda total, s, c: total + row_sum(s.terms[:, s.n - c : s.n - s.n % c]
              * bool(s.n % c and s.n > c)),
          LANES),
    Fault("weight-doubled/padding", "total",
          lambda total, s, c: total + s.terms[:, -1:] * padding(s, c), LANES),
    Fault("extra-logit", "total", lambda total, s, c: total + np.exp(-s.shift / s.t),
          has_range=True),
    Fault("zero-padding", "total",
          lambda total, s, c: total + np.exp(-s.shift / s.t) * padding(s, c) if padding(s, c)
              else total,
          (0, *BLOCKS[-22:]), True),
    Fault("zero-padding/weights", "total", lambda total, s, c: total + padding(s, c),
          (0, *BLOCKS[-22:])),
    Fault("epsilon", "total", lambda total, s, c: total + c, SMALL),
    Fault("not-normalised", "total", lambda total, s, c: np.ones_like(total)),
    Fault("total-averaged", "total", lambda total, s, c: total / s.n),
    Fault("total-carried", "total", lambda total, s, c: total.cumsum(axis=0)),
    Fault("not-rescaled", "terms",
          lambda w, s, c: against(s, np.maximum.accumulate(block_peaks(s, c), axis=1), c),
          (1, *BLOCKS)),
    Fault("not-rescaled/merged", "terms", lambda w, s, c: against(s, block_peaks(s, c), c), BLOCKS),
    Fault("block-by-block", "p",
          lambda p, s, c: np.nan_to_num(normalised(blocks(against(s, block_peaks(s, c), c), min(c,
              s.n), 0))).reshape(len(p), -1)[:, : s.n],
          BLOCKS),
    Fault("masked-block", "total", lambda total, s, c: total + row_sum(0 * block_peaks(s, c)),
          BLOCKS),
    Fault("masked-block", "total", lambda total, s, c: total + 0 * block_peaks(s, c)[:, :1],
          (1, *BLOCKS)),
    Fault("total-overflows", "total", lambda total, s, c: np.where(total > 65519, np.inf, total)),
    Fault("narrow-type/total", "total", lambda total, s, c: c.round(total), NARROWER),
    Fault("total-stalls", "total",
          lambda total, s, c: running(s.terms, s, 1, NARROWER[2]) if s.r.dtype.bits < 16
              else total),
    Fault("total-stalls", "total",
          lambda total, s, c: row_sum(s.terms.astype(c.numpy).cumsum(axis=1)[:, -1:].astype(float)),
          NARROWER[1:]),
    Fault("one-running-sum", "total", lambda total, s, c: running(s.terms, s, 1, NARROWER[0])),
    Fault("drift", "total", lambda total, s, c: running(s.terms, s, c, NARROWER[0]), (4, 8, 16)),
    Fault("no-log1p", "log_total", lambda logs, s, c: np.log(s.round(s.total)), has_range=True),
    Fault("wrong-base/log", "log_total", lambda logs, s, c: logs / log(c), (2, 10)),
    Fault("wrong-sign/log", "log_total", lambda logs, s, c: -logs),
    Fault("not-normalised/log", "log_total", lambda logs, s, c: s.total),
    Fault("floored/p", "p", lambda p, s, c: np.maximum(p, c), SMALL),
    Fault("floored/added", "p", lambda p, s, c: p + c, SMALL),
    Fault("floored/added", "p", lambda p, s, c: normalised(p + c), SMALL),
    Fault("floored/p", "p", lambda p, s, c: normalised(np.maximum(p, c)), SMALL),
    Fault("temperature-on-p", "weights", lambda w, s, c: weights_from_p(s), has_range=True),
    Fault("cut-off/p", "p", lambda p, s, c: np.where(p <= c, 0, p), SMALL),
    Fault("log-of-softmax", "logp", lambda logp, s, c: np.log(s.ranged(s.p)), has_range=True),
    Fault("floored/in-log", "logp", lambda logp, s, c: np.log(s.p + c), SMALL),
    Fault("floored/log", "logp", lambda logp, s, c: np.maximum(logp, -c), SIZE),
    Fault("floored/p", "logp", lambda logp, s, c: np.maximum(logp, np.log(c)),
          Between(1e-45, 0.1)),
    Fault("floored/both", "logp", lambda logp, s, c: np.log(s.p.clip(c, 1 - c)),
          Between(1e-12, 0.1)),
    Fault("cancellation", "logp", lambda logp, s, c: less_logsumexp(s), has_range=True),
    Fault("cancellation", "p", lambda p, s, c: np.exp(less_logsumexp(s)), has_range=True),
    Fault("peak-not-subtracted", "logp", lambda logp, s, c: s.z / s.t - s.log_total),
    Fault("no-log-softmax", "logp", lambda logp, s, c: s.z / s.t),
    Fault("no-log", "logp", lambda logp, s, c: s.p),
    Fault("peak-not-added", "logsumexp", lambda y, s, c: s.log_total),
    Fault("peak-not-scaled", "logsumexp", lambda y, s, c: s.shift + s.log_total),
    Fault("zero-times-infinity", "products", lambda terms, s, c: terms + 0 * s.round(s.logp),
          has_range=True),
    Fault("zero-times-infinity", "products", lambda terms, s, c: terms + 0 * np.log(s.p),
          has_range=True),
    Fault("wrong-sign", "result", lambda y, s, c: -y),
    Fault("wrong-base/log", "result", lambda y, s, c: y / log(c), (2, 10)),
    Fault("result-scaled/length", "result",
          lambda y, s, c: y / (np.log(max(s.n, 2)) if c == "log n" else s.n), ("n", "log n")),
    Fault("narrow-type/result", "result", lambda y, s, c: c.round(y), NARROWER),
    Fault("result-scaled/temperature", "result", lambda y, s, c: y * s.t**c, (1, 2, -1)),
    Fault("decimals", "result", lambda y, s, c: y.round(c), range(2, 13)),
    Fault("not-finite-hidden", "result", lambda y, s, c: np.where(np.isfinite(y), y, 0)),
    Fault("not-finite-hidden", "result",
          lambda y, s, c: y.clip(-s.r.dtype.largest, s.r.dtype.largest)),
    Fault("result-clamped", "result", lambda y, s, c: y.clip(-c, c), Between(1e39, 1e-3)),
    Fault("tail-unwritten", "result",
          lambda y, s, c: only(y, s.index < s.n - s.n % c) if y.shape[1] == s.n else y,
          BLOCKS[-22:]),
)  # fmt: skip
