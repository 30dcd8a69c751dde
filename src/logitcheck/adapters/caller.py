"""Call a user's function on one request, in the way that the harness says."""

import traceback
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.cases import UPSTREAM_VIEWS, VIEWS
from logitcheck.model.messages import DECLINED, RAISED, Calling, Hello, Signature
from logitcheck.model.operations import (
    ADJUSTMENTS,
    ENCODINGS,
    GRADIENTS,
    OPERATIONS,
    PENALTIES,
    SETTINGS,
    STEPS,
)
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run

from . import guessing
from .attention import Attention
from .direct import Direct
from .finding import Function, op_in_name, with_parameters
from .frameworks import Framework, conditions, forget_compilations
from .gradients import DIFFERENTIATING
from .layouts import laid_out
from .sampler import Sampler
from .serving import Noted, Refusal


class Caller:
    """The function is not called before the hello, so that the harness sees all that it does."""

    def __init__(self, function: Function, name: str, run: Run) -> None:
        function = with_parameters(function)
        op = _operation_of(function, name, run)
        self._function, self._run, self._operation = function, run, OPERATIONS[op]
        self._ways = cache(self._way)
        binding = guessing.bind(function, self._operation, run)
        names = binding.names
        kinds = guessing.array_kinds(
            function, binding.parameters.get(names.get("logits") or names["key"]), run
        )
        self._kind, framework = kinds[0], Framework(kinds[0], run.device)
        try:
            framework.array(laid_out(np.zeros(1), "", 0), "float32")
        except Exception as error:
            raise CannotCheck(f"cannot make a {kinds[0]} array on {run.device}: {error}") from None
        _require_filters(name, op, names)
        forget_compilations()

        has = {s.feature: name in names for name, s in SETTINGS.items() if s.feature}
        has |= {"axis": run.rank != 1, "masks": not run.no_masks} | dict.fromkeys(ENCODINGS, True)
        has["reduction"] = "reduction" in self._operation.takes  # it may turn out to be fixed
        has["ignore_index"] |= run.ignore_index is not None
        has["temperature"] |= "scale" in names
        has["greedy"] = self._operation.filters and "temperature" in names
        has["per_row"] = self._operation.filters  # it may turn out to need them
        order = run.order or (STEPS if self._operation.filters and "order" not in names else None)
        features = tuple(feature for feature, present in has.items() if present)
        shows_no_cap = "softcap" not in names or binding.default("softcap") in (None, 0)
        signature = Signature(kinds, names, shows_no_cap, guessing.histories(function, binding))
        may_differentiate = op in GRADIENTS and set(kinds) & set(DIFFERENTIATING)
        ops = (op, GRADIENTS[op]) if may_differentiate and not run.no_gradient else (op,)
        self.hello = Hello(1, name, ops, DTYPE_NAMES, features, order, signature=signature)

    def _way(self, calling: bytes) -> Direct | Attention:
        told = msgspec.json.decode(calling, type=Calling)
        run = replace(self._run, **told.assumed)
        binding = guessing.bind(self._function, self._operation, run)
        framework = Framework(run.array or self._kind, run.device)
        kind = Attention if run.attention else Sampler if self._operation.filters else Direct
        return kind(self._function, self._operation.name, binding, framework, run, told)

    def answer(self, request: Request, calling: Calling | None = None, layout: str = "") -> Noted:
        """Under `logitcheck serve` nothing says how to call, so the options alone do."""
        rank = self._run.rank
        way = self._ways(msgspec.json.encode(calling or Calling({}, (rank,) if rank else (1, 2))))
        if lack := _lack(way, request, layout) or way.lack(request, layout):
            raise Refusal(DECLINED, lack)
        try:
            with conditions(request.dtype.name, request["seed"]):
                return way.answer(request, layout)
        except Refusal:
            raise
        except (Exception, SystemExit) as error:
            forget_compilations()
            raise Refusal(RAISED, _traceback(error)) from None


def _operation_of(function: Function, name: str, run: Run) -> str:
    """What the function itself computes. Its gradient may be all that the run selects."""
    if run.attention:
        return "softmax"
    said, forwards = op_in_name(name), {OPERATIONS[op].forward or op for op in run.op}
    if len(forwards) != 1:
        if said is None:
            raise CannotCheck(
                f"the name {name} does not tell the operation; give it with --op. For a function "
                "of q, k and v, give --attention."
            )
        return said
    (forward,) = forwards
    if forward in run.op or said == forward:
        return forward
    try:
        guessing.bind(function, OPERATIONS[run.op[0]], run)
    except CannotCheck:  # it has no parameter for the upstream
        return said or forward
    return run.op[0]


def _lack(way: Direct | Attention, request: Request, layout: str) -> str:
    """Why the function is not called for this request. No exception is behind any such reason."""
    run, dtype, kind = way.run, request.dtype.name, way.framework.kind
    if dtype not in run.dtype and not way.framework.has(dtype):
        return f"{kind} input has no {dtype}"
    if run.dtype and dtype not in run.dtype:
        return f"the function takes no {dtype}"
    if request["per_row"] and not run.per_row:
        return "one setting for all rows, see --per-row"
    is_pulled = request.op != way.op
    if (is_pulled or layout == "tracked") and (run.no_gradient or kind not in DIFFERENTIATING):
        return "no gradient"
    # A framework makes the upstream, so no caller can promise that it is contiguous.
    if run.contiguous and (layout in VIEWS or (layout in UPSTREAM_VIEWS and not is_pulled)):
        return "the function takes no views"
    return "the function takes no masks" if run.no_masks and request["masked"] else ""


def _require_filters(name: str, op: str, names: dict[str, str]) -> None:
    """Else only a softmax would be checked, and the filter would pass for it."""
    letters = name.rpartition(":")[2].replace("_", "").lower().replace("nucleus", "topp")
    steps = STEPS[1:] if OPERATIONS[op].filters else ()
    missing = [step for step in steps if step.replace("_", "") in letters and step not in names]
    if names.keys() & PENALTIES and "history" not in names:
        missing = ["history"]
    if missing or (op == "filter" and not names.keys() & {*steps, *ADJUSTMENTS}):
        what = " or ".join(missing) or "filter setting"
        raise CannotCheck(
            f"no {what} could be passed to the function. Name its parameter, as in "
            f"--arg {(missing or ['top_p'])[0]}=NAME."
        )


def _traceback(error: BaseException) -> str:
    """From the user's own code downwards."""
    frames = error.__traceback__
    while frames and Path(frames.tb_frame.f_code.co_filename).parent == Path(__file__).parent:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[-4000:]
