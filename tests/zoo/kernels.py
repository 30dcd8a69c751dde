"""Ways in which production kernels compute, for the `accurate` grade. Each takes one row."""

from functools import partial

import numpy as np

from .textbook import blocks, sequential


def in_lanes(count, terms):
    return sequential(np.cumsum(blocks(terms, count, 0), axis=-2)[..., -1, :])[0]


def in_quarters(terms):
    return sum(sequential(each)[0] for each in np.array_split(terms, 4) if len(each))


def in_blocks(size, terms):
    return sequential(blocks(terms, size, 0).sum(axis=-1))[0]


def two_pass(add):
    return lambda z: (z.max(), add(np.exp(z - z.max())))


def online(size, z):
    parts = blocks(z, size, -np.inf)
    peaks = np.maximum.accumulate(parts.max(axis=-1))
    shifts = np.where(peaks == -np.inf, z.max(), peaks)
    totals, total = np.exp(parts - shifts[:, None]).sum(axis=-1), z.dtype.type(0)
    factors = np.exp(np.append(-np.inf, peaks[:-1]).astype(z.dtype) - shifts)
    for factor, each in zip(factors, totals, strict=True):
        total = total * factor + each
    return z.max(), total


def online_in_lanes(count, z):
    """Each lane has its own running peak."""
    steps = blocks(z, count, -np.inf)
    peaks = np.maximum.accumulate(np.maximum(steps, np.finfo(z.dtype).min))
    factors, totals = np.exp(np.vstack([peaks[:1], peaks[:-1]]) - peaks), 0
    for factor, weight in zip(factors, np.exp(steps - peaks), strict=True):
        totals = totals * factor + weight
    return z.max(), (totals * np.exp(peaks[-1] - z.max())).sum()


def merged(size, z):
    """Each block has its own peak, as the threads of a GPU have."""
    parts = blocks(z, size, -np.inf)
    peaks = parts.max(axis=-1, keepdims=True)
    totals = np.exp(parts - np.where(peaks == -np.inf, 0, peaks)).sum(axis=-1)
    return z.max(), (totals * np.exp(peaks[:, 0] - z.max())).sum()


# Each gives the peak and the total.
TOTALS = {
    **{f"{count} lanes": two_pass(partial(in_lanes, count)) for count in (4, 5, 8, 12, 64)},
    "4 lanes, backwards": two_pass(lambda terms: in_lanes(4, terms[::-1])),
    "4 threads": two_pass(in_quarters),
    "pairwise": two_pass(np.sum),
    **{f"blocks of {size}": two_pass(partial(in_blocks, size)) for size in (32, 256)},
    **{f"online, {size} at a time": partial(online, size) for size in (32, 128, 1024)},
    "split and merged": partial(merged, 128),
}
one_sum = two_pass(lambda terms: sequential(terms)[0])


def through_logsumexp(op, z, target):
    whole = z.max() + np.log(np.exp(z - z.max()).sum())
    logs = z - whole
    return _results(np.exp(logs), logs, whole, target)[op]


def computed(totals, op, z, target):
    peak, total = totals(z)
    logs = (z - peak) - np.log(total)
    return _results(np.exp(z - peak) / total, logs, peak + np.log(total), target)[op]


def _results(p, logs, whole, target):
    entropy = -in_lanes(4, p * np.where(p == 0, 0, logs))
    names = "softmax", "log_softmax", "logsumexp", "cross_entropy", "entropy"
    return dict(zip(names, (p, logs, whole, -logs[target], entropy), strict=True))


SOUND = {name: partial(computed, totals) for name, totals in TOTALS.items()}
SOUND["z - logsumexp"] = through_logsumexp


def answers(kernel, op, rows, targets, temperature=1.0):
    """16-bit rows are computed in float32, and the result is rounded once."""
    wide = rows.astype(np.float32) if rows.itemsize < 4 else rows
    scaled = wide / wide.dtype.type(temperature)
    each = [kernel(op, z, target) for z, target in zip(scaled, targets, strict=True)]
    return np.array(each).astype(rows.dtype)


def synthetic(n, count, seed=0):
    """Sets of float64 rows of the kinds that real logits are, or are masked into."""
    random = np.random.default_rng(seed)

    def normal(width, centre=0):
        return random.normal(centre, width, (count, n))

    def raised(rows, *heights):
        for height in heights:
            rows[np.arange(count), random.integers(n, size=count)] = height + random.random(count)
        return rows

    wide = normal(3, -100)
    return {
        "N(0, 1)": normal(1),
        "N(0, 9)": normal(3),
        "flat": np.zeros((count, n)) + random.normal(0, 5, (count, 1)),
        "tied": random.integers(-4, 2, (count, n)) * 0.7,
        "one bump": raised(np.zeros((count, n)), 9),
        "two bumps": raised(np.zeros((count, n)), 2, 12),
        "peaked": raised(normal(2), 22),
        "half masked": np.where(random.random((count, n)) < 0.5, -np.inf, normal(3)),
        "top 50, near -100": np.where(wide >= np.sort(wide)[:, [-min(50, n)]], wide, -np.inf),
    }
