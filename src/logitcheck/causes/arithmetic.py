"""Causes of a wrong softmax, logarithm or entropy, the more particular before the more general."""

import math

import numpy as np

from . import signs
from .cause import Cause

_LN2 = math.log(2)

# Another operation gets no cause from these.
WRITTEN_FOR = ("softmax", "log_softmax", "logsumexp", "cross_entropy", "entropy")
ARITHMETIC = (
    Cause(
        "all-masked",
        "a wholly masked row is shifted by -Infinity. Return -Infinity when the peak is -Infinity.",
        lambda e: e.z.max() == -np.inf and e.has_nan,
        strength="direct",
    ),
    Cause(
        "zero-times-infinity",
        "0 × -Infinity in the entropy's sum. Leave out the terms whose probability is 0.",
        lambda e: e.op == "entropy" and e.has_nan and e.gaps.min() < e.exp_range[0],
        "masks/last",
    ),
    Cause(
        "masked-block",
        "a block or lane that is all masks has a peak of -Infinity, and -Infinity minus -Infinity "
        "is NaN. Skip such a block, or shift it by 0.",
        lambda e: e.has_mask and e.has_nan,
        "masked-blocks/first-65536",
    ),
    Cause(
        "finite-mask",
        "a mask is replaced by a finite number. Keep -Infinity, whose weight is exactly 0.",
        signs.finite_mask,
    ),
    Cause(
        "wrong-axis",
        "the rows are taken along another axis, or the array is flattened. Step through each row "
        "with the stride of the given axis.",
        signs.other_axis,
    ),
    Cause(
        "shared-peak",
        "one maximum serves several rows. Take the maximum of each row.",
        lambda e: e.request.shape and signs.shared_peak(e),
    ),
    Cause(
        "quotient-overflows",
        "z/T or 1/T overflows. Subtract the maximum first, then divide by T.",
        signs.quotient_overflows,
    ),
    Cause(
        "span-overflows",
        "z - max overflows. For T above 1, compute (z/2 - max/2)/(T/2).",
        lambda e: e.T > 1 and e.z.max() / 2 - e.lowest / 2 > e.dtype.largest / 2,
    ),
    Cause(
        "total-overflows",
        "the total overflows float16. Keep it in float32 until after the division or the log.",
        lambda e: e.total > e.dtype.largest and (e.blew_up or not e.got.any()),
        "long/65536-zeros",
    ),
    Cause(
        "log-of-softmax",
        "log(softmax(z)) in two steps. Compute (z - max) - log(total) instead.",
        signs.log_of_softmax,
        "underflow/gap-1000",
    ),
    Cause(
        "peak-of-magnitudes",
        "the shift is the largest magnitude, not the largest logit. Take the maximum of z itself.",
        lambda e: e.blew_up and e.z.max() + e.lowest < 0,
        "negative/largest-in-size",
    ),
    Cause(
        "peak-starts-at-zero",
        "the maximum starts at 0, or its padding is 0. Start from -Infinity.",
        lambda e: e.level < 0 and signs.unshifted(e) and e.implied_total != math.inf,
        "negative/minus-1000",
    ),
    Cause(
        "peak-starts-finite",
        "the maximum starts at a finite constant such as -1e9. Start from -Infinity.",
        lambda e: e.z.max() < -5000 and e.blew_up,
        "negative/lowest-twice",
    ),
    Cause(
        "lazy-shift",
        "the shift is skipped when no single weight overflows, but their total still can. Always "
        "subtract the maximum.",
        lambda e: 0 < e.level < e.exp_range[1] and signs.unshifted(e),
        "overflow/only-the-total-of-8192",
    ),
    Cause(
        "no-shift",
        "the maximum is not subtracted, so exp overflows or underflows. Use exp(z - max).",
        signs.unshifted,
        "overflow/1000-and-1001",
    ),
    Cause(
        "total-stalls",
        "the total is summed in 16 bits, and stalls. Sum in float32.",
        signs.stalled,
        "long/4096-zeros",
    ),
    Cause(
        "exp-wraps",
        "exp goes wrong far below 0, as when its integer exponent wraps. Return 0 past underflow.",
        lambda e: e.blew_up and e.z[0] == e.z.max() == 0 and e.lowest < -100 * e.T,
        "underflow/every-size-of-gap",
    ),
    Cause(
        "peak-missed",
        "the shift is not the maximum of the whole row. Search every element, tail included.",
        signs.peak_missed,
    ),
    Cause(
        "flushed",
        "subnormal numbers are flushed to zero, or 1/T leaves the normal range. Turn off "
        "flush-to-zero and fast-math, and divide by T.",
        signs.flushed,
    ),
    Cause(
        "zero-padding",
        "padding of 0 joins the row. Pad with -Infinity, or mask the last block.",
        signs.zero_padding,
    ),
    Cause(
        "tail-unwritten",
        "the last results are never written. Handle the remainder after the last full block.",
        signs.unwritten,
    ),
    Cause(
        "weight-dropped",
        "an element is dropped from the total. Check the loop's ends and the last partial block.",
        signs.dropped,
    ),
    Cause(
        "weight-doubled",
        "an element is counted twice in the total. Check for blocks that overlap, padding that "
        "repeats an element, and a total that does not start at 0.",
        lambda e: e.total_is_off_by_weights(+1),
    ),
    Cause(
        "not-rescaled",
        "the running total is not rescaled when the maximum rises. Multiply it by exp(old - new).",
        signs.not_rescaled,
        "blocks/rising-3000",
    ),
    Cause(
        "epsilon",
        "an epsilon is added to the total. Remove it: the total is at least 1.",
        lambda e: 0 < e.implied_total - e.total < 2e-3,
        "single/of-0",
    ),
    Cause(
        "floored",
        "small probabilities are floored, by a clamp on the gap, the probability or the loss, or "
        "by an epsilon inside the log. Remove it, and use (z - max) - log(total) for logarithms.",
        signs.floored,
        "underflow/gap-largest",
    ),
    Cause(
        "cut-off",
        "small weights are cut to 0 before exp underflows. Remove the threshold.",
        signs.cut_off,
    ),
    Cause("clipped", "the logits are clamped. Subtract the maximum instead.", signs.clipped),
    Cause(
        "temperature-ignored",
        "the temperature is ignored. Divide z - max by T.",
        lambda e: e.T != 1 and e.like(e.answer(temperature=1)),
        "temperature/at-3",
    ),
    Cause(
        "temperature-multiplies",
        "the logits are multiplied by the temperature. Divide by it.",
        lambda e: e.T != 1 and e.like(e.answer(temperature=1 / e.T)),
        "temperature/at-3",
    ),
    Cause(
        "temperature-twice",
        "the temperature is applied twice. Divide by it once.",
        lambda e: e.T != 1 and e.like(e.answer(temperature=e.T * e.T)),
        "temperature/at-3",
    ),
    Cause(
        "temperature-limited",
        "an extreme temperature is clamped, offset or taken as greedy. Use T as given.",
        signs.temperature_limited,
    ),
    Cause(
        "peak-not-scaled",
        "logsumexp mixes scaled and unscaled terms. It is max/T + log(total).",
        lambda e: (
            e.op == "logsumexp"
            and e.T != 1
            and (e.like(e.z.max() + math.log(e.total)) or e.like(e.expected * e.T))
        ),
    ),
    Cause(
        "peak-not-added",
        "the maximum is subtracted and never added back. logsumexp is max/T + log(total).",
        lambda e: e.op == "logsumexp" and e.like(math.log(e.total)),
        "single/of-3.5",
    ),
    Cause(
        "not-normalised",
        "the weights are not divided by their total, or its log is left out.",
        lambda e: abs(e.implied_total - 1) < 1e-3 and e.total > 1.01,
        "ties/7-zeros",
    ),
    Cause(
        "wrong-base",
        "exp or log is in base 2 or 10 with no conversion. Use the natural ones.",
        lambda e: (
            e.like(e.answer(temperature=e.T / _LN2))
            or any(e.like(e.seen.expected / log) for log in (_LN2, math.log(10)))
            or any(
                abs(np.log(e.implied_total) * log - math.log(e.total)) < 1e-3 * math.log(e.total)
                for log in (_LN2, math.log(10))
            )
        ),
    ),
    Cause(
        "wrong-sign",
        "a sign is reversed. The gap is z - max, and the loss and the entropy are not negative.",
        lambda e: e.like(-e.seen.expected) or (not e.has_mask and e.like(e.answer(-e.z))),
    ),
    Cause(
        "wrong-target",
        "another class than the target is read. Targets count from 0.",
        lambda e: (
            e.op == "cross_entropy"
            and any(
                e.like(e.answer(target=int(other) % len(e.z)))
                for other in (e.target - 1, e.target + 1, e.z.argmax(), e.target % 2**16)
            )
        ),
    ),
    Cause(
        "no-log1p",
        "log(total) rounds a small rest away. Sum the other weights, and take log1p.",
        lambda e: e.op != "softmax" and e.total < 1.5 and (e.error < 4 * e.dtype.out).all(),
    ),
    Cause(
        "cancellation",
        "something as large as the logits is rounded before the maximum is subtracted, as in "
        "z - logsumexp(z) or z × log2(e). Take z - max first.",
        signs.cancelled,
    ),
    Cause(
        "narrow-type",
        "the result passes through a narrower type. Keep every step in the dtype or wider.",
        signs.narrow_result,
    ),
    Cause(
        "drift",
        "a long running sum drifts. Sum pairwise, or with compensation.",
        signs.drifted,
        "drift/equal-tail",
    ),
    Cause(
        "tail-skipped",
        "small weights are left out of the total, although together they count. Add them all.",
        signs.tail_skipped,
        "long/thin-tail",
    ),
    Cause(
        "temperature",
        "the failures are at temperatures other than 1. Divide every gap by T, once and at full "
        "precision, also when rescaling a running total and when T is near 1.",
        lambda e: e.T != 1,
        strength="vague",
    ),
    Cause(
        "axis",
        "the failures are in arrays of several rows. Check each row's start and stride, and that "
        "the peak and the total are reset for each row.",
        lambda e: e.request.shape,
        strength="vague",
    ),
    Cause(
        "inaccurate",
        "too few digits: an approximate exp, log or reciprocal, a short constant, or a step in a "
        "narrower type. Use the dtype's full precision throughout.",
        signs.slightly_off,
        "ordinary/19-scattered",
        strength="vague",
    ),
)
