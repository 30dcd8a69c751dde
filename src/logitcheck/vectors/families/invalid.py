"""Every invalid input, and every pair of them."""

from itertools import chain, combinations
from math import inf, nan
from typing import Any

from logitcheck.model.operations import OPERATIONS, STEPS
from logitcheck.model.precision import Dtype

from .axes import along
from .family import WITH_FILTER, WITH_SAMPLING, Row, Rows, family, is_wide, long_row

_BAD_FILTERS: dict[str, dict[str, Any]] = {
    "top-k-negative": {"top_k": -1},
    "top-p-zero": {"top_p": 0},
    "top-p-negative": {"top_p": -0.5},
    "top-p-above-one": {"top_p": 1 + 2**-52},
    "top-p-nan": {"top_p": nan},
    "min-p-negative": {"min_p": -1e-300},
    "min-p-above-one": {"min_p": 1 + 2**-52},
    "min-p-nan": {"min_p": nan},
    "order-empty": {"order": ()},
    "order-short": {"order": STEPS[:3]},
    "order-repeats": {"order": (*STEPS[:3], "top_k")},
    "order-long": {"order": (*STEPS, "top_k")},
    "order-unknown": {"order": (*STEPS[:3], "typical_p")},
    "top-p-zero-with-top-k-1": {"top_k": 1, "top_p": 0},
}


@family("", "Invalid input is accepted, or gets the wrong code.", WITH_SAMPLING)
def invalid(op: str, dtype: Dtype) -> Rows:
    yield Row("empty", [])
    yield Row("temperature-zero", [1, 2], temperature=0)
    for name, bad in {"nan": nan, "infinity": inf, "minus-infinity": -inf}.items():
        yield Row(f"{name}-last", [1, 2, bad])
        if is_wide(dtype):
            yield Row(f"{name}-first", [bad, 1, 2], target=1)
            yield Row(f"{name}-alone", [bad])
            for n, at in ((9, 8), (16, 15), (67, 66), (1024, 0), (1025, 700), (4097, 4096)):
                yield Row(f"{name}-at-{at}-of-{n}", long_row(n, 0, (at, bad)), target=1)
            yield Row(f"temperature-{name}", [1, 2], temperature=bad)
    if not OPERATIONS[op].takes_all_masked:
        yield Row("all-masked", [-inf, -inf], masked=True)
    if "target" in OPERATIONS[op].takes:
        for target in (-1, -3, 3, 4, -100, 2**32):
            yield Row(f"target-{target}".replace("--", "-minus-"), [1, 2, 3], target=target)
    if not is_wide(dtype):
        return
    yield Row("empty-masked", [], masked=True)
    yield Row("temperature-minus-zero", [1, 2], temperature=-0.0)
    yield Row("temperature-negative", [1, 2], temperature=-1)
    yield Row("temperature-zero-one-logit", [1], temperature=0)
    yield Row("nan-masked", [-inf, nan, 1], masked=True, target=2)
    yield Row("nan-among-masks", [-inf, nan, -inf], masked=True)
    yield Row("infinity-masked", [1, inf], masked=True)
    if not OPERATIONS[op].takes_all_masked:
        yield Row("all-4097-masked", long_row(4097, -inf), masked=True)
        yield Row("one-masked-alone", [-inf], masked=True)
    if OPERATIONS[op].filters:
        for name, settings in _BAD_FILTERS.items():
            yield Row(name, [1, 2, 3], **settings)
        yield Row("top-k-negative-one-logit", [1], top_k=-1)
        yield Row("nan-outside-top-k", [3, 2, nan], top_k=1)


@family("ERR-7", "The checks run in another order.", WITH_SAMPLING)
def error_order(op: str, dtype: Dtype) -> Rows:
    faults: dict[str, dict[str, Any]] = {
        "empty": {"logits": []},
        "temperature": {"temperature": -1},
        "nan": {"logits": [1, nan]},
        "all-masked": {"logits": [-inf, -inf], "masked": True},
    }
    if "target" in OPERATIONS[op].takes:
        faults["target"] = {"target": 5}
    if OPERATIONS[op].filters:
        faults["filter"] = {"top_k": -1}
    for (first, one), (second, other) in combinations(faults.items(), 2):
        if is_wide(dtype) and not one.keys() & other.keys():
            both = one | other
            yield Row(f"{first}-and-{second}", both.pop("logits", [1, 2]), **both)
    yield Row("temperature-and-infinity", [inf, 1], temperature=0)


@family("AXIS-2", "An invalid row is missed, or the first bad row decides the error.")
def bad_row(op: str, dtype: Dtype) -> Rows:
    yield along("nan-in-the-last-row", [1, 2, 3, nan], (2, 2), 1)
    if not is_wide(dtype):
        return
    yield along("minus-infinity-in-a-column", [1, 2, -inf, 4], (2, 2), 0)
    yield along("masked-row-then-nan", [-inf, -inf, 3, nan], (2, 2), 1, masked=True)
    if not OPERATIONS[op].takes_all_masked:
        yield along("last-row-all-masked", [1, 2, -inf, -inf], (2, 2), 1, masked=True)
        yield along("column-all-masked", [1, -inf, 2, -inf], (2, 2), 0, masked=True)
    if "target" in OPERATIONS[op].takes:
        yield along("last-target", [1, 2, 3, 4, 5, 6], (2, 3), 0, target=(0, 1, 2))
        yield along("target-then-nan", [1, 2, 3, nan], (2, 2), 1, target=(2, 0))


@family("", "A row with no result gets a plausible one, or spoils the rows beside it.", WITH_FILTER)
def undefined_rows(op: str, dtype: Dtype) -> Rows:
    """A function, which has no error codes, is sent these too (WIRE-5)."""
    yield Row("0-and-nan", [0, nan])
    yield Row("nan-then-larger", [nan, 1, 2], target=2)
    yield Row("nan-at-2050-of-4100", long_row(4100, -30, (0, 0), (2050, nan)))
    if OPERATIONS[op].filters:
        return
    yield Row("64-nans", long_row(64, nan))  # as a NaN in a query makes them
    for place, name in enumerate(("first", "middle", "last")):
        rows: list[Any] = [[1, 2, 4], [0, -1, 3]]
        with_nan, masked = ([*rows[:place], r, *rows[place:]] for r in ([1, nan, 0], [-inf] * 3))
        yield along(f"nan-in-the-{name}-row", [*chain(*with_nan)], (3, 3), -1, target=(0, 2, 0))
        yield along(f"{name}-row-masked", [*chain(*masked)], (3, 3), -1, masked=True)
