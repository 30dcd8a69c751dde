"""Liger's cross-entropy under Triton's interpreter, which runs a kernel on the CPU with NumPy."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import triton.language as tl
from liger_kernel.ops import cross_entropy as kernels
from liger_kernel.transformers.functional import liger_cross_entropy as cross_entropy  # noqa: F401
from triton.runtime.interpreter import TensorHandle


def tanh(x):
    """The interpreter has no libdevice."""
    return tl.core.tensor(TensorHandle(np.tanh(x.handle.data), x.handle.dtype), x.type)


kernels.tanh = tanh
