"""A sampler's whole chain in the dtype's own arithmetic: sound ways to write it, and faulty."""

import numpy as np

from logitcheck.model.operations import ADJUSTMENTS, ENGINE_ORDERS

from .textbook import CHAIN, Textbook, faulty, sound, wide

FILTER, SAMPLE = ["filter"], ["sample"]
SAMPLING = FILTER + SAMPLE
F32 = ("float32",)


class Chain(Textbook):
    ops = tuple(SAMPLING)
    features = (*(each for each in Textbook.features if each != "validation"), *CHAIN)

    def answer(self, request):
        self.whole = request
        return np.ravel([Textbook.answer(self, row) for row in self.rows(request)])

    def rows(self, request):
        return request.parts()

    def errors(self, request, z):
        return iter(())

    def settings(self, request):
        *cuts, order = super().settings(request)
        return *cuts, [step for step in order if step not in ADJUSTMENTS]

    def steps(self):
        order = self.request["order"]
        return [*(step for step in ADJUSTMENTS if step not in order), *order]

    def recent(self, history, window):
        return history[max(len(history) - window, 0) :]

    def counts(self, n):
        history, window = self.request["history"], self.request["penalty_window"]
        recent = history if window is None else self.recent(history, window)
        return np.bincount(np.array(recent, int), minlength=n)

    def logit_bias(self, z, unit):
        z = z.copy()
        for index, bias in self.request["logit_bias"].items():
            z[index] += z.dtype.type(bias * unit)
        return z

    def repetition_penalty(self, z, unit):
        r = z.dtype.type(self.request["repetition_penalty"])
        return np.where(self.counts(len(z)) > 0, np.where(z > 0, z / r, z * r), z)

    def less(self, z, amounts):
        return z - amounts.astype(z.dtype)

    def presence_penalty(self, z, unit):
        return self.less(z, (self.counts(len(z)) > 0) * self.request["presence_penalty"] * unit)

    def frequency_penalty(self, z, unit):
        return self.less(z, self.counts(len(z)) * self.request["frequency_penalty"] * unit)

    def logits(self, z):
        unit = 1
        for step in self.steps():
            unit = (self.request[step] or 1) if step == "temperature" else unit
            if step in ADJUSTMENTS and self.request.is_on(step):
                z = getattr(self, step)(z, unit)
        return z

    def greedy(self, z):
        return (np.arange(len(z)) == wide(z).argmax()).astype(z.dtype)

    def filter(self, z, t):
        return self.greedy(z) if self.request.is_greedy else super().filter(z, t)

    def uniform(self, count):
        return np.array(self.request["uniforms"] or super().uniform(count))


@sound
class ChainInTheDtype(Chain):
    pass


@sound
class LikeSglang(Chain):
    """Its own order, a reciprocal for the penalty, and tied maxima that share at T = 0."""

    fixed_order = ENGINE_ORDERS["sglang"]

    def filter(self, z, t):
        self.fixed_order = None  # each request holds it
        return super().filter(z, t)

    def repetition_penalty(self, z, unit):
        r = z.dtype.type(self.request["repetition_penalty"])
        return z * np.where(self.counts(len(z)) > 0, np.where(z < 0, r, 1 / r), 1).astype(z.dtype)

    def greedy(self, z):
        return (z == z.max()) / np.count_nonzero(z == z.max())


@faulty("repetition-sign", SAMPLING)
class AlwaysDivides(Chain):
    def repetition_penalty(self, z, unit):
        r = z.dtype.type(self.request["repetition_penalty"])
        return np.where(self.counts(len(z)) > 0, z / r, z)


@faulty("repetition-compounds", SAMPLING)
class RepetitionCompounds(Chain):
    def repetition_penalty(self, z, unit):
        r = self.request["repetition_penalty"] ** np.minimum(self.counts(len(z)), 9)
        return np.where(z > 0, z / r, z * r).astype(z.dtype)


@faulty("frequency-once", SAMPLING)
class FrequencyCountsOnce(Chain):
    def frequency_penalty(self, z, unit):
        return self.less(z, (self.counts(len(z)) > 0) * self.request["frequency_penalty"] * unit)


@faulty("narrow-counts", SAMPLING, F32)
class CountsInEightBits(Chain):
    def counts(self, n):
        return super().counts(n) % 256


@faulty("history-padded", SAMPLING)
class HistoryPaddedWithZero(Chain):
    def counts(self, n):
        return super().counts(n) + (np.arange(n) == 0)


@faulty("window", SAMPLING)
class WindowFromTheStart(Chain):
    def recent(self, history, window):
        return history[:window]


@faulty("window", SAMPLING, F32)
class WindowOneTooLong(Chain):
    def recent(self, history, window):
        return super().recent(history, window + 1)


@faulty("wrong-order", SAMPLING, F32)
class BiasAfterTemperature(Chain):
    def logit_bias(self, z, unit):
        return super().logit_bias(z, self.request["temperature"] or 1)


@faulty("wrong-order", SAMPLING)
class BiasLast(Chain):
    def steps(self):
        return [*(step for step in super().steps() if step != "logit_bias"), "logit_bias"]


@faulty("greedy-too-soon", SAMPLING, F32)
class GreedyBeforePenalties(Chain):
    def logits(self, z):
        return z if self.request.is_greedy else super().logits(z)


@faulty("zero-temperature", SAMPLING)
class DividesByZero(Chain):
    def greedy(self, z):
        return self.softmax(z / z.dtype.type(0), z.dtype.type(1))

    def sample(self, z, t):
        return super().sample(z, t).clip(max=len(z) - 1) * (not self.request.is_greedy)


@faulty("zero-temperature", SAMPLING, F32)
class GreedyOnlyIfAllAre(Chain):
    def filter(self, z, t):
        is_mixed = self.request.is_greedy and self.whole["per_row"]
        return Textbook.filter(self, z, z.dtype.type(1)) if is_mixed else super().filter(z, t)


@faulty("first-rows-setting", SAMPLING, F32)
class TopKOfTheFirstRow(Chain):
    def rows(self, request):
        rows = request.parts()
        return [row.replace(top_k=rows[0]["top_k"]) for row in rows]


@faulty("variate-at-an-end", SAMPLE)
class VariateOfZero(Chain):
    def sample(self, z, t):
        mass = np.cumsum(self.filter(z, t), dtype=np.float64)
        return np.searchsorted(mass, self.uniform(self.request["draws"]) * mass[-1], side="left")


@faulty("variate-at-an-end", SAMPLE)
class SumFallsShort(Chain):
    def sample(self, z, t):
        mass = np.cumsum(wide(self.filter(z, t)))
        variates = self.uniform(self.request["draws"])
        return np.searchsorted(mass, variates, side="right").clip(max=len(z) - 1)
