"""The algorithm as separate steps in the dtype's own arithmetic, for members to override."""

import re

import numpy as np

from logitcheck.adapters.serving import Refusal
from logitcheck.model.messages import Hello
from logitcheck.model.operations import ADJUSTMENTS, BASIC_OPS, FEATURES, LOSS_SETTINGS, STEPS
from logitcheck.model.precision import DTYPE_NAMES

CHAIN = (*ADJUSTMENTS, "penalty_window", "greedy", "per_row", "uniforms")
FAULTY, SOUND = {}, {}
WIDE, NARROW = DTYPE_NAMES[:2], DTYPE_NAMES[2:]


def name_of(member):
    return re.sub(r"(?<=.)(?=[A-Z])", "-", member.__name__).lower()


def faulty(cause, ops=BASIC_OPS, dtypes=WIDE, grade="stable"):
    """It must fail in each of these operations and dtypes. `cause` is None if none is shown."""

    def register(member):
        member.cause, member.ops, member.dtypes, member.grade = cause, tuple(ops), dtypes, grade
        FAULTY[name_of(member)] = member
        return member

    return register


def sound(member):
    SOUND[name_of(member)] = member
    return member


def wide(values):
    """In the type that sums."""
    return values.astype(np.float32) if values.itemsize < 4 else values


class Textbook:
    """Sound at `stable`. Each step takes rows along the last axis."""

    ops, dtypes, fixed_order = (*BASIC_OPS, "filter", "sample"), DTYPE_NAMES, None
    features = tuple(each for each in FEATURES if each not in LOSS_SETTINGS + CHAIN)

    def hello(self):
        return Hello(1, name_of(type(self)), self.ops, self.dtypes, self.features, self.fixed_order)

    def answer(self, request):
        self.request, self.dtype, logits = request, request.dtype.numpy, request.array("logits")
        if code := next(self.errors(request, logits), None):
            raise Refusal(code, "")
        axis = self.axis(request)
        self.share_steps()
        z = (np.moveaxis(logits, axis, -1) if logits.ndim > 1 else logits).astype(self.dtype, "C")
        result = getattr(self, request.op)(self.logits(z), self.temperature(request))
        if request.op == "sample":
            return result
        result = np.asarray(result).astype(self.dtype)
        return (
            np.moveaxis(result, -1, axis)
            if result.ndim > 1 and request.operation.result != "row"
            else result
        )

    def share_steps(self):
        """An operation asks for the same gaps and weights up to four times. Work them out once."""
        for name in ("shift", "gaps", "exp", "total"):
            setattr(self, name, _remembering(getattr(type(self), name).__get__(self)))

    def errors(self, request, z):
        if z.size == 0:
            yield "empty_logits"
        if not 0 < request["temperature"] < np.inf:
            yield "invalid_temperature"
        finite = np.isfinite(z).all()
        if not (finite or np.all(np.isfinite(z) | ((z < 0) & request["masked"]))):
            yield "non_finite_logit"
        if (
            not (finite or request.op == "logsumexp")
            and np.isinf(z).all(request["axis"] or 0).any()
        ):
            yield "all_masked"
        targets = request.settings.get("target", np.array(0))
        if ((targets < 0) | (targets >= request.row_length)).any():
            yield "invalid_target"
        k, p, least, order = self.settings(request)
        if not (k >= 0 and 0 < p <= 1 and 0 <= least <= 1 and sorted(order) == sorted(STEPS)):
            yield "invalid_filter"

    def settings(self, request):
        return [request[name] for name in ("top_k", "top_p", "min_p", "order")]

    def axis(self, request):
        return request["axis"] or 0

    def logits(self, z):
        return z

    def temperature(self, request):
        return self.dtype.type(request["temperature"])

    def peak(self, z):
        return z.max(axis=-1, keepdims=True)

    def shift(self, z):
        peak = self.peak(z)
        return np.where(peak == -np.inf, 0, peak).astype(z.dtype)

    def gaps(self, z, t):
        gaps = z - self.shift(z)
        return gaps if t == 1 else gaps / t

    def exp(self, gaps):
        return np.exp(gaps)

    def add(self, terms):
        return terms.sum(axis=-1, keepdims=True)

    def total(self, z, t):
        return self.add(wide(self.exp(self.gaps(z, t))))

    def log(self, total):
        return np.log(total)

    def divide(self, weights, total):
        return wide(weights) / total

    def softmax(self, z, t):
        return self.divide(self.exp(self.gaps(z, t)), self.total(z, t))

    def log_softmax(self, z, t):
        return wide(self.gaps(z, t)) - self.log(self.total(z, t))

    def logsumexp(self, z, t):
        return wide(self.shift(z) / t) + self.log(self.total(z, t))

    def target(self, z):
        return np.reshape(self.request["target"], (*z.shape[:-1], 1))

    def cross_entropy(self, z, t):
        return -np.take_along_axis(self.log_softmax(z, t), self.target(z), axis=-1)

    def entropy(self, z, t):
        p = self.softmax(z, t)
        return -np.where(p == 0, 0, p * self.log_softmax(z, t)).sum(axis=-1)

    def top_k(self, z, t, k):
        return ranks(z) < k if k else z == z

    def top_p(self, z, t, p):
        order = np.argsort(-wide(z), kind="stable")
        before = np.append(0, np.cumsum(self.softmax(z, t)[order])[:-1])
        return before[ranks(z)].astype(float) < p if p < 1 else z == z

    def min_p(self, z, t, least):
        p = self.softmax(z, t)
        return p >= least * p.max()

    def remove(self, z, kept):
        return np.where(kept, z, -np.inf).astype(z.dtype)

    def filter(self, z, t):
        k, p, least, order = self.settings(self.request)
        seen = z.dtype.type(1)
        for step in self.fixed_order or order:
            if step == "temperature":
                seen = t
            else:
                setting = {"top_k": k, "top_p": p, "min_p": least}[step]
                z = self.remove(z, getattr(self, step)(z, seen, setting))
        return self.softmax(z, t)

    def uniform(self, count):
        return np.random.default_rng(self.request["seed"]).random(count)

    def sample(self, z, t):
        mass = np.cumsum(self.filter(z, t), dtype=np.float64)
        return np.searchsorted(mass, self.uniform(self.request["draws"]) * mass[-1], side="right")


def _remembering(step):
    done = {}

    def remembered(*arrays):
        key = tuple(map(id, arrays))
        if key not in done:
            done[key] = step(*arrays), arrays  # which keeps their ids from being reused
        return done[key][0]

    return remembered


def ranks(z):
    return np.argsort(np.argsort(-wide(z), kind="stable"))


def blocks(values, size, padding):
    """The last axis cut into blocks, the last of them padded."""
    extra = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % size)]
    padded = np.pad(wide(values), extra, constant_values=padding).astype(values.dtype)
    return padded.reshape(*values.shape[:-1], -1, size)


def sequential(terms):
    return np.cumsum(terms, axis=-1)[..., -1:]
