"""Temperatures from the coldest to the hottest that `stable` covers."""

from logitcheck.model.precision import Dtype

from .family import WITH_FILTER, Row, Rows, cycle, family, is_wide, label, long_row, within


@family("TEMP-1", "The temperature is ignored, misplaced or rounded.", WITH_FILTER)
def temperature(op: str, dtype: Dtype) -> Rows:
    for t in (0.1, 0.7, 0.9995, 1.0000005, 3, 17):
        if is_wide(dtype) or abs(t - 1) > 0.1:
            yield Row(f"at-{t}", [0.3, 2.1, -1.2], temperature=t, target=2)
    for name, t in {"above": 1 + 32 * dtype.out, "below": 1 - 32 * dtype.out}.items():
        depth = 8 if dtype.name == "float16" else 64  # a wide gap magnifies the difference
        logits = [depth, 0] if op == "logsumexp" else [0, -depth]
        yield Row(f"just-{name}-1", logits, temperature=t, target=1)
    for t in (0.25, 4):
        yield Row(f"large-logits-at-{t}", [4000, 4016, 3984], temperature=t)
        yield Row(f"negative-logits-at-{t}", [-4000, -4016], temperature=t, target=1)
    for count in (37, 4099):
        yield Row(f"{count}-logits", cycle(count, -1, 0.5), temperature=0.6, target=count - 1)
    yield Row("peak-rises-late", long_row(1027, -2, (-1, 1.5)), temperature=0.5)


@family("TEMP-2 LAW-6", "A small T is clamped, made greedy, or overflows z/T.", WITH_FILTER)
def cold(op: str, dtype: Dtype) -> Rows:
    coldest = dtype.tiny * (2**-8 if dtype.name == "float16" else 4 / dtype.out)
    for t in (*within(dtype, 1e-3, 1e-6, 1e-13, 1e-25, 1e-100), coldest):
        yield Row(f"gaps-of-{label(t)}", [0, -t, -3 * t], temperature=t, target=1)
    yield Row("2.875-2.955-11.0625", [2.875, 2.955, 11.0625], temperature=1e-5, target=2)
    yield Row("shared-by-the-maxima", [3, 1, 3], temperature=2**-12)
    big = dtype.largest / 4
    yield Row("quotient-overflows", [big / 2, big, big], temperature=2**-4, target=1)
    yield Row("quotient-overflows-down", [-big, -big, -2 * big], temperature=2**-4)
    yield Row("gap-overflows", [0, -big, 0], temperature=2**-6, target=1)
    yield Row("coldest", [1000, 4000, 2000], temperature=coldest, target=1)


@family("TEMP-2 LAW-7", "A large T is clamped or taken as uniform.", WITH_FILTER)
def hot(op: str, dtype: Dtype) -> Rows:
    hottest = 1 / dtype.tiny
    for t in (*within(dtype, 300, 1e7, 1e20, 1e100), hottest):
        yield Row(f"gaps-of-{label(t)}", [t / 2, -t, 0], temperature=t, target=1)
    for t in (1000, hottest):
        yield Row(f"nearly-uniform-at-{label(t)}", [1, 3, 2], temperature=t)


@family("TEMP-1 ALG-2", "z/T is rounded differently in two passes over the row.", WITH_FILTER)
def scaled_peak(op: str, dtype: Dtype) -> Rows:
    """The peak's own gap must be exactly 0, however far z/T is from a value of the dtype."""
    for peak, t in ((42, 0.001), (-35.75, 0.003), (17.25, 0.07), (901, 0.7)):
        yield Row(f"at-{t}", [peak, peak - 62], temperature=t)
    yield Row("tied-at-0.001", [-20, 61.5, 61.5], temperature=0.001, target=1)
    yield Row("late-in-4100", long_row(4100, -20, (4097, 42)), temperature=0.001, target=4097)
