"""Faults in a loss's settings and in gradients."""

import numpy as np

from logitcheck.model.operations import LOSS_SETTINGS

from .forward import BLOCKS, NARROWER, SMALL, only
from .simulation import Between, Fault, row_sum

_IGNORED = [name for name in LOSS_SETTINGS if name not in ("reduction", "ignore_index")]

TRAINING = (
    Fault("setting-ignored", "request", lambda r, s, c: r.replace(**{c: None}), _IGNORED),
    Fault("wrong-target", "target", lambda y, s, c: (y + c) % s.n, (-1, 1)),
    Fault("wrong-target", "target", lambda y, s, c: (y + c).clip(0, s.n - 1), (-1, 1)),
    Fault("narrow-index", "target", lambda y, s, c: y % 2**c, (8, 15, 16)),
    Fault(
        "ignored-rows-count",
        "kept",
        lambda kept, s, c: kept | (s.r.rows("target") >= 0) if s.r.is_on("target") else kept,
    ),
    Fault(
        "ignored-rows-count",
        "hard",
        lambda y, s, c: (
            np.where(s.kept, y, s.index == s.target.clip(0, s.n - 1)) if s.r.is_on("target") else y
        ),
    ),
    Fault(
        "ignored-rows-count",
        "labels",
        lambda y, s, c: (
            np.where(
                s.kept,
                y,
                (
                    s.smoothing / s.n
                    + (1 - s.smoothing)
                    * (s.index == (s.target % s.n if c else s.target.clip(0, s.n - 1)))
                )
                * s.weight,
            )
            if s.r.is_on("target")
            else y
        ),
        (0, 1),
    ),
    Fault("ignored-rows-count", "slope", lambda slope, s, c: np.where(s.kept, slope, s.p)),
    Fault("ignored-rows-count/smoothing", "labels", lambda y, s, c: s.smoothed * s.weight),
    Fault(
        "ignored-rows-count/z-loss",
        "z_term",
        lambda term, s, c: (
            s.r["z_loss"]
            * (2 * s.p if s.r.operation.forward else s.logsumexp)
            * s.logsumexp
            / s.count
        ),
    ),
    Fault(
        "mean-divisor/all-rows",
        "divisor",
        lambda d, s, c: len(s.z) if s.is_mean and not (c and s.r.is_on("weight")) else d,
        (0, 1),
    ),
    Fault("mean-divisor/rows", "divisor", lambda d, s, c: s.count),
    Fault(
        "mean-divisor/classes", "divisor", lambda d, s, c: d * s.n if s.is_mean or c else d, (0, 1)
    ),
    Fault("mean-divisor/none", "divisor", lambda d, s, c: 1),
    Fault(
        "mean-divisor/sum",
        "divisor",
        lambda d, s, c: s.kept.sum() if s.r["reduction"] == "sum" else d,
    ),
    Fault("mean-divisor/at-least-1", "divisor", lambda d, s, c: max(d, 1)),
    Fault("mean-divisor/epsilon", "divisor", lambda d, s, c: d + c * s.is_mean, SMALL),
    Fault(
        "mean-divisor/z-loss",
        "z_term",
        lambda term, s, c: term * s.count / (s.divisor if c else 1),
        (0, 1),
    ),
    Fault(
        "sum-overflows",
        "losses",
        lambda losses, s, c: (
            losses + (np.inf if s.is_mean and losses.sum() * s.divisor > s.r.dtype.largest else 0)
        ),
    ),
    Fault(
        "smoothing/others",
        "smoothed",
        lambda y, s, c: s.hard * (1 - s.smoothing) + (1 - s.hard) * s.smoothing / max(s.n - 1, 1),
    ),
    Fault(
        "smoothing/others",
        "smoothed",
        lambda y, s, c: s.hard * (1 - s.smoothing) + s.smoothing / max(s.n - 1, 1),
    ),
    Fault("smoothing/not-reduced", "smoothed", lambda y, s, c: s.hard + s.smoothing / s.n),
    Fault(
        "smoothing/not-spread",
        "smoothed",
        lambda y, s, c: s.hard * (1 - s.smoothing) + s.smoothing * c,
        (0, 1),
    ),
    Fault(
        "smoothing/shard",
        "smoothed",
        lambda y, s, c: s.hard * (1 - s.smoothing) + (s.index < c) * s.smoothing / min(c, s.n),
        BLOCKS,
    ),
    Fault(
        "smoothing/shard",
        "smoothed",
        lambda y, s, c: s.hard * (1 - s.smoothing) + (s.index < c) * s.smoothing / s.n,
        BLOCKS,
    ),
    Fault("smoothing/weights", "labels", lambda y, s, c: s.smoothed * row_sum(s.hard * s.weight)),
    Fault(
        "smoothing/weights",
        "labels",
        lambda y, s, c: (s.smoothed + s.hard * (1 - s.smoothing) * (s.weight - 1)) * s.kept,
    ),
    Fault(
        "z-loss/not-squared",
        "z_term",
        lambda term, s, c: term / s.logsumexp / (2 if s.r.operation.forward else 1),
    ),
    Fault("z-loss/factor", "z_term", lambda term, s, c: term * c, (0.5, 2, -1)),
    Fault(
        "z-loss/no-peak",
        "z_term",
        lambda term, s, c: (
            term * (s.log_total / s.logsumexp) ** (1 if s.r.operation.forward else 2)
        ),
    ),
    Fault("cap-lifts-masks", "capped", lambda z, s, c: np.maximum(z, -s.r["softcap"])),
    Fault(
        "cap-formula/clip",
        "capped",
        lambda z, s, c: np.where(z == -np.inf, z, s.raw.clip(-s.r["softcap"], s.r["softcap"])),
    ),
    Fault("cap-formula/outer", "capped", lambda z, s, c: z / s.r["softcap"]),
    Fault(
        "cap-formula/inner",
        "capped",
        lambda z, s, c: np.where(z == -np.inf, z, np.tanh(s.raw) * s.r["softcap"]),
    ),
    Fault("cap-slope", "cap_slope", lambda slope, s, c: 1),
    Fault("cap-slope", "cap_slope", lambda slope, s, c: 1 - np.tanh(s.z / s.r["softcap"]) ** 2),
    Fault("cap-slope", "cap_slope", lambda slope, s, c: 1 - np.tanh(s.raw / s.r["softcap"])),
    Fault("kl-lacks-entropy", "label_logs", lambda logs, s, c: 0),
    Fault("kl-epsilon", "label_logs", lambda logs, s, c: np.log(s.labels + c), SMALL),
    Fault(
        "zero-times-infinity/labels",
        "products",
        lambda terms, s, c: terms + 0 * np.log(s.labels) if s.r.op == "kl_divergence" else terms,
    ),
    Fault("upstream-ignored", "upstream", lambda g, s, c: np.ones_like(g)),
    Fault("upstream-shared", "upstream", lambda g, s, c: g[:1]),
    Fault("upstream-shared", "upstream", lambda g, s, c: g.mean(axis=0, keepdims=True)),
    Fault("upstream-changed/sign", "upstream", lambda g, s, c: abs(g)),
    Fault(
        "upstream-changed/clipped", "upstream", lambda g, s, c: g.clip(-c, c), Between(1e39, 0.1)
    ),
    Fault("narrow-type/upstream", "upstream", lambda g, s, c: c.round(g), NARROWER),
    Fault("narrow-type/saved", "p", lambda p, s, c: c.round(p), NARROWER),
    Fault("gradient-temperature", "pulled", lambda pulled, s, c: pulled * s.t**c, (1, 2, -1)),
    Fault("gradient-sum/missing", "inner", lambda total, s, c: 0),
    Fault("gradient-sum/diagonal", "inner", lambda total, s, c: s.inner_terms),
    Fault("gradient-sum/one", "inner", lambda total, s, c: 1),
    Fault("gradient-sum/mean", "inner", lambda total, s, c: total / s.n),
    Fault("gradient-sum/sign", "inner", lambda total, s, c: -total),
    Fault("gradient-sum/unweighted", "inner", lambda total, s, c: row_sum(s.upstream)),
    Fault("gradient-sum/weighted", "inner", lambda total, s, c: row_sum(s.upstream * s.p)),
    Fault("gradient-sum/all-rows", "inner", lambda total, s, c: total.sum()),
    Fault(
        "gradient-sum/after", "inner_terms", lambda terms, s, c: only(terms, s.index < c), BLOCKS
    ),
    Fault(
        "gradient-sum/tail",
        "inner_terms",
        lambda terms, s, c: only(terms, s.index < s.n - s.n % c),
        BLOCKS[:12],
    ),
    Fault("gradient-lacks-labels", "slope", lambda slope, s, c: slope + s.labels),
)
