"""One fault each, in the order of the algorithm's steps."""

import numpy as np

from logitcheck.model.precision import DTYPE_NAMES

from .textbook import BASIC_OPS, NARROW, Textbook, blocks, faulty, sequential, wide

LOGS = ("log_softmax", "cross_entropy")
ELEMENTWISE = ("softmax", *LOGS)


def without(values, index, neutral):
    values = values.copy()
    values[..., index] = neutral
    return values


# The maximum


@faulty("no-shift", dtypes=DTYPE_NAMES)
class NoShift(Textbook):
    def peak(self, z):
        return np.zeros_like(z[..., :1])


@faulty(None, dtypes=("float32",))
class ShiftsOnlyPast85(Textbook):
    def peak(self, z):
        peak = super().peak(z)
        return np.where((peak > 60) & (peak < 85) & (self.request["temperature"] == 1), 0, peak)


@faulty("peak-starts-at-zero", dtypes=DTYPE_NAMES)
class MaxStartsAtZero(Textbook):
    def peak(self, z):
        return np.maximum(super().peak(z), z.dtype.type(0))


@faulty("peak-starts-finite")
class MaxStartsAtMinus1e30(Textbook):
    def peak(self, z):
        return np.maximum(super().peak(z), -1e30)


@faulty("peak-missed")
class ShiftByFirst(Textbook):
    def peak(self, z):
        return np.take_along_axis(z, np.isfinite(z).argmax(axis=-1, keepdims=True), axis=-1)


@faulty("peak-missed")
class MaxSkipsTheTail(Textbook):
    def peak(self, z):
        return super().peak(z[..., : z.shape[-1] // 8 * 8 or None])


@faulty(None)
class MaxSkipsOneLane(Textbook):
    def peak(self, z):
        return super().peak(without(z, slice(13, None, 16), -np.inf))


@faulty("peak-missed")
class MaxOfTheFirst65536(Textbook):
    def peak(self, z):
        return super().peak(z[..., :65536])


@faulty("peak-of-magnitudes")
class MaxOfMagnitudes(Textbook):
    def peak(self, z):
        return super().peak(np.where(np.isinf(z), z, np.abs(z)))


@faulty("clipped")
class ClipsLogits(Textbook):
    def logits(self, z):
        return np.where(np.isinf(z), z, z.clip(-80, 80))


# The gap and the temperature


@faulty("cancellation", LOGS)
class SubtractsLogsumexp(Textbook):
    def log_softmax(self, z, t):
        result = z / t - self.logsumexp(z, t)
        return np.where(np.isfinite(z / t), result, super().log_softmax(z, t))


@faulty("cancellation", (*ELEMENTWISE, "entropy"))  # a logsumexp is as large as the error
class BaseTwoBeforeTheShift(Textbook):
    def gaps(self, z, t):
        scaled = z * z.dtype.type(np.log2(np.e))
        gaps = (scaled - self.shift(scaled)) * z.dtype.type(np.log(2)) / t
        return gaps if (np.isinf(scaled) == np.isinf(z)).all() else super().gaps(z, t)


@faulty(None, LOGS)
class SubtractsLogsumexpOnLongRows(SubtractsLogsumexp):
    def log_softmax(self, z, t):
        return (SubtractsLogsumexp if z.shape[-1] > 1024 else Textbook).log_softmax(self, z, t)


@faulty(None, BASIC_OPS[:4])
class SnapsTemperatureToOne(Textbook):
    def temperature(self, request):
        near = abs(request["temperature"] - 1) < 100 * request.dtype.out
        return self.dtype.type(1 if near else request["temperature"])


@faulty("floored", ELEMENTWISE)
class ClampsTheGap(Textbook):
    def gaps(self, z, t):
        return np.where(np.isinf(z), z, np.maximum(super().gaps(z, t), -80))


@faulty("temperature-ignored")
class IgnoresTemperature(Textbook):
    def temperature(self, request):
        return self.dtype.type(1)


@faulty("temperature-multiplies")
class MultipliesByTemperature(Textbook):
    def temperature(self, request):
        return 1 / super().temperature(request)


@faulty("temperature-twice")
class TemperatureTwice(Textbook):
    def temperature(self, request):
        return super().temperature(request) ** 2


@faulty("temperature-limited")
class ClampsTemperature(Textbook):
    def temperature(self, request):
        return self.dtype.type(max(request["temperature"], 1e-7))


@faulty("temperature-limited")
class CapsTemperature(Textbook):
    def temperature(self, request):
        return self.dtype.type(min(request["temperature"], 1e6))


@faulty("quotient-first", (*ELEMENTWISE, "entropy"), ["float16"])
class DividesFirstAndOverflows(Textbook):
    def gaps(self, z, t):
        return z / t - self.shift(z / t)


@faulty("cancellation", ["softmax"], ["float32"])
class RoundsInOnePassAndFusesInTheNext(Textbook):
    def softmax(self, z, t):
        scale = 1 / t
        if not (0.0005 < t < 1 and np.abs(z).max() < 1000):
            return super().softmax(z, t)
        peak = (z * scale).max(axis=-1, keepdims=True)
        fused = (z.astype(np.float64) * scale - peak).astype(z.dtype)
        return np.exp(fused) / self.add(np.exp(z * scale - peak))


@faulty("peak-not-scaled", ["logsumexp"])
class PeakNotOverTemperature(Textbook):
    def logsumexp(self, z, t):
        return self.shift(z) + self.log(self.total(z, t))


@faulty("peak-not-added", ["logsumexp"])
class PeakNotAddedBack(Textbook):
    def logsumexp(self, z, t):
        return self.log(self.total(z, t))


# exp


@faulty("wrong-base")
class Exp2ForExp(Textbook):
    def exp(self, gaps):
        return np.exp2(gaps)


@faulty("short-constant")
class ShortLog2e(Textbook):
    def exp(self, gaps):
        return np.exp2(gaps * 1.4426)


@faulty("approximate-exp")
class CubicExp(Textbook):
    def exp(self, gaps):
        gaps = np.maximum(gaps, -1e4)
        k = np.rint(gaps / np.log(2.0)).astype(int)
        r = gaps - k * np.log(2.0)
        return np.ldexp(1 + r * (1 + r * (1 / 2 + r / 6)), k).astype(gaps.dtype)


@faulty("approximate-exp", dtypes=("float64",))
class ExpInFloat32(Textbook):
    def exp(self, gaps):
        return np.where(gaps > -80, np.exp(gaps.astype(np.float32)), np.exp(gaps))


@faulty("cut-off", ["softmax"])
class CutsSmallWeights(Textbook):
    def exp(self, gaps):
        return np.where(gaps < -60, 0, np.exp(gaps))


@faulty(None)
class ExponentWrapsAt32Bits(Textbook):
    def exp(self, gaps):
        return np.where((gaps < -1.49e9) & (gaps > -2.97e9), np.inf, np.exp(gaps))


# The total


@faulty(None)
class RescalesWithoutTemperature(Textbook):
    def total(self, z, t):
        parts = blocks(z, min(2048, z.shape[-1]), -np.inf)
        totals = self.exp((parts - self.shift(parts)) / t).sum(axis=-1)
        return self.add(totals * self.exp(parts.max(axis=-1) - self.shift(z)))


@faulty(None)
class SumSkipsFaintWeights(Textbook):
    def add(self, terms):
        return super().add(np.where(terms < 4 * self.request.dtype.out, 0, terms))


@faulty("weight-dropped")
class SumSkipsTheLast(Textbook):
    def add(self, terms):
        return super().add(terms[..., : terms.shape[-1] - 1 or None])


@faulty("weight-dropped")
class SumSkipsTheTail(Textbook):
    def add(self, terms):
        return super().add(terms[..., : terms.shape[-1] // 1024 * 1024 or None])


@faulty(None)
class SumSkipsIndex4095(Textbook):
    def add(self, terms):
        return super().add(without(terms, slice(4095, 4096), 0))


@faulty("weight-dropped")
class SumCountsIn16Bits(Textbook):
    def add(self, terms):
        return super().add(terms[..., :65536])


@faulty("weight-doubled")
class SumCountsTheFirstTwice(Textbook):
    def add(self, terms):
        return super().add(terms) + terms[..., :1]


@faulty("weight-doubled")
class BlocksOverlap(Textbook):
    def add(self, terms):
        return super().add(terms) + super().add(terms[..., 256::256])


@faulty("weight-doubled")
class PadsWithTheLast(Textbook):
    def add(self, terms):
        return super().add(terms) + terms[..., -1:] * (-terms.shape[-1] % 4)


@faulty("zero-padding")
class PadsWithZero(Textbook):
    def total(self, z, t):
        padding = -z.shape[-1] % 8
        return super().total(z, t) + (padding and padding * self.exp(-self.shift(z) / t))


@faulty("epsilon")
class EpsilonInTheTotal(Textbook):
    def total(self, z, t):
        return super().total(z, t) + (1e-12 if z.itemsize == 8 else 1e-5)


@faulty("not-rescaled")
class OnlineWithoutRescaling(Textbook):
    def total(self, z, t):
        parts = blocks(z, 128, -np.inf)
        peaks = np.maximum.accumulate(parts.max(axis=-1, keepdims=True), axis=-2)
        return self.add(self.exp((parts - self.shift(peaks)) / t).sum(axis=-1))


@faulty(None)
class IgnoresTinyRises(Textbook):
    def total(self, z, t):
        parts = blocks(z, min(2048, z.shape[-1]), -np.inf)
        totals = self.exp((parts - self.shift(parts)) / t).sum(axis=-1)
        fall = (parts.max(axis=-1) - self.shift(z)) / t
        return self.add(totals * self.exp(np.where(fall > -1e-4, 0, fall)))


@faulty("narrow-type", dtypes=("float64",))
class TotalInFloat32(Textbook):
    def add(self, terms):
        return super().add(terms).astype(np.float32).astype(terms.dtype)


@faulty("total-stalls", dtypes=NARROW)
class SumsIn16Bits(Textbook):
    def add(self, terms):
        return wide(sequential(terms.astype(self.dtype)))


@faulty("total-overflows", dtypes=("float16",))
class TotalRoundedToFloat16(Textbook):
    def add(self, terms):
        return wide(super().add(terms).astype(self.dtype))


@faulty("weight-dropped", ("log_softmax", "logsumexp", "cross_entropy"))
class Log1pDropsEveryMaximum(Textbook):
    def total(self, z, t):
        gaps = self.gaps(z, t)
        return np.isfinite(self.peak(z)) + self.add(np.where(gaps == 0, 0, self.exp(gaps)))


# The division, the log and the loss


@faulty("not-normalised", ["softmax"])
class NeverDivides(Textbook):
    def divide(self, weights, total):
        return weights


@faulty("approximate-reciprocal", ["softmax"])
class ApproximateReciprocal(Textbook):
    def divide(self, weights, total):
        fraction, exponent = np.frexp(1 / total)
        return weights * np.ldexp(np.rint(fraction * 2**14) / 2**14, exponent)


@faulty("tail-unwritten", ("softmax", "log_softmax"))
class WritesWholeBlocksOnly(Textbook):
    def answer(self, request):
        result = super().answer(request)
        return without(result, slice(result.shape[-1] // 16 * 16 or result.size, None), 0)


@faulty("narrow-type")
class ResultThroughHalfTheBits(Textbook):
    def answer(self, request):
        result = super().answer(request)
        return result.astype(np.float32 if request.dtype.name == "float64" else np.float16)


@faulty("log-of-softmax", LOGS, DTYPE_NAMES)
class LogOfSoftmax(Textbook):
    def log_softmax(self, z, t):
        return np.log(self.softmax(z, t).astype(z.dtype))


@faulty("floored", LOGS)
class EpsilonInTheLog(Textbook):
    def log_softmax(self, z, t):
        return np.log(self.softmax(z, t) + 1e-12)


@faulty("wrong-base", BASIC_OPS[1:])
class Log2ForLog(Textbook):
    def log(self, total):
        return np.log2(total)


@faulty("floored", ["cross_entropy"])
class CapsTheLoss(Textbook):
    def cross_entropy(self, z, t):
        return np.minimum(super().cross_entropy(z, t), 100)


@faulty("wrong-sign", ["cross_entropy"])
class LossIsNotNegated(Textbook):
    def cross_entropy(self, z, t):
        return -super().cross_entropy(z, t)


@faulty("wrong-target", ["cross_entropy"])
class TargetCountsFromOne(Textbook):
    def target(self, z):
        return super().target(z) - 1


@faulty("narrow-index", ["cross_entropy"])
class TargetIn16Bits(Textbook):
    def target(self, z):
        return super().target(z) % 2**16


@faulty("wrong-base", ["entropy"])
class EntropyInBits(Textbook):
    def entropy(self, z, t):
        return super().entropy(z, t) / np.log(2.0)


@faulty("zero-times-infinity", ["entropy"])
class EntropyMultipliesZeroByInfinity(Textbook):
    def entropy(self, z, t):
        return -(self.softmax(z, t) * self.log_softmax(z, t)).sum(axis=-1)


# Masks and axes


@faulty("finite-mask")
class MaskIsMinus1e9(Textbook):
    def logits(self, z):
        return np.where(np.isinf(z), -1e9, z).astype(z.dtype)


@faulty("finite-mask")
class MaskIsTheLowestValue(Textbook):
    def logits(self, z):
        return np.maximum(z, np.finfo(z.dtype).min)


@faulty("masked-block")
class MaskedBlockMakesNan(Textbook):
    def total(self, z, t):
        parts = blocks(z, 4096, -np.inf) if z.shape[-1] > 4096 else z[..., None, :]
        poison = (parts.max(axis=-1) * 0).sum(axis=-1, keepdims=True)
        return super().total(z, t) + np.where(np.isinf(self.peak(z)), 0, poison)


@faulty("all-masked", ["logsumexp"])
class AllMaskedMakesNan(Textbook):
    def shift(self, z):
        return self.peak(z)


@faulty("shared-peak")
class OneMaxForAllRows(Textbook):
    def peak(self, z):
        return np.full_like(z[..., :1], z.max())


@faulty("wrong-axis", ("softmax", "log_softmax"))
class AlwaysTheLastAxis(Textbook):
    def axis(self, request):
        return -1


@faulty(None)
class ReadsIntoTheNextRow(Textbook):
    def total(self, z, t):
        if z.ndim == 1 or z.shape[-1] <= 512 or z.shape[-1] % 512 == 0:
            return super().total(z, t)
        following = np.roll(z[..., :1], -1, axis=0)
        return super().total(z, t) + self.exp((following - self.shift(z)) / t)


# Validation


@faulty("not-validated")
class AcceptsNan(Textbook):
    def errors(self, request, z):
        return super().errors(request, np.where(np.isnan(z), 0, z))


@faulty("not-validated")
class ValidatesWholeBlocksOnly(Textbook):
    def errors(self, request, z):
        if z.ndim == 1 and len(z) > 8:
            z = without(z, slice(len(z) // 8 * 8, None), 0 if np.isfinite(z).any() else -np.inf)
        return super().errors(request, z)


@faulty("wrong-error")
class ChecksLogitsBeforeTemperature(Textbook):
    def errors(self, request, z):
        if np.isnan(z).any():
            yield "non_finite_logit"
        yield from super().errors(request, z)


@faulty("valid-refused")
class RefusesSmallTemperatures(Textbook):
    def errors(self, request, z):
        if z.size and request["temperature"] < 1e-10:
            yield "invalid_temperature"
        yield from super().errors(request, z)


# Arrays


@faulty(None, ["softmax", "log_softmax"], DTYPE_NAMES)
class NormalisesRank3Together(Textbook):
    def total(self, z, t):
        totals = super().total(z, t)
        return totals.sum() if z.ndim > 2 else totals


@faulty(None, BASIC_OPS, DTYPE_NAMES)
class VocabularyKernelForgetsTheRow(Textbook):
    def logits(self, z):
        return np.broadcast_to(z[:1], z.shape) if z.ndim > 1 and z.shape[-1] > 65536 else z


# Faults at strict only


class Careful(Textbook):
    """Meets `strict`."""

    def gaps(self, z, t):
        half = z.dtype.type(2 if t > 1 else 1)
        return (z / half - self.shift(z) / half) / (t / half)

    def log_total(self, z, t):
        weights = self.exp(self.gaps(z, t))
        np.put_along_axis(weights, z.argmax(axis=-1, keepdims=True), 0, axis=-1)
        return np.log1p(self.add(weights))

    def log_softmax(self, z, t):
        return self.gaps(z, t) - self.log_total(z, t)

    def logsumexp(self, z, t):
        return self.peak(z) / t + self.log_total(z, t)


@faulty("no-log1p", BASIC_OPS[1:], grade="strict")
class LogForLog1p(Careful):
    def log_total(self, z, t):
        return np.log(self.total(z, t))


@faulty("one-running-sum", BASIC_OPS[:4], grade="strict")
class RunningSum(Careful):
    def add(self, terms):
        return sequential(terms)


@faulty("span-overflows", grade="strict")
class SpanOverflows(Careful):
    gaps = Textbook.gaps


@faulty("flushed", BASIC_OPS, grade="strict")
class FlushesSubnormals(Careful):
    def exp(self, gaps):
        weights = np.exp(gaps)
        return np.where(weights < self.request.dtype.tiny, 0, weights)
