"""What each fault leaves in an answer. These are the tests too long to stand in the catalogue."""

import contextlib
import math

import numpy as np

from logitcheck import reference
from logitcheck.model.arrays import Flags, expand
from logitcheck.model.precision import DTYPES

from .evidence import Evidence


def _total_underflows(e: Evidence) -> object:
    return e.level < e.exp_range[0] + 2


def unshifted(e: Evidence) -> object:
    overflows = e.level + math.log(e.total) > e.exp_range[1] and e.blew_up
    small = e.op != "logsumexp" and e.level < 0 and e.level + e.their_gaps.max() < e.exp_range[0]
    return overflows or small or _total_underflows(e)


def peak_missed(e: Evidence) -> object:
    spread = -e.gaps[e.z > -np.inf].min(initial=0)
    return e.blew_up and spread + math.log(len(e.z)) > e.exp_range[1] and e.implied_total != 0


def shared_peak(e: Evidence) -> object:
    return (e.z.max() - e.request.rows().max()) / e.T < e.exp_range[0] or (
        e.blew_up and e.row > 0 and (e.z.max() - e.request.rows()[0].max()) / e.T > e.exp_range[1]
    )


def other_axis(e: Evidence) -> object:
    request, seen = e.request, e.whole
    if request.shape is None or e.op == "cross_entropy":
        return False
    logits, axis = expand(request.logits), (request["axis"] or 0) % len(request.shape)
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


def zero_padding(e: Evidence) -> object:
    n = len(e.z)
    pads = {1, *(-n % 2**power for power in range(1, 11)), 2 ** (n - 1).bit_length() - n} - {0}
    if e.op == "entropy":
        return any(e.like(e.answer(np.pad(e.z, (0, pad)))) for pad in pads)
    extra = (e.implied_total - e.total) * np.exp(e.level)
    vanished = e.implied_total == math.inf and e.level < e.exp_range[0]
    return vanished or any(abs(extra - pad) < 0.02 for pad in pads)


def log_of_softmax(e: Evidence) -> object:
    underflowed = e.their_gaps - math.log(e.total) < e.exp_range[0]
    return e.is_log and not e.has_nan and underflowed.all() and _understated(e, np.isinf(e.got))


def _understated(e: Evidence, vanished: Flags) -> object:
    """Each wrong element vanished, or is off by no more than a subnormal's coarseness."""
    return bool((vanished | (e.error < 1)).all())


def floored(e: Evidence) -> object:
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


def cut_off(e: Evidence) -> object:
    gone = e.got == 0 if e.op == "softmax" else np.isinf(e.got)
    return (e.op == "softmax" or e.is_log) and (gone & (e.their_gaps < -5)).any() and not e.has_nan


def clipped(e: Evidence) -> object:
    size = np.abs(e.z).max()
    limits = [c for c in (10, 15, 20, 30, 50, 60, 80, 88, 100, 500, 700, 709, 1e4) if c < size]
    rivals = (e.answer(e.z.clip(-limit, limit)) for limit in limits)
    return bool(np.isfinite(e.got).all()) and any(map(e.like, rivals))


def cancelled(e: Evidence) -> object:
    size = abs(e.level)
    if e.blew_up:
        return size * e.dtype.out > 1 and e.T != 1
    relative = np.abs(np.log(e.got / e.expected)) if e.op == "softmax" else e.error
    return size > 2 and bool((relative <= 8 * e.dtype.out * size).all())


def narrow_result(e: Evidence) -> object:
    got = e.seen.got
    narrower = [each for each in DTYPES.values() if each.bits < e.dtype.bits - 3]
    return (
        any(np.array_equal(each.round(got), got) for each in narrower)
        and np.isfinite(got).all()
        and bool((np.abs(np.frexp(e.got)[0]) > 0.5).any())
        and slightly_off(e)
    )


def slightly_off(e: Evidence) -> object:
    scale = e.expected * (1 - e.their_gaps) if e.op == "softmax" else 1 + np.abs(e.expected)
    return bool((e.error < 0.05 * scale).all())


def stalled(e: Evidence) -> object:
    return e.total > 256 and any(0.9 < e.implied_total / stall < 2.2 for stall in (256, 2048))


def quotient_overflows(e: Evidence) -> object:
    largest = np.abs(e.z[e.z > -np.inf]).max(initial=1)
    return e.T < 1 and max(largest, 1) / e.T > e.dtype.largest and e.blew_up


def temperature_limited(e: Evidence) -> object:
    if 0.02 < e.T < 50 or e.has_nan:
        return False
    limits = [10.0**power for power in (*range(-13, -1), 2, 3, 4, 6)] + [e.dtype.out * 2]
    tried = [t for t in limits if (e.T < t < 1 or 1 < t < e.T)] + [e.T * (1e-9 if e.T < 1 else 1e9)]
    return any(
        e.like(e.answer(temperature=t + (e.T if t > e.T else 0) * plus))
        for t in tried
        for plus in (0, 1)
    )


def dropped(e: Evidence) -> object:
    if e.implied_total < 0.5 and e.op == "cross_entropy" and e.their_gaps[0] < -5:
        return False  # a capped loss looks the same
    return e.implied_total < 1e-30 or e.total_is_off_by_weights(-1)


def not_rescaled(e: Evidence) -> object:
    """The total is too large, by no more than the logits that come before the peak can add."""
    before = int(e.z.argmax())
    extra = e.implied_total - e.total
    return before > 0 and 1e-3 < extra <= before - np.exp(e.gaps[:before]).sum() + 1e-3 * before


def unwritten(e: Evidence) -> object:
    if e.per_row or len(e.z) < 3 or not e.seen.wrong[-1]:
        return False
    tail = slice(int(e.seen.wrong.argmax()), None)
    got = e.seen.got[tail]
    return bool(tail.start > 0 and (not got.any() or (got == e.z[tail]).all()))


def finite_mask(e: Evidence) -> object:
    stand_ins = (0, -1e4, -1e9, -1e30, -e.dtype.largest, -DTYPES["float32"].largest)
    return e.has_mask and any(
        e.like(e.answer(np.where(e.z == -np.inf, each, e.z))) for each in stand_ins
    )


def drifted(e: Evidence) -> object:
    scale = np.abs(e.expected) + (e.op != "softmax")
    return len(e.z) > 60 and bool((e.error <= len(e.z) * min(e.dtype.out, 2**-24) * scale).all())


def tail_skipped(e: Evidence) -> object:
    tail = np.exp(e.gaps[e.gaps < -9]).sum()
    return abs(e.total - e.implied_total - tail) < tail / 20


def flushed(e: Evidence) -> object:
    tiny = e.dtype.tiny
    in_result = not e.got.any() and (np.abs(e.expected) < 2 * tiny).all()
    return in_result or not tiny < e.T <= 1 / tiny
