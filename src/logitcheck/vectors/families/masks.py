"""Rows with removed candidates."""

from math import inf

from logitcheck.model.precision import Dtype

from .family import WITH_FILTER, Row, Rows, family, is_wide, label, long_row, within


@family("MASK-1", "A mask makes NaN, or is treated as a finite logit.", WITH_FILTER)
def masks(op: str, dtype: Dtype) -> Rows:
    clause = "ENT-2" if op == "entropy" else ""
    rows: dict[str, list[float]] = {
        "last": [0, 0, -inf],
        "first": [-inf, 1, 2],
        "first-two": [-inf, -inf, 1, 2],
        "middle": [1, -inf, 2],
        "all-but-one": [-inf, -inf, 5],
        "none": [1, 2, 3],
        "beside-negatives": [-1000, -inf, -1008],
        "beside-the-lowest": [-dtype.largest, -inf, -dtype.largest],
        "lowest-is-no-mask": [0, -inf, -dtype.largest / 2],
    }
    rows |= {f"beside-minus-{label(z)}": [-z, -inf, -z] for z in within(dtype, 2e4, 2e9, 2e30)}
    for name, logits in rows.items():
        yield Row(name, logits, clause, masked=True, target=len(logits) - 1 - (name == "last"))
    for t in (0.3, 1 / dtype.tiny):
        yield Row(f"at-{label(t)}", [1, -inf, 2], clause, masked=True, temperature=t)
    if op == "cross_entropy":
        yield Row("target-masked", [1, -inf, 2], masked=True, target=1)
    if op == "logsumexp":
        for n in (1, 2, 33, 4097):
            yield Row(f"all-{n}", long_row(n, -inf), "MASK-2", masked=True)
        yield Row("all-at-0.3", [-inf, -inf], "MASK-2", masked=True, temperature=0.3)


@family("MASK-1 ALG-1", "A wholly masked block or lane made -inf minus -inf.", WITH_FILTER)
def masked_blocks(op: str, dtype: Dtype) -> Rows:
    for block in (8, 64, 1024, 65536) if is_wide(dtype) else (64, 65536):
        row = long_row(block + 2, -inf, (slice(block, None), 0))
        yield Row(f"first-{block}", row, masked=True, target=block)
    for n in (130, 8200) if is_wide(dtype) else (8200,):
        yield Row(f"middle-of-{n}", long_row(n, -inf, (0, 1), (-1, 2)), masked=True)
        yield Row(f"tail-of-{n}", long_row(n, -inf, (slice(3), -1)), masked=True)
    lanes = long_row(67, -inf, (slice(1, None, 2), -1.5))
    yield Row("every-other", lanes, masked=True, target=1)


@family("MASK-1", "A causal mask is off by one, or wrong at a block's edge.", ("softmax",))
def causal(op: str, dtype: Dtype) -> Rows:
    """Attention gets each as the query that sees the unmasked logits. Other ports get a mask."""
    seen = {(2, 1), (2, 2), (5, 1), (5, 3), (70, 64), (70, 65), (300, 129), (300, 300)}
    if is_wide(dtype):
        seen |= {(70, count) for count in (16, 17, 32, 33, 63, 70)}
        seen |= {(300, count) for count in (2, 127, 128, 200, 256, 257)} | {(1100, 1025)}
    for n, count in sorted(seen):
        row = long_row(n, -inf, (slice(count), -9), (0, 0.5), (count // 2, -1), (count - 1, 1))
        yield Row(f"{count}-of-{n}", row, masked=count < n, layout="causal")
    for size in within(dtype, 2e4, 2e9, 2e30):
        low = [-size, -size, -inf, -inf, -inf]
        yield Row(f"beside-minus-{label(size)}", low, masked=True, layout="causal")
