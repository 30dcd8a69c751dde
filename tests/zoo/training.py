"""Losses and gradients as separate steps, and honest ways to differ from them."""

import numpy as np

from logitcheck.model.operations import BASIC_OPS, FEATURES, ROW_OPS

from .textbook import Textbook, sequential, sound, wide


class Training(Textbook):
    """Sound at `stable`. Each step takes a matrix of rows, and a column for a value of each row."""

    ops = tuple(op for op in ROW_OPS if op not in BASIC_OPS or op == "cross_entropy")
    features = tuple(each for each in FEATURES if each != "validation")

    def answer(self, request):
        self.request, self.dtype = request, request.dtype.numpy
        self.t, self.raw = self.temperature(request), self.given("logits")
        z = self.capped(self.raw) if request["softcap"] else self.raw
        if not request.operation.forward:
            return self.reduced(self.losses(z)).astype(self.dtype)
        pulled = getattr(
            self, request.op.replace("soft_", "").replace("kl_divergence", "cross_entropy")
        )
        return request.flat(self.back(z, pulled(z, self.upstream()))).astype(self.dtype)

    def given(self, name):
        return self.request.rows(name).astype(self.dtype)

    def number(self, value):
        return wide(np.array(value, self.dtype if self.dtype.itemsize > 2 else np.float32))

    def upstream(self):
        return wide(self.given("upstream"))

    def p(self, z):
        return self.softmax(z, self.t)

    def back(self, z, pulled):
        return np.where(z == -np.inf, 0, pulled / wide(self.t))

    def softmax_backward(self, z, g):
        return self.p(z) * (g - self.inner(self.p(z) * g))

    def log_softmax_backward(self, z, g):
        return g - self.p(z) * self.inner(g)

    def inner(self, terms):
        return self.add(terms)

    def logsumexp_backward(self, z, g):
        return self.p(z) * g

    def entropy_backward(self, z, g):
        logs = np.where(self.p(z) > 0, self.log_softmax(z, self.t), 0)
        return self.softmax_backward(z, -logs) * g

    def tanh(self, z):
        return np.tanh(wide(z) / self.number(self.request["softcap"]))

    def capped(self, z):
        capped = self.tanh(z) * self.number(self.request["softcap"])
        return np.where(z == -np.inf, z, capped).astype(self.dtype)

    def slope(self):
        return 1 - self.tanh(self.raw) ** 2

    def kept(self):
        return ~self.request.ignored[:, None]

    def hard(self):
        if not self.request.is_on("target"):
            return wide(self.given("probabilities"))
        return self.number(self.request.rows("target") == np.arange(self.request.row_length))

    def weights(self):
        return wide(self.given("weight")) if self.request.is_on("weight") else self.number(1)

    def smoothed(self, labels, share):
        return labels * (1 - share) + share / labels.shape[1]

    def labels(self):
        return (
            self.smoothed(self.hard(), self.number(self.request["label_smoothing"]))
            * self.weights()
        )

    def count(self):
        return self.number(self.kept().sum())

    def divisor(self):
        is_weighted = self.request.is_on("weight") and self.request.is_on("target")
        return (self.hard() * self.weights() * self.kept()).sum() if is_weighted else self.count()

    def shared(self, loss, z_loss):
        is_mean = self.request["reduction"] == "mean"
        return loss / self.divisor() + z_loss / self.count() if is_mean else loss + z_loss

    def level(self, z):
        return self.logsumexp(z, self.t)

    def z_loss(self, z):
        return self.level(z) ** 2 * self.number(self.request["z_loss"])

    def z_rate(self, z):
        return 2 * self.level(z) * self.number(self.request["z_loss"])

    def terms(self, labels, logs):
        own = np.log(labels) if self.request.op == "kl_divergence" else 0
        return np.where(labels > 0, labels * (own - logs), 0)

    def losses(self, z):
        loss = self.inner(self.terms(self.labels(), self.log_softmax(z, self.t)))
        return np.where(
            self.kept(), self.shared(loss, self.z_loss(z) if self.request["z_loss"] else 0), 0
        )

    def reduced(self, losses):
        return self.add(losses.T) if self.request.is_reduced else losses

    def pulled(self, p, labels):
        return p * self.inner(labels) - labels

    def cross_entropy_backward(self, z, g):
        rate = self.z_rate(z) if self.request["z_loss"] else 0
        pulled = self.shared(self.pulled(self.p(z), self.labels()), self.p(z) * rate)
        pulled = pulled * self.slope() if self.request["softcap"] else pulled
        return np.where(self.kept(), self.scaled(pulled, g), 0)

    def scaled(self, pulled, g):
        return pulled * g


@sound
class FromTheStoredResult(Training):
    """As PyTorch: the backward pass reads the forward result, rounded to the dtype."""

    def p(self, z):
        if self.request.op == "softmax_backward":
            return wide(super().p(z).astype(self.dtype))
        if self.request.op == "logsumexp_backward":
            return np.exp(wide(z / self.t) - wide(self.level(z).astype(self.dtype)))
        return np.exp(wide(self.log_softmax(z, self.t).astype(self.dtype)))

    def reduced(self, losses):
        is_nothing = self.request["reduction"] == "mean" and not self.kept().any()
        return np.array(np.nan) if is_nothing else super().reduced(wide(losses.astype(self.dtype)))


@sound
class FromASavedLogsumexp(Training):
    """As flash-attention, with one running sum and a tanh made from exp."""

    def p(self, z):
        return np.exp(wide(z) / wide(self.t) - self.logsumexp(wide(z), wide(self.t)))

    def add(self, terms):
        return sequential(terms)

    def tanh(self, z):
        return 2 / (1 + np.exp(-2 * wide(z) / self.number(self.request["softcap"]))) - 1


@sound
class ThroughTheMaximum(Training):
    """As automatic differentiation of z - max(z), with each product multiplied out."""

    def softmax_backward(self, z, g):
        products = wide((self.p(z) * g).astype(self.dtype))
        return products - self.p(z) * self.inner(products)

    def back(self, z, pulled):
        if self.request.op != "logsumexp_backward" and not (
            self.request["z_loss"] or self.request["softcap"]
        ):
            pulled = wide(np.where(z == -np.inf, 0, pulled).astype(self.dtype))
            pulled[np.arange(len(z)), wide(z).argmax(axis=1)] -= self.add(pulled)[:, 0]
        return super().back(z, pulled)


@sound
class FactorsFirst(Training):
    """As PyTorch's loss: the upstream and the divisor go into the labels, in the dtype."""

    ops = ("cross_entropy_backward", "soft_cross_entropy_backward", "kl_divergence_backward")

    def cross_entropy_backward(self, z, g):
        if self.request["z_loss"] or self.request["softcap"]:
            return super().cross_entropy_backward(z, g)
        factor = wide(self.shared(g, 0).astype(self.dtype))
        labels = wide(np.where(self.kept(), self.labels() * factor, 0).astype(self.dtype))
        return self.pulled(self.p(z), labels)


@sound
class ScalesTheStoredGradient(Training):
    """As Liger: the gradient is written over the logits, and later multiplied by the upstream."""

    def scaled(self, pulled, g):
        return wide(pulled.astype(self.dtype)) * g

    def pulled(self, p, labels):
        is_plain = not self.request.is_on("weight")  # then the labels are taken to sum to 1
        return p - labels if is_plain else super().pulled(p, labels)
