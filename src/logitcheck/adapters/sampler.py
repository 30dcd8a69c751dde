"""Call a filter or a sampler, whose settings may be lists, dicts or arrays of their own."""

from copy import deepcopy
from typing import Any

import numpy as np

from logitcheck import reference
from logitcheck.model.arrays import Floats
from logitcheck.model.messages import VARIATES
from logitcheck.model.operations import PENALTIES, PER_ROW, SETTINGS
from logitcheck.model.requests import Request

from .direct import Direct
from .layouts import View, laid_out
from .serving import Noted
from .ways import numbers, shape_of

_MOST_CALLS = 10_000  # more calls could make a sound function miss the timeout
_NUMBERS = [name for name in PER_ROW if SETTINGS[name].kind in (int, float)]


class Sampler(Direct):
    @property
    def _draws_all(self) -> bool:
        """Whether one call makes all the draws."""
        names = self.binding.names
        return self.calling.uniforms == VARIATES[0] if "uniforms" in names else "draws" in names

    def _copies(self, request: Request) -> int:
        """How often a matrix holds each row, so that a call of one draw for each makes many.

        A function with a seed may rightly give every row the same stream.
        """
        may = self.calling.stacked and not self._draws_all and "seed" not in self.binding.names
        is_wanted = may and request.gives == "draw" and not request["uniforms"]
        return max(min(request["draws"] // 8, 2**14 // request.size), 1) if is_wanted else 1

    def lack(self, request: Request, layout: str) -> str:
        if not self._draws_all and (request["draws"] or 0) > _MOST_CALLS * self._copies(request):
            return "too many draws to make one at a time"
        if request["uniforms"] and "uniforms" not in self.binding.names:
            return "the function takes no uniforms"
        lengths = {len(row["history"]) for row in request.parts()}
        if "history" in self.binding.names and "array" in self.calling.history and len(lengths) > 1:
            return "histories of different lengths make no array"
        return super().lack(request, layout)

    def answer(self, request: Request, layout: str) -> Noted:
        rows, judged = self._rows(request)
        draws, seed = request["draws"] or 1, request["seed"] or 0
        count, rows = len(rows), rows * (copies := self._copies(request))
        logits = np.stack([row.array("logits") for row in rows])
        whole = request.replace(logits=logits, per_row=None)
        whole = whole.replace(shape=logits.shape, axis=-1) if rows[1:] else whole
        shaped, lifted = self._shaped(whole if self._draws_all else whole.replace(draws=1))
        chain, own = self._chain(rows, shaped)
        given, logits_view = self._settings(shaped) | chain, self._views(shaped, layout)
        computing = request.dtype.computing.name  # of its settings and its variates
        random, generators = np.random.default_rng(seed), self.framework.generators(seed)
        calls = 1 if self._draws_all else -(-draws // copies)
        seeds = random.integers(2**32, size=calls).tolist() if calls > 1 else [seed]
        variates = random.random(
            (*shaped.shape_of("row"), draws if self._draws_all else calls), np.dtype(computing).type
        )
        if request["uniforms"]:
            variates[...] = np.minimum(
                request["uniforms"], np.nextafter(*variates.dtype.type([1, 0]))
            )
        results, changed = [], set()
        for call, given["seed"] in enumerate(seeds):
            if "rng" in self.binding.names:
                given["rng"] = next(generators)
            if "uniforms" in self.binding.names:
                own["uniforms"] = _view(variates if self._draws_all else variates[..., call])
            inputs = self.framework.of_inputs(logits_view, request.dtype.name)
            others, lists = self.framework.of_inputs(own, computing), deepcopy(chain)
            result = self._result(given | lists | inputs.arrays | others.arrays, inputs)
            self._require_shape(shape_of(result), shaped, lifted)
            results += list(numbers(result).reshape(copies, count, -1))
            changed |= (
                inputs.changed() | others.changed() | {n for n in chain if lists[n] != chain[n]}
            )
        answers = np.hstack(results)[judged, : request["draws"]]
        if self.run.returns == "logits" and request.gives != "draw":
            answers = of_logits(answers)
        return Noted(answers, " and ".join(sorted(changed)))

    def _rows(self, request: Request) -> tuple[list[Request], slice]:
        """A function of matrices gets a single row among others, and only that one is judged."""
        if request["per_row"] or not self.calling.stacked:
            return request.parts(), slice(None)
        # The others have another history, and their peak elsewhere unless a bias might then ban
        # all. One peak lies far above, with all the mass.
        other = request.array("logits")[:: 1 if request["logit_bias"] else -1]
        raised = other + 1000 * (np.arange(len(other)) == other.argmax())
        raised = request.dtype.round(np.minimum(raised, request.dtype.largest))
        step = "flat" not in self.calling.history
        history = [(index + step) % request.size for index in request["history"]]
        rows = [request.replace(logits=each, history=history) for each in (other, raised)]
        place = (request.size + len(request.settings) + request.dtype.bits) % 3
        return [*rows[:place], request, *rows[place:]], slice(place, place + 1)

    def _chain(
        self, rows: list[Request], shaped: Request
    ) -> tuple[dict[str, Any], dict[str, View]]:
        """The settings that are not one plain number: those that stay as they are, and arrays."""
        names, others = self.binding.names, shaped.shape_of("row")
        plain: dict[str, Any] = {}
        arrays: dict[str, View] = {}

        def is_left_out(name: str) -> bool:
            plain[name] = None
            needs = PENALTIES if name == "history" else (name,)
            is_used = any(row.is_on(each) for row in rows for each in needs)
            return name not in names or (not is_used and self.binding.default(name) is None)

        if not is_left_out("logit_bias"):
            biases = [row["logit_bias"] for row in rows]
            plain["logit_bias"] = biases if self.run.per_row else biases[0]
        if not is_left_out("history"):
            histories: Any = [list(row["history"]) for row in rows]
            is_flat = "flat" in self.calling.history or not others
            plain["history"] = histories[0] if is_flat else histories
            if "array" in self.calling.history:
                arrays["history"] = _view(np.array(plain.pop("history"), np.int64))
        for name in _NUMBERS if self.run.per_row else ["penalty_window"]:
            if not is_left_out(name):
                plain[name] = self._number(name, rows[0])
                if self.run.per_row:
                    values = [self._number(name, row) for row in rows]
                    arrays[name] = _view(np.array(values, SETTINGS[name].kind).reshape(others))
        return plain, arrays

    def _number(self, name: str, row: Request) -> Any:
        """Where it is off, a value that means so by every convention."""
        if row.is_on(name):  # float32 must not make a tiny top_p an invalid one
            return max(row[name], 1e-37) if name == "top_p" else row[name]
        if name == "top_k":
            return default if (default := self.binding.default(name)) in (0, -1) else row.size
        return max(len(row["history"]), 1) if name == "penalty_window" else SETTINGS[name].off


def _view(values: Any) -> View:
    return laid_out(values, "", 0)


def of_logits(rows: Any) -> Floats:
    """The probabilities that a filter's masked logits stand for, or NaN if none."""
    wide = np.asarray(rows).astype(np.float64)
    is_valid = np.isfinite(wide.max(axis=-1, keepdims=True))
    return np.where(is_valid, reference.softmax(np.where(is_valid, wide, 0), masked=True), np.nan)
