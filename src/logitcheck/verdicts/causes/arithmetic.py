"""Causes of a wrong softmax, logarithm or entropy, the more particular before the more general."""

import contextlib
import math

import numpy as np

from logitcheck import reference
from logitcheck.dtypes import DTYPES, Flags
from logitcheck.names import SCALAR_OPS
from logitcheck.values import expand

from .cause import Cause
from .evidence import Evidence

_LN2 = math.log(2)


def _total_underflows(e: Evidence) -> object:
    return e.level < e.exp_range[0] + 2


def _unshifted(e: Evidence) -> object:
    overflows = e.level + math.log(e.total) > e.exp_range[1] and e.blew_up
    small = e.op != "logsumexp" and e.level < 0 and e.level + e.their_gaps.max() < e.exp_range[0]
    return overflows or small or _total_underflows(e)


def _peak_missed(e: Evidence) -> object:
    spread = -e.gaps[e.z > -np.inf].min(initial=0)
    return e.blew_up and spread + math.log(len(e.z)) > e.exp_range[1] and e.implied_total != 0


def _shared_peak(e: Evidence) -> object:
    return (e.z.max() - e.request.rows().max()) / e.T < e.exp_range[0] or (
        e.blew_up and e.row > 0 and (e.z.max() - e.request.rows()[0].max()) / e.T > e.exp_range[1]
    )


def _other_axis(e: Evidence) -> object:
    request, seen = e.request, e.whole
    if request.shape is None or e.op == "cross_entropy":
        return False
    logits, axis = expand(request.logits), (request.axis or 0) % len(request.shape)
    views = [(request.shape, other) for other in range(len(request.shape))]
    views += [((-1, math.prod(request.shape[axis:])), 1), ((-1, request.row_length), 1), ((-1,), 0)]
    error = np.nanmax(np.abs(seen.got - seen.expected), initial=0)
    for shape, along in views:
        with contextlib.suppress(reference.LogitError):
            compute = getattr(reference, e.op)
            rival = compute(logits.reshape(shape), axis=along, temperature=e.T, masked=True).ravel()
            if len(rival) == len(seen.got) and np.allclose(rival, seen.got, 0, min(error / 10, 1)):
                return True
    return False


def _zero_padding(e: Evidence) -> object:
    n = len(e.z)
    pads = {1, *(-n % 2**power for power in range(1, 11)), 2 ** (n - 1).bit_length() - n} - {0}
    if e.op == "entropy":
        return any(e.like(e.answer(np.pad(e.z, (0, pad)))) for pad in pads)
    extra = (e.implied_total - e.total) * np.exp(e.level)
    vanished = e.implied_total == math.inf and e.level < e.exp_range[0]
    return vanished or any(abs(extra - pad) < 0.02 for pad in pads)


def _log_of_softmax(e: Evidence) -> object:
    underflowed = e.their_gaps - math.log(e.total) < e.exp_range[0]
    return e.is_log and not e.has_nan and underflowed.all() and _understated(e, np.isinf(e.got))


def _understated(e: Evidence, vanished: Flags) -> object:
    """Each wrong element vanished, or is off by no more than a subnormal's coarseness."""
    return bool((vanished | (e.error < 1)).all())


def _floored(e: Evidence) -> object:
    """The smallest probabilities come out too large, and all alike."""
    if e.op in ("logsumexp", "entropy") or not np.isfinite(e.got).all():
        return False
    added = np.exp(-np.abs(e.got)) - np.exp(-np.abs(e.expected))
    if e.is_log and ((added > 0) & (added < 1e-4)).all():  # an epsilon inside the log
        return True
    small = e.their_gaps < -5
    raised = e.got < e.expected if e.op == "cross_entropy" else e.got > e.expected
    tiny = e.got < 0.01 if e.op == "softmax" else np.abs(e.got) > 4.6
    deepest = e.their_gaps == e.gaps.min() if e.op != "cross_entropy" else small
    return bool((small & deepest).any() and (raised & tiny)[small].all())


def _cut_off(e: Evidence) -> object:
    gone = e.got == 0 if e.op == "softmax" else np.isinf(e.got)
    return (e.op == "softmax" or e.is_log) and (gone & (e.their_gaps < -5)).any() and not e.has_nan


def _clipped(e: Evidence) -> object:
    size = np.abs(e.z).max()
    limits = [c for c in (10, 15, 20, 30, 50, 60, 80, 88, 100, 500, 700, 709, 1e4) if c < size]
    return any(e.like(e.answer(e.z.clip(-limit, limit))) for limit in limits)


def _cancelled(e: Evidence) -> object:
    size = abs(e.level)
    if e.blew_up:
        return size * e.dtype.out > 1 and e.T != 1
    relative = np.abs(np.log(e.got / e.expected)) if e.op == "softmax" else e.error
    return size > 2 and bool((relative <= 8 * e.dtype.out * size).all())


def _narrow_result(e: Evidence) -> object:
    got = e.seen.got
    narrower = [each for each in DTYPES.values() if each.bits < e.dtype.bits - 3]
    return (
        any(np.array_equal(each.round(got), got) for each in narrower)
        and np.isfinite(got).all()
        and bool((np.abs(np.frexp(e.got)[0]) > 0.5).any())
        and _slightly_off(e)
    )


def _slightly_off(e: Evidence) -> object:
    scale = e.expected * (1 - e.their_gaps) if e.op == "softmax" else 1 + np.abs(e.expected)
    return bool((e.error < 0.05 * scale).all())


def _stalled(e: Evidence) -> object:
    return e.total > 256 and any(0.9 < e.implied_total / stall < 2.2 for stall in (256, 2048))


def _quotient_overflows(e: Evidence) -> object:
    largest = np.abs(e.z[e.z > -np.inf]).max(initial=1)
    return e.T < 1 and max(largest, 1) / e.T > e.dtype.largest and e.blew_up


def _temperature_limited(e: Evidence) -> object:
    if 0.02 < e.T < 50 or e.has_nan:
        return False
    limits = [10.0**power for power in (*range(-13, -1), 2, 3, 4, 6)] + [e.dtype.out * 2]
    tried = [t for t in limits if (e.T < t < 1 or 1 < t < e.T)] + [e.T * (1e-9 if e.T < 1 else 1e9)]
    return any(
        e.like(e.answer(temperature=t + (e.T if t > e.T else 0) * plus))
        for t in tried
        for plus in (0, 1)
    )


def _dropped(e: Evidence) -> object:
    if e.implied_total < 0.5 and e.op == "cross_entropy" and e.their_gaps[0] < -5:
        return False  # a capped loss looks the same
    return e.implied_total < 1e-30 or e.total_is_off_by_weights(-1)


def _not_rescaled(e: Evidence) -> object:
    """The total is too large, by no more than the logits that come before the peak can add."""
    before = int(e.z.argmax())
    extra = e.implied_total - e.total
    return before > 0 and 1e-3 < extra <= before - np.exp(e.gaps[:before]).sum() + 1e-3 * before


def _unwritten(e: Evidence) -> object:
    if e.op in SCALAR_OPS or not e.seen.wrong[-1]:
        return False
    tail = slice(int(e.seen.wrong.argmax()), None)
    got = e.seen.got[tail]
    return bool(tail.start > 0 and (not got.any() or (got == e.z[tail]).all()))


def _finite_mask(e: Evidence) -> object:
    stand_ins = (0, -1e4, -1e9, -1e30, -e.dtype.largest, -DTYPES["float32"].largest)
    return e.has_mask and any(
        e.like(e.answer(np.where(e.z == -np.inf, each, e.z))) for each in stand_ins
    )


def _drifted(e: Evidence) -> object:
    scale = np.abs(e.expected) + (e.op != "softmax")
    return len(e.z) > 60 and bool((e.error <= len(e.z) * min(e.dtype.out, 2**-24) * scale).all())


def _tail_skipped(e: Evidence) -> object:
    tail = np.exp(e.gaps[e.gaps < -9]).sum()
    return abs(e.total - e.implied_total - tail) < tail / 20


def _flushed(e: Evidence) -> object:
    tiny = e.dtype.tiny
    in_result = not e.got.any() and (np.abs(e.expected) < 2 * tiny).all()
    return in_result or not tiny < e.T <= 1 / tiny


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
        _finite_mask,
    ),
    Cause(
        "wrong-axis",
        "the rows are taken along another axis, or the array is flattened. Step through each row "
        "with the stride of the given axis.",
        _other_axis,
    ),
    Cause(
        "shared-peak",
        "one maximum serves several rows. Take the maximum of each row.",
        lambda e: e.request.shape and _shared_peak(e),
    ),
    Cause(
        "quotient-overflows",
        "z/T or 1/T overflows. Subtract the maximum first, then divide by T.",
        _quotient_overflows,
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
        _log_of_softmax,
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
        lambda e: e.level < 0 and _unshifted(e) and e.implied_total != math.inf,
        "negative/minus-1000",
    ),
    Cause(
        "peak-starts-finite",
        "the maximum starts at a finite constant such as -1e9. Start from -Infinity.",
        lambda e: e.z.max() < -5000 and e.blew_up,
        "negative/lowest-twice",
    ),
    Cause(
        "no-shift",
        "the maximum is not subtracted, so exp overflows or underflows. Use exp(z - max).",
        _unshifted,
        "overflow/1000-and-1001",
    ),
    Cause(
        "total-stalls",
        "the total is summed in 16 bits, and stalls. Sum in float32.",
        _stalled,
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
        _peak_missed,
    ),
    Cause(
        "flushed",
        "subnormal numbers are flushed to zero, or 1/T leaves the normal range. Turn off "
        "flush-to-zero and fast-math, and divide by T.",
        _flushed,
    ),
    Cause(
        "zero-padding",
        "padding of 0 joins the row. Pad with -Infinity, or mask the last block.",
        _zero_padding,
    ),
    Cause(
        "tail-unwritten",
        "the last results are never written. Handle the remainder after the last full block.",
        _unwritten,
    ),
    Cause(
        "weight-dropped",
        "an element is dropped from the total. Check the loop's ends and the last partial block.",
        _dropped,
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
        _not_rescaled,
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
        _floored,
        "underflow/gap-largest",
    ),
    Cause(
        "cut-off",
        "small weights are cut to 0 before exp underflows. Remove the threshold.",
        _cut_off,
    ),
    Cause("clipped", "the logits are clamped. Subtract the maximum instead.", _clipped),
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
        _temperature_limited,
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
        _cancelled,
    ),
    Cause(
        "narrow-type",
        "the result passes through a narrower type. Keep every step in the dtype or wider.",
        _narrow_result,
    ),
    Cause(
        "drift",
        "a long running sum drifts. Sum pairwise, or with compensation.",
        _drifted,
        "drift/equal-tail",
    ),
    Cause(
        "tail-skipped",
        "small weights are left out of the total, although together they count. Add them all.",
        _tail_skipped,
        "long/thin-tail",
    ),
    Cause(
        "temperature",
        "only temperatures other than 1 fail. Divide z - max by T, once.",
        lambda e: e.T != 1,
        strength="vague",
    ),
    Cause(
        "axis",
        "only arrays of several rows fail. Check each row's start and stride, and that the peak "
        "and the total are reset for each row.",
        lambda e: e.request.shape,
        strength="vague",
    ),
    Cause(
        "inaccurate",
        "too few digits: an approximate exp, log or reciprocal, a short constant, or a step in a "
        "narrower type. Use the dtype's full precision throughout.",
        _slightly_off,
        "ordinary/19-scattered",
        strength="vague",
    ),
)
