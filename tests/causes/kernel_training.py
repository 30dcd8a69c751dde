"""Fused loss and gradient kernels with faults switched on by name."""

import numpy as np

TILE = 320
FAULTS = {
    "mean-counts-ignored": "The mean's divisor counts ignored rows too.",
    "mean-ignores-weights": "A weighted mean divides by the count of kept rows, not their weight.",
    "ignore-negative-only": "Only negative targets are ignored, not an index that is a class.",
    "ignored-grad-leak": "An ignored row gets the gradient p * upstream in place of 0.",
    "smooth-others": "Smoothing gives eps/(n-1) to the other classes and none to the target.",
    "smooth-no-shrink": "Smoothing adds eps/n to each label, but does not scale by 1 - eps.",
    "smooth-target-weight": "The smoothing term takes the target's weight, not each class's own.",
    "grad-no-smoothing": "The backward pass leaves label smoothing out.",
    "grad-weight-label-only": "The gradient weights the label, but does not scale p by its sum.",
    "z-loss-shifted": "The z-loss squares log S, without the maximum added back.",
    "z-grad-half": "The z-loss's gradient lacks its factor 2.",
    "cap-no-chain": "The gradient lacks the soft cap's factor 1 - tanh^2.",
    "cap-unmasks": "The soft cap turns a mask into the finite logit -softcap.",
    "cap-target-raw": "The target's logit is read before the cap, and the logsumexp after it.",
    "upstream-ignored": "The backward pass takes the upstream to be 1.",
    "upstream-row-zero": "Every row is given the first row's upstream.",
    "grad-no-temperature": "The gradient is not divided by the temperature.",
    "grad-mean-undivided": "The gradient of a mean is that of the sum.",
    "dot-first-tile": "The backward sum over the row covers only the first 320 elements.",
    "diagonal-only": "softmax's gradient is p * (1 - p) * g, the Jacobian's diagonal alone.",
    "saved-probs-half": "The probabilities are saved for the backward pass in float16.",
    "grad-filter": "Probabilities below 2**-12 are taken as 0 in the backward pass.",
    "zero-label-nan": "A label of 0 is multiplied by an infinite log, which gives NaN.",
    "mean-over-elements": "The mean of a soft-label loss divides by rows * classes.",
}


def normalise(z, t):
    m = z.max(1, keepdims=True)
    d = np.where(np.isinf(z - m), (z / 2 - m / 2) / t * 2, (z - m) / t)
    w = np.exp(d)
    s = total(w)
    return w / s, np.log(s) - d, m / t, np.log(s)


def total(x):
    padded = np.zeros((len(x), -(-x.shape[1] // TILE) * TILE), x.dtype)
    padded[:, : x.shape[1]] = x
    return padded.reshape(len(x), -1, TILE).sum(2).sum(1, keepdims=True)


def saved(p, on):
    if "saved-probs-half" in on:
        p = p.astype(np.float16).astype(p.dtype)
    return np.where(p < 2**-12, 0, p) if "grad-filter" in on else p


def incoming(g, z, on):
    g = np.asarray(g, z.dtype)
    g = g.reshape(len(z) if g.size > 1 else 1, -1)
    if "upstream-row-zero" in on:
        g = g[:1]
    return np.ones_like(g) if "upstream-ignored" in on else g


def gradient(op, z, g, t, on):
    p, nll, _, _ = normalise(z, t)
    p, g = saved(p, on), incoming(g, z, on)
    stop = TILE if "dot-first-tile" in on else None
    if op == "softmax_backward":
        out = p * (1 - p) * g if "diagonal-only" in on else p * (g - total((p * g)[:, :stop]))
    elif op == "log_softmax_backward":
        out = g - p * total(g[:, :stop])
    elif op == "logsumexp_backward":
        out = p * g
    else:
        nll = np.where(p == 0, 0, nll)
        out = p * (nll - total(p * nll)) * g
    return out if "grad-no-temperature" in on else out / t


def loss(op, raw, y, g, t, ignore, weight, eps, z_loss, cap, reduction, on):
    (count, n), real, z = raw.shape, raw.dtype.type, raw
    w = np.ones(n, real) if weight is None else np.asarray(weight, real)
    keep, divisor = np.ones((count, 1), bool), count * n if "mean-over-elements" in on else count
    hard = op.startswith("cross")
    if hard:
        y = np.reshape(y, (-1, 1))
        keep = y >= 0 if "ignore-negative-only" in on or ignore is None else y != ignore
        q = (np.arange(n) == y).astype(real)
        own = w[np.where(keep, y, 0)]
        divisor = real(keep.sum()) if "mean-ignores-weights" in on else (own * keep).sum()
        if "mean-counts-ignored" in on:
            divisor = divisor + real((~keep).sum())
    else:
        q = np.asarray(y, real).reshape(raw.shape)
    kept = real(count if "mean-counts-ignored" in on else keep.sum())
    if reduction != "mean" or not keep.any() or "grad-mean-undivided" in on:
        divisor = kept = 1
    if cap:
        tanh = np.tanh(raw / cap)
        z = cap * tanh if "cap-unmasks" in on else np.where(np.isneginf(raw), raw, cap * tanh)
    p, nll, top, log_s = normalise(z, t)
    lse = log_s if "z-loss-shifted" in on else top + log_s
    eps = 0 if "grad-no-smoothing" in on else eps
    spread = (1 - q) * (eps / max(n - 1, 1)) if "smooth-others" in on else eps / n
    label = (1 if "smooth-no-shrink" in on else 1 - eps) * q * w
    label = label + spread * (own if "smooth-target-weight" in on else w)
    if g is None:
        if cap and "cap-target-raw" in on:
            nll = np.where(q > 0, top + log_s - raw / t, nll)
        terms = label * (nll + np.log(q) if op == "kl_divergence" else nll)
        out = total(terms if "zero-label-nan" in on else np.where(label == 0, 0, terms)) / divisor
        out = np.where(keep, out + z_loss * lse * lse / kept if z_loss else out, 0)[:, 0]
        return out if reduction == "none" else out.sum()
    p, g = saved(p, on), incoming(g, z, on)
    out = (p * (1 if "grad-weight-label-only" in on else total(label)) - label) / divisor
    if z_loss:
        out = out + (1 if "z-grad-half" in on else 2) * z_loss * lse * p / kept
    if cap and "cap-no-chain" not in on:
        out = out * (1 - tanh * tanh)
    out = np.where(keep, out, p if "ignored-grad-leak" in on else 0) * g
    return out if "grad-no-temperature" in on else out / t


def build(op, *faults):
    on = set(faults)
    assert on <= set(FAULTS)

    def run(x, y, g, t, reduction="none", ignore=None, weight=None, eps=0, z_loss=0, cap=0):
        z, t = np.ascontiguousarray(x).reshape(-1, x.shape[-1]), x.dtype.type(t)
        settings = ignore, weight, float(eps), float(z_loss), float(cap), reduction
        with np.errstate(all="ignore"):
            out = gradient(op, z, g, t, on) if y is None else loss(op, z, y, g, t, *settings, on)
        if g is not None:
            return out.reshape(x.shape)
        return out.reshape(x.shape[:-1]) if reduction == "none" else out

    def plain(logits, upstream, temperature=1.0):
        return run(logits, None, upstream, temperature)

    def hard(
        logits,
        target,
        temperature=1.0,
        reduction="none",
        ignore_index=None,
        weight=None,
        label_smoothing=0.0,
        z_loss=0.0,
        softcap=0.0,
    ):
        return run(
            logits,
            target,
            None,
            temperature,
            reduction,
            ignore_index,
            weight,
            label_smoothing,
            z_loss,
            softcap,
        )

    def hard_back(
        logits,
        target,
        upstream,
        temperature=1.0,
        reduction="none",
        ignore_index=None,
        weight=None,
        label_smoothing=0.0,
        z_loss=0.0,
        softcap=0.0,
    ):
        return run(
            logits,
            target,
            upstream,
            temperature,
            reduction,
            ignore_index,
            weight,
            label_smoothing,
            z_loss,
            softcap,
        )

    def soft(logits, probabilities, temperature=1.0, reduction="none"):
        return run(logits, probabilities, None, temperature, reduction)

    def soft_back(logits, probabilities, upstream, temperature=1.0, reduction="none"):
        return run(logits, probabilities, upstream, temperature, reduction)

    back = op.endswith("_backward")
    if op.startswith("cross"):
        return hard_back if back else hard
    if op.startswith(("soft_", "kl")):
        return soft_back if back else soft
    return plain


OPS = {
    "cross_entropy": "mean-counts-ignored mean-ignores-weights ignore-negative-only smooth-others "
    "smooth-no-shrink smooth-target-weight z-loss-shifted cap-unmasks cap-target-raw",
    "softmax_backward": "dot-first-tile diagonal-only",
    "log_softmax_backward": "saved-probs-half",
    "kl_divergence_backward": "grad-no-temperature",
    "soft_cross_entropy": "zero-label-nan",
    "kl_divergence": "mean-over-elements",
}
OP_OF = {name: op for op, names in OPS.items() for name in names.split()}
CASES = [(OP_OF.get(name, "cross_entropy_backward"), (name,)) for name in FAULTS] + [
    ("cross_entropy", ("mean-counts-ignored", "smooth-others")),
    ("cross_entropy", ("mean-ignores-weights", "cap-unmasks")),
    ("cross_entropy_backward", ("cap-no-chain", "z-grad-half")),
    ("cross_entropy_backward", ("upstream-row-zero", "grad-no-smoothing")),
    ("softmax_backward", ("dot-first-tile", "grad-no-temperature")),
]
