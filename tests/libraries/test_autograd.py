"""Gradients through PyTorch's and JAX's own differentiation."""

import jax
import jax.numpy as jnp
import pytest
import torch
import torch.nn.functional as F
from running import reported

from logitcheck import assert_conforms
from logitcheck.checks.gate import Gate
from logitcheck.model.ids import CaseId


def checked(function, op="softmax", **options):
    return Gate(function, **{"op": op, "dtype": "float32"} | options).check_whole()


def failed(result):
    return {"/".join(CaseId.parse(failure.id)[:2]) for failure in result.failures}


def pulled(p, g):
    return p * (g - (p * g).sum(-1, keepdim=True))


def custom(backward, forward=lambda x: x.softmax(-1)):
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.p = (forward(x) if x.requires_grad else x.softmax(-1)).clone()
            Softmax.last = ctx.p
            return ctx.p.clone()

        @staticmethod
        def backward(ctx, g):
            return backward(ctx.p, g)

    return Softmax


def as_if_contiguous(p, g):
    stored = torch.empty(0).set_(g.untyped_storage())[g.storage_offset() :]
    return pulled(p, stored[torch.arange(g.numel()) % len(stored)].reshape(g.shape))


def test_a_function_class_is_checked_by_naming_it(here):
    here(
        "kernel.py",
        "import torch\n"
        "class LogSoftmax(torch.autograd.Function):\n"
        "    @staticmethod\n"
        "    def forward(x, dim=-1): return x.log_softmax(dim)\n"
        "    @staticmethod\n"
        "    def setup_context(ctx, inputs, y): ctx.dim = inputs[1]; ctx.save_for_backward(y)\n"
        "    @staticmethod\n"
        "    def backward(ctx, g): return g - ctx.saved_tensors[0].exp() * g.sum(-1, keepdim=True), None\n",
    )
    for name in ("LogSoftmax", "LogSoftmax.apply"):
        ran = reported("run", "--call", f"kernel.py:{name}", "--dtype", "float32")
        assert ran.failed_ids == [
            f"log_softmax_backward/arrays/{each}/float32"
            for each in ("2x3-along-0", "2x2x2-along-1")
        ]
    assert (
        reported(
            *ran.port["failures"][0]["replay"].split("'")[0].split()[1:], ran.failed_ids[0]
        ).failed_ids
        == ran.failed_ids[:1]
    )


def test_faults_that_only_a_framework_shows():
    assert checked(custom(pulled)).exit_status == 0
    assert failed(checked(custom(as_if_contiguous), contiguous=True)) == {
        "softmax_backward/upstreams"
    }
    assert failed(
        checked(
            custom(pulled, lambda x: x.exp() / x.exp().sum(-1, keepdim=True)), select="softmax/*"
        )
    ) == {"softmax/tracked"}
    shared = custom(lambda p, g: pulled(shared.last, g))
    assert failed(checked(shared)) == {"softmax_backward/interleaved"}
    assert (
        "it changes its upstream"
        in checked(custom(lambda p, g: pulled(p, g.mul_(2) / 2)), select="*/formula/*").obstacles
    )


def test_differentiating_through_the_maximum_is_sound():
    def softmax(x: torch.Tensor):
        x -= x.max(-1, keepdim=True).values.detach()
        weights = (x - x.max(-1, keepdim=True).values).exp()
        return weights / weights.sum(-1, keepdim=True)

    assert checked(softmax, in_place=True).exit_status == 0
    z, g = (
        torch.zeros(2, 50_257, requires_grad=True),
        torch.randn(2, 50_257, generator=torch.manual_seed(0)),
    )
    assert_conforms("softmax_backward", z, torch.autograd.grad(softmax(z + 0), z, g)[0], upstream=g)


def test_no_gradient_is_stated_and_one_that_is_lost_on_the_way_fails():
    detached = checked(lambda x: torch.softmax(x, -1).detach())
    assert (detached.exit_status, detached.called.gradient) == (
        0,
        "not checked: the result carries no gradient",
    )
    assert (
        checked(lambda x: torch.softmax(x, -1).detach(), require="softmax_backward").exit_status
        == 2
    )
    lost = checked(lambda x: torch.softmax(x if x.shape[-1] < 4096 else x.detach(), -1))
    assert "softmax_backward/long-rows" in failed(lost)

    def through_numpy(x: torch.Tensor):
        return torch.tensor(x.numpy()).softmax(-1)

    assert "no_gradient=True" in checked(through_numpy).settle
    assert checked(through_numpy, no_gradient=True).exit_status == 0


@pytest.mark.parametrize(
    ("factor", "families"), [(1, set()), (0, {"logsumexp_backward/upstreams"})]
)
def test_a_custom_vjp(factor, families):
    @jax.custom_vjp
    def logsumexp(x):
        return jax.nn.logsumexp(x, -1)

    def backward(p, g):
        return (p * jnp.where(g < 0, g * factor, g)[..., None],)

    logsumexp.defvjp(lambda x: (logsumexp(x), jax.nn.softmax(x)), backward)
    result = checked(logsumexp, "logsumexp", select="*/upstreams/*")
    assert (result.obstacles, failed(result)) == ([], families)


def test_a_wrapper_with_pytorchs_own_defaults():
    def loss(logits: torch.Tensor, labels):
        return F.cross_entropy(logits, labels)

    assert checked(loss, "cross_entropy", reduction="mean", ignore_index=-100).exit_status == 0


def test_the_backward_pass_of_attention():
    def attention(forgets):
        class Flash(torch.autograd.Function):
            @staticmethod
            def forward(ctx, q, k, v, causal=False):
                ctx.given = q, k, v, causal and not forgets
                return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

            @staticmethod
            def backward(ctx, g):
                q, k, v, causal = ctx.given
                with torch.enable_grad():
                    k = k.detach().requires_grad_()
                    return (
                        None,
                        *torch.autograd.grad(
                            F.scaled_dot_product_attention(q, k, v, is_causal=causal), k, g
                        ),
                        None,
                        None,
                    )

        return checked(Flash, attention="bhsd", select="softmax_backward/*")

    assert attention(False).exit_status == 0
    assert "softmax_backward/causal-gradient" in failed(attention(True))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_assert_conforms_on_a_training_step(dtype):
    torch.manual_seed(0)
    logits, targets = (
        (torch.randn(64, 32_000) * 3).to(dtype).requires_grad_(),
        torch.randint(32_000, (64,)),
    )
    targets[::5] = -100
    loss = F.cross_entropy(logits.float(), targets)
    loss.backward()
    settings = {"target": targets, "ignore_index": -100, "reduction": "mean"}
    assert_conforms("cross_entropy", logits, loss, result_dtype="float32", **settings)
    assert_conforms("cross_entropy_backward", logits, logits.grad, upstream=1.0, **settings)
    with pytest.raises(AssertionError):  # as if the mean were over all the rows
        assert_conforms(
            "cross_entropy_backward", logits, logits.grad * 51 / 64, upstream=1.0, **settings
        )
