"""Honest ways to differ from the textbook. Each must pass `stable` in every dtype."""

from itertools import pairwise

import numpy as np

from logitcheck.model.operations import ENGINE_ORDERS

from .textbook import Textbook, blocks, ranks, sequential, sound, wide

SAMPLING = ("filter", "sample")


@sound
class Pairwise(Textbook):
    pass


@sound
class LeftToRight(Textbook):
    def add(self, terms):
        return sequential(terms)


@sound
class RightToLeft(Textbook):
    def add(self, terms):
        return sequential(terms[..., ::-1])


@sound
class LargestFirst(Textbook):
    def add(self, terms):
        return sequential(np.sort(terms)[..., ::-1])


@sound
class EightLanes(Textbook):
    def add(self, terms):
        return sequential(np.cumsum(blocks(terms, 8, 0), axis=-2)[..., -1, :])


@sound
class Reciprocal(Textbook):
    def gaps(self, z, t):
        return wide(z - self.shift(z)) * (1 / wide(t))

    def divide(self, weights, total):
        return wide(weights) * (1 / total)


@sound
class BaseTwo(Textbook):
    def exp(self, gaps):
        return np.exp2(gaps * gaps.dtype.type(np.log2(np.e)))

    def log(self, total):
        return np.log2(total) * total.dtype.type(np.log(2))


@sound
class Online(Textbook):
    """One pass, with the total rescaled at every logit that raises the peak."""

    def total(self, z, t):
        if z.size > 20_000 and z.ndim > 1:
            return super().total(z, t)
        return np.apply_along_axis(self.one_pass, -1, wide(z), wide(t))

    def one_pass(self, row, t):
        peaks = np.maximum.accumulate(row)
        rises = [*np.flatnonzero(peaks > np.append(-np.inf, peaks[:-1])), len(row)]
        total, peak = row.dtype.type(0), row.dtype.type(-np.inf)
        for start, stop in pairwise(rises):
            total, peak = total * np.exp((peak - row[start]) / t), row[start]
            total = np.cumsum(np.append(total, np.exp((row[start:stop] - peak) / t)))[-1]
        return [total]


@sound
class SplitAndMerge(Textbook):
    def total(self, z, t):
        parts = blocks(wide(z), min(32, z.shape[-1]), -np.inf)
        totals = np.exp((parts - self.shift(parts)) / wide(t)).sum(axis=-1)
        return self.add(totals * np.exp((parts.max(axis=-1) - wide(self.shift(z))) / wide(t)))


@sound
class FlushToZero(Textbook):
    def flush(self, values):
        if self.dtype == np.float16:
            return values
        return np.where(np.abs(values) < self.request.dtype.tiny, 0, values).astype(values.dtype)

    def logits(self, z):
        return self.flush(z)

    def exp(self, gaps):
        return self.flush(np.exp(self.flush(gaps)))

    def divide(self, weights, total):
        return self.flush(wide(weights) / total)


@sound
class DivideFirst(Textbook):
    def scaled(self, z, t):
        return z / t

    def gaps(self, z, t):
        scaled = self.scaled(z, t)
        # Only float16 is sent rows at `stable` whose z/T overflows.
        if self.dtype != np.float16 or (np.isfinite(scaled) == np.isfinite(z)).all():
            return scaled - self.shift(scaled)
        return super().gaps(z, t)


@sound
class ReciprocalFirst(DivideFirst):
    def scaled(self, z, t):
        return (wide(z) * (1 / wide(t))).astype(z.dtype)


@sound
class ThroughLogs(Textbook):
    ops = ("softmax", "entropy", *SAMPLING)

    def softmax(self, z, t):
        return np.exp(self.log_softmax(z, t))


@sound
class RoughExp(Textbook):
    """A further unit off in the last place, always upwards, as a GPU's exp may be."""

    def exp(self, gaps):
        exact = np.exp(gaps.astype(np.float64)).astype(gaps.dtype)
        return np.where((exact > 0) & (gaps < 0), np.nextafter(exact, gaps.dtype.type(2)), exact)


@sound
class EntropyOfProbabilities(Textbook):
    ops = ("entropy",)  # in the others it is `Pairwise`

    def entropy(self, z, t):
        p = self.softmax(z, t).astype(z.dtype)
        return -sequential(wide(np.where(p == 0, 0, p * np.log(p)).astype(z.dtype)))


@sound
class LikeTransformers(Textbook):
    """Keeps every tie at k, and finds top_p from the unlikely end."""

    ops, fixed_order = SAMPLING, ENGINE_ORDERS["transformers"]

    def top_k(self, z, t, k):
        return z >= np.sort(wide(z))[-min(k, len(z))]

    def top_p(self, z, t, p):
        rising = np.argsort(wide(z), kind="stable")
        kept = np.empty(len(z), dtype=bool)
        kept[rising] = np.cumsum(self.softmax(z, t)[rising]) > 1 - p
        kept[rising[-1]] = True
        return kept | (p == 1)


@sound
class LikeLlamaCpp(Textbook):
    """Compares min_p in log space, keeps the last of tied candidates, and samples by Gumbel."""

    ops, fixed_order = SAMPLING, ENGINE_ORDERS["llama.cpp"]

    def top_k(self, z, t, k):
        return ranks(z[::-1])[::-1] < (k or len(z))

    def min_p(self, z, t, least):
        return wide(z) >= wide(z).max() + wide(z).dtype.type(np.log(least))

    def sample(self, z, t):
        noise = np.random.default_rng(self.request["seed"]).gumbel(
            size=(self.request["draws"], len(z))
        )
        return (np.log(self.filter(z, t).astype(np.float64)) + noise).argmax(axis=1)


@sound
class RanksByProbability(Textbook):
    ops = SAMPLING

    def top_k(self, z, t, k):
        order = self.settings(self.request)[3]
        if order.index("temperature") > order.index("top_k"):
            return super().top_k(z, t, k)
        return ranks(self.softmax(z, t).astype(z.dtype)) < (k or len(z))
