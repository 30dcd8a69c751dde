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
from logitcheck.model.arrays import Flags, Floats, Indexes
from logitcheck.model.messages import MISSHAPEN
from logitcheck.model.requests import Request

from .gradients import differentiated
from .layouts import View, laid_out
from .serving import Noted, Refusal
from .ways import Way, numbers, shape_of

# 1/√16 and its own root are exact, so the usual scale rounds nothing, however it is applied.
HEAD_DIM = 16
_ROOM = 2**22  # numbers in the keys or in the scores, if one head fits
_LONGEST_SQUARE = 2200


@dataclass(frozen=True)
class _Seats:
    """Where each row goes. Each array has a number for each row."""

    batch: Indexes
    query: Indexes
    dimension: Indexes  # in the first head; each further head has the next
    queries: int


class Attention(Way):
    @property
    def _width(self) -> int:
        return self.run.head_dim or HEAD_DIM

    def lack(self, request: Request, layout: str) -> str:
        names, rows = self.binding.names, request.rows()
        if request.shape and request["axis"] not in (-1, len(request.shape) - 1):
            return "attention has no axis"
        if layout not in ("", "transposed", "sliced", "tracked", "causal"):
            return "attention gets no such view"
        if "scale" not in names and not self._scales_exactly(rows, request.dtype.largest / 2):
            return "too large for the function's own scale"
        is_causal = self._is_causal(rows, layout)
        if "mask" not in names and np.isneginf(rows).any() and not (is_causal and _trail(rows)):
            return "the function takes no mask"
        if (is_causal or self.run.queries) and rows.size * rows.shape[1] > _LONGEST_SQUARE**2:
            return "too long to have a query for each key"
        return ""

    def _scales_exactly(self, rows: Floats, limit: float) -> bool:
        """Whether a query of √d, under the usual scale of 1/√d, gives the logits unrounded."""
        root = math.sqrt(self._width)
        return (
            math.frexp(root)[0] == 0.5
            and not (np.abs(rows[np.isfinite(rows)]) > limit / root).any()
        )

    def _is_causal(self, rows: Floats, layout: str) -> bool:
        names = self.binding.names
        is_needed = "mask" not in names and np.isneginf(rows).any()
        wanted = "causal" in names and (layout == "causal" or is_needed) and _trail(rows)
        return bool(wanted) or self.run.queries == "causal"

    def _seats(self, rows: Floats, is_causal: bool) -> _Seats:
        count, n = rows.shape
        numbers = np.arange(count)
        if is_causal:  # the query that sees just the unmasked logits
            return _Seats(
                numbers, n - 1 - (rows[:, ::-1] != -np.inf).argmax(axis=1), numbers * 0, n
            )
        if self.run.queries:  # not the last, which is right under a causal mask too
            return _Seats(numbers, (n // 3 + numbers) % n, numbers * 0, n)
        if np.isnan(rows).any():  # another query would multiply it by 0, which gives NaN
            return _Seats(numbers, numbers * 0, numbers * 0, 1)
        together = min(max(count // 2, 2), count, self._width)
        spacing = 67 if count > 4 and count * n < 1000 else 1  # so that there are several tiles
        batch, place = np.divmod(numbers, together)
        return _Seats(batch, place * spacing, place, (together - 1) * spacing + 1)

    def answer(self, request: Request, layout: str) -> Noted:
        rows, width, is_gradient = request.rows(), self._width, request.op != self.op
        is_causal, n = self._is_causal(rows, layout), rows.shape[1]
        seats = self._seats(rows, is_causal)
        batches = int(seats.batch.max()) + 1
        most = max(_ROOM // (batches * n * max(width, seats.queries)), 1)
        heads = min(2 if is_gradient else -(-n // width), most)
        batch, query, head = seats.batch[:, None], seats.query[:, None], np.arange(heads)
        dimension = (seats.dimension[:, None] + head) % width

        given = self._settings(request, rows, is_causal)
        q, (k, v) = (
            np.zeros((batches, heads, seats.queries, width)),
            np.zeros((2, batches, heads, n, width)),
        )
        q[batch, head, query, dimension] = 1 if "scale" in given else math.sqrt(width)
        masks = np.isneginf(rows)
        peaks = np.nan_to_num(rows.max(axis=1, keepdims=True), nan=0, neginf=0)
        k[batch, head, :, dimension] = np.where(masks, peaks, rows)[:, None]  # so a leak shows
        columns, upstream = _columns(rows, heads * width), np.zeros_like(q)
        if is_gradient:
            v[batch, head, :, dimension] = request.rows("upstream")[:, None]
            upstream[batch, head, query, dimension] = head == heads - 1
        else:
            own, place = np.divmod(np.arange(len(columns)), width)
            v[:, own, columns, place] = 1

        views = {
            name: self._view(each, layout)
            for name, each in {"query": q, "key": k, "value": v}.items()
        }
        is_masked = masks.any() and not (is_causal and _trail(rows))
        if "mask" in self.binding.names and (is_masked or self.binding.default("mask") is not None):
            removed = np.zeros((*q.shape[:3], n), dtype=bool)
            removed[batch, head, query] = masks[:, None] & is_masked
            views["mask"] = laid_out(self._mask(removed), "", 0)
        inputs = self.framework.of_inputs(views, request.dtype.name)
        given |= inputs.arrays

        def call(key: Any) -> Any:
            result = self.call(given | {"key": key})
            if shape_of(result) != views["query"].shape:
                shapes = f"{shape_of(result)} for queries of shape {views['query'].shape}"
                raise Refusal(MISSHAPEN, f"the function returned shape {shapes}")
            return result

        if is_gradient or layout == "tracked":
            pulled = self._view(upstream, "") if is_gradient else None
            result, changed = differentiated(self.framework, call, given["key"], pulled)
        else:
            result, changed = call(given["key"]), set()
        output = self._swapped(numbers(result)).astype(np.float64)
        if is_gradient:
            answers = output[seats.batch, -1, :, dimension[:, -1]]
        else:
            read = output[seats.batch, :, seats.query].reshape(len(rows), -1)[:, : len(columns)]
            answers = _completed(request, columns, read)
        return Noted(answers, " and ".join(sorted(changed | inputs.changed())))

    def _settings(self, request: Request, rows: Floats, is_causal: bool) -> dict[str, Any]:
        given = {
            "scale": 1 / request["temperature"],
            "causal": is_causal,
            "dropout": 0.0,
            "mask": None,
        }
        # On ordinary rows the function's default scale is checked, if it has one.
        has_own = "scale" not in self.binding.names or (
            self.binding.default("scale") is None
            and not request.is_on("temperature")
            and self._scales_exactly(rows, 256)
        )
        return given if not has_own else {name: given[name] for name in given.keys() - {"scale"}}

    def _mask(self, removed: Flags) -> Any:
        kind = self.run.mask or ("add" if "bias" in self.binding.names["mask"] else "keep")
        return np.where(removed, -np.inf, 0) if kind == "add" else removed ^ (kind == "keep")

    def _swapped(self, array: Any) -> Any:
        return array.swapaxes(1, 2) if self.run.attention == "bshd" else array

    def _view(self, array: Floats, layout: str) -> View:
        """A transposed one lies in memory in the other order, as a projection's output does."""
        if layout != "transposed":
            return laid_out(self._swapped(array), "sliced" * (layout == "sliced"), 3.0)
        stored = laid_out(self._swapped(array).swapaxes(1, 2), "", 0)
        (b, x, y, d), (by_b, by_x, by_y, by_d) = stored.shape, stored.strides
        return View(stored.buffer, (b, y, x, d), (by_b, by_y, by_x, by_d), 0)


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
