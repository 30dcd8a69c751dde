import jax
import numpy as np
import pytest
import torch
from running import reported

from logitcheck import assert_conforms

KERNELS = """
import jax, torch

def annotated_softmax(x: torch.Tensor, dim: int = -1, temperature: float = 1.0):
    return torch.softmax((x - x.amax(dim, keepdim=True)) / temperature, dim)

def methods_only_softmax(x):
    return x.softmax(-1)

def batched_softmax(x):
    rows, columns = x.shape
    return torch.softmax(x, 1)

@jax.jit
def jitted_softmax(x, axis=-1):
    return jax.nn.softmax(x, axis)

module_softmax = torch.nn.Softmax(dim=-1)

class Multiplies(torch.nn.Module):
    def forward(self, x, temperature=1.0):
        return torch.softmax(x * temperature, -1)

wrong_softmax = Multiplies()
"""


@pytest.mark.parametrize("name", ["annotated", "methods_only", "batched", "jitted", "module"])
def test_a_function_gets_the_array_that_it_expects(here, name):
    here("kernels.py", KERNELS)
    ran = reported("run", "--call", f"kernels.py:{name}_softmax", "--select", "*/ordinary/*")
    assert (ran.status, ran.port["operations"]["softmax"]["skipped"]) == (0, 0), ran.out


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_assert_conforms_takes_their_arrays(dtype):
    values = np.random.default_rng(0).normal(0, 2, (3, 50))
    tensor = torch.tensor(values, dtype=getattr(torch, dtype), requires_grad=True)
    for logits, softmax in (
        (tensor, torch.softmax),
        (jax.numpy.asarray(values, dtype), jax.nn.softmax),
    ):
        assert_conforms("softmax", logits, softmax(logits, 0), axis=0)
        with pytest.raises(AssertionError, match=f"in {dtype}"):
            assert_conforms("softmax", logits, softmax(logits, 0))


def test_a_modules_own_parameters_are_seen(here):
    here("kernels.py", KERNELS)
    ran = reported("run", "--call", "kernels.py:wrong_softmax", "--select", "*/temperature/*")
    assert ran.port["causes"][0]["cause"] == "temperature-multiplies"
