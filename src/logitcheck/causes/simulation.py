"""The textbook algorithm in float64, in named steps that a fault can replace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitcheck.model.arrays import Floats
from logitcheck.model.operations import ADJUSTMENTS, CUTS, OPERATIONS
from logitcheck.model.precision import DTYPES
from logitcheck.model.requests import Request
from logitcheck.reference.gradients import times
from logitcheck.reference.operations import gaps_of
from logitcheck.truth.adjusting import recent, whole_order

_SIMULATED = (
    "softmax", "log_softmax", "logsumexp", "entropy", "filter", "sample",
    "cross_entropy", "soft_cross_entropy", "kl_divergence",
)  # fmt: skip


class Between(NamedTuple):
    """A constant to fit: the fault grows from the first of these to the second."""

    harmless: float
    harmful: float


@dataclass(frozen=True, eq=False)
class Fault:
    """`change` takes the step's value, the simulation so far, and the constant."""

    name: str  # of its advice; what is before a slash names the cause
    step: str
    change: Callable[[Any, Any, Any], Any]
    constants: Between | Sequence[Any] = (None,)
    has_range: bool = False  # whether it matters which type the code computes in

    @property
    def cause(self) -> str:
        return self.name.partition("/")[0]


class Guess(NamedTuple):
    fault: Fault
    c: Any = None
    least: str = "bfloat16"  # the code computes in the dtype, or in this if that is wider
    longer_than: int = 0  # the rows that take the faulty path


def is_simulated(op: str) -> bool:
    """An operation that is added gets no causes until it has its steps here."""
    return (OPERATIONS[op].forward or op) in _SIMULATED


def row_sum(values: Any) -> Any:
    return values.sum(axis=-1, keepdims=True)


class Simulation:
    """Each step's value becomes the attribute of its name. Arrays have a line for each row."""

    def __init__(self, request: Request, guesses: Sequence[Guess]) -> None:
        self._guesses = [each for each in guesses if request.row_length > each.longer_than]
        wider = [DTYPES[each.least] for each in self._guesses if each.fault.has_range]
        self._has_range = bool(wider)
        self.working = max([request.dtype, *wider[:1]], key=lambda dtype: dtype.bits)
        self.r = self.at("request", request)
        self.n = self.r.row_length
        self.index = np.arange(self.n)

    def __getattr__(self, step: str) -> Any:
        raise AttributeError(step)

    def at(self, step: str, value: Any) -> Any:
        for guess in self._guesses:
            if guess.fault.step == step:
                value = guess.fault.change(value, self, guess.c)
        setattr(self, step, value)
        return value

    def round(self, values: Any) -> Floats:
        return self.working.round(values)

    def ranged(self, values: Any) -> Any:
        """With the working type's overflow and underflow, but all their digits otherwise."""
        if not self._has_range:
            return values
        is_normal = (values >= self.working.tiny) & (values <= self.working.largest)
        return values if is_normal.all() else np.where(is_normal, values, self.round(values))

    def softmax(self, z: Floats, t: float) -> Any:
        at = self.at
        z, t = at("z", z), at("t", np.float64(t))
        peak = at("peak", z.max(axis=1, keepdims=True))
        gaps = at("gaps", gaps_of(z, at("shift", np.where(peak == -np.inf, 0, peak)), t))
        weights = at("weights", self.ranged(np.exp(gaps)))
        total = at("total", plain := row_sum(at("terms", weights)))
        if self._has_range and self.working.name != "float64":  # a total has float32's range
            self.total = total = np.where(total > DTYPES["float32"].largest, np.inf, total)
        at("p", self.ranged(weights / total))
        if self.r.op not in ("softmax", "softmax_backward", "filter", "sample"):
            rest = row_sum(self.terms * (self.terms != 1)) + (row_sum(self.terms == 1) - 1)
            is_plain = (total == plain) & (plain >= 1)
            at("log_total", np.where(is_plain, np.log1p(rest), np.log(total)))
            at("logp", gaps - self.log_total)
            at("logsumexp", self.shift / t + self.log_total)
        return self.p

    def rows(self) -> Any:
        """The flat result of any operation but a filter or a sampler."""
        r, at = self.r, self.at
        z = at("raw", r.rows())
        if cap := r["softcap"]:
            z = at("capped", np.where(z == -np.inf, z, cap * np.tanh(z / cap)))
        self.softmax(z, r["temperature"])
        if "reduction" in r.operation.takes:
            self._label()
        result = self._gradient() if r.operation.forward else self._value()
        return r.flat(np.asarray(at("result", result)))

    def _label(self) -> None:
        r, at = self.r, self.at
        self.smoothing, self.is_mean = r["label_smoothing"], r["reduction"] == "mean"
        kept = at("kept", ~r.ignored[:, None])
        if is_hard := r.is_on("target"):
            at("hard", (at("target", r.rows("target")) == self.index) * kept)
        else:
            at("hard", r.rows("probabilities"))
        self.weight = r.rows("weight") if r.is_on("weight") else np.ones(self.n)
        at("smoothed", self.hard * (1 - self.smoothing) + self.smoothing / self.n)
        at("labels", self.smoothed * self.weight * kept)
        at("count", kept.sum() if self.is_mean else np.float64(1))
        at("divisor", (self.hard * self.weight).sum() if self.is_mean and is_hard else self.count)

    def _value(self) -> Any:
        r, at = self.r, self.at
        if r.op == "entropy":
            return row_sum(at("products", times(self.p, -self.logp)))
        if "reduction" not in r.operation.takes:
            return getattr(self, {"softmax": "p", "log_softmax": "logp"}.get(r.op, r.op))
        own = at("label_logs", np.log(self.labels)) if r.op == "kl_divergence" else 0
        losses = row_sum(at("products", times(self.labels, own - self.logp))) / self.divisor
        if scale := r["z_loss"]:
            losses = losses + at("z_term", scale * self.logsumexp**2 * self.kept / self.count)
        return at("losses", losses).sum(keepdims=True) if r.is_reduced else at("losses", losses)

    def _gradient(self) -> Any:
        r, at, p, op = self.r, self.at, self.p, self.r.operation.forward
        g = at("upstream", r.rows("upstream"))

        def inner(terms: Any) -> Any:
            return at("inner", row_sum(at("inner_terms", terms)))

        if op == "softmax":
            pulled = p * (g - inner(p * g))
        elif op == "log_softmax":
            pulled = g - p * inner(g)
        elif op == "entropy":
            pulled = times(p, -self.logp - inner(at("products", times(p, -self.logp)))) * g
        elif op == "logsumexp":
            pulled = p * g
        else:
            pulled = at("slope", p * inner(self.labels) - self.labels) / self.divisor
            if scale := r["z_loss"]:
                rate = 2 * scale * self.logsumexp * self.kept / self.count
                pulled = pulled + at("z_term", p * rate)
            if cap := r["softcap"]:
                pulled = pulled * at("cap_slope", 1 - np.tanh(self.raw / cap) ** 2)
            pulled = pulled * g
        return np.where(self.z == -np.inf, 0, at("pulled", pulled) / self.t)

    def chain(self, preferred: Floats | None) -> Floats:
        """One row's probabilities after filtering. Of tied candidates, the preferred stay."""
        r, at, self.preferred = self.r, self.at, preferred
        order, self.history = at("order", whole_order(r)), np.array(r["history"], int)
        counts = at("counts", np.bincount(at("recent", recent(r)), minlength=self.n))
        z, t = r.array("logits"), r["temperature"] or 1.0
        self.adjusted = z  # what the first filter gets
        self.seen = 1.0  # the temperature that a step sees
        for step in order:
            self.before, self.value = z, r[step]
            self.adjusted = self.adjusted if hasattr(self, "keeps") else z
            if step == "temperature":
                self.seen = t
            elif step in CUTS and step in r.settings and not r.is_greedy:
                z = at("left", np.where(at("keeps", self._cut(step)), z, -np.inf))
            elif step == "repetition_penalty" and r.is_on(step):
                z = np.where(counts, at(step, np.where(z > 0, z / self.value, z * self.value)), z)
            elif step == "logit_bias" and r.is_on(step):
                self.bias = np.bincount(list(self.value), list(self.value.values()), self.n)
                z = at(step, z + self.bias * self.seen)
            elif step in ADJUSTMENTS and r.is_on(step):
                how_often = at(step, counts if step == "frequency_penalty" else counts > 0)
                z = z - how_often * self.value * self.seen
        self.before, self.adjusted = z, self.adjusted if hasattr(self, "keeps") else z
        if r.is_greedy:
            z = at("greedy", np.where(self._ranks(z) == 0, z, -np.inf))
        self.final = z
        return np.ravel(at("filtered", self.softmax(z[None], t)[0]))

    def _ranks(self, z: Floats) -> Any:
        ties = () if self.preferred is None else (-self.preferred,)
        self.ranking = np.lexsort((*ties, -z))
        self.rank = np.empty_like(self.ranking)
        self.rank[self.ranking] = self.index
        return self.rank

    def _cut(self, step: str) -> Any:
        z, value, at = self.before, self.value, self.at
        rank = self._ranks(z)
        self.relative = np.exp(gaps_of(z, z.max(keepdims=True), self.seen))
        if step == "top_k":
            return at(step, rank < (value or self.n))
        if step == "min_p":
            return at(step, self.relative >= value)
        self.odds = at("odds", self.relative / self.relative.sum())
        self.ahead = np.append(0, self.odds[self.ranking].cumsum())[rank]
        return at(step, self.ahead < value) if value < 1 else rank >= 0


@np.errstate(all="ignore")
def simulated(
    request: Request, guesses: Sequence[Guess], preferred: Floats | None = None
) -> Floats:
    """What code with these faults would answer. For a sampler, that is its probabilities."""
    if not request.operation.filters:
        return request.dtype.round(Simulation(request, guesses).rows())
    rows = Simulation(request, guesses).r.parts()
    own = [each for each in guesses if each.fault.step != "request"]
    return request.dtype.round(np.ravel([Simulation(row, own).chain(preferred) for row in rows]))
