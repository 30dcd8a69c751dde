"""The bias, the penalties, greedy decoding, and rows with their own settings."""

from collections.abc import Callable
from math import inf, nan
from typing import Any

from logitcheck.model.operations import ADJUSTMENTS, CUTS, ENGINE_ORDERS, STEPS
from logitcheck.model.precision import Dtype

from .family import Generator, Row, Rows, family, is_wide, long_row
from .filters import BOTH, MIXED

SIGNED = [1.5, -0.5, 2, 0, -1.25, 0.75]
SEEN = [2, 1, 2, 3, 2, 5, 1]  # it lacks 0, which padding with zeros would add


def _thinned(first: int) -> Callable[[Generator], Generator]:
    """A 16-bit type, and a sampler in float64, get only the first few rows."""

    def thin(rows: Generator) -> Generator:
        def thinned(op: str, dtype: Dtype) -> Rows:
            is_full = dtype.name == "float32" or (is_wide(dtype) and op == "filter")
            for row in list(rows(op, dtype))[: None if is_full else first]:
                row.settings.setdefault("draws", 2000)
                yield row

        thinned.__name__ = rows.__name__
        return thinned

    return thin


@family("ADJ-1", "The bias is not added to the raw logits, each at its own index.", BOTH)
@_thinned(2)
def bias(op: str, dtype: Dtype) -> Rows:
    yield Row("up-and-down", MIXED, logit_bias={0: 1.5, 1: -2})
    yield Row("bans-the-peak", MIXED, logit_bias={1: -inf})
    yield Row("unsorted-keys", SIGNED, logit_bias={5: 1.1, 1: 2.3, 3: -0.7})
    yield Row("minus-100", MIXED, logit_bias={1: -100, 3: -100})
    yield Row("plus-100", MIXED, logit_bias={2: 100, 4: 101})
    yield Row("past-100", [0, 250, 1], logit_bias={0: 249})
    yield Row("on-a-mask", [1, -inf, 0], logit_bias={1: 50, 2: 0.5}, masked=True)
    yield Row("hot", MIXED, logit_bias={4: 4}, temperature=2.5)
    for cut, value in (("top_k", 2), ("top_p", 0.75), ("min_p", 0.3)):
        yield Row(f"into-{cut.replace('_', '-')}", MIXED, logit_bias={2: 3.5}, **{cut: value})
    far = long_row(70001, -40, (3, 0))
    yield Row("past-65535", far, logit_bias={70000: 41, 66000: 40}, draws=200)
    many = dict.fromkeys(range(1, 310), -30)
    yield from [Row("309-entries", long_row(311, 0), logit_bias=many)] * (op == "filter")


@family("ADJ-2", "The repetition penalty is not by sign, once for each index seen.", BOTH)
@_thinned(2)
def repetition(op: str, dtype: Dtype) -> Rows:
    yield Row("both-signs", [1, -0.5, 0.5, 0], history=[0, 1, 3], repetition_penalty=4)
    yield Row("seen-three-times", SIGNED, history=SEEN, repetition_penalty=1.5)
    yield Row("both-ends", SIGNED, history=[0, 5], repetition_penalty=3)
    yield Row("all-negative", [-2, -1, -3], history=[1], repetition_penalty=2.5)
    yield Row("below-1", SIGNED, history=[4, 5], repetition_penalty=0.5)
    yield Row("slight", [20, 19, 18.5], history=[0], repetition_penalty=1.05)
    yield Row("no-history", SIGNED, repetition_penalty=2)
    yield Row("off", SIGNED, history=SEEN, repetition_penalty=1)
    yield Row("on-a-mask", [1, -inf, 2], history=[1, 2], repetition_penalty=2, masked=True)
    yield Row("cold", SIGNED, history=SEEN, repetition_penalty=1.3, temperature=0.6)
    for cut, value in (("top_k", 2), ("top_p", 0.45), ("min_p", 0.4)):
        name = f"out-of-{cut.replace('_', '-')}"
        yield Row(name, SIGNED, history=[2], repetition_penalty=8, **{cut: value})
    yield Row("long-ago", SIGNED, history=[2] + [4] * 299, repetition_penalty=3)
    far = long_row(70001, -40, (4464, 3), (-1, 3))  # 4464 is 70000 in 16 bits
    yield Row("past-65535", far, history=[70000], repetition_penalty=3, draws=500)


@family("ADJ-3", "Presence is not subtracted once, or frequency once for each occurrence.", BOTH)
@_thinned(2)
def additive(op: str, dtype: Dtype) -> Rows:
    for name in ("presence", "frequency"):
        yield Row(name, SIGNED, history=SEEN, **{f"{name}_penalty": 0.75})
    for name in ("presence", "frequency"):
        own = f"{name}_penalty"
        yield Row(f"{name}-negative", SIGNED, history=[0, 4, 4], **{own: -1.1})
        yield Row(f"{name}-past-2", [6, 1, 0], history=[0], **{own: 5})
        yield Row(f"{name}-hot", SIGNED, history=SEEN, temperature=3, **{own: 1.9})
        yield Row(f"{name}-out-of-top-k", SIGNED, history=[2, 2], top_k=2, **{own: 1.5})
        far = long_row(70001, -40, (4464, 0), (-1, 0))
        yield Row(f"{name}-past-65535", far, history=[70000], draws=500, **{own: 2})
    yield Row("both", SIGNED, history=SEEN, presence_penalty=1.2, frequency_penalty=0.3)
    yield Row("opposed", SIGNED, history=SEEN, presence_penalty=0.5, frequency_penalty=-0.5)
    yield Row("counted-260-times", SIGNED, history=[2] * 260 + [0], frequency_penalty=0.01)
    yield Row("present-256-times", SIGNED, history=[0] + [2] * 256, presence_penalty=1)


@family("ADJ-4", "The window is not the last so many of the history.", BOTH)
@_thinned(1)
def window(op: str, dtype: Dtype) -> Rows:
    yield Row("last-of-two", [2, 2], history=[0, 1], penalty_window=1, repetition_penalty=2)
    for penalty in ADJUSTMENTS[1:]:
        for count in (3, 9):
            name, history = f"{penalty.partition('_')[0]}-{count}-of-6", [0, 2, 5, 2, 1, 1]
            yield Row(name, SIGNED, history=history, penalty_window=count, **{penalty: 2})
    yield Row("all-3", SIGNED, history=[0, 2, 5], penalty_window=3, repetition_penalty=3)
    yield Row("of-0", SIGNED, history=[0, 2], penalty_window=0, repetition_penalty=3)
    history = [0, 2] + [4] * 69
    yield Row("70-of-71", SIGNED, history=history, penalty_window=70, repetition_penalty=3)


@family("ADJ-5", "The bias and the penalties run in another order.", BOTH)
@_thinned(1)
def chain(op: str, dtype: Dtype) -> Rows:
    on: dict[str, Any] = {"logit_bias": {1: 3, 2: -1}, "repetition_penalty": 2.5}
    on |= {"presence_penalty": 1, "frequency_penalty": 0.5}
    yield Row("all-four", SIGNED, history=SEEN, **on)
    for other in ("logit_bias", *ADJUSTMENTS[2:]):
        pair = {name: on[name] for name in (other, "repetition_penalty")}
        yield Row(f"repetition-and-{other.replace('_', '-')}", SIGNED, history=SEEN, **pair)
    cuts = {"temperature": 1.5, "top_k": 5, "top_p": 0.85, "min_p": 0.05}
    orders = {name: ENGINE_ORDERS[name] for name in ("transformers", "llama.cpp", "sglang")}
    orders["heat-first"] = (STEPS[0], *ADJUSTMENTS, *CUTS)
    for name, order in orders.items():
        yield Row(f"everything-{name}", SIGNED, history=SEEN, order=order, **on, **cuts)


@family("GRE-1", "At T = 0 the largest adjusted logit does not get everything.", BOTH)
@_thinned(2)
def greedy(op: str, dtype: Dtype) -> Rows:
    def row(name: str, logits: Any, **settings: Any) -> Row:
        return Row(name, logits, "GRE-1 GRE-2", temperature=0, greedy=True, draws=40, **settings)

    yield row("1-and-2", [1, 2])
    yield row("mixed", MIXED)
    yield row("negative", [-3, -1, -2])
    yield row("peak-of-0", [-1, 0, -2])
    yield row("tied", [1, 3, 0, 3])
    yield row("among-masks", [-inf, -7, -inf, -8], masked=True)
    yield row("large", [-dtype.largest / 4, dtype.largest / 8, dtype.largest / 4])
    yield row("close", [0, 128 * dtype.out, -1])
    yield row("past-65535", long_row(70001, 0, (66000, 0.5)))
    yield row("with-filters", MIXED, top_k=3, top_p=0.99, min_p=0.01)
    yield row("after-bias", MIXED, logit_bias={4: 3.5})
    for penalty in ADJUSTMENTS[1:]:
        yield row(f"after-{penalty.partition('_')[0]}", MIXED, history=[1], **{penalty: 2})


@family("ROW-1", "A row gets another row's setting, or a greedy row is spoilt by the rest.", BOTH)
@_thinned(1)
def per_row(op: str, dtype: Dtype) -> Rows:
    def batch(name: str, *rows: dict[str, Any], **shared: Any) -> Row:
        logits = [SIGNED[(at + 2 * row) % 5] + row for row in range(len(rows)) for at in range(5)]
        return Row(name, logits, per_row=rows, **shared)

    cold, plain = {"temperature": 0}, dict[str, Any]()
    yield Row("greedy-and-sampled", [0, -inf, 0, 1], per_row=[cold, {}], greedy=True, masked=True)
    yield batch("greedy-first", cold, {"temperature": 2}, greedy=True)
    yield batch("greedy-last", {"temperature": 0.5}, plain, cold, greedy=True)
    yield batch("greedy-among-cuts", {"top_k": 2}, cold | {"top_k": 3}, plain, greedy=True)
    # With as many rows as logits, a setting that is broadcast along the wrong axis still fits.
    yield batch("temperatures", *({"temperature": t} for t in (0.5, 1, 4, 2, 0.75)))
    yield batch("top-k", {"top_k": 3}, plain, {"top_k": 1})
    yield batch("top-p", plain, {"top_p": 0.85}, {"top_p": 0.3})
    tails = [0, -9, -45, -80, 1, 3, 0, 2]
    yield Row("top-p-off-keeps-a-tail", tails, per_row=[{}, {"top_p": 0.7}])
    yield batch("min-p", {"min_p": 0.4}, {"min_p": 0.1}, plain)
    yield batch("one-cut-each", {"top_k": 2}, {"top_p": 0.85})
    yield batch("bias", {"logit_bias": {1: 2}}, plain, {"logit_bias": {0: -1, 4: 3}})
    histories = [2, 2, 0], [0, 3, 3], [3, 1, 4]
    for penalty, off in zip(ADJUSTMENTS[1:], (1, 0, 0), strict=True):
        name, values = penalty.partition("_")[0], (off, 3, 1.5)
        yield batch(
            name, *({penalty: v, "history": h} for v, h in zip(values, histories, strict=True))
        )
    ragged = ({"history": h} for h in ([2], [], [3, 1, 3, 4]))
    yield batch("histories-of-three-lengths", *ragged, repetition_penalty=3)
    windows = ({"penalty_window": count} for count in (1, 3))
    yield batch("windows", *windows, history=[0, 3, 2], repetition_penalty=3)
    pushed = cold | {"history": [2], "repetition_penalty": 4}
    yield batch("greedy-after-a-penalty", pushed, {"history": [0]}, greedy=True)


@family("", "An invalid bias or penalty is accepted, or gets the wrong code.", BOTH)
def bad_chain(op: str, dtype: Dtype) -> Rows:
    late = (*STEPS, "logit_bias")
    faults: dict[str, dict[str, Any]] = {
        "bias-outside": {"logit_bias": {3: 1}},
        "bias-at-minus-1": {"logit_bias": {-1: 1}},
        "bias-nan": {"logit_bias": {0: nan}},
        "bias-infinite": {"logit_bias": {0: inf}},
        "all-banned": {"logit_bias": dict.fromkeys(range(3), -inf)},
        "bias-after-a-cut": {"logit_bias": {0: 1}, "order": late},
        "repetition-zero": {"repetition_penalty": 0},
        "repetition-infinite": {"repetition_penalty": inf},
        "presence-nan": {"presence_penalty": nan},
        "frequency-infinite": {"frequency_penalty": -inf},
        "history-outside": {"history": [0, 3], "repetition_penalty": 2},
        "history-negative": {"history": [-1], "presence_penalty": 2},
        "window-negative": {"penalty_window": -1, "repetition_penalty": 2},
        "greedy-with-top-p-zero": {"greedy": True, "temperature": 0, "top_p": 0},
    }
    for name, settings in faults.items() if dtype.name == "float32" else ():
        yield Row(name, [1, 2, 3], draws=1, **settings)
