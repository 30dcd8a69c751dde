"""Judge a filter or a sampler by the set that it kept: its size, its ranks and its odds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitcheck.model.arrays import Floats, expand
from logitcheck.model.cases import Batch, Expect, Stored
from logitcheck.model.precision import DTYPES, Standard
from logitcheck.model.requests import Request
from logitcheck.truth.adjusting import prepared
from logitcheck.truth.draws import Odds
from logitcheck.truth.kept import Cuts, Span
from logitcheck.truth.screen import Comparison, screen

from .measures import says_nothing
from .misses import Miss, Verdicts, against_interval, value_miss

_FEW = 8  # sizes in a span, each of which is tried
_VAGUE_MASS, _VAGUE_ODDS = 1 / 8, 1 / 2  # BND-10


class Finding(NamedTuple):
    miss: Miss | None
    seen: Comparison | None = None  # of a filter
    is_vague: bool = False


def judge_sampling(batch: Batch, table: Floats, standard: Standard, exact_from: float) -> Verdicts:
    misses: dict[int, Miss] = {}
    compared, vague = [], set()
    expect = batch.expect if isinstance(batch, Stored) else Expect()
    for index, answer in enumerate(table):
        rows = batch.request_at(index).parts()
        held = expect.rows or [expect] * len(rows)
        for at, (row, got) in enumerate(zip(rows, answer.reshape(len(rows), -1), strict=True)):
            miss, seen, is_vague = judge_row(row, got, standard, held[at], exact_from)
            compared += [((index,), seen.map(lambda values: values[None]))] if seen else []
            vague |= {index} if is_vague and standard.own_rows else set()
            if miss:
                detail = f"{miss.detail}   in row {at}" if rows[1:] else miss.detail
                misses.setdefault(index, replace(miss, detail=detail, row=at))
    return Verdicts(misses, compared, vague - misses.keys())


def judge_row(
    row: Request,
    got: Floats,
    standard: Standard,
    held: Expect | None = None,
    exact_from: float = 1.0,
) -> Finding:
    """What a vector holds only saves working out the valid sets, if the answer meets it."""
    if row.gives == "draw":
        valid = (got >= 0) & (got < row.size) & (got == np.floor(got))
        if not valid.all():
            detail = f"drew {got[valid.argmin()]:g}, which is no index of {row.size}"
            return Finding(Miss("draws", detail, "SAM-1"))
        got = np.bincount(got.astype(np.intp), minlength=row.size).astype(np.float64)
        if held and held.counts and not _refused(held, got):
            return Finding(None)
    else:
        got = DTYPES[standard.result_dtype or row.dtype.name].round(got)
    for outcome in held.outcomes if held and standard.is_stored else ():
        if not (seen := against_interval(outcome, got, standard)).wrong.any():
            return Finding(None, seen)
    for cuts in _cuts(prepared(row), standard):
        if row.gives == "draw":
            found = _of_draws(cuts, got)
        else:
            found = _of_filter(cuts, got, standard, row, exact_from)
        if not found.miss:
            return found._replace(is_vague=found.is_vague or cuts.delta >= _VAGUE_MASS)
    return found


def _cuts(row: Request, standard: Standard) -> Iterator[Cuts]:
    """BND-6. The second, which is wider, is only worked out if the first refuses."""
    is_tight = standard.own_rows and standard.grade != "stable"
    if row.dtype.bits < 16 and (is_tight or (standard.own_rows and standard.result_dtype)):
        row = row.replace(dtype="float32")
    yield Cuts(row, "accurate" if is_tight else "stable")
    if is_tight and row.is_on("top_p"):
        yield Cuts(row, "accurate", slipping=True)


def _spans(cuts: Cuts, shown: int) -> list[Span]:
    """The sizes that a set may have if so many of its members have shown. Others may have
    underflowed, or not been drawn."""
    spans = [(max(low, shown), high) for low, high in cuts.spans if high >= shown]
    return spans[:_FEW] + spans[_FEW:][-1:] or [(cuts.spans[-1][1],) * 2]


def _of_filter(
    cuts: Cuts, got: Floats, standard: Standard, row: Request, exact_from: float
) -> Finding:
    shown, failed = got > standard.atol, []
    for low, high in _spans(cuts, int(shown.sum())):
        for size in range(low, high + 1) if high - low < _FEW else (low, high, (low + high) // 2):
            kept = cuts.nearest(shown, size)
            left = cuts.masking(kept).replace(dtype=standard.result_dtype or row.dtype)
            seen = screen(left, got[None], standard, exact_from)
            if not seen.wrong.any():
                return Finding(None, seen.map(np.ravel), bool(says_nothing(left, seen)))
            failed.append((left, kept, seen.map(np.ravel)))
    left, kept, seen = failed[0]
    miss, count = value_miss(left, seen), np.count_nonzero(shown)
    if (seen.wrong & (shown != kept)).any() and count != kept.sum() and np.isfinite(got).all():
        miss = replace(miss, detail=f"kept {count:,}, not {_sizes(cuts)}: {miss.detail}")
    return Finding(miss, seen)


def _sizes(cuts: Cuts) -> str:
    said = [f"{low:,} to {high:,}" if low < high else f"{low:,}" for low, high in cuts.spans]
    return " or ".join(said[:2] + said[2:][-1:])


def _of_draws(cuts: Cuts, counts: Floats) -> Finding:
    shown, misses = counts > 0, []
    for low, high in _spans(cuts, int(shown.sum())):
        for size in range(low, high + 1) if high - low < _FEW else (high,):
            kept, (must, may) = cuts.nearest(shown, size), cuts.choices(size)
            odds = Odds(cuts.masking(kept))
            slack = 0 if high - low < _FEW else odds.p[~cuts.nearest(shown, low)].sum()
            moved = odds.p[~(must | shown)].sum() if (may != kept).any() else 0
            if not (miss := _refused(odds.accepted(counts, slack, moved), counts)):
                return Finding(None, is_vague=odds.delta >= _VAGUE_ODDS)
            misses.append(miss)
    count = np.count_nonzero(shown)
    if count > cuts.spans[-1][1]:
        detail = f"drew {count:,} candidates, where {_sizes(cuts)} may be kept: {misses[0].detail}"
        return Finding(replace(misses[0], detail=detail))
    return Finding(misses[0])


def _refused(accepted: Expect, counts: Floats) -> Miss | None:
    assert accepted.counts
    low, high = expand(accepted.counts.low), expand(accepted.counts.high)
    middle, wrong = (low + high) / 2, (counts < low) | (counts > high)
    compared = Comparison(counts, middle, np.abs(counts - middle), high - middle, wrong)
    total = f"times in {counts.sum():,.0f} draws"
    if (removed := wrong & (high == 0)).any():
        at = removed.argmax()
        detail = f"drew the removed index {at} {counts[at]:,.0f} {total}"
        return Miss("draws", detail, "SAM-1", comparison=compared)
    outside = [(f"index {i}", counts[i], low[i], high[i]) for i in wrong.nonzero()[0][:1]]
    for each in accepted.ranges:
        if not each.low <= (count := counts[each.start : each.stop].sum()) <= each.high:
            outside.append((f"indexes {each.start} to {each.stop - 1}", count, each.low, each.high))
    if not outside:
        return None
    what, count, least, most = outside[0]
    detail = f"drew {what} {count:,.0f} {total}   expected {least:,.0f} to {most:,.0f}"
    return Miss("draws", detail, "SAM-2", comparison=compared)
