"""Causes of a wrong filter or sampler. Most are tested by asking what the fault would give."""

from itertools import permutations

import numpy as np

from logitcheck.model.arrays import Flags, Floats
from logitcheck.model.operations import SETTINGS, STEPS

from .cause import Cause
from .evidence import Evidence

_OFF = {step: SETTINGS[step].off for step in STEPS[1:]}


def _only(e: Evidence, kept: Flags) -> Floats:
    """The distribution if exactly these were kept."""
    return e.answer(np.where(kept, e.z, -np.inf), **_OFF)


def _surplus(e: Evidence) -> int:
    """How many more are kept than should be."""
    return int(np.count_nonzero(e.seen.got) - np.count_nonzero(e.answer()))


def _keeps_top(e: Evidence, surplus: int) -> object:
    count = np.count_nonzero(e.answer()) + surplus
    return 0 < count <= len(e.z) and e.like(e.answer(**_OFF | {"top_k": count}))


def _uses_top_p(e: Evidence) -> object:
    return e.request.is_on("top_p")


def _nothing_left(e: Evidence) -> object:
    return not (e.seen.got > 0).any()


def _top_p_exact(e: Evidence) -> object:
    return _uses_top_p(e) and np.ptp(e.z) == 0 and _surplus(e) == 1


def _top_p_keeps_ties(e: Evidence) -> object:
    return _uses_top_p(e) and e.like(_only(e, e.z >= e.z[e.answer() > 0].min()))


def _min_p_absolute(e: Evidence) -> object:
    p = _only(e, e.z > -np.inf)
    return bool(e.request["min_p"]) and e.like(_only(e, (p >= e.request["min_p"]) | (p == p.max())))


def _min_p_on_logits(e: Evidence) -> object:
    kept = (e.z >= e.request["min_p"] * e.z.max()) | (e.z == e.z.max())
    return bool(e.request["min_p"]) and e.like(_only(e, kept))


def _other_order(e: Evidence) -> object:
    return len(e.z) < 1000 and any(e.like(e.answer(order=each)) for each in permutations(STEPS))


def _ignored(e: Evidence) -> object:
    return any(e.request.is_on(name) and e.like(e.answer(**{name: _OFF[name]})) for name in _OFF)


def _narrow_index(e: Evidence) -> object:
    """The likely indexes are never drawn, but what they wrap or round to is."""
    drawn = np.flatnonzero(e.seen.got)
    return any(
        np.abs(drawn - lost).min() < lost / 128
        or np.isin(lost % np.array([2**8, 2**15, 2**16]), drawn).any()
        for lost in np.flatnonzero((e.answer() > 0.1) & (e.seen.got == 0))
        if lost > 256
    )


SAMPLING = (
    Cause(
        "off-is-not-off",
        "top_k 0 is taken as a limit. It means off: keep every candidate.",
        lambda e: e.request.settings.get("top_k") == 0 and _surplus(e) < 0,
        "off/top-k-0",
    ),
    Cause(
        "nothing-survives",
        "the filter removes every candidate. Always keep the most probable one.",
        lambda e: _nothing_left(e) and (_uses_top_p(e) or e.request["min_p"]),
    ),
    Cause(
        "not-renormalised",
        "the survivors are not renormalised. Divide by their total.",
        lambda e: e.op == "filter" and e.like(_only(e, e.z > -np.inf) * (e.answer() > 0)),
    ),
    Cause(
        "left-sorted",
        "the result is in sorted order. Map it back to the original indexes.",
        lambda e: e.like(np.sort(e.answer())[::-1]) or e.like(np.sort(e.answer())),
        "top-k/3-of-5",
    ),
    Cause(
        "removed-is-finite",
        "a removed logit is set to 0 or another finite number. Set it to -Infinity.",
        lambda e: any(
            e.like(e.answer(np.where(e.answer() > 0, e.z, stand_in), **_OFF))
            for stand_in in (0, -1e4, -1e9)
        ),
    ),
    Cause(
        "top-p-exact",
        "top_p goes on when the mass equals p exactly. Stop once mass >= p.",
        _top_p_exact,
    ),
    Cause(
        "top-p-keeps-ties",
        "top_p keeps every tie at its cut. Cut by position, not by value.",
        _top_p_keeps_ties,
    ),
    Cause(
        "wrong-order",
        "the steps run in another order, or top_p does not see the temperature or the earlier "
        "steps. Follow `order`, or declare a fixed one in the hello.",
        _other_order,
    ),
    Cause(
        "top-p-drops-crossing",
        "top_p drops the candidate that crosses p. Keep it.",
        lambda e: _uses_top_p(e) and _keeps_top(e, -1),
    ),
    Cause(
        "top-k-off-by-one",
        "top_k keeps one too many or too few. Keep exactly k, and ties at most.",
        lambda e: e.request["top_k"] and (_keeps_top(e, 1) or _keeps_top(e, -1)),
    ),
    Cause(
        "min-p-absolute",
        "min_p is compared with the probability itself. Compare with min_p × the largest.",
        _min_p_absolute,
    ),
    Cause(
        "min-p-on-logits",
        "min_p is applied to logits. Apply it to probabilities.",
        _min_p_on_logits,
    ),
    Cause(
        "min-p-exact",
        "min_p drops a candidate exactly at the threshold. Compare with >=.",
        lambda e: e.request["min_p"] == 1 and _surplus(e) < 0,
    ),
    Cause("filter-ignored", "a filter setting has no effect. Apply each of them.", _ignored),
    Cause(
        "temperature-dropped",
        "the temperature is ignored. Divide the logits by T at its step.",
        lambda e: e.T != 1 and e.like(e.answer(temperature=1)),
    ),
    Cause(
        "hidden-limit",
        "candidates are removed that no setting removes: a default, a cap on the sort, or a "
        "top_p of 1 that is applied. Skip a step that is off.",
        lambda e: e.op == "filter" and _surplus(e) < 0 and not _nothing_left(e),
        strength="vague",
    ),
    Cause(
        "narrow-index",
        "the index passes through a 16-bit type. Keep it in 32 bits or more.",
        lambda e: e.op == "sample" and _narrow_index(e),
    ),
    Cause(
        "one-draw-repeated",
        "every draw is the same: the sampler is greedy, or is seeded again for each draw.",
        lambda e: e.op == "sample" and np.count_nonzero(e.seen.got) == 1,
        "distribution/five",
    ),
    Cause(
        "draws-removed",
        "a removed candidate is drawn. Draw from the renormalised survivors only, and do not fall "
        "back to the first or last index.",
        lambda e: e.miss.clause == "SAM-1",
    ),
    Cause(
        "biased",
        "the draws are biased. Check the uniform variate's range and resolution, the cumulative "
        "search, and that noise is added to logits, not probabilities.",
        lambda e: e.op == "sample",
        strength="vague",
    ),
)
