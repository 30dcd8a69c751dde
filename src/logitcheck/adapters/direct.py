"""Call a function that takes the logits, and each setting as a parameter."""

from typing import Any

import numpy as np

from logitcheck.model.cases import UPSTREAM_VIEWS, VIEWS
from logitcheck.model.messages import MISSHAPEN, ONE_NUMBER
from logitcheck.model.operations import ADJUSTMENTS, LOSS_SETTINGS, SETTINGS, STEPS
from logitcheck.model.requests import Request

from .frameworks import Inputs
from .gradients import differentiated
from .layouts import View, laid_out
from .serving import Noted, Refusal
from .ways import Way, numbers, shape_of

_SWITCHES = (*STEPS, *ADJUSTMENTS, "penalty_window", *LOSS_SETTINGS)


class Direct(Way):
    @property
    def _takes_axis(self) -> bool:
        return "axis" in self.binding.names and self.run.axis_arg != "none"

    def lack(self, request: Request, layout: str) -> str:
        run, names = self.run, self.binding.names
        if request.shape and (rank := len(request.shape)) > 1:
            is_last, most = request["axis"] in (-1, rank - 1), max(self.calling.ranks)
            if not (is_last or self._takes_axis):
                return "the function takes no axis"
            if most < (2 if is_last else rank):
                return f"the function takes no array of rank {rank}"
        is_one_row = not (request.shape or request.is_reduced)
        if run.reduction not in (None, request["reduction"]) and not is_one_row:
            return f"the function's reduction is {run.reduction}"
        if "softcap" in names and not (request.is_on("softcap") or self._no_cap()):
            return "the function's softcap cannot be turned off"
        fixed = {"reduction"} if run.reduction else set()
        if "ignore_index" not in names and run.ignore_index is not None and request.is_on("target"):
            fixed.add("ignore_index")
            if (request.ignored != (request["target"].ravel() == run.ignore_index)).any():
                return f"the function's ignore_index is {run.ignore_index}"
        lacking = [s for s in _SWITCHES if request.is_on(s) and s not in names and s not in fixed]
        return f"the function takes no {lacking[0]}" if lacking else ""

    def _no_cap(self) -> tuple[float | None, ...]:
        """The value that turns it off, if one is known."""
        default = self.binding.default("softcap")
        return (default,) if default in (None, 0) else self.calling.no_cap

    def answer(self, request: Request, layout: str) -> Noted:
        if self.run.fixed_reduction:  # of a single row, that is its own loss
            request = request.replace(reduction=self.run.reduction)
        shaped, lifted = self._shaped(request)
        views = self._views(shaped, layout)
        upstream = views.pop("upstream") if request.op != self.op else None
        forward = shaped.replace(op=self.op, upstream=None) if upstream else shaped
        inputs = self.framework.of_inputs(views, request.dtype.name)
        given = self._settings(shaped) | inputs.arrays

        def call(logits: Any) -> Any:
            result = self._result(given | {"logits": logits}, inputs)
            self._require_shape(shape_of(result), forward, lifted)
            return result

        if upstream or layout == "tracked":
            result, changed = differentiated(
                self.framework, call, given["logits"], upstream, layout
            )
        else:
            result, changed = call(given["logits"]), set()
        return Noted(numbers(result).ravel(), " and ".join(sorted(changed | inputs.changed())))

    def _result(self, given: dict[str, Any], inputs: Inputs) -> Any:
        result = self.call(given)
        is_in_place = result is None and (inputs.changed() or self.run.in_place)
        return given["logits"] if is_in_place else result

    def _views(self, request: Request, layout: str) -> dict[str, View]:
        # Writing into a broadcast view would spoil the other rows, through no fault of the code's.
        is_spoilt = layout == "broadcast" and self.run.in_place
        own = layout if layout in VIEWS and not is_spoilt else ""
        layouts = dict.fromkeys(request.arrays, own)
        if request.is_on("upstream"):
            is_its_own = layout in UPSTREAM_VIEWS
            layouts["upstream"] = layout.removeprefix("upstream-") if is_its_own else own
        views = {}
        for name, each in layouts.items():
            array = request.array(name)
            # For an index, another valid one: a wrong answer says more than a crash.
            filler = (array.flat[0] + 1) % request.row_length if name == "target" else 3.0
            views[name] = laid_out(array, each, filler)
        is_missing = "weight" in self.binding.names and "weight" not in views
        if is_missing and self.binding.default("weight") is not None:
            views["weight"] = laid_out(np.ones(request.row_length), "", 0)
        return views

    def _shaped(self, request: Request) -> tuple[Request, int]:
        """The request at a rank that the function takes, and how many axes of 1 that added."""
        shape, ranks = request.shape or (request.size,), self.calling.ranks
        rank = min((each for each in ranks if each >= len(shape)), default=max(ranks))
        axis = -1 if request.shape is None else request["axis"]
        if rank < len(shape):  # the rows lie along the last axis, so the others can be merged
            shape, axis = (int(np.prod(shape[: len(shape) - rank + 1])), *shape[1 - rank :]), -1
        lifted = rank - len(shape)
        axis += lifted if axis >= 0 else 0
        return request.replace(shape=(1,) * lifted + shape, axis=axis), lifted

    def _settings(self, request: Request) -> dict[str, Any]:
        """One that is off is passed too, since the function's own default need not mean off."""
        given = {name: request[name] for name in SETTINGS}
        for name in self.binding.names.keys() & _SWITCHES:
            if not request.is_on(name) and name != "reduction":
                everything = None if name in request.settings else request.row_length
                given[name] = (
                    self._no_cap()[0] if name == "softcap" else self.binding.off(name, everything)
                )
        given["axis"] = request["axis"] if self._takes_axis else -1
        return given | {"order": list(request["order"]), "from_logits": True}

    def _require_shape(self, shape: tuple[int, ...], request: Request, lifted: int) -> None:
        """Nothing is broadcast or flattened into the shape that the request's result has."""
        per, others = request.gives, request.shape_of("row")
        wanted = request.result_shape
        allowed = [wanted, (1,)] if per == "call" else [wanted]
        if per == "row":
            allowed.append(request.kept_shape)
        if per == "draw" and wanted[-1] == 1:
            allowed.append(others)
        if not any(shape in (each, each[lifted:]) for each in allowed):
            detail = f"the function returned shape {shape} for logits of shape {request.shape}"
            raise Refusal(
                MISSHAPEN,
                ONE_NUMBER if per == "row" and shape in ((), (1,)) else f"{detail}, not {wanted}",
            )
