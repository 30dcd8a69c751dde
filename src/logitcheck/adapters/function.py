"""Any Python function as a port: `python -m logitcheck.adapters.function TARGET RUN [PATH...]`.

The function is not called before the hello, so that whatever it does is some case's failure.
"""

import json
import os
import random
import sys
import traceback
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import msgspec
import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.messages import DECLINED, RAISED, Hello
from logitcheck.model.operations import OPERATIONS, SETTINGS, STEPS, op_in_name
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run

from . import guessing
from .frameworks import Framework, to_numpy
from .serving import Refusal, claim_pipes, serve

_MOST_SINGLE_DRAWS = 10_000  # more calls could make a sound function miss the timeout


@dataclass(frozen=True)
class Convention:
    framework: Framework
    rank: int  # of the array that holds a single row
    passes_axis: bool


class Caller:
    def __init__(self, target: str, options: Run) -> None:
        self.target, self.options = target, options
        self.function = guessing.find(target)
        op = options.op[0] if len(options.op) == 1 else op_in_name(target)
        if op is None:
            raise CannotCheck(f"the name {target} does not tell the operation; give it with --op")
        self.op, self.operation = op, OPERATIONS[op]
        self.keywords = guessing.keywords(self.function, self.operation, options)
        has_axis = "axis" in self.keywords
        self.conventions = [
            Convention(Framework(kind, options.device), rank, passes_axis)
            for kind in guessing.array_kinds(self.function, options)
            for rank in ([options.rank] if options.rank else [1, 2])
            # Under jax.jit, an axis that is not marked static works only at its default.
            for passes_axis in (has_axis, *[False] * (has_axis and kind == "jax"))
        ]
        self._refusal = cache(self._try)
        try:
            self.conventions[0].framework.array(np.zeros(1), "float32")
        except Exception as error:
            kind = self.conventions[0].framework.kind
            raise CannotCheck(f"cannot make a {kind} array on {options.device}: {error}") from None

    def hello(self) -> Hello:
        """What depends on calling the function is declared here, and declined case by case."""
        has = {s.feature: name in self.keywords for name, s in SETTINGS.items() if s.feature}
        has |= {"axis": True, "masks": not self.options.no_masks, "base64": True}
        order = STEPS if self.operation.filters and "order" not in self.keywords else None
        features = tuple(feature for feature, present in has.items() if present)
        return Hello(1, self.target, (self.op,), DTYPE_NAMES, features, self.options.order or order)

    @cached_property
    def convention(self) -> Convention | None:
        """The first way of calling that gives an answer for a plain row."""
        usual = ("float32", "float64", "float16", "bfloat16")
        working = (c for c in self.conventions if not all(self._refusal(c, d) for d in usual))
        return next(working, None)

    def _try(self, convention: Convention, dtype: str, *, masked: bool = False) -> str:
        """What the function raises on the plainest row of this kind, or "" if it answers."""
        for length in (1024, 4):  # kernels often want a multiple of their block
            logits = np.zeros(length)
            logits[1] = -np.inf if masked else 1
            request = Request.fitted(self.op, dtype, logits, masked=masked, draws=1)
            try:
                self._call(convention, request)
                return ""
            except Exception as error:
                raised = f"{type(error).__name__}: {error}".partition("\n")[0][:100]
        return raised

    def answer(self, request: Request) -> Any:
        convention = self.convention
        if convention and (lack := self._lack(convention, request)):
            raise Refusal(DECLINED, lack)
        try:
            return self._call(convention or self.conventions[0], request)
        except (Exception, SystemExit) as error:
            # It is a skip only if the plainest row of this kind is refused while others work.
            # A name that does not exist is a typo, not a refusal.
            if convention and not isinstance(error, NameError | AttributeError):
                for what, masked in ((request.dtype.name, False), ("masks", request["masked"])):
                    if raised := self._refusal(convention, request.dtype.name, masked=masked):
                        raise Refusal(DECLINED, f"the function takes no {what}: {raised}") from None
            raise Refusal(RAISED, _traceback(error)) from None

    def _lack(self, convention: Convention, request: Request) -> str:
        kind, shape, dtype = convention.framework.kind, request.shape, request.dtype.name
        # Lists have no dtype but float64, and NumPy has bfloat16 only through an extension.
        native = dtype == "float64" if kind == "list" else True
        native &= not (kind == "numpy" and dtype == "bfloat16")
        if not native and dtype not in self.options.dtype:
            return f"{kind} input has no {request.dtype}"
        if shape and convention.rank == 2 and len(shape) != 2:
            return "the function takes no axis but those of a matrix"
        # A function of matrices with no axis to set works along their rows.
        if (
            shape
            and not convention.passes_axis
            and (convention.rank == 1 or request["axis"] not in (1, -1))
        ):
            return "the function takes no axis"
        if "draws" not in self.keywords and (request["draws"] or 0) > _MOST_SINGLE_DRAWS:
            return "too many draws to make one at a time"
        for step in STEPS:
            if request.is_on(step) and step not in self.keywords:
                return f"the function takes no {step}"
        return ""

    def _call(self, convention: Convention, request: Request) -> Any:
        if "draws" not in self.keywords and (request["draws"] or 1) > 1:
            seeds = np.random.default_rng(request["seed"]).integers(2**32, size=request["draws"])
            each = (request.replace(draws=1, seed=seed) for seed in seeds.tolist())
            return np.ravel([self._call(convention, one) for one in each])
        framework, lift = convention.framework, request.shape is None and convention.rank == 2
        # One that is off is passed too, since the function's own default need not mean off.
        given = {name: request[name] for name in self.operation.settings}
        given |= {"reduction": "none", "order": list(request["order"]), "axis": request["axis"]}
        if not convention.passes_axis:
            del given["axis"]
        elif request.shape is None:
            given["axis"] = -1
        for name, per in request.arrays.items():
            array = request.array(name)[None] if lift else request.array(name)
            plain = array.ndim == 0 and framework.kind != "torch"
            dtype = request.dtype.name if per == "candidate" else array.dtype.name
            given[name] = array.item() if plain else framework.array(array, dtype)
        if request["seed"] is not None:
            random.seed(request["seed"])
            np.random.seed(request["seed"])
            given["rng"] = framework.generator(request["seed"])
        positional = ["logits", *guessing.unnamed(self.operation, self.keywords)]
        keywords = {name: given[key] for key, name in self.keywords.items() if key in given}
        return self._numbers(self.function(*map(given.get, positional), **keywords), request)

    def _numbers(self, result: Any, request: Request) -> Any:
        array = to_numpy(result)
        if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
            raise TypeError(f"the function returned {result!r:.80}, not numbers")
        if request.shape and self.operation.result == "candidate" and array.shape != request.shape:
            raise TypeError(f"the function returned shape {array.shape} for {request.shape}")
        return array


def _traceback(error: BaseException) -> str:
    """From the user's own code downwards."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[-4000:]


def main(target: str, run: str, *path: str) -> None:
    pipes = claim_pipes()
    options = msgspec.convert(json.loads(run), Run)
    sys.path[:0] = [os.getcwd(), *path]
    warnings.simplefilter("ignore", RuntimeWarning)  # the vectors overflow on purpose
    try:
        caller = Caller(target, options)
    except CannotCheck as reason:
        raise SystemExit(str(reason)) from None
    serve(pipes, caller.hello(), caller.answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
