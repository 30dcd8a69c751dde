"""Numbers and arrays as JSON holds them: non-finite ones as strings, long ones short (VEC-3)."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]

# A number, a list of numbers, a short form, or an array. Any number may be a string.
Values = Any

# Sixteen times the largest vocabularies. The screen's error bound assumes it.
MAX_ROW = 2**22
BLOCK = 2**15  # logits; so few that the screen's arrays stay in the processor's cache

# Once glibc has freed a block of this size, it keeps smaller ones for use again. Else it fetches
# new pages for each long row, which takes longer than the arithmetic.
np.empty(30 << 20, np.uint8)


def is_short(value: Any) -> bool:
    return isinstance(value, dict) and "fill" in value


def expand(values: Values) -> Floats:
    """The flat float64 array that `values` stands for."""
    if not isinstance(values, dict):
        return np.asarray(values, dtype=np.float64).reshape(-1)
    array = np.full(values["length"], float(values["fill"]))
    for start, stop, step, value in values["set"]:
        array[start:stop:step] = float(value)
    return array


def length(values: Values) -> int:
    if isinstance(values, dict):
        return int(values["length"])
    return values.size if isinstance(values, np.ndarray) else len(values)


def spell(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def plain(item: Any) -> Any:
    """A copy that a JSON encoder can write without turning NaN into null."""
    if type(item) is str:
        return item
    if isinstance(item, float):
        return spell(float(item))
    if isinstance(item, np.ndarray):
        return item.tolist() if np.isfinite(item).all() else plain(item.tolist())
    if isinstance(item, list | tuple):
        return [plain(each) for each in item]
    if isinstance(item, dict):
        return {str(key): plain(each) for key, each in item.items()}
    return item


def shorten(array: Floats, like: Values) -> Values:
    """`array` in a short form if `like` has one: its pattern if that fits, else run by run."""
    if not isinstance(like, dict):
        return array
    if like["length"] == len(array):
        pieces = np.zeros(len(array), dtype=np.int16)
        for number, (start, stop, step, _) in enumerate(like["set"], 1):
            pieces[start:stop:step] = number
        short = _short(
            array,
            (pieces == 0).argmax(),
            [
                (*entry[:3], (pieces == number).argmax())
                for number, entry in enumerate(like["set"], 1)
            ],
        )
        if np.array_equal(expand(short), array):
            return short
    edges = [0, *(np.flatnonzero(array[1:] != array[:-1]) + 1).tolist(), len(array)]
    if 4 * len(edges) > len(array):
        return array
    runs = [(start, stop, 1, start) for start, stop in pairwise(edges)]
    return _short(array, edges[np.diff(edges).argmax()], runs)


def _short(array: Floats, fill_at: Any, slices: list[tuple[Any, ...]]) -> dict[str, Any]:
    """Each slice ends with an index at which to read its value."""
    fill = array[fill_at].item()
    entries = [[*where, array[at].item()] for *where, at in slices]
    while entries and entries[0][3] == fill:  # it would overwrite nothing
        del entries[0]
    return {"length": len(array), "fill": fill, "set": entries}
