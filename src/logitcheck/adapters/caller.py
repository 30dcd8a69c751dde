"""Call a user's function on one request, in the way that the harness says."""

import traceback
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from logitcheck.host.errors import CannotCheck
from logitcheck.model.messages import DECLINED, MISSHAPEN, RAISED, Calling, Hello, Signature
from logitcheck.model.operations import OPERATIONS, SETTINGS, STEPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run

from . import guessing
from .finding import Function, op_in_name
from .frameworks import Framework, conditions, forget_compilations, to_numpy
from .layouts import laid_out
from .serving import Noted, Refusal

_MOST_SINGLE_DRAWS = 10_000  # more calls could make a sound function miss the timeout


class Caller:
    """The function is not called before the hello, so that the harness sees all that it does."""

    def __init__(self, function: Function, name: str, run: Run) -> None:
        op = run.op[0] if len(run.op) == 1 else op_in_name(name)
        if op is None:
            raise CannotCheck(f"the name {name} does not tell the operation; give it with --op")
        self._function, self._run, self._operation = function, run, OPERATIONS[op]
        self._ways = cache(self._way)
        binding = guessing.bind(function, self._operation, run)
        names = binding.names
        kinds = guessing.array_kinds(function, binding.parameters.get(names["logits"]), run)
        self._kind, framework = kinds[0], Framework(kinds[0], run.device)
        try:
            framework.array(laid_out(np.zeros(1), "", 0), "float32")
        except Exception as error:
            raise CannotCheck(f"cannot make a {kinds[0]} array on {run.device}: {error}") from None
        _require_filters(name, op, names)
        forget_compilations()

        has = {s.feature: name in names for name, s in SETTINGS.items() if s.feature}
        has |= {"axis": run.rank != 1, "masks": not run.no_masks, "base64": True}
        order = run.order or (STEPS if self._operation.filters and "order" not in names else None)
        features = tuple(feature for feature, present in has.items() if present)
        signature = Signature(kinds, names)
        self.hello = Hello(1, name, (op,), DTYPE_NAMES, features, order, signature=signature)

    def _way(self, calling: bytes) -> "_Way":
        told = msgspec.json.decode(calling, type=Calling)
        run = replace(self._run, **told.assumed)
        binding = guessing.bind(self._function, self._operation, run)
        framework = Framework(run.array or self._kind, run.device)
        return _Way(self._function, binding, framework, run, told)

    def answer(self, request: Request, calling: Calling | None = None, layout: str = "") -> Noted:
        """Under `logitcheck serve` nothing says how to call, so the options alone do."""
        rank = self._run.rank
        way = self._ways(msgspec.json.encode(calling or Calling({}, (rank,) if rank else (1, 2))))
        if lack := way.lack(request, layout):
            raise Refusal(DECLINED, lack)
        try:
            with conditions(request.dtype.name, request["seed"]):
                return way.answer(request, layout)
        except Refusal:
            raise
        except (Exception, SystemExit) as error:
            forget_compilations()
            raise Refusal(RAISED, _traceback(error)) from None


def _require_filters(name: str, op: str, names: dict[str, str]) -> None:
    """Else only a softmax would be checked, and the filter would pass for it."""
    letters = name.rpartition(":")[2].replace("_", "").lower().replace("nucleus", "topp")
    steps = STEPS[1:] if OPERATIONS[op].filters else ()
    missing = [step for step in steps if step.replace("_", "") in letters and step not in names]
    if missing or (op == "filter" and not names.keys() & steps):
        what = " or ".join(missing) or "filter setting"
        raise CannotCheck(
            f"no {what} could be passed to the function. Name its parameter, as in "
            f"--arg {(missing or ['top_p'])[0]}=NAME."
        )


class _Way:
    def __init__(
        self, function: Function, binding: guessing.Binding, framework: Framework, run: Run,
        calling: Calling,
    ) -> None:  # fmt: skip
        self._function, self._binding, self._framework = function, binding, framework
        self._run, self._calling = run, calling
        self._takes_axis = "axis" in binding.names and run.axis_arg != "none"

    def lack(self, request: Request, layout: str) -> str:
        """Why the function is not called for this request. No exception is behind any of these."""
        run, dtype, names = self._run, request.dtype.name, self._binding.names
        if dtype not in run.dtype and not self._framework.has(dtype):
            return f"{self._framework.kind} input has no {dtype}"
        if run.dtype and dtype not in run.dtype:
            return f"the function takes no {dtype}"
        if run.contiguous and layout:
            return "the function takes no views"
        if run.no_masks and request["masked"]:
            return "the function takes no masks"
        if request.shape and (rank := len(request.shape)) > 1:
            is_last, most = request["axis"] in (-1, rank - 1), max(self._calling.ranks)
            if not (is_last or self._takes_axis):
                return "the function takes no axis"
            if most < (2 if is_last else rank):
                return f"the function takes no array of rank {rank}"
        if "draws" not in names and (request["draws"] or 0) > _MOST_SINGLE_DRAWS:
            return "too many draws to make one at a time"
        lacking = [step for step in STEPS if request.is_on(step) and step not in names]
        return f"the function takes no {lacking[0]}" if lacking else ""

    def answer(self, request: Request, layout: str) -> Noted:
        shaped, lifted = self._shaped(request)
        # Writing into a broadcast view would spoil the other rows, through no fault of the code's.
        if layout == "broadcast" and self._run.in_place:
            layout = ""
        calls = 1 if "draws" in self._binding.names else request["draws"] or 1
        seed, given = request["seed"] or 0, self._settings(shaped)
        seeds = (
            np.random.default_rng(seed).integers(2**32, size=calls).tolist()
            if calls > 1
            else [seed]
        )
        views = {
            name: laid_out(array, layout, _filler(array, per, shaped))
            for name, per in shaped.arrays.items()
            for array in [shaped.array(name)]
        }
        results, changed = [], set()
        generators = self._framework.generators(seed)
        for given["seed"] in seeds:
            if "rng" in self._binding.names:
                given["rng"] = next(generators)
            memory = {}
            for name, view in views.items():
                dtype = request.dtype.name if view.buffer.dtype.kind == "f" else "int64"
                if view.shape or self._framework.kind == "torch":
                    given[name], memory[name] = self._framework.array(view, dtype)
                else:
                    given[name] = view.buffer.item()
            before = _contents(memory)
            result = self._function(
                *(given[key] for key in self._binding.positional),
                **{name: given[key] for key, name in self._binding.keywords.items()},
            )
            changed |= {name for name, now in _contents(memory).items() if now != before[name]}
            if result is None and (changed or self._run.in_place):
                result = given["logits"]
            results.append(self._numbers(result, shaped, lifted))
        rows = np.concatenate(results, axis=-1) if calls > 1 else results[0]
        return Noted(
            rows[_place(request)] if self._is_stacked(request) else rows,
            " and ".join(sorted(changed)),
        )

    def _is_stacked(self, request: Request) -> bool:
        return self._calling.stacked and request.shape is None

    def _shaped(self, request: Request) -> tuple[Request, int]:
        """The request at a rank that the function takes, and how many axes of 1 that added."""
        if self._is_stacked(request):
            row = request.array("logits")
            # The others have their peak elsewhere, and one lies far above.
            raised = np.minimum(row[::-1] + 1000, request.dtype.largest)
            rows = [row[::-1], request.dtype.round(raised)]
            rows.insert(_place(request), row)
            return request.replace(logits=np.stack(rows), shape=(3, len(row)), axis=-1), 0
        shape, ranks = request.shape or (request.size,), self._calling.ranks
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
        for step in self._binding.keywords.keys() & STEPS:
            off = self._binding.off(step, None if step in request.settings else request.row_length)
            given[step] = request[step] if request.is_on(step) else off
        given["axis"] = request["axis"] if self._takes_axis else -1
        return given | {"order": list(request["order"]), "reduction": "none", "from_logits": True}

    def _numbers(self, result: Any, request: Request, lifted: int) -> NDArray[Any]:
        """In the shape that the request's result has. Nothing is broadcast or flattened into it."""
        if self._run.result_index is not None:
            result = result[self._run.result_index]
        if isinstance(result, tuple) and not all(isinstance(each, float | int) for each in result):
            raise Refusal(MISSHAPEN, f"the function returned a tuple of {len(result)}")
        array = to_numpy(result)
        if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
            raise Refusal(MISSHAPEN, f"the function returned {result!r:.80}, not numbers")
        per, others, shape = request.operation.result, request.shape_of("row"), request.shape or ()
        wanted = (
            request.result_shape
            if "draws" in self._binding.names or per != "draw"
            else (*others, 1)
        )
        allowed = [wanted]
        if per == "row":  # with the axis kept
            allowed.append(np.expand_dims(np.empty(others, bool), request["axis"]).shape)
        if per == "draw" and wanted[-1] == 1:
            allowed.append(others)
        if not any(array.shape in (each, each[lifted:]) for each in allowed):
            detail = f"the function returned shape {array.shape} for logits of shape {shape}"
            hint = ". Have it give one for each row, not their mean" if per == "row" else ""
            raise Refusal(MISSHAPEN, f"{detail}, not {wanted}{hint}")
        return array.reshape(wanted)


def _place(request: Request) -> int:
    """Of a filter's row among three. It varies by case, since only that row is judged."""
    return (request.size + len(request.settings) + request.dtype.bits) % 3


def _filler(array: NDArray[Any], per: str, request: Request) -> float:
    """For an index, another valid one: a wrong answer says more than a crash."""
    return 3.0 if per == "candidate" else (array.flat[0] + 1) % request.row_length


def _contents(memory: dict[str, Any]) -> dict[str, bytes]:
    return {name: to_numpy(each).tobytes() for name, each in memory.items() if each is not None}


def _traceback(error: BaseException) -> str:
    """From the user's own code downwards."""
    frames = error.__traceback__
    while frames and Path(frames.tb_frame.f_code.co_filename).parent == Path(__file__).parent:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[-4000:]
