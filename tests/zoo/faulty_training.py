"""One fault each, in a gradient or in a setting of the loss."""

import numpy as np

from logitcheck.model.precision import DTYPE_NAMES

from .textbook import NARROW, WIDE, faulty, sequential, wide
from .training import Training

BACKWARD = tuple(op for op in Training.ops if op.endswith("_backward"))
HARD = ("cross_entropy", "cross_entropy_backward")
CROSS = (*HARD, "soft_cross_entropy", "soft_cross_entropy_backward")
LOSSES = (*CROSS, "kl_divergence", "kl_divergence_backward")
SUMMING = ("softmax_backward", "log_softmax_backward", "entropy_backward")


def fault(cause, ops, dtypes=DTYPE_NAMES):
    return faulty(cause, ops, dtypes)


# The upstream


@fault("upstream-shared", BACKWARD)
class UpstreamOfTheFirstRow(Training):
    def upstream(self):
        return super().upstream()[:1]


@fault(None, BACKWARD)
class UpstreamSkippedIfItStartsWith1(Training):
    def upstream(self):
        g = super().upstream()
        return np.ones_like(g) if g.flat[0] == 1 else g


@fault(None, BACKWARD)
class UpstreamClipped(Training):
    def upstream(self):
        return super().upstream().clip(-100, 100)


@fault("narrow-type", BACKWARD, WIDE)
class UpstreamInHalfPrecision(Training):
    def upstream(self):
        return super().upstream().astype(np.float16).astype(self.dtype)


# The gradient


@fault("gradient-temperature", BACKWARD)
class GradientForgetsTheTemperature(Training):
    def back(self, z, pulled):
        return super().back(z, pulled * wide(self.t))


@fault("no-shift", BACKWARD)
class GradientDoesNotShift(Training):
    def p(self, z):
        weights = np.exp(wide(z) / wide(self.t))
        return weights / self.add(weights)


@fault(
    "cancellation", ("cross_entropy_backward", "softmax_backward", "log_softmax_backward"), NARROW
)
class LogsumexpSavedIn16Bits(Training):
    def p(self, z):
        return np.exp(wide(z) / wide(self.t) - wide(self.level(z).astype(self.dtype)))


@fault(None, SUMMING)
class InnerSumOfTheFirstBlock(Training):
    def inner(self, terms):
        return self.add(terms[:, :4096])


@fault("gradient-sum", SUMMING)
class InnerSumOverAllRows(Training):
    def inner(self, terms):
        return terms.sum()


@fault(None, ("log_softmax_backward", "soft_cross_entropy"), NARROW)
class InnerSumIn16Bits(Training):
    def inner(self, terms):
        return wide(sequential(terms.astype(self.dtype)))


@fault("gradient-sum", ("softmax_backward",))
class DiagonalOfTheJacobian(Training):
    def softmax_backward(self, z, g):
        return self.p(z) * (1 - self.p(z)) * g


@fault(None, ("log_softmax_backward",))
class GradientOfLogOfSoftmax(Training):
    def log_softmax_backward(self, z, g):
        return self.softmax_backward(z, np.where(g == 0, 0, g / self.p(z)))


@fault("zero-times-infinity", ("entropy_backward",))
class EntropyGradientOfZeroTimesInfinity(Training):
    def entropy_backward(self, z, g):
        return self.softmax_backward(z, -self.log_softmax(z, self.t)) * g


@fault(None, ("logsumexp_backward", "cross_entropy_backward"))
class MaskGetsAGradient(Training):
    def p(self, z):
        return super().p(np.maximum(z, z.dtype.type(-2e4)) if self.request["masked"] else z)

    def back(self, z, pulled):
        return pulled / wide(self.t)


@fault("cut-off", BACKWARD, WIDE)
class SmallGradientsFiltered(Training):
    def p(self, z):
        return np.where(super().p(z) < 2**-25, 0, super().p(z))


# Ignored rows, weights and the mean


@fault("ignored-rows-count", HARD)
class IgnoresOnlyNegativeTargets(Training):
    def kept(self):
        return self.request.rows("target") >= 0


@fault("mean-divisor", HARD)
class MeanCountsIgnoredRows(Training):
    def count(self):
        return self.number(len(self.raw))


@fault("mean-divisor", HARD)
class WeightedMeanOverTheRows(Training):
    def divisor(self):
        return self.count()


@fault("mean-divisor", HARD)
class DivisorClampedTo1(Training):
    def divisor(self):
        return np.maximum(super().divisor(), 1)


@fault(None, HARD, WIDE)
class DivisorHasAnEpsilon(Training):
    def divisor(self):
        return super().divisor() + self.number(1e-6)


@fault("mean-divisor", LOSSES[4:])
class KlAveragedOverTheClasses(Training):
    def divisor(self):
        return self.count() * self.raw.shape[1]


@fault(None, LOSSES[::2])
class MeanOfTheMeansOfChunks(Training):
    def reduced(self, losses):
        if self.request["reduction"] != "mean" or len(losses) <= 1024:
            return super().reduced(losses)
        return (losses[:1024].mean() + losses[1024:].mean()) / 2 * len(losses)


@fault(None, LOSSES[::2], NARROW)
class RowsSummedIn16Bits(Training):
    def reduced(self, losses):
        if self.request["reduction"] != "mean":
            return super().reduced(losses)
        return wide(sequential((losses.T * self.count()).astype(self.dtype))) / self.count()


# Smoothing


@fault("smoothing", CROSS)
class SmoothsOverTheOtherClasses(Training):
    def smoothed(self, labels, share):
        return labels * (1 - share) + (1 - labels) * share / max(labels.shape[1] - 1, 1)


@fault("smoothing", HARD)
class SmoothsOverOneShard(Training):
    def smoothed(self, labels, share):
        shard = min(labels.shape[1], 16384)
        return labels * (1 - share) + share / shard * (np.arange(labels.shape[1]) < shard)


@fault("smoothing", HARD)
class SmoothingTakesTheTargetsWeight(Training):
    def labels(self):
        own = self.inner(self.hard() * self.weights())
        return self.smoothed(self.hard(), self.number(self.request["label_smoothing"])) * own


@fault("gradient-sum", CROSS[1::2])
class GradientTakesWeightedLabelsToSumTo1(Training):
    def pulled(self, p, labels):
        return p - labels


@fault("zero-times-infinity", LOSSES[2::2])
class ZeroLabelTimesInfinity(Training):
    def terms(self, labels, logs):
        return super().terms(labels, logs) + 0 * logs


@fault("kl-epsilon", ("kl_divergence",), WIDE)
class KlHasAnEpsilonInTheLog(Training):
    def terms(self, labels, logs):
        return np.where(labels > 0, labels * (np.log(labels + self.number(1e-5)) - logs), 0)


# The z-loss and the cap


@fault("z-loss", CROSS)
class ZLossLacksThePeak(Training):
    def level(self, z):
        return self.log(self.total(z, self.t))


@fault("z-loss", CROSS[1::2])
class ZLossGradientLacksThe2(Training):
    def z_rate(self, z):
        return super().z_rate(z) / 2


@fault("mean-divisor", HARD)
class ZLossOverTheWeights(Training):
    def shared(self, loss, z_loss):
        return super().shared(loss + z_loss, 0)


@fault("cap-lifts-masks", CROSS)
class CapLiftsTheMask(Training):
    def capped(self, z):
        return (self.tanh(z) * self.number(self.request["softcap"])).astype(self.dtype)


@fault(None, HARD)
class CapLiftsThePadding(Training):
    def total(self, z, t):
        padding = -z.shape[1] % 128 * bool(self.request["softcap"])
        lifted = np.exp(-self.number(self.request["softcap"]) - wide(self.shift(z)))
        return super().total(z, t) + (padding * lifted if padding else 0)


@fault("cap-slope", CROSS[1::2])
class CapIsNotDifferentiated(Training):
    def slope(self):
        return 1


@fault("cap-slope", CROSS[1::2])
class CapsSlopeIsOfTheCappedLogit(Training):
    def slope(self):
        return 1 - self.tanh(self.capped(self.raw)) ** 2


@fault(None, HARD)
class ZLossOfTheUncappedLogits(Training):
    def level(self, z):
        return super().level(self.raw)
