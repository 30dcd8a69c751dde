"""A split-row softmax kernel (tile statistics, then a merge) with faults switched on by name."""

import numpy as np

TILE, LANES = 192, 8
FAULTS = {
    "no-max": "The maximum is never subtracted: exp is taken of z/T.",
    "max-init-zero": "The maximum starts at 0, not -inf.",
    "max-init-sentinel": "The maximum starts at -50000, not -inf.",
    "max-first-tile": "The shift is the maximum of the first 192 logits only.",
    "max-skips-tail": "The maximum leaves out the last n % 8 logits of a row of 8 or more.",
    "max-global": "One maximum, of the whole array, shifts every row.",
    "max-abs": "The shift is the largest absolute value of the finite logits.",
    "max-in-half": "The maximum is rounded to float16 before it is subtracted.",
    "pad-zero": "The row is padded to a multiple of 8 with logits of 0, in max and sum.",
    "sum-skips-tail": "The sum leaves out the last n % 8 weights of a row of 8 or more.",
    "tail-overlap": "The last vector of 8 overlaps the one before; the overlap is summed twice.",
    "tail-unwritten": "In a row of over 192, outputs after the last whole tile of 192 stay 0.",
    "length-cap": "Only the first 12288 logits join the maximum and the sum.",
    "no-rescale": "The online sum is not rescaled when a tile of 192 raises the maximum.",
    "stale-tile": "Each tile's stored weights keep the running maximum of their time.",
    "merge-unweighted": "Tile sums, each under its own maximum, are added with no correction.",
    "tile-local": "Each tile of 192 is normalised by itself.",
    "masked-tile-nan": "A wholly masked tile of 192 forms -inf - -inf, so the row is NaN.",
    "sum-eps": "3e-4 is added to the total.",
    "sum-half": "Tile sums are accumulated in float16.",
    "weights-bf16": "Weights are truncated to bfloat16 before they are summed and normalised.",
    "input-half": "The logits are rounded to float16 on load.",
    "exp-schraudolph": "exp is Schraudolph's linear bit trick, with an error of about 3%.",
    "exp-cubic": "exp uses a cubic Taylor polynomial after range reduction, error about 7e-4.",
    "exp2-no-log2e": "exp2 is called in place of exp, without the factor log2(e).",
    "exp-clamp": "exp's argument is clamped to -87.3, so masks and far logits get weight 1e-38.",
    "exp-cutoff": "A weight is set to 0 where its gap is below -13.5.",
    "exp-wrap": "exp builds 2**k in the exponent bits, unchecked, so it wraps below -88.",
    "logit-clamp": "Finite logits are clamped to -70..70 on load.",
    "mask-finite": "A mask is replaced by the finite logit -30000.",
    "rcp-approx": "The reciprocal of the total is an estimate of 11 bits, with no Newton step.",
    "temp-ignored": "The temperature is never applied.",
    "temp-twice": "The gaps are divided by the temperature twice.",
    "temp-multiplied": "The gaps are multiplied by the temperature.",
    "temp-floor": "The temperature is raised to at least 0.004.",
    "max-unscaled": "The maximum of the raw logits is subtracted from z/T.",
    "axis-ignored": "The last axis is reduced whatever the axis.",
    "assume-contiguous": "Strides are ignored: the input is read in memory order.",
    "log-of-probs": "The log-probability is the log of the rounded probability, which underflows.",
    "log-eps": "The log-probability is log(p + 2e-9).",
    "lse-first": "The log-probability is z/T - (m/T + log S), which cancels for large logits.",
    "lse-no-max": "logsumexp does not add the maximum back.",
    "log2-total": "log2 of the total is used without the factor ln 2.",
    "zero-times-inf": "The entropy forms 0 * -inf for a candidate of probability 0.",
}


def bits(x, keep):
    x = np.ascontiguousarray(x, np.float32)
    return (x.view(np.int32) & np.int32(-1 << (24 - keep))).view(np.float32)


def exp(d, on):
    if "exp-clamp" in on:
        d = np.maximum(d, -87.3)
    w = np.exp2(d) if "exp2-no-log2e" in on else np.exp(d)
    if "exp-schraudolph" in on:
        i = (np.clip(d, -88, 88) * 12102203 + 1064986823).astype(np.int32)
        w = np.where(d < -87, 0, i.view(np.float32))
    if on & {"exp-cubic", "exp-wrap"}:
        k = np.rint(d * 1.442695041)
        r = (d - k.astype(np.float64) * np.log(2)).astype(d.dtype)
        if "exp-cubic" in on:
            w = np.where(d < -103, 0, (1 + r * (1 + r * (0.5 + r / 6))) * np.exp2(k))
        else:
            scale = ((k.astype(np.int32) + 127) << 23).view(np.float32)
            w = np.where(np.isneginf(d), 0, np.exp(r) * scale)
    if "exp-cutoff" in on:
        w = np.where(d < -13.5, 0, w)
    return bits(w, 8) if "weights-bf16" in on else w


def gap(z, m, t):
    d = z - m
    return np.where(np.isinf(d), (z / 2 - m / 2) / t * 2, d / t)


def tiles(z, fill, size=TILE):
    padded = np.full((len(z), -(-z.shape[1] // size) * size), fill, z.dtype)
    padded[:, : z.shape[1]] = z
    return padded.reshape(len(z), -1, size)


def peak(z, on):
    n = z.shape[1]
    if "max-first-tile" in on:
        z = z[:, :TILE]
    if "max-skips-tail" in on and n >= LANES:
        z = z[:, : n - n % LANES]
    if "max-abs" in on:
        z = np.where(np.isinf(z), z, abs(z))
    start = 0 if "max-init-zero" in on else -5e4 if "max-init-sentinel" in on else -np.inf
    m = z.max(1, keepdims=True, initial=start)
    if "max-global" in on:
        m[:] = m.max()
    if "max-in-half" in on:
        m = m.astype(np.float16).astype(z.dtype)
    return np.zeros_like(m) if "no-max" in on else m


def statistics(z, t, on):
    """The maximum, gaps, weights and total of each row."""
    n = z.shape[1]
    seen = z[:, :12288] if "length-cap" in on else z
    if "pad-zero" in on:
        seen = tiles(seen, 0, LANES).reshape(len(z), -1)
    m = peak(seen, on)
    if "sum-skips-tail" in on and n >= LANES:
        seen = seen[:, : n - n % LANES]
    if "tail-overlap" in on and n > LANES and n % LANES:
        seen = np.hstack([seen[:, : n - n % LANES], seen[:, -LANES:]])
    blocks = tiles(seen, -np.inf)
    local, shift = blocks.max(2), np.where(np.isneginf(m), 0, m)
    base = np.broadcast_to(shift, local.shape)
    if on & {"no-rescale", "stale-tile"}:
        running = np.maximum.accumulate(local, 1)
        running = np.where(np.isneginf(running), 0, running)
        base = running if "no-rescale" in on else base
    if on & {"merge-unweighted", "tile-local"}:
        base = np.where(np.isneginf(local), 0, local)
    parts = exp(gap(blocks, base[..., None], t), on)
    parts = np.where(tiles(np.ones_like(seen), 0) > 0, parts, 0).sum(2)
    if "masked-tile-nan" in on:
        parts = np.where(np.isneginf(local), local - local, parts)
    s = parts.sum(1, keepdims=True)
    if "sum-half" in on:
        s = parts.cumsum(1, dtype=np.float16)[:, -1:].astype(z.dtype)
    if "tile-local" in on:
        shift = base.repeat(TILE, 1)[:, :n]
        s = np.where(parts == 0, 1, parts).repeat(TILE, 1)[:, :n]
    if "stale-tile" in on:
        shift = running.repeat(TILE, 1)[:, :n]
    d = gap(z, shift, t)
    return m, d, exp(d, on), s + 3e-4 if "sum-eps" in on else s


def rows(op, z, t, target, on):
    if "input-half" in on:
        z = z.astype(np.float16).astype(z.dtype)
    if "logit-clamp" in on:
        z = np.where(np.isinf(z), z, np.clip(z, -70, 70))
    if "mask-finite" in on:
        z = np.where(np.isneginf(z), -30000, z)
    t = z.dtype.type(1 if "temp-ignored" in on else max(t, 0.004) if "temp-floor" in on else t)
    t = t * t if "temp-twice" in on else 1 / t if "temp-multiplied" in on else t
    if "max-unscaled" in on:
        m = peak(z, on)
        d, t = z / t - m, 1
        w = exp(d, on)
        s = w.sum(1, keepdims=True)
    else:
        m, d, w, s = statistics(z, t, on)
    p = w * (bits(1 / s, 11) if "rcp-approx" in on else 1 / s)
    log_s = np.log2(s) if "log2-total" in on else np.log(s)
    if op == "logsumexp":
        return log_s if "lse-no-max" in on else m / t + log_s
    log_p = z / t - (m / t + log_s) if "lse-first" in on else d - log_s
    if on & {"log-of-probs", "log-eps"}:
        log_p = np.log(p + 2e-9 if "log-eps" in on else p)
    if op == "entropy":
        terms = p * log_p if "zero-times-inf" in on else np.where(p == 0, 0, p * log_p)
        return -terms.sum(1, keepdims=True)
    if op == "cross_entropy":
        return -np.take_along_axis(log_p, np.reshape(target, (-1, 1)), 1)
    out = p if op == "softmax" else log_p
    if "tail-unwritten" in on and z.shape[1] > TILE:
        out[:, z.shape[1] // TILE * TILE :] = 0
    return out


def build(op, *faults):
    on = set(faults)
    assert on <= set(FAULTS)

    def run(x, target, t, axis):
        if "assume-contiguous" in on:
            x = x.ravel("K").reshape(x.shape)
        axis = -1 if "axis-ignored" in on else axis
        x = np.moveaxis(x, axis, -1)
        with np.errstate(all="ignore"):
            out = rows(op, np.ascontiguousarray(x).reshape(-1, x.shape[-1]), t, target, on)
        if op in ("softmax", "log_softmax"):
            return np.moveaxis(out.reshape(x.shape), -1, axis)
        return out.reshape(x.shape[:-1])

    def plain(logits, temperature=1.0, axis=-1):
        return run(logits, None, temperature, axis)

    def loss(logits, target, temperature=1.0, axis=-1):
        return run(logits, target, temperature, axis)

    return loss if op == "cross_entropy" else plain


OPS = {
    "log_softmax": "max-init-sentinel tail-overlap log-of-probs input-half temp-twice",
    "logsumexp": "merge-unweighted lse-no-max log2-total max-first-tile",
    "cross_entropy": "length-cap log-eps lse-first logit-clamp",
    "entropy": "zero-times-inf temp-ignored",
}
OP_OF = {name: op for op, names in OPS.items() for name in names.split()}
CASES = [(OP_OF.get(name, "softmax"), (name,)) for name in FAULTS] + [
    ("softmax", ("no-max", "sum-eps")),
    ("softmax", ("max-init-zero", "sum-skips-tail")),
    ("softmax", ("no-rescale", "temp-floor")),
    ("softmax", ("exp-cubic", "masked-tile-nan")),
    ("softmax", ("pad-zero", "temp-multiplied")),
    ("softmax", ("max-global", "mask-finite")),
    ("log_softmax", ("log-of-probs", "axis-ignored")),
    ("logsumexp", ("max-init-zero", "length-cap")),
    ("cross_entropy", ("log-eps", "temp-ignored")),
    ("entropy", ("zero-times-inf", "no-max")),
]
