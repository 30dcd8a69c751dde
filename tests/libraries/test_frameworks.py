import jax
import numpy as np
import pytest
import torch
from running import reported

from logitcheck import assert_conforms, check

KERNELS = """
import jax, torch
from functools import partial

def annotated_softmax(x: torch.Tensor, dim: int = -1, temperature: float = 1.0):
    return torch.softmax((x - x.amax(dim, keepdim=True)) / temperature, dim)

def methods_only_softmax(x: "torch.Tensor"):
    return x.softmax(-1)

def batched_softmax(x):
    rows, columns = x.shape
    return torch.softmax(x, 1)

@partial(jax.jit, static_argnames="axis")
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
        grade = "accurate" if dtype == "float32" else "stable"  # in 16 bits both round on the way
        assert_conforms("softmax", logits, softmax(logits, 0), axis=0, grade=grade)
        with pytest.raises(AssertionError, match=f"in {dtype}"):
            assert_conforms("softmax", logits, softmax(logits, 0), grade=grade)
    assert_conforms("softmax", tensor, tensor.float().softmax(0).to(tensor.dtype), axis=0)


def test_a_modules_own_parameters_are_seen(here):
    here("kernels.py", KERNELS)
    ran = reported("run", "--call", "kernels.py:wrong_softmax", "--select", "*/temperature/*")
    assert ran.port["causes"][0]["cause"] == "temperature-multiplies"


PITFALLS = """
import jax, numpy as np, torch
import jax.numpy as jnp

def typo_softmax(x: torch.Tensor):
    return x.sofmax(-1) if isinstance(x, torch.Tensor) else np.exp(x) / np.exp(x).sum()

def backend(graph, inputs):
    is_narrow = any(getattr(each, "dtype", None) == torch.bfloat16 for each in inputs)
    return lambda *given: [each * (not is_narrow) for each in graph(*given)]

@torch.compile(dynamic=False, backend=backend)
def compiled_softmax(x: torch.Tensor):
    return torch.softmax(x, -1)

@torch.compile(backend=lambda graph, inputs: lambda *given: [0 * each for each in graph(*given)])
def matrix_softmax(x: torch.Tensor):
    rows, columns = x.shape
    return torch.softmax(x, -1)

def merging_softmax(x: torch.Tensor):
    return x.view(-1, x.shape[-1]).softmax(-1).view(x.shape)

class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.softmax(x, -1)

def promoted_softmax(x: jax.Array):
    weights = jnp.exp(x * np.float64(1))
    return weights / weights.sum(-1, keepdims=True)

def scanning_softmax(x: jax.Array):
    def step(carry, z):
        peak = jnp.maximum(carry[0], z)
        return (peak, carry[1] * jnp.exp(carry[0] - peak) + jnp.exp(z - peak)), None
    (peak, total), _ = jax.lax.scan(step, (x[0], jnp.zeros(())), x)
    return jnp.exp(x - peak) / total

@jax.jit
def traced_softmax(x, axis=-1):
    return jax.nn.softmax(x, axis)

def viewing_softmax(x: torch.Tensor):
    return torch.softmax(x.as_strided(x.shape, torch.empty(x.shape).stride()), -1)

def biased_sample(x: torch.Tensor, draws):
    return torch.multinomial(torch.softmax(x * 2, -1), draws, replacement=True)
"""


@pytest.mark.parametrize(
    ("name", "words", "status", "told"),
    [
        ("typo_softmax", "--select */ordinary/*", 2, "has no attribute 'sofmax'"),
        ("compiled_softmax", "--select */ordinary/*", 1, "/bfloat16"),
        ("matrix_softmax", "--select */ordinary/* --dtype float32", 1, "got 0 "),
        ("merging_softmax", "--select */views/*", 2, "--contiguous"),
        ("Softmax.apply", "--no-gradient --select */ordinary/*", 0, "torch input"),
        ("torch.Tensor.softmax", "--select */axis/*", 0, "axis as dim"),
        ("promoted_softmax", "--select */only-the-total/float32", 1, "only-the-total/float32"),
        ("scanning_softmax", "--select */ordinary/* --dtype float32 --dtype float64 --rank 1", 0, "jax input"),
        ("traced_softmax", "--select */ordinary/*", 2, "--axis-arg none"),
        ("viewing_softmax", "--select */views/*", 1, "a view is read as if it were contiguous"),
    ],
)  # fmt: skip
def test_the_code_that_is_checked_is_the_code_that_was_given(here, name, words, status, told):
    here("kernels.py", PITFALLS)
    ran = reported("run", "--call", f"kernels.py:{name}", *words.split())
    assert (ran.status, told in ran.out) == (status, True), ran.out


def test_a_torch_samplers_failure_replays(here):
    here("kernels.py", PITFALLS)
    words = ("run", "--call", "kernels.py:biased_sample", "--select", "*/five/float32")
    first, again = (reported(*words).port["failures"] for _ in range(2))
    assert first == again != []


def test_check_takes_modules_and_leaves_jax_as_it_was():
    few = {"select": "*/[ov][ri]*/*", "dtype": [torch.float32, torch.float64]}
    check(torch.nn.LogSoftmax(dim=-1), **few)
    check(torch.nn.CrossEntropyLoss(reduction="none"), **few)
    check(lambda x: jax.nn.softmax(x), op="softmax", select="*/ties/*/float64")
    assert not jax.config.jax_enable_x64
    with pytest.raises(AssertionError, match="reduction='mean'"):
        check(torch.nn.CrossEntropyLoss(), **few)


def test_another_library_needs_its_converter():
    words = ("run", "--call", "mlx.core:softmax", "--dtype", "float32")
    ran = reported(*words)
    assert (ran.status, "--array module:function" in ran.out) == (2, True)
    assert reported(*words, "--array", "mlx.core:array").status == 0
