"""Call a function of q, k and v so that its scores are the logits, and its output their softmax.

A query is 1 in one dimension, in which the keys hold a row of logits. The values are columns of
the identity, some to each head. For a gradient the values hold the upstream, and the keys'
gradient is that of the logits.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.model.arrays import Floats, Indexes
from logitcheck.model.messages import MISSHAPEN
from logitcheck.model.requests import Request
from logitcheck.truth.bounds import divides_exactly

from .gradients import differentiated
from .layouts import View, laid_out
from .serving import Noted, Refusal
from .ways import Way, numbers, shape_of

# 1/√16 and its own root are exact, so the usual scale rounds nothing, however it is applied.
HEAD_DIM = 16
_ROOM = 2**22  # numbers in the keys or in the scores, if one head fits
_LONGEST_SQUARE = 2200
_PAST_A_TILE = 70  # queries
_NO_ROOT = "with no scale parameter, the head dimension must be 16, 64 or 256, where 1/√d is exact"
# Kernels may ask for the last axis to be contiguous.
_UNUSUAL_VIEWS = ("strided", "broadcast", "upstream-broadcast")


@dataclass(frozen=True)
class _Seats:
    """Where a row goes in each head. It moves with the head and the batch, so a lost offset shows.

    The arrays broadcast to a line for each row and a column for each head.
    """

    batch: Indexes
    head: Indexes
    query: Indexes
    dimension: Indexes
    shape: tuple[int, int, int]  # batches, heads and queries


class Attention(Way):
    @property
    def _width(self) -> int:
        return self.run.head_dim or HEAD_DIM

    def lack(self, request: Request, layout: str) -> str:
        names, rows = self.binding.names, request.rows()
        if request.shape and request["axis"] not in (-1, len(request.shape) - 1):
            return "attention has no axis"
        if layout in _UNUSUAL_VIEWS:
            return "attention gets no such view"
        if "scale" not in names and not self._scales_exactly(rows, request.dtype.largest / 2):
            has_root = divides_exactly(math.sqrt(self._width))
            return "too large for the function's own scale" if has_root else _NO_ROOT
        is_causal = self._is_causal(rows, layout)
        if layout == "causal" and not is_causal:
            return "the function takes no causal mask"
        if "mask" not in names and np.isneginf(rows).any() and not (is_causal and _trail(rows)):
            return "the function takes no mask"
        if (is_causal or self.run.queries == "square") and rows.size * rows.shape[
            1
        ] > _LONGEST_SQUARE**2:
            return "too long to have a query for each key"
        return ""

    def _scales_exactly(self, rows: Floats, limit: float) -> bool:
        """Whether a query of √d, under the usual scale of 1/√d, gives the logits unrounded."""
        root = math.sqrt(self._width)
        return divides_exactly(root) and _largest(rows) <= limit / root

    def _is_causal(self, rows: Floats, layout: str) -> bool:
        names = self.binding.names
        is_needed = "mask" not in names and np.isneginf(rows).any()
        is_wanted = "causal" in names and (layout == "causal" or is_needed) and _trail(rows)
        return bool(is_wanted and self.run.queries != "one") or self.run.queries == "causal"

    def _seats(self, request: Request, is_causal: bool) -> _Seats:
        rows, kind = request.rows(), self.run.queries
        (count, n), is_gradient = rows.shape, request.op != self.op
        # Another row's query would multiply a NaN by 0, so a row with no result sits alone.
        is_alone = is_causal or kind or not (rows.max(axis=1) > -np.inf).all()
        together = 1 if is_alone else min(max(count // 2, 2), count, self._width)
        queries, first, step = max(together, 2), 0, 1
        if is_causal or kind:  # not the last query, which is right under a causal mask too
            queries, first = (1, 0) if kind == "one" else (n, n // 3)
        elif rows.size <= 1000 and (count > 1 or is_gradient or request["masked"]):
            queries, first, step = _PAST_A_TILE, 35, 33
        batch, place = np.divmod(np.arange(count)[:, None], together)
        batches = int(batch.max()) + 1
        most = max(_ROOM // (batches * n * max(self._width, queries)), 1)
        head = np.arange(min(2 if is_gradient else max(-(-n // self._width), 2), most))
        turn = place + head + batch
        query = (first + step * turn) % queries
        if is_causal:  # the one that sees just the unmasked logits
            query[:] = n - 1 - (rows[:, ::-1] != -np.inf).argmax(axis=1)[:, None]
        return _Seats(batch, head, query, turn % self._width, (batches, len(head), queries))

    def answer(self, request: Request, layout: str) -> Noted:
        rows, width, is_gradient = request.rows(), self._width, request.op != self.op
        is_causal, (count, n) = self._is_causal(rows, layout), rows.shape
        seats, given = self._seats(request, is_causal), self._settings(request, is_causal)
        batch, head, query, dimension = seats.batch, seats.head, seats.query, seats.dimension
        keys, bias = self._keys_and_bias(request, is_causal)

        q, upstream = np.zeros((2, *seats.shape, width))
        k, v = np.zeros((2, *seats.shape[:2], n, width))
        q[batch, head, query, dimension] = 1 if "scale" in given else math.sqrt(width)
        k[batch, head, :, dimension] = keys[:, None]
        columns = _columns(rows, len(head) * width)
        place, owner = np.divmod(np.arange(len(columns)), len(head))
        if is_gradient:
            v[batch, head, :, dimension] = request.rows("upstream")[:, None]
            upstream[batch, head, query, dimension] = 1
        else:
            v[batch, owner, columns, (place + batch) % width] = 1

        views = {
            name: self._view(each, layout)
            for name, each in {"query": q, "key": k, "value": v}.items()
        }
        if "mask" in self.binding.names and (
            bias.any() or self.binding.default("mask") is not None
        ):
            added = np.zeros((*seats.shape, n))
            added[batch, head, query] = bias[:, None]
            kinds = {"add": added, "keep": added == 0, "drop": added != 0}
            views["mask"] = laid_out(
                kinds[self.run.mask or ("add" if self._has_bias else "keep")], "", 0
            )
        inputs = self.framework.of_inputs(views, request.dtype.name)
        given |= inputs.arrays

        def call(key: Any) -> Any:
            result = self.call(given | {"key": key})
            if shape_of(result) != views["query"].shape:
                shapes = f"{shape_of(result)} for queries of shape {views['query'].shape}"
                raise Refusal(MISSHAPEN, f"the function returned shape {shapes}")
            return result

        if is_gradient or layout == "tracked":
            pulled = self._view(upstream, layout.removeprefix("upstream-")) if is_gradient else None
            result, changed = differentiated(self.framework, call, given["key"], pulled, layout)
        else:
            result, changed = call(given["key"]), set()
        output = self._swapped(numbers(result))
        if is_gradient:
            own = (np.arange(count) + n) % len(head)
            answers = output[batch[:, 0], own, :, dimension[np.arange(count), own]]
        else:
            read = output[batch, owner, query[:, owner], (place + batch) % width]
            answers = _completed(request, columns, read.astype(np.float64))
        return Noted(answers, " and ".join(sorted(changed | inputs.changed())))

    @property
    def _has_bias(self) -> bool:
        return "bias" in self.binding.names.get("mask", "") and self.run.mask in (None, "add")

    def _keys_and_bias(self, request: Request, is_causal: bool) -> tuple[Floats, Floats]:
        """The logits as keys, and what must then be added to the scores."""
        rows, t = request.rows(), request["temperature"]
        masks, is_ordinary = np.isneginf(rows), _largest(rows) <= 64 and 0.25 <= t <= 4
        # A masked key lies above the rest, so that a leak or a maximum taken too soon shows.
        above = 900 * t if is_ordinary and self._width <= 256 else 0
        keys = np.where(
            masks, np.fmax(rows.max(axis=1, keepdims=True), request.dtype.round(above)), rows
        )
        bias = np.where(masks & (not (is_causal and _trail(rows))), -np.inf, 0)
        if (
            self._has_bias
            and is_ordinary
            and divides_exactly(t)
            and not is_causal
            and request.op == self.op
        ):
            moved = np.isfinite(rows) & (np.abs(rows) >= 1) & (np.arange(rows.shape[1]) % 2 == 1)
            keys[moved], bias[moved] = 0, rows[moved] / t
        return keys, bias

    def _settings(self, request: Request, is_causal: bool) -> dict[str, Any]:
        given: dict[str, Any] = {"causal": is_causal, "dropout": 0.0, "mask": None}
        # On ordinary rows the function's default scale is checked, if it has one.
        has_own = "scale" not in self.binding.names or (
            self.binding.default("scale") is None
            and not request.is_on("temperature")
            and self._scales_exactly(request.rows(), 256)
        )
        return given if has_own else given | {"scale": 1 / request["temperature"]}

    def _swapped(self, array: Any) -> Any:
        return array.swapaxes(1, 2) if self.run.attention == "bshd" else array

    def _view(self, array: Floats, layout: str) -> View:
        """A transposed one lies in memory in the other order, as a projection's output does."""
        if layout != "transposed":
            return laid_out(
                self._swapped(array), "sliced" if layout in ("sliced", "strided") else "", 3.0
            )
        stored = laid_out(self._swapped(array).swapaxes(1, 2), "", 0)
        (b, x, y, d), (by_b, by_x, by_y, by_d) = stored.shape, stored.strides
        return View(stored.buffer, (b, y, x, d), (by_b, by_y, by_x, by_d), 0)


def _largest(rows: Floats) -> float:
    return float(np.abs(rows[np.isfinite(rows)]).max(initial=0))


def _trail(rows: Floats) -> bool:
    """Whether each row's masks all come after its unmasked logits, as a causal mask's do."""
    masks = np.isneginf(rows)
    return not (masks[:, 0].any() or (masks[:, :-1] & ~masks[:, 1:]).any())


def _columns(rows: Floats, count: int) -> Indexes:
    """Those to read: the ends, one for each of the largest values, and others evenly spread."""
    n = rows.shape[1]
    if n <= count:
        return np.arange(n)
    each = max((count - 2) * 3 // 4 // len(rows), 1)
    largest = [np.unique(-row, return_index=True)[1][:each] for row in rows[:count]]
    chosen = np.concatenate([[0, n - 1], *largest, np.linspace(0, n - 1, count + 2).astype(int)])
    return np.array(list(dict.fromkeys(chosen.tolist()))[:count])


def _completed(request: Request, columns: Indexes, read: Floats) -> Floats:
    """A column that was not read copies one with the same logit, or else the reference's."""
    if len(columns) == request.row_length:
        return read
    answers = np.full(request.rows().shape, np.nan)
    for row, answer, own in zip(request.rows(), answers, read, strict=True):
        with suppress(reference.LogitError):
            answer[:] = reference.softmax(row, temperature=request["temperature"], masked=True)
        order = np.argsort(row[columns])
        twin = order[np.searchsorted(row[columns], row, sorter=order).clip(max=len(order) - 1)]
        answer[:] = np.where(row[columns][twin] == row, own[twin], answer)
        answer[columns] = own
    return answers
