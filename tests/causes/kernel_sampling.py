"""An inference engine's sampler chain, with faults switched on by name."""

import numpy as np

FAULTS = {
    "k-one-more": "top_k keeps k + 1 candidates.",
    "k-strict": "top_k keeps only logits strictly above the k-th, and the best one.",
    "k-capped": "top_k is silently capped at 48.",
    "k-zero-greedy": "top_k 0 is clamped to 1, not taken as off.",
    "p-drops-crossing": "top_p drops the candidate that crosses p, unless it is the first.",
    "p-strict": "top_p keeps one more candidate when the mass is exactly p.",
    "p-stale-mass": "top_p measures mass over the whole row, not renormalised after top_k.",
    "p-unsorted": "top_p accumulates mass in index order, with no sort.",
    "p-keeps-ties": "top_p keeps everything tied with its last candidate.",
    "p-shortlist": "top_p looks at no more than the best 200 candidates.",
    "p-keeps-two": "top_p always keeps at least 2 candidates.",
    "minp-absolute": "min_p is compared with the probability itself, not its ratio to the best.",
    "minp-strict": "min_p drops a candidate exactly at the threshold, but for the first best.",
    "temp-last": "The temperature is applied after the filters, not before them.",
    "p-before-k": "top_p runs before top_k.",
    "no-renormalise": "The survivors' probabilities are not renormalised.",
    "sorted-index": "The result is left in sorted order, not mapped back to the tokens.",
    "rep-always-divides": "The repetition penalty divides negative logits too.",
    "rep-each-time": "The repetition penalty is applied once for each occurrence.",
    "frequency-once": "The frequency penalty is subtracted once, whatever the count.",
    "additive-swapped": "The presence and frequency penalties are swapped.",
    "window-oldest": "The penalty window takes the oldest tokens, not the newest.",
    "history-skips-zero": "Token 0 is taken for padding, and never penalised.",
    "bias-last": "The bias is added after the penalties.",
    "bias-assigned": "The bias replaces the logit, and is not added to it.",
    "greedy-raw": "At T = 0 the argmax is taken before the bias and the penalties.",
    "greedy-threshold": "Any temperature below 0.02 is taken as greedy.",
    "cdf-left": "The draw is the first index with cdf >= u, so u = 0 picks a removed index 0.",
    "cdf-fallback": "If u is past the rounded, unscaled cdf, the row's last index is returned.",
}


def _softmax(z, temp):
    w = np.exp((z - z.max()) / temp)
    return w / w.sum()


def _adjust(z, on, bias, rep, presence, frequency, history, window):
    t = z.dtype.type

    def add_bias():
        for i, value in (bias or {}).items():
            z[int(i)] = t(value) + (0 if "bias-assigned" in on else z[int(i)])

    if "bias-last" not in on:
        add_bias()
    history = np.asarray([] if history is None else history, int)
    if window is not None:
        history = history[:window] if "window-oldest" in on else history[::-1][:window]
    if "history-skips-zero" in on:
        history = history[history != 0]
    ids, counts = np.unique(history, return_counts=True)
    counts = counts.astype(t)
    factor = t(rep) ** counts if "rep-each-time" in on else t(rep)
    z[ids] = np.where((z[ids] > 0) | ("rep-always-divides" in on), z[ids] / factor, z[ids] * factor)
    if "additive-swapped" in on:
        presence, frequency = frequency, presence
    z[ids] -= t(presence) + t(frequency) * (1 if "frequency-once" in on else counts)
    if "bias-last" in on:
        add_bias()
    return z


def _top_k(z, ids, k, on):
    k = max(k, 1) if "k-zero-greedy" in on else k
    k = min(k, 48) if "k-capped" in on else k
    if not 0 < k < len(ids):
        return ids
    if "k-strict" in on:
        k = max(1, (z[ids] > z[ids[k - 1]]).sum())
    return ids[: k + ("k-one-more" in on)]


def _top_p(z, ids, p, temp, on):
    if p >= 1:
        return ids
    ids = ids[:200] if "p-shortlist" in on else ids
    run = np.sort(ids) if "p-unsorted" in on else ids
    mass = _softmax(z, temp)[run] if "p-stale-mass" in on else _softmax(z[run], temp)
    side = "right" if on & {"p-strict", "p-drops-crossing"} else "left"
    count = np.searchsorted(np.cumsum(mass, dtype=np.float64), p, side)
    run = run[: max(count + ("p-drops-crossing" not in on), 1 + ("p-keeps-two" in on))]
    return ids[z[ids] >= z[run[-1]]] if "p-keeps-ties" in on else ids[np.isin(ids, run)]


def _filter(raw, on, temperature, k, p, min_p, *adjustments):
    z = _adjust(raw.copy(), on, *adjustments)
    if not np.isfinite(z.max()):
        raise ValueError("no usable logits")
    out, temp = np.zeros_like(z), z.dtype.type(temperature)
    if temp == 0 or ("greedy-threshold" in on and temp < 0.02):
        out[np.argmax(raw if "greedy-raw" in on else z)] = 1
        return out
    ids = order = np.argsort(-z, kind="stable")
    ids = ids[z[ids] > -np.inf]
    seen = 1 if "temp-last" in on else temp
    if "p-before-k" in on:
        ids = _top_k(z, _top_p(z, ids, p, seen, on), k, on)
    else:
        ids = _top_p(z, _top_k(z, ids, k, on), p, seen, on)
    if min_p:
        w = np.exp((z[ids] - z[ids[0]]) / seen)
        w = w / w.sum() if "minp-absolute" in on else w
        ids = ids[: max(1, (w > min_p if "minp-strict" in on else w >= min_p).sum())]
    out[ids] = _softmax(z, temp)[ids] if "no-renormalise" in on else _softmax(z[ids], temp)
    return out[order] if "sorted-index" in on else out


def _draw(p, u, on):
    if "cdf-fallback" in on:
        return np.minimum(np.searchsorted(np.cumsum(p), u, "right"), len(p) - 1)
    cdf = np.cumsum(p, dtype=np.float64)
    return np.searchsorted(cdf, u * cdf[-1], "left" if "cdf-left" in on else "right")


def build(op, *faults):
    on = set(faults)
    assert on <= FAULTS.keys()

    @np.errstate(all="ignore")
    def chain(
        logits,
        temperature=1.0,
        top_k=0,
        top_p=1.0,
        min_p=0.0,
        logit_bias=None,
        repetition_penalty=1.0,
        presence_penalty=0.0,
        frequency_penalty=0.0,
        history=None,
        penalty_window=None,
    ):
        x = np.asarray(logits)
        rest = (
            temperature,
            top_k,
            top_p,
            min_p,
            logit_bias,
            repetition_penalty,
            presence_penalty,
            frequency_penalty,
            history,
            penalty_window,
        )
        return np.apply_along_axis(_filter, -1, x, on, *rest)

    def sample(
        logits,
        uniforms,
        temperature=1.0,
        top_k=0,
        top_p=1.0,
        min_p=0.0,
        logit_bias=None,
        repetition_penalty=1.0,
        presence_penalty=0.0,
        frequency_penalty=0.0,
        history=None,
        penalty_window=None,
        draws=1,
    ):
        p = chain(
            logits,
            temperature,
            top_k,
            top_p,
            min_p,
            logit_bias,
            repetition_penalty,
            presence_penalty,
            frequency_penalty,
            history,
            penalty_window,
        )
        return np.apply_along_axis(_draw, -1, p, np.asarray(uniforms, np.float64), on)

    return sample if op == "sample" else chain


SINGLES = {
    "filter": """k-one-more k-strict k-capped k-zero-greedy p-drops-crossing p-strict
        p-stale-mass p-keeps-ties p-shortlist p-keeps-two minp-absolute minp-strict temp-last
        no-renormalise rep-always-divides rep-each-time additive-swapped window-oldest
        history-skips-zero bias-last bias-assigned greedy-raw greedy-threshold""",
    "sample": "p-unsorted p-before-k sorted-index frequency-once cdf-left cdf-fallback",
}
CASES = [(op, (name,)) for op, names in SINGLES.items() for name in names.split()] + [
    ("filter", ("p-drops-crossing", "rep-always-divides")),
    ("filter", ("temp-last", "rep-each-time")),
    ("filter", ("k-one-more", "minp-absolute")),
    ("filter", ("p-stale-mass", "window-oldest")),
    ("filter", ("greedy-raw", "p-shortlist")),
    ("sample", ("cdf-left", "frequency-once")),
]
