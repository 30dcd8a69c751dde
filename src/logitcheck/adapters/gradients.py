"""A function's gradient, by its own framework's differentiation."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from logitcheck.model.messages import MISSHAPEN, NO_GRADIENT
from logitcheck.model.precision import dtype_name

from .frameworks import Framework
from .layouts import View
from .serving import Refusal

DIFFERENTIATING = ("torch", "jax")


def differentiated(
    framework: Framework,
    function: Callable[[Any], Any],
    at: Any,
    upstream: View | None,
    layout: str,
) -> tuple[Any, set[str]]:
    """The gradient at this array, or with no upstream the result that was to be differentiated.

    Also says whether the upstream was changed, which other users of it would then see.
    """
    forward = _of_torch if framework.kind == "torch" else _of_jax
    result, pull = forward(function, at)
    if layout == "interleaved":  # as a second layer runs before the first one's backward pass
        forward(function, at * 0)
    if upstream is None:
        return result, set()
    if pull is None:
        raise Refusal(MISSHAPEN, NO_GRADIENT)
    # A kernel may give a float32 loss for 16-bit logits, and its upstream is then a float32 too.
    inputs = framework.of_inputs({"upstream": upstream}, dtype_name(result.dtype))
    return pull(inputs.arrays["upstream"]), inputs.changed()


def _of_jax(function: Callable[[Any], Any], at: Any) -> tuple[Any, Any]:
    jax, traced = import_module("jax"), []

    def watched(array: Any) -> Any:
        traced.append(function(array))
        return traced[0]

    result, pull = jax.vjp(watched, at)

    def pulled(upstream: Any) -> Any:
        return pull(jax.numpy.asarray(upstream, result.dtype).reshape(result.shape))[0]

    return result, pulled if isinstance(traced[0], jax.core.Tracer) else None


def _of_torch(function: Callable[[Any], Any], at: Any) -> tuple[Any, Any]:
    torch = import_module("torch")
    leaf = at.clone().requires_grad_()
    with torch.enable_grad():
        result = function(_activation().apply(leaf, [at]))

    def pulled(upstream: Any) -> Any:
        shaped = upstream.reshape(result.shape)
        (gradient,) = torch.autograd.grad(result, leaf, shaped, allow_unused=True)
        if gradient is None:
            raise Refusal(MISSHAPEN, NO_GRADIENT)
        return gradient

    return result, pulled if getattr(result, "requires_grad", False) else None


@cache
def _activation() -> Any:
    """Gives a tensor's very memory and strides as a layer's output, which unlike a leaf may be
    changed in place."""
    torch = import_module("torch")

    class Activation(torch.autograd.Function):  # type: ignore[name-defined, misc]
        @staticmethod
        def forward(context: Any, leaf: Any, hidden: list[Any]) -> Any:
            (view,) = hidden
            place = view.untyped_storage(), view.storage_offset(), view.shape, view.stride()
            return view.new_empty(0).set_(*place)

        @staticmethod
        def backward(context: Any, upstream: Any) -> Any:
            return upstream, None

    return Activation
