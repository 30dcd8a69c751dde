import gc

import numpy as np
import pytest

import logitcheck
from logitcheck.model.operations import OPS
from logitcheck.model.requests import Request


@pytest.mark.parametrize("op", [op for op in OPS if op != "sample"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_judged_block_does_not_wait_for_the_collector(op, dtype):
    """Else memory would grow with the number of rows."""
    z = np.random.default_rng(0).normal(size=(2, 100)).astype(dtype)
    request = Request.fitted(op, dtype, z, shape=z.shape, axis=-1)
    settings = {name: request.array(name) for name in request.arrays if name != "logits"}
    got = getattr(logitcheck, op)(z, **settings)
    gc.collect(0)  # which is quick, and the next is not due before the call ends
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        logitcheck.assert_conforms(op, z, got, grade="strict", **settings)
        gc.collect(0)
        held = [type(each) for each in gc.garbage if type(each).__module__.startswith("logitcheck")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert held == []
