"""One fault each, in a filter or the sampler."""

import numpy as np

from logitcheck.model.operations import ENGINE_ORDERS

from .textbook import Textbook, faulty, ranks

FILTER, SAMPLE = ["filter"], ["sample"]
SAMPLING = FILTER + SAMPLE


@faulty("off-is-not-off", FILTER)
class TopKZeroKeepsOne(Textbook):
    def top_k(self, z, t, k):
        return super().top_k(z, t, 1 if self.request.settings.get("top_k") == 0 else k)


@faulty("top-k-off-by-one", SAMPLING)
class TopKKeepsOneMore(Textbook):
    def top_k(self, z, t, k):
        return super().top_k(z, t, k and k + 1)


@faulty("hidden-limit", FILTER)
class SortsOnly4096(Textbook):
    def top_p(self, z, t, p):
        return super().top_p(z, t, p) & ((ranks(z) < 4096) | (p == 1))


@faulty(None, FILTER)
class TopPOneIsApplied(Textbook):
    def top_p(self, z, t, p):
        return super().top_p(z, t, 1 - 2**-53 if self.request.settings.get("top_p") == 1 else p)


@faulty(None, FILTER)
class TopPNearOneIsOff(Textbook):
    def top_p(self, z, t, p):
        return super().top_p(z, t, 1 if p > 0.9999 else p)


@faulty(None, FILTER, grade="strict")
class TopKIn32Bits(Textbook):
    def top_k(self, z, t, k):
        return super().top_k(z, t, k % 2**32)


@faulty("top-p-exact", FILTER)
class TopPGoesOnAtEquality(Textbook):
    def top_p(self, z, t, p):
        return super().top_p(z, t, np.nextafter(p, 2))


@faulty("top-p-drops-crossing", SAMPLING)
class TopPDropsTheCrossing(Textbook):
    def top_p(self, z, t, p):
        mass = np.cumsum(np.sort(self.softmax(z, t))[::-1])
        return (mass[ranks(z)] <= p) | (ranks(z) == 0) | (p == 1)


@faulty("nothing-survives", FILTER)
class TopPRemovesEverything(Textbook):
    def top_p(self, z, t, p):
        return super().top_p(z, t, p) & (np.float32(1) - np.float32(p) < 1)


@faulty("top-p-keeps-ties", SAMPLING)
class TopPCutsByValue(Textbook):
    def top_p(self, z, t, p):
        return z >= z[super().top_p(z, t, p)].min()


@faulty("wrong-order", SAMPLING)
class TopPIgnoresTemperature(Textbook):
    def top_p(self, z, t, p):
        return super().top_p(z, z.dtype.type(1), p)


@faulty("wrong-order", SAMPLING)
class AlwaysVllmsOrder(Textbook):
    def filter(self, z, t):
        self.fixed_order = ENGINE_ORDERS["vllm"]  # and not declared in the hello
        return super().filter(z, t)


@faulty("min-p-on-logits", SAMPLING)
class MinPOnLogits(Textbook):
    def min_p(self, z, t, least):
        return (z >= least * z.max()) | (z == z.max()) | (least == 0)


@faulty("min-p-absolute", SAMPLING)
class MinPIsAbsolute(Textbook):
    def min_p(self, z, t, least):
        return (self.softmax(z, t) >= least) | (z == z.max())


@faulty("min-p-exact", FILTER)
class MinPIsStrict(Textbook):
    def min_p(self, z, t, least):
        p = self.softmax(z, t)
        return (p > least * p.max()) | (ranks(z) == 0) | (least == 0)


@faulty("setting-ignored", SAMPLING)
class IgnoresMinP(Textbook):
    def min_p(self, z, t, least):
        return z == z


@faulty("removed-is-finite", SAMPLING)
class RemovesBySettingZero(Textbook):
    def remove(self, z, kept):
        return np.where(kept, z, 0).astype(z.dtype)


@faulty("not-renormalised", FILTER)
class SurvivorsNotRenormalised(Textbook):
    def filter(self, z, t):
        return self.softmax(z, t) * (super().filter(z, t) > 0)


@faulty("left-sorted", SAMPLING)
class LeftInSortedOrder(Textbook):
    def filter(self, z, t):
        return np.sort(super().filter(z, t))[::-1]


@faulty("narrow-index", SAMPLE)
class IndexIn16Bits(Textbook):
    def sample(self, z, t):
        return super().sample(z, t) % 2**16


@faulty(None, SAMPLE)
class IndexThroughFloat16(Textbook):
    def sample(self, z, t):
        indexes = super().sample(z, t)
        return np.where(indexes < 60000, indexes.astype(np.float16), indexes).astype(int)


@faulty("one-draw-repeated", SAMPLE)
class SeedsEveryDraw(Textbook):
    def uniform(self, count):
        return np.repeat(super().uniform(1), count)


@faulty(None, SAMPLE)
class SevenBitVariate(Textbook):
    def uniform(self, count):
        return np.floor(super().uniform(count) * 128) / 128


@faulty(None, SAMPLE)
class VariateStopsShort(Textbook):
    def uniform(self, count):
        return super().uniform(count) * 0.998


@faulty("softmax-twice", SAMPLE)
class GumbelOnProbabilities(Textbook):
    def sample(self, z, t):
        p = self.filter(z, t)
        kept = np.flatnonzero(p > 1e-20)
        noise = np.random.default_rng(1).gumbel(size=(self.request["draws"], len(kept)))
        return kept[(p[kept] + noise).argmax(axis=1)]


@faulty(None, SAMPLE)
class FallsBackToTheLastIndex(Textbook):
    def sample(self, z, t):
        return np.where(
            self.uniform(self.request["draws"]) > 0.999, len(z) - 1, super().sample(z, t)
        )
