"""Any Python function as a port: `python -m logitcheck.adapters.function TARGET OPTIONS`.

The function is not called before the hello, so that whatever it does is some case's failure.
"""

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
from msgspec import structs

from logitcheck.calling import DECLINED, RAISED, CallOptions, op_in_name
from logitcheck.dtypes import Floats
from logitcheck.model import Hello, Request
from logitcheck.names import DTYPE_NAMES, FILTER_OPS, SCALAR_OPS, STEPS, DtypeName, Op
from logitcheck.problems import CannotCheck

from . import guessing
from .frameworks import Framework, to_numpy
from .serving import Refusal, claim_pipes, serve

_OFF = {"top_k": 0, "top_p": 1.0, "min_p": 0.0}
_MOST_SINGLE_DRAWS = 10_000  # more calls could make a sound function miss the timeout


@dataclass(frozen=True)
class Convention:
    framework: Framework
    rank: int  # of the array that holds a single row
    passes_axis: bool


class Caller:
    def __init__(self, target: str, options: CallOptions) -> None:
        self.target, self.options = target, options
        self.function = guessing.find(target)
        op = options.op or op_in_name(target)
        if op is None:
            raise CannotCheck(f"the name {target} does not tell the operation; give it with --op")
        self.op: Op = op
        self.keywords = guessing.keywords(self.function, op, options)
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
        has = {
            "temperature": "temperature" in self.keywords,
            "axis": True,
            "masks": not self.options.no_masks,
            "base64": True,
        }
        order = None if "order" in self.keywords or self.op not in FILTER_OPS else STEPS
        features = tuple(feature for feature, present in has.items() if present)
        return Hello(1, self.target, (self.op,), DTYPE_NAMES, features, self.options.order or order)

    @cached_property
    def convention(self) -> Convention | None:
        """The first way of calling that gives an answer for a plain row."""
        usual: tuple[DtypeName, ...] = ("float32", "float64", "float16", "bfloat16")
        working = (c for c in self.conventions if not all(self._refusal(c, d) for d in usual))
        return next(working, None)

    def _try(self, convention: Convention, dtype: DtypeName, *, masked: bool = False) -> str:
        """What the function raises on the plainest row of this kind, or "" if it answers."""
        request = Request(self.op, dtype, (), masked=masked, target=0, draws=1, seed=0)
        for length in (1024, 4):  # kernels often want a multiple of their block
            logits = np.zeros(length)
            logits[1] = -np.inf if masked else 1
            try:
                self._call(convention, request, logits)
                return ""
            except Exception as error:
                raised = f"{type(error).__name__}: {error}".partition("\n")[0][:100]
        return raised

    def answer(self, request: Request, logits: Floats) -> Any:
        convention = self.convention
        if convention and (lack := self._lack(convention, request)):
            raise Refusal(DECLINED, lack)
        try:
            return self._call(convention or self.conventions[0], request, logits)
        except (Exception, SystemExit) as error:
            # It is a skip only if the plainest row of this kind is refused while others work.
            # A name that does not exist is a typo, not a refusal.
            if convention and not isinstance(error, NameError | AttributeError):
                for what, masked in ((request.dtype, False), ("masks", request.masked)):
                    if raised := self._refusal(convention, request.dtype, masked=masked):
                        raise Refusal(DECLINED, f"the function takes no {what}: {raised}") from None
            raise Refusal(RAISED, _traceback(error)) from None

    def _lack(self, convention: Convention, request: Request) -> str:
        kind, shape = convention.framework.kind, request.shape
        # Lists have no dtype but float64, and NumPy has bfloat16 only through an extension.
        native = request.dtype == "float64" if kind == "list" else True
        native &= not (kind == "numpy" and request.dtype == "bfloat16")
        if not native and request.dtype not in self.options.dtypes:
            return f"{kind} input has no {request.dtype}"
        if shape and convention.rank == 2 and len(shape) != 2:
            return "the function takes no axis but those of a matrix"
        # A function of matrices with no axis to set works along their rows.
        if (
            shape
            and not convention.passes_axis
            and (convention.rank == 1 or request.axis not in (1, -1))
        ):
            return "the function takes no axis"
        if "draws" not in self.keywords and (request.draws or 0) > _MOST_SINGLE_DRAWS:
            return "too many draws to make one at a time"
        for setting, off in _OFF.items():
            if getattr(request, setting) not in (None, off) and setting not in self.keywords:
                return f"the function takes no {setting}"
        return ""

    def _call(self, convention: Convention, request: Request, logits: Floats) -> Any:
        framework = convention.framework
        if request.shape is None and convention.rank == 2:
            logits = logits[None]
        axis = -1 if request.axis is None else request.axis
        given: dict[str, Any] = {"temperature": request.temperature, "masked": request.masked}
        if convention.passes_axis:
            given["axis"] = axis
        extra = []
        if self.op == "cross_entropy":
            targets = np.reshape(request.target or 0, np.delete(logits.shape, axis))
            plain = targets.ndim == 0 and framework.kind != "torch"
            given |= {"reduction": "none"}
            given["target"] = int(targets) if plain else framework.array(targets, "int64")
            extra = [] if "target" in self.keywords else [given["target"]]
        if self.op in FILTER_OPS:
            # Always passed, since the function's own defaults need not mean off.
            given |= {name: getattr(request, name) or off for name, off in _OFF.items()}
            given["order"] = list(request.order or STEPS)
        if self.op == "sample":
            random.seed(request.seed)
            np.random.seed(request.seed)
            given |= {"draws": request.draws, "seed": request.seed}
            given["rng"] = framework.generator(request.seed or 0)
            if "draws" not in self.keywords and request.draws != 1:
                return self._draw_singly(convention, request, logits)
        keywords = {name: given[key] for key, name in self.keywords.items() if key in given}
        result = self.function(framework.array(logits, request.dtype), *extra, **keywords)
        return self._numbers(result, request, logits)

    def _draw_singly(self, convention: Convention, request: Request, logits: Floats) -> Any:
        seeds = np.random.default_rng(request.seed).integers(2**32, size=request.draws or 1)
        each = (structs.replace(request, draws=1, seed=seed) for seed in seeds.tolist())
        return np.ravel([self._call(convention, one, logits.ravel()) for one in each])

    def _numbers(self, result: Any, request: Request, logits: Floats) -> Any:
        array = to_numpy(result)
        if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
            raise TypeError(f"the function returned {result!r:.80}, not numbers")
        keeps_shape = request.shape and self.op not in SCALAR_OPS
        if keeps_shape and array.shape != logits.shape:
            raise TypeError(f"the function returned shape {array.shape} for {logits.shape}")
        return array


def _traceback(error: BaseException) -> str:
    """From the user's own code downwards."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[-4000:]


def main(target: str, settings: str) -> None:
    pipes = claim_pipes()
    options = msgspec.json.decode(settings, type=CallOptions)
    sys.path[:0] = [os.getcwd(), *options.path]
    warnings.simplefilter("ignore", RuntimeWarning)  # the vectors overflow on purpose
    try:
        caller = Caller(target, options)
    except CannotCheck as reason:
        raise SystemExit(str(reason)) from None
    serve(pipes, caller.hello(), caller.answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
