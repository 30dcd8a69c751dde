"""A sort-based logits processor and sampler with faults switched on by name."""

import numpy as np

FAULTS = {
    "top-p-drops-crossing": "top_p drops the candidate that crosses p, but keeps at least one.",
    "top-p-strict": "top_p keeps one more candidate when the mass reaches p exactly.",
    "top-p-empty": "top_p keeps what has cumulative mass at most p, which may be nothing.",
    "top-p-stale-mass": "top_p measures mass over the whole row, not renormalised after top_k.",
    "top-p-ties": "top_p cuts by value, so it keeps all that tie with the last one kept.",
    "top-p-cap": "top_p never keeps more than the best 160 candidates.",
    "top-k-extra": "top_k keeps k + 1 candidates.",
    "top-k-strict": "top_k keeps only logits strictly above the k-th, and at least the best.",
    "top-k-cap": "top_k is silently limited to 48.",
    "min-p-absolute": "min_p is compared with the probability, not its ratio to the best.",
    "temperature-last": "top_p and min_p measure probabilities before the temperature.",
    "no-renormalise": "The survivors' probabilities are not renormalised.",
    "sorted-order": "The result is left in sorted order, not scattered back.",
    "repeat-divides": "The repetition penalty divides negative logits too.",
    "repeat-compounds": "The repetition penalty is applied once for each occurrence.",
    "frequency-once": "The frequency penalty counts each token once, as a scatter without add.",
    "presence-swapped": "The presence and frequency penalties are swapped.",
    "window-oldest": "penalty_window takes the oldest tokens of the history, not the newest.",
    "bias-last": "The bias is added after the penalties.",
    "bias-assigned": "The bias replaces the logit in place of being added.",
    "greedy-raw": "At T = 0 the argmax is of the raw logits, before bias and penalties.",
    "greedy-as-one": "T = 0 is replaced by 1, and the row is sampled as usual.",
    "draw-left": "The search takes the first cdf >= u, so u = 0 can pick a removed first index.",
    "draw-unscaled": "u is not scaled by the kept mass, and falls through to the last index.",
}


def adjust(z, bias, repeat, presence, frequency, history, window, on):
    z, history = z.copy(), [int(i) for i in ([] if history is None else history)]
    if window is not None:
        start = max(len(history) - window, 0)
        history = history[:window] if "window-oldest" in on else history[start:]
    counts = np.bincount(np.array(history, int), minlength=len(z)).astype(z.dtype)
    seen = np.minimum(counts, 1)

    def add_bias():
        for i, value in (bias or {}).items():
            z[int(i)] = value if "bias-assigned" in on else z[int(i)] + value

    if "bias-last" not in on:
        add_bias()
    factor = z.dtype.type(repeat) ** (counts if "repeat-compounds" in on else seen)
    z[:] = np.where((z > 0) | ("repeat-divides" in on), z / factor, z * factor)
    if "presence-swapped" in on:
        presence, frequency = frequency, presence
    z -= presence * seen + frequency * (seen if "frequency-once" in on else counts)
    if "bias-last" in on:
        add_bias()
    return z


def weights(z, t):
    d = z - z[0]
    return np.exp(np.where(np.isinf(d), (z / 2 - z[0] / 2) / t * 2, d / t))


def chain(z, t, k, p, min_p, on):
    order = np.argsort(-z, kind="stable")
    z = z[order]
    final, n = weights(z, t), len(z)
    w = weights(z, 1) if "temperature-last" in on else final
    if 0 < k < n:
        k = min(k, 48) if "top-k-cap" in on else k + ("top-k-extra" in on)
        n = max(int((z > z[k - 1]).sum()), 1) if "top-k-strict" in on else k
    if p < 1:
        mass = w.cumsum(dtype=np.float64)
        goal, mass = p * mass[-1 if "top-p-stale-mass" in on else n - 1], mass[:n]
        size = int((mass <= goal if "top-p-strict" in on else mass < goal).sum()) + 1
        if on & {"top-p-drops-crossing", "top-p-empty"}:
            size = max(int((mass <= goal).sum()), 0 if "top-p-empty" in on else 1)
        if "top-p-ties" in on:
            size = int((z >= z[min(size, n) - 1]).sum())
        n = min(n, size, 160 if "top-p-cap" in on else n)
    if min_p > 0 and n:
        ratio = w[:n] / w[:n].sum() if "min-p-absolute" in on else w[:n]
        n = max(int((ratio >= min_p).sum()), 1)
    stop = None if on & {"no-renormalise", "draw-unscaled"} else n
    out = np.zeros_like(z)
    out[np.arange(n) if "sorted-order" in on else order[:n]] = final[:n] / final[:stop].sum()
    return out if np.isfinite(z[0]) and not np.isnan(z).any() else out * np.nan


def build(op, *faults):
    on = set(faults)
    assert on <= set(FAULTS)

    def process(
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
        if logits.ndim > 1:
            settings = (
                temperature,
                top_k,
                top_p,
                min_p,
                logit_bias,
                repetition_penalty,
                presence_penalty,
                frequency_penalty,
            )
            nested = history is not None and len(history) and np.ndim(history[0])
            return np.stack(
                [
                    process(row, *settings, history[i] if nested else history, penalty_window)
                    for i, row in enumerate(logits)
                ]
            )
        with np.errstate(all="ignore"):
            z = adjust(
                logits,
                logit_bias,
                repetition_penalty,
                presence_penalty,
                frequency_penalty,
                history,
                penalty_window,
                on,
            )
            if temperature == 0 and "greedy-as-one" not in on:
                return chain(logits if "greedy-raw" in on else z, 1, 1, 1, 0, set())
            return chain(z, z.dtype.type(temperature or 1), top_k, top_p, min_p, on)

    def draw(
        logits,
        draws=1,
        uniforms=None,
        seed=0,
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
        p = process(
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
        if np.isnan(p).any():
            raise ValueError("a row has no distribution")
        u = np.random.default_rng(seed).random(draws) if uniforms is None else np.asarray(uniforms)
        u = np.broadcast_to(np.atleast_1d(u), p.shape[:-1] + np.atleast_1d(u).shape[-1:])
        cdf, out = p.cumsum(-1, dtype=np.float64), np.empty(u.shape, int)
        for i in np.ndindex(p.shape[:-1]):
            edges = cdf[i] if "draw-unscaled" in on else cdf[i] / cdf[i][-1]
            out[i] = np.searchsorted(edges, u[i], "left" if "draw-left" in on else "right")
        return np.minimum(out, p.shape[-1] - 1)

    return draw if op == "sample" else process


DRAWN = {"draw-left", "draw-unscaled", "sorted-order", "greedy-as-one", "top-k-extra"}
CASES = [("sample" if name in DRAWN else "filter", (name,)) for name in FAULTS] + [
    ("filter", ("top-p-drops-crossing", "repeat-divides")),
    ("filter", ("temperature-last", "frequency-once")),
    ("filter", ("top-k-extra", "window-oldest")),
    ("filter", ("min-p-absolute", "greedy-raw")),
    ("sample", ("draw-left", "repeat-compounds")),
]
