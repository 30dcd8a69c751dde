"""A blocked softmax family, as a runtime would write it, with faults switched on by name."""

import numpy as np

BLOCK = 320
FAULTS = {
    "no-shift": "The maximum is never subtracted before exp.",
    "fixed-shift": "The constant 12 is subtracted in place of the row's maximum.",
    "max-from-zero": "The running maximum starts at 0, not at -inf.",
    "max-from-sentinel": "The running maximum starts at -50000, not at -inf.",
    "max-from-flt-min": "The running maximum starts at the smallest positive normal number.",
    "max-of-tensor": "One maximum of the whole tensor shifts every row.",
    "max-first-block": "The maximum is taken over the first 320 logits only.",
    "max-skips-last": "The loop for the maximum stops one logit short.",
    "max-of-abs": "The shift is the largest absolute finite logit.",
    "max-unscaled": "The maximum of z is subtracted from z/T, without being divided by T.",
    "no-rescale": "The online sum is not rescaled when a later block of 320 raises the maximum.",
    "rescale-flipped": "The online sum is rescaled by exp(new - old), not exp(old - new).",
    "stale-blocks": "Each block's weights keep the running maximum of their time, not the last.",
    "masked-block-nan": "A leading block of 320 that is all masked forms -inf - -inf, a NaN.",
    "tail-dropped": "In rows of over 8, the sum leaves out the last n mod 8 logits.",
    "tail-twice": "The last vector of 16 overlaps the one before, and the overlap is summed twice.",
    "tail-unwritten": "In rows of over 32, the last n mod 32 outputs are left at 0.",
    "pad-zero": "Rows are padded to a multiple of 16 with logits of 0, which enter max and sum.",
    "pad-power-of-two": "Rows are padded to a power of two with logits of 0, not of -inf.",
    "sum-capped": "Only the first 12288 logits enter the sum.",
    "tiles-alone": "Each tile of 2048 logits is normalised by its own maximum and sum.",
    "sum-half": "The sum is accumulated in float16, one weight at a time.",
    "weights-bf16": "The weights are truncated to bfloat16 after exp.",
    "input-half": "The float32 logits are cast to float16 on load.",
    "output-half": "The result passes through a float16 buffer.",
    "sum-epsilon": "3e-4 is added to the sum.",
    "sum-plus-one": "The sum holds an extra weight of a logit of 0, as for an attention sink.",
    "sum-carried": "The sum is not reset between rows.",
    "exp-bit-trick": "exp is a linear interpolation between powers of two, up to 6% off.",
    "exp2-no-log2e": "exp2 is used without the factor log2(e).",
    "log2e-short": "exp is exp2(1.44 x), with log2(e) cut to three figures.",
    "exp-floor": "The argument of exp is clamped at -17 from below, masks too.",
    "exp-cutoff": "Weights whose gap is below -11 are flushed to 0.",
    "exp-wraps": "exp builds 2^k in 8 exponent bits with no range check, so k < -127 wraps.",
    "clip-logits": "Finite logits are clipped to +-60 first.",
    "mask-finite": "-inf is replaced by -30000.",
    "mask-as-zero": "-inf is replaced by a logit of 0.",
    "nan-swallowed": "NaN logits are replaced by 0 on load.",
    "temp-ignored": "The temperature is never applied.",
    "temp-multiplied": "The logits are multiplied by T.",
    "temp-twice": "The logits are divided by T twice.",
    "temp-floor": "The temperature is raised to at least 0.03.",
    "axis-ignored": "The last axis is reduced, whatever axis is asked for.",
    "axis-coerced": "All axes from the given one on are flattened to one row, as in ONNX 11.",
    "assumes-contiguous": "The input is read in memory order, with no regard to its strides.",
    "writes-input": "The maximum is subtracted in place, in the caller's array.",
    "log-of-softmax": "Log-probabilities are the log of the probabilities, which underflow.",
    "log-epsilon": "Log-probabilities are log(p + 1e-9).",
    "log-clamped": "Probabilities are clamped at 2e-7 from below before the log.",
    "log-base-two": "The log of the sum is log2, with no factor ln 2.",
    "via-logsumexp": "Log-probabilities are z - (max + log sum), which rounds on large logits.",
    "max-not-restored": "logsumexp does not add the maximum back.",
    "lse-times-temp": "logsumexp is multiplied by T at the end.",
    "zero-times-inf": "Entropy sums p log p with no guard for p = 0.",
    "entropy-bits": "Entropy is in bits.",
}


def _exp(d, on):
    t = d.dtype.type
    if "exp-floor" in on:
        d = np.maximum(d, t(-17))
    if "exp-cutoff" in on:
        d = np.where(d < -11, t(-np.inf), d)
    if "exp2-no-log2e" in on:
        return np.exp2(d)
    if "log2e-short" in on:
        return np.exp2(d * t(1.44))
    if on & {"exp-bit-trick", "exp-wraps"}:
        y = d.astype(np.float64) * np.log2(np.e)
        k = np.floor(y)
        w = 1 + y - k if "exp-bit-trick" in on else np.exp2(y - k)
        k = (k + 127) % 256 - 127 if "exp-wraps" in on else k
        return np.where(np.isneginf(d), 0, w * np.exp2(k)).astype(t)
    w = np.exp(d)
    if "weights-bf16" in on:
        w = (w.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32).astype(t)
    return w


def _peak(z, on):
    if on & {"no-shift", "fixed-shift"}:
        return np.full((len(z), 1), 12 * ("fixed-shift" in on), z.dtype)
    if "max-of-tensor" in on:
        return np.full((len(z), 1), z.max())
    if "max-first-block" in on:
        z = z[:, :BLOCK]
    if "max-skips-last" in on and z.shape[1] > 1:
        z = z[:, :-1]
    if "max-of-abs" in on:
        z = np.where(np.isneginf(z), z, np.abs(z))
    starts = {"max-from-zero": 0, "max-from-sentinel": -5e4}
    starts["max-from-flt-min"] = np.finfo(z.dtype).tiny
    start = max((v for k, v in starts.items() if k in on), default=-np.inf)
    return z.max(1, keepdims=True, initial=start)


def _safe(m):
    return np.where(np.isneginf(m), 0, m)


def _online(z, temp, on):
    m = np.full((len(z), 1), -np.inf, z.dtype)
    total, seen = np.zeros_like(m), []
    for i in range(0, z.shape[1], BLOCK):
        block = z[:, i : i + BLOCK]
        new = np.maximum(m, _peak(block, on))
        shift = new if "masked-block-nan" in on else _safe(new)
        step = (m - shift) / temp
        if "rescale-flipped" in on:
            step = np.where(np.isneginf(m), step, -step)
        if "no-rescale" not in on:
            total = total * np.exp(step)
        seen.append(_exp((block - shift) / temp, on))
        total, m = total + seen[-1].sum(1, keepdims=True), new
    d = (z - _safe(m)) / temp
    return m, d, np.hstack(seen) if "stale-blocks" in on else _exp(d, on), total


def _stats(z, temp, on):
    n = z.shape[1]
    if on & {"no-rescale", "rescale-flipped", "stale-blocks", "masked-block-nan"}:
        return _online(z, temp, on)
    if "pad-zero" in on:
        z = np.pad(z, ((0, 0), (0, -n % 16)))
    if "pad-power-of-two" in on:
        z = np.pad(z, ((0, 0), (0, (1 << (n - 1).bit_length()) - n)))
    m = _safe(_peak(z, on))
    d = z / temp - m if "max-unscaled" in on else (z - m) / temp
    w = terms = _exp(d, on)
    if "tail-dropped" in on and n > 8:
        terms = w[:, : n - n % 8]
    if "tail-twice" in on and n > 16 and n % 16:
        terms = np.hstack([w[:, : n - n % 16], w[:, -16:]])
    if "sum-capped" in on:
        terms = terms[:, :12288]
    total = np.ascontiguousarray(terms).sum(1, keepdims=True)
    if "sum-half" in on:
        total = np.cumsum(terms.astype(np.float16), 1)[:, -1:].astype(z.dtype)
    if "sum-carried" in on:
        total = np.cumsum(total, 0)
    if "sum-epsilon" in on:
        total = total + 3e-4
    if "sum-plus-one" in on:
        total = total + np.exp(-m / temp)
    return m, d[:, :n], w[:, :n], total


def _rows(op, z, temp, target, on):
    m, d, w, total = _stats(z, temp, on)
    p = w / total
    if op == "softmax":
        return p
    log_total = np.log2(total) if "log-base-two" in on else np.log(total)
    if op == "logsumexp":
        out = log_total if "max-not-restored" in on else m / temp + log_total
        return (out * temp if "lse-times-temp" in on else out)[:, 0]
    logp = z / temp - (m / temp + log_total) if "via-logsumexp" in on else d - log_total
    if "log-of-softmax" in on:
        logp = np.log(p)
    if "log-epsilon" in on:
        logp = np.log(p + 1e-9)
    if "log-clamped" in on:
        logp = np.log(np.maximum(p, 2e-7))
    if op == "log_softmax":
        return logp
    if op == "cross_entropy":
        return -logp[np.arange(len(z)), np.ravel(target)]
    out = -(p * logp if "zero-times-inf" in on else np.where(p == 0, 0, p * logp)).sum(1)
    return out / 0.6931471805599453 if "entropy-bits" in on else out


def _run(op, x, temp, axis, target, on):
    t, temp = x.dtype.type, x.dtype.type(temp)
    if "temp-floor" in on:
        temp = max(temp, t(0.03))
    if "temp-ignored" in on:
        temp = t(1)
    if "temp-multiplied" in on:
        temp = 1 / temp
    if "temp-twice" in on:
        temp = temp * temp
    if "axis-ignored" in on:
        axis = -1
    if "writes-input" in on and x.flags.writeable:
        x -= x.max(axis, keepdims=True)
    if "assumes-contiguous" in on:
        x = x.ravel("K").reshape(x.shape)
    shape = x.shape
    if "axis-coerced" in on:
        x, axis = x.reshape(*shape[: axis % x.ndim], -1), -1
    x = np.moveaxis(x, axis, -1)
    n = x.shape[-1]
    z = np.ascontiguousarray(x).reshape(-1, n)
    if "input-half" in on:
        z = z.astype(np.float16).astype(t)
    if "clip-logits" in on:
        z = np.where(np.isfinite(z), np.clip(z, -60, 60), z)
    if on & {"mask-finite", "mask-as-zero"}:
        z = np.where(np.isneginf(z), t(-3e4 * ("mask-finite" in on)), z)
    if "nan-swallowed" in on:
        z = np.where(np.isnan(z), 0, z)
    if "tiles-alone" in on:
        tiles = [z[:, i : i + 2048] for i in range(0, n, 2048)]
        out = np.hstack([_rows(op, tile, temp, target, on) for tile in tiles])
    else:
        out = _rows(op, z, temp, target, on)
    if "output-half" in on:
        out = out.astype(np.float16).astype(t)
    if out.ndim == 1:
        return out.reshape(x.shape[:-1])
    if "tail-unwritten" in on and n > 32:
        out[:, n - n % 32 :] = 0
    return np.moveaxis(out.reshape(x.shape), -1, axis).reshape(shape)


def build(op, *faults):
    on = set(faults)
    assert on <= FAULTS.keys()

    @np.errstate(all="ignore")
    def plain(logits, temperature=1.0, axis=-1):
        return _run(op, np.asarray(logits), temperature, axis, None, on)

    @np.errstate(all="ignore")
    def loss(logits, target, temperature=1.0, axis=-1):
        return _run(op, np.asarray(logits), temperature, axis, target, on)

    return loss if op == "cross_entropy" else plain


SINGLES = {
    "softmax": """no-shift fixed-shift max-from-zero max-from-flt-min max-of-tensor
        max-first-block max-of-abs max-unscaled no-rescale stale-blocks masked-block-nan
        tail-dropped tail-unwritten pad-zero tiles-alone sum-half weights-bf16 output-half
        sum-epsilon sum-plus-one sum-carried exp-bit-trick exp2-no-log2e exp-floor exp-cutoff
        exp-wraps clip-logits mask-finite nan-swallowed temp-multiplied temp-floor axis-coerced
        assumes-contiguous""",
    "log_softmax": """max-from-sentinel tail-twice input-half temp-twice axis-ignored
        log-of-softmax log-epsilon log-base-two""",
    "logsumexp": """max-skips-last rescale-flipped pad-power-of-two log2e-short
        max-not-restored lse-times-temp""",
    "entropy": "mask-as-zero temp-ignored zero-times-inf entropy-bits",
    "cross_entropy": "sum-capped log-clamped via-logsumexp",
}
CASES = [(op, (name,)) for op, names in SINGLES.items() for name in names.split()] + [
    ("softmax", ("no-shift", "sum-epsilon")),
    ("softmax", ("max-from-zero", "tail-dropped")),
    ("softmax", ("no-rescale", "temp-floor")),
    ("softmax", ("pad-zero", "writes-input")),
    ("softmax", ("clip-logits", "axis-coerced")),
    ("softmax", ("sum-half", "max-of-tensor")),
    ("softmax", ("masked-block-nan", "assumes-contiguous")),
    ("softmax", ("exp-floor", "temp-multiplied")),
    ("log_softmax", ("log-of-softmax", "axis-ignored")),
    ("log_softmax", ("max-from-sentinel", "temp-twice")),
    ("logsumexp", ("pad-power-of-two", "lse-times-temp")),
    ("entropy", ("zero-times-inf", "temp-ignored")),
    ("cross_entropy", ("log-clamped", "sum-capped")),
]
