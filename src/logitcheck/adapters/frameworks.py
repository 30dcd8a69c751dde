"""Move arrays into and out of NumPy, PyTorch and JAX, importing only the one in use."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitcheck.model.precision import DTYPES
from logitcheck.model.runs import ArrayKind


@dataclass(frozen=True)
class Framework:
    kind: ArrayKind
    device: str

    def array(self, values: NDArray[Any], dtype: str) -> Any:
        if self.kind == "list":
            return values.tolist()
        if self.kind == "torch":
            torch = import_module("torch")
            return torch.tensor(values).to(self.device, getattr(torch, dtype))
        narrow = values.astype(DTYPES[dtype].numpy if dtype in DTYPES else dtype)
        if self.kind == "numpy":
            return narrow
        jax = import_module("jax")
        jax.config.update("jax_enable_x64", True)  # else float64 would silently become float32
        platform, _, index = self.device.partition(":")
        return jax.device_put(narrow, jax.devices(platform)[int(index or 0)])

    def generator(self, seed: int) -> Any:
        if self.kind == "torch":
            return import_module("torch").Generator(self.device).manual_seed(seed)
        if self.kind == "jax":
            return import_module("jax").random.key(seed)
        return np.random.default_rng(seed)


def to_numpy(value: Any) -> NDArray[Any]:
    """Any of their arrays in its own dtype, from any device, with or without gradients."""
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        if str(tensor.dtype) == "torch.bfloat16":
            return np.asarray(tensor.float()).astype(DTYPES["bfloat16"].numpy)
        return np.asarray(tensor)
    return np.asarray(value)
