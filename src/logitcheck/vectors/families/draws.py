"""Cases for the sampler."""

from math import inf, log
from typing import Any

from logitcheck.model.arrays import Values
from logitcheck.model.operations import ENGINE_ORDERS
from logitcheck.model.precision import Dtype

from .family import Row, Rows, family, is_wide, long_row, scattered
from .filters import MIXED, ORDERS, PAIRS

SAMPLE: tuple[str, ...] = ("sample",)


@family("SAM-2", "The draws do not follow the probabilities.", SAMPLE)
def distribution(op: str, dtype: Dtype) -> Rows:
    yield Row("one-logit", [3], draws=10)
    yield Row("one-draw", MIXED, draws=1, seed=0)
    yield Row("five", MIXED, seed=2**32 - 1)
    yield Row("large-logits", [1000, 1000, 992], seed=0)
    yield Row("negative-logits", [-1008, -1000, -1000])
    for t in (0.5, 3):
        yield Row(f"at-{t}", MIXED, temperature=t)
    if is_wide(dtype):
        yield Row("fair-coin", [0, 0], draws=200_000)
        yield Row("rare-ends", [-6.3, 0, -1, -2, -6.3], draws=200_000)
        yield Row("cold", [0, -1e-6], temperature=1e-6)
        yield Row("uniform-100", long_row(100, 0), draws=20_000)
        yield Row("tail-holds-half", long_row(2048, -7.625, (0, 0)), draws=4000)


@family("SAM-1 SAM-2", "A removed candidate is drawn, or the rest are not renormalised.", SAMPLE)
def filtered(op: str, dtype: Dtype) -> Rows:
    yield Row("masked-ends", [-inf, 0, -inf, 1, -inf], masked=True)
    yield Row("top-k-1", MIXED, top_k=1, draws=200)
    yield Row("top-k-2", MIXED, top_k=2)
    yield Row("top-p", MIXED, top_p=0.75)
    yield Row("top-p-tiny", MIXED, top_p=1e-8, draws=200)
    yield Row("min-p", MIXED, min_p=0.08)
    if is_wide(dtype):
        yield Row("min-p-1-10-9-2", [1, 10, 9, 2], min_p=0.1)
        yield Row("min-p-negative-logits", [-12, -10, -14, -11], min_p=0.25)
        yield Row("off", MIXED, top_k=0, top_p=1, min_p=0)
        yield Row("much-removed", [0, 0.5, 0.1, 0.4, 0.2, 0.3], top_k=2)
        yield Row("rarely-removed", [0, -7, -1], top_k=2, draws=50_000)
        for engine, order in {"default": None, **ORDERS}.items():
            settings = {"temperature": 2, "top_p": 0.85, "min_p": 0.2}
            yield Row(f"order-{engine}", [4, 3, 2, 1, 0], "FIL-5", order=order, **settings)


@family("SAM-2", "An index is too narrow for a real vocabulary.", SAMPLE)
def vocabulary(op: str, dtype: Dtype) -> Rows:
    yield Row("100000-of-151936", long_row(151936, -100, (100_000, 0)), draws=64)
    yield Row("2049-of-3000", long_row(3000, -100, (2049, 0)), draws=64)
    if is_wide(dtype):
        row = long_row(70001, -100, (32769, 0), (-1, 0))
        yield Row("two-of-70001", row, top_k=2, draws=256)


@family("FIL-5 SAM-2", "The steps run in another order, or a narrow cut is given up on.", SAMPLE)
def cut_draws(op: str, dtype: Dtype) -> Rows:
    if not is_wide(dtype):
        return
    for engine in ("transformers", "vllm", "llama.cpp", "ollama-mlx", "sglang"):
        for name in ("hot-top-p", "hot-min-p", "top-k-top-p", "top-p-min-p"):
            yield Row(
                f"{name}-{engine}", order=ENGINE_ORDERS[engine][-4:], draws=500, **PAIRS[name]
            )
    yield Row("1-of-150", [n / 128 for n in range(150)], "FIL-3", top_p=0.005, draws=500)


@family("FIL-7 SAM-2", "At a tied cut, too many or too few candidates are drawn.", SAMPLE)
def tied_draws(op: str, dtype: Dtype) -> Rows:
    yield Row("top-k-inside-a-tie", [1, 3, 1, 0, 1], top_k=2, draws=2000)
    if is_wide(dtype):
        yield Row("top-p-of-4-3-3", [log(0.4), log(0.3), log(0.3)], top_p=0.6, draws=2000)
        yield Row("top-p-of-four-equals", [0] * 4, top_p=0.5, draws=2000)
        yield Row("top-p-of-100-equals", long_row(100, 1), top_p=0.205, draws=2000)
        yield Row("top-k-of-1000-equals", long_row(1000, 0), top_k=50, draws=2000)


@family("SAM-3", "A variate at an end of its range picks a removed candidate.", SAMPLE)
def uniforms(op: str, dtype: Dtype) -> Rows:
    def row(name: str, logits: Values, **settings: Any) -> Row:
        below_1 = 1 - min(dtype.out, 2**-24)
        return Row(name, logits, uniforms=[0, below_1], draws=2, **settings)

    yield row("mask-first", [-inf, 0], masked=True)
    yield row("mask-last", [0, -inf], masked=True)
    yield row("top-k", [0, 2, 3, 1], top_k=2)
    if is_wide(dtype):
        yield row("top-p", [0, 2, 3, 1], top_p=0.8)
        yield row("min-p", [0, 2, 3, 1], min_p=0.25)
        yield row("banned", [0, 1, 0], logit_bias={0: -inf, 2: -inf})
        # Each running sum of these probabilities ends below the variate in some order or dtype.
        for n in (7, 12, 25, 41, 1000):
            yield row(f"{n}-equal", long_row(n, 0))
            yield row(
                f"{n}-equal-between-masks", long_row(n + 2, 0, (0, -inf), (-1, -inf)), masked=True
            )
            yield row(f"top-{n}-equal", long_row(n + 2, 0, (0, -3), (-1, -3)), top_k=n)
        for n in (6, 11):
            yield row(f"{n}-scattered", [-inf, *scattered(n, -3, 3), -inf], masked=True)
        yield row("thin-tail", long_row(5000, -18, (0, -inf), (1, 0), (-1, -inf)), masked=True)
