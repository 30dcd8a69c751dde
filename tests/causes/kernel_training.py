"""Fused losses and backward kernels, with faults switched on by name."""

import numpy as np

FAULTS = {
    "mean-counts-ignored": "The mean divides by all rows, the ignored ones too.",
    "mean-ignores-weights": "The weighted mean divides by the number of kept rows.",
    "mean-of-chunks": "The mean is the plain average of the means of chunks of 3 rows.",
    "mean-of-elements": "The mean divides by rows times classes.",
    "ignore-negative-only": "Only a negative ignore_index is honoured.",
    "ignored-row-gradient": "An ignored row keeps the softmax term of its gradient.",
    "smooth-others": "Smoothing gives eps/(n-1) to each other class and none to the target.",
    "smooth-keeps-target": "Smoothing adds eps/n but does not scale the label by 1 - eps.",
    "smooth-forgotten": "The backward pass leaves out label smoothing.",
    "smooth-target-weight": "The smoothing term takes the target's weight, not each class's.",
    "weight-forgotten": "The class weights are never applied.",
    "weight-on-label-only": "The gradient is p - label, with p not scaled by the label's weight.",
    "z-no-max": "The z-loss squares the log of the shifted sum, without the maximum.",
    "z-on-ignored": "The z-loss is added for ignored rows too.",
    "z-half-gradient": "The gradient of the z-loss lacks its factor 2.",
    "cap-no-chain": "The gradient lacks the soft cap's factor 1 - tanh^2.",
    "cap-chain-twice": "The soft cap's derivative takes tanh of the already capped logits.",
    "cap-unmasks": "The soft cap turns -inf into -softcap.",
    "cap-hard": "The soft cap is a hard clip to +-softcap.",
    "label-zero-nan": "A label of 0 is multiplied by the infinite loss of a masked class.",
    "kl-no-entropy": "The KL divergence lacks the term sum q log q.",
    "kl-log-zero": "q log q is formed with no guard for q = 0.",
    "upstream-ignored": "The backward pass takes the upstream gradient to be 1.",
    "upstream-first": "Every row uses the first row's upstream gradient.",
    "no-temp-chain": "The gradient is not divided by T.",
    "diagonal-only": "The softmax gradient is g p (1 - p), the Jacobian's diagonal alone.",
    "dot-first-block": "The sum of p g covers only the first 768 columns.",
    "softmax-formula": "The log_softmax gradient subtracts p times sum(p g), not p times sum(g).",
    "saved-half": "The probabilities are saved for the backward pass in float16.",
    "entropy-no-centre": "The entropy gradient is -p (log p + 1), without the softmax Jacobian.",
}


def _rows(x, axis, dtype):
    x = np.moveaxis(np.asarray(x, dtype), axis, -1)
    return np.ascontiguousarray(x).reshape(-1, x.shape[-1])


def _sum(x):
    return x.sum(1, keepdims=True)


def _stats(z, temp, on):
    m = z.max(1, keepdims=True)
    d = (z - m) / temp
    w = np.exp(d)
    total = _sum(w)
    p = (w / total).astype(np.float16).astype(z.dtype) if "saved-half" in on else w / total
    return p, np.log(total) - d, np.log(total) + (0 if "z-no-max" in on else m / temp)


def _upstream(g, on):
    if "upstream-ignored" in on:
        return np.ones_like(g)
    return g[:1] if "upstream-first" in on else g


def _finish(grad, z, x, temp, axis, on):
    grad = np.where(np.isneginf(z) & ~np.isnan(grad), 0, grad)
    grad = grad if "no-temp-chain" in on else grad / temp
    return np.moveaxis(grad.reshape(np.moveaxis(x, axis, -1).shape), -1, axis)


def _backward(op, x, upstream, temp, axis, on):
    t = x.dtype.type
    z, temp = _rows(x, axis, t), t(temp)
    p, nll, _ = _stats(z, temp, on)
    wide = "softmax" in op
    g = _upstream(_rows(upstream, axis, t) if wide else np.asarray(upstream, t).reshape(-1, 1), on)
    if op == "softmax_backward":
        dot = _sum((p * g)[:, : 768 if "dot-first-block" in on else None])
        grad = g * p * (1 - p) if "diagonal-only" in on else p * (g - dot)
    elif op == "log_softmax_backward":
        grad = g - p * _sum(p * g if "softmax-formula" in on else g)
    elif op == "logsumexp_backward":
        grad = p * g
    else:
        nll = np.where(p == 0, 0, nll)
        grad = p * (nll - (1 if "entropy-no-centre" in on else _sum(p * nll))) * g
    return _finish(grad, z, x, temp, axis, on)


def _loss(
    op,
    on,
    logits,
    temperature,
    axis,
    reduction,
    upstream=None,
    target=None,
    probabilities=None,
    ignore_index=None,
    weight=None,
    label_smoothing=0.0,
    z_loss=0.0,
    softcap=None,
):
    x = np.asarray(logits)
    t = x.dtype.type
    raw = z = _rows(x, axis, t)
    (rows, n), temp, eps, lam = z.shape, t(temperature), float(label_smoothing), t(z_loss)
    if softcap:
        cap = t(softcap)
        z = np.clip(raw, -cap, cap) if "cap-hard" in on else cap * np.tanh(raw / cap)
        z = np.where(np.isposinf(raw) if "cap-unmasks" in on else np.isinf(raw), raw, z)
    p, nll, lse = _stats(z, temp, on)
    w = np.ones(n, t) if weight is None or "weight-forgotten" in on else np.asarray(weight, t)
    keep = np.ones((rows, 1), bool)
    if target is None:
        q, share = _rows(probabilities, axis, t), keep.astype(t)
    else:
        target = np.reshape(target, (-1, 1))
        if ignore_index is not None and (ignore_index < 0 or "ignore-negative-only" not in on):
            keep = target != ignore_index
        q = (np.arange(n) == target).astype(t)
        share = _sum(q * w) * keep
    eps = 0.0 if "smooth-forgotten" in on else eps
    spread = (1 - q) * (eps / max(n - 1, 1)) if "smooth-others" in on else t(eps / n)
    label = q * w * (1 if "smooth-keeps-target" in on else 1 - eps)
    label = label + spread * (share if "smooth-target-weight" in on else w)
    count = div = t(1)
    if reduction == "mean":
        count = t(max(keep.sum(), 1))
        div = count if "mean-ignores-weights" in on or not keep.any() else share.sum()
        if "mean-counts-ignored" in on:
            count, div = t(rows), share.sum() + t((~keep).sum())
        if "mean-of-elements" in on:
            div = div * n
    if upstream is not None:
        mass = 1 if "weight-on-label-only" in on else _sum(label)
        grad = (p * mass - label) / div
        if lam:
            grad = grad + (1 if "z-half-gradient" in on else 2) * lam * lse * p / count
        grad = np.where(keep, grad, p / div if "ignored-row-gradient" in on else 0)
        if softcap and "cap-no-chain" not in on:
            grad = grad * (1 - np.tanh((z if "cap-chain-twice" in on else raw) / cap) ** 2)
        grad = grad * _upstream(np.asarray(upstream, t).reshape(-1, 1), on)
        return _finish(grad, raw, x, temp, axis, on)
    if op == "kl_divergence" and "kl-no-entropy" not in on:
        nll = nll + np.log(q if "kl-log-zero" in on else np.where(q == 0, 1, q))
    skip = (label == 0) & ~np.isnan(p) & on.isdisjoint({"label-zero-nan", "kl-log-zero"})
    loss = np.where(keep, _sum(np.where(skip, 0, label * nll)), 0)
    extra = np.where(keep | ("z-on-ignored" in on), lam * lse * lse if lam else t(0), 0)
    if reduction == "none":
        return (loss + extra).reshape(np.moveaxis(x, axis, -1).shape[:-1])
    if reduction == "mean" and "mean-of-chunks" in on:
        parts = [slice(i, i + 3) for i in range(0, rows, 3)]
        means = [loss[s].sum() / (share[s].sum() or t(1)) for s in parts]
        return np.mean(means) + extra.sum() / count
    return (loss / div).sum() + (extra / count).sum()


def build(op, *faults):
    on = set(faults)
    assert on <= FAULTS.keys()

    def run(given):
        names = given.keys() - {"run"}
        with np.errstate(all="ignore"):
            return _loss(op, on, **{name: given[name] for name in names})

    def hard(
        logits,
        target,
        temperature=1.0,
        axis=-1,
        ignore_index=None,
        weight=None,
        label_smoothing=0.0,
        z_loss=0.0,
        softcap=None,
        reduction="none",
    ):
        return run(locals())

    def hard_back(
        logits,
        target,
        upstream,
        temperature=1.0,
        axis=-1,
        ignore_index=None,
        weight=None,
        label_smoothing=0.0,
        z_loss=0.0,
        softcap=None,
        reduction="none",
    ):
        return run(locals())

    def soft(
        logits,
        probabilities,
        temperature=1.0,
        axis=-1,
        weight=None,
        label_smoothing=0.0,
        z_loss=0.0,
        softcap=None,
        reduction="none",
    ):
        return run(locals())

    def soft_back(
        logits,
        probabilities,
        upstream,
        temperature=1.0,
        axis=-1,
        weight=None,
        label_smoothing=0.0,
        z_loss=0.0,
        softcap=None,
        reduction="none",
    ):
        return run(locals())

    def kl(logits, probabilities, temperature=1.0, axis=-1, reduction="none"):
        return run(locals())

    def kl_back(logits, probabilities, upstream, temperature=1.0, axis=-1, reduction="none"):
        return run(locals())

    @np.errstate(all="ignore")
    def back(logits, upstream, temperature=1.0, axis=-1):
        return _backward(op, np.asarray(logits), upstream, temperature, axis, on)

    losses = {
        "cross_entropy": (hard, hard_back),
        "soft_cross_entropy": (soft, soft_back),
        "kl_divergence": (kl, kl_back),
    }
    return losses.get(op.removesuffix("_backward"), (None, back))[op.endswith("_backward")]


SINGLES = {
    "cross_entropy": """mean-counts-ignored mean-ignores-weights mean-of-chunks
        ignore-negative-only smooth-others smooth-target-weight z-no-max z-on-ignored
        cap-unmasks cap-hard""",
    "soft_cross_entropy": "smooth-keeps-target weight-forgotten label-zero-nan",
    "kl_divergence": "mean-of-elements kl-no-entropy kl-log-zero",
    "cross_entropy_backward": """ignored-row-gradient smooth-forgotten weight-on-label-only
        z-half-gradient cap-no-chain cap-chain-twice upstream-first""",
    "kl_divergence_backward": "no-temp-chain",
    "soft_cross_entropy_backward": "upstream-ignored",
    "softmax_backward": "diagonal-only dot-first-block",
    "log_softmax_backward": "softmax-formula",
    "logsumexp_backward": "saved-half",
    "entropy_backward": "entropy-no-centre",
}
CASES = [(op, (name,)) for op, names in SINGLES.items() for name in names.split()] + [
    ("cross_entropy", ("mean-counts-ignored", "smooth-others")),
    ("cross_entropy", ("cap-unmasks", "z-no-max")),
    ("kl_divergence", ("mean-of-elements", "kl-log-zero")),
    ("cross_entropy_backward", ("cap-no-chain", "ignored-row-gradient")),
    ("cross_entropy_backward", ("upstream-first", "z-half-gradient")),
    ("softmax_backward", ("dot-first-block", "no-temp-chain")),
]
