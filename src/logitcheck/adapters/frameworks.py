"""Move arrays into and out of NumPy, PyTorch, JAX and others, importing only the one in use."""

import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitcheck.host.errors import CannotCheck
from logitcheck.model.precision import DTYPES
from logitcheck.model.runs import ARRAY_KINDS

from .finding import find
from .layouts import View


class Inputs(NamedTuple):
    arrays: dict[str, Any]
    memory: dict[str, Any]
    before: dict[str, bytes]

    def changed(self) -> set[str]:
        return {n for n, each in self.memory.items() if to_numpy(each).tobytes() != self.before[n]}


class Framework:
    def __init__(self, kind: str, device: str) -> None:
        if kind not in ARRAY_KINDS and ":" not in kind:
            raise CannotCheck(f"--array takes {', '.join(ARRAY_KINDS)} or module:function")
        self.kind, self.device = kind, device
        self._convert = None if kind in ARRAY_KINDS else find(kind, "--array")

    def has(self, dtype: str) -> bool:
        """Lists have only float64, and NumPy has bfloat16 only through an extension."""
        if self.kind == "list":
            return dtype == "float64"
        return dtype != "bfloat16" or self.kind in ("torch", "jax")

    def array(self, view: View, dtype: str) -> tuple[Any, Any]:
        """The array, and what holds its memory if the function can change that."""
        if self.kind == "torch":
            torch = import_module("torch")
            buffer = torch.tensor(view.buffer).to(self.device, getattr(torch, dtype))
            return buffer.as_strided(view.shape, view.strides, view.offset), buffer
        if self.kind == "list":
            return (nested := view.of(view.buffer).tolist()), nested
        narrow = view.buffer.astype(DTYPES[dtype].numpy if dtype in DTYPES else dtype)
        if self.kind == "jax":
            jax, (platform, _, index) = import_module("jax"), self.device.partition(":")
            return jax.device_put(view.of(narrow), jax.devices(platform)[int(index or 0)]), None
        if self._convert is None:
            return view.of(narrow), narrow
        converted = self._convert(view.of(narrow))
        if dtype in DTYPES and (made := to_numpy(converted).dtype.name) != dtype:
            raise TypeError(f"{self.kind} turned {dtype} into {made}")
        return converted, converted

    def of_inputs(self, views: dict[str, View], dtype: str) -> "Inputs":
        inputs = Inputs({}, {}, {})
        for name, view in views.items():
            own = dtype if view.buffer.dtype.kind == "f" else view.buffer.dtype.name
            if view.shape or self.kind == "torch":
                inputs.arrays[name], memory = self.array(view, own)
                if memory is not None:
                    inputs.memory[name], inputs.before[name] = memory, to_numpy(memory).tobytes()
            else:
                inputs.arrays[name] = view.buffer.item()
        return inputs

    def generators(self, seed: int) -> Iterator[Any]:
        """One for each call. JAX's keys have no state, so each call needs a new one."""
        if self.kind == "torch":
            generator = import_module("torch").Generator(self.device).manual_seed(seed)
        else:
            generator = np.random.default_rng(seed)
        while True:
            is_jax = self.kind == "jax"
            yield (
                import_module("jax").random.key(generator.integers(2**31)) if is_jax else generator
            )


@contextmanager
def conditions(dtype: str, seed: int | None) -> Iterator[None]:
    """Set each loaded framework up for one case, and leave it as it was."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", RuntimeWarning)  # the vectors overflow on purpose
        # Without x64 JAX makes float64 narrower, and with it, it may make float32 wider.
        if (jax := sys.modules.get("jax")) and dtype == "float64":
            stack.callback(jax.config.update, "jax_enable_x64", jax.config.jax_enable_x64)
            jax.config.update("jax_enable_x64", True)
        # After a few shapes, or an error, torch.compile would run the uncompiled code instead.
        if dynamo := sys.modules.get("torch._dynamo.config"):
            limits = {"cache_size_limit": 10**9, "accumulated_cache_size_limit": 10**9}
            stack.enter_context(dynamo.patch(**limits, suppress_errors=False))
        if seed is not None:
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())
            random.seed(seed)
            np.random.seed(seed)
            if torch := sys.modules.get("torch"):
                devices: list[int] | None = None if torch.cuda.is_initialized() else []
                stack.enter_context(torch.random.fork_rng(devices))
                torch.manual_seed(seed)
        yield


def forget_compilations() -> None:
    """torch.compile gives a function up for good once tracing it has raised, or hit a limit."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()


def to_numpy(value: Any) -> NDArray[Any]:
    """Any of their arrays in its own dtype, from any device, with or without gradients."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        if tensor.dtype == torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy().view(DTYPES["bfloat16"].numpy))
        return np.asarray(tensor.numpy())
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value)
