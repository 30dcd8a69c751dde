"""`logitcheck explain`: one row worked through, at one temperature or several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitcheck import reference
from logitcheck.model.arrays import Flags, Floats
from logitcheck.model.precision import DTYPES
from logitcheck.reference.operations import gaps_of
from logitcheck.reports.text import columns

from .settings import Distribution, Settings

_ALL_UP_TO, _TOP = 20, 10


@dataclass(frozen=True)
class _Worked:
    settings: Settings
    gaps: Floats
    weights: Floats
    p: Floats
    final: Distribution
    removed_by: dict[str, Flags]


@np.errstate(over="ignore")
def _work(logits: Floats, settings: Settings) -> _Worked:
    t = settings.temperature
    p = reference.softmax(logits, temperature=t, masked=True)
    gaps = gaps_of(logits, logits.max(keepdims=True), t)
    final = settings.distribution(logits)  # refuses a bad setting or order
    # Turn the filters on one at a time, in their order, to see what each removes.
    so_far, left, removed_by = Settings(t, order=settings.order), logits > -np.inf, {}
    for step in settings.order:
        if getattr(settings, step) != getattr(so_far, step):
            so_far = replace(so_far, **{step: getattr(settings, step)})
            removed_by[step] = left.copy()
            removed_by[step][so_far.survivors(logits)] = False
            left &= ~removed_by[step]
    return _Worked(settings, gaps, np.exp(gaps), p, final, removed_by)


def explain(logits: Floats, each: Sequence[Settings], target: int | None) -> str:
    """Raises a LogitError for invalid input."""
    worked = [_work(logits, settings) for settings in each]
    figures = _figures(logits, worked, target)
    if target is not None and logits[target] == -np.inf:
        target = None  # an infinite loss has no gradient (GRAD-9)
    sections = [_table(logits, worked, target), _steps(logits, worked, target), figures]
    sections.append([line for one in each for line in _naive(logits, one.temperature)])
    return "\n\n".join("\n".join(lines) for lines in sections)


def _short(value: float) -> str:
    return f"{value + 0:.6g}"


def _fixed(value: float) -> str:
    return f"{value + 0:.4f}" if value == 0 or 5e-5 <= abs(value) < 1e9 else f"{value:.2e}"


def _table(logits: Floats, worked: list[_Worked], target: int | None) -> list[str]:
    shown = list(range(len(logits)))
    if len(logits) > _ALL_UP_TO:
        shown = np.argsort(-logits, kind="stable")[:_TOP].tolist()
        shown += [target] if target is not None and target not in shown else []
    rest = np.ones(len(logits), dtype=bool)
    rest[shown] = False
    width = 30 if len(worked) == 1 else 10

    def cells(one: _Worked, which: int | Flags, bar: bool = True) -> list[str]:
        p, single = float(one.p[which].sum()), isinstance(which, int)
        row = [_short(one.gaps[which]) if isinstance(which, int) else ""]
        row += [_fixed(one.weights[which].sum()), _fixed(p), "█" * round(p * width) * bar]
        if target is not None:  # GRAD-4
            gradient = reference.cross_entropy_backward(
                logits, target, 1, temperature=one.settings.temperature, masked=True
            )
            row.append(_fixed(gradient[which].sum()) if bar else "0")
        if one.settings.filters:
            steps = [step for step, gone in one.removed_by.items() if single and gone[which]]
            row.append(f"removed by {steps[0]}" if steps else _fixed(one.final.p[which].sum()))
        return row

    heading = ["gap", "weight", "probability", ""]
    heading += ["loss gradient"] if target is not None else []
    heading += ["after filters"] if worked[0].settings.filters else []
    above = [[f"T = {one.settings.temperature:g}"] + [""] * (len(heading) - 1) for one in worked]
    table = [["", "", *sum(above, [])], ["candidate", "logit", *heading * len(worked)]]  # noqa: RUF017
    lines: list[tuple[str, str, int | Flags]] = [(str(i), _short(logits[i]), i) for i in shown]
    if rest.any():
        lines.append((f"the other {rest.sum():,}", "", rest))
    for label, logit, which in lines:
        table.append([label, logit, *(cell for one in worked for cell in cells(one, which))])
    every = np.ones(len(logits), dtype=bool)
    table.append(["total", "", *(cell for one in worked for cell in cells(one, every, bar=False))])
    return columns(table, left=(0, *range(5, len(table[0]), len(heading))))


def _steps(logits: Floats, worked: list[_Worked], target: int | None) -> list[str]:
    def per_temperature(values: list[str]) -> str:
        if len(worked) == 1:
            return values[0]
        pairs = zip(values, worked, strict=True)
        return ", ".join(f"{value} at T = {one.settings.temperature:g}" for value, one in pairs)

    totals = per_temperature([_fixed(one.weights.sum()) for one in worked])
    steps = [
        f"The peak is the largest logit: {_short(logits.max())}.",
        "Each gap is (logit - peak) / T, so none is above 0.",
        "Each weight is exp(gap), so none is above 1.",
        f"The total of the weights is {totals}.",
        "Each probability is weight / total.",
    ]
    if target is not None:
        steps.append(f"The loss's gradient is probability / T, less 1 / T for candidate {target}.")
    for step in worked[0].removed_by:
        order = worked[0].settings.order
        early = order.index(step) < order.index("temperature") and step != "top_k"
        counts = per_temperature([f"{one.removed_by[step].sum():,}" for one in worked])
        setting = f"{step} {getattr(worked[0].settings, step):g}"
        steps.append(f"{setting}{', measured at T = 1,' * early} removes {counts}.")
    if worked[0].removed_by:
        steps.append("What is left is divided by its own total.")
    return [f"{number}. {step}" for number, step in enumerate(steps, 1)]


def _figures(logits: Floats, worked: list[_Worked], target: int | None) -> list[str]:
    table: dict[str, list[str]] = {}
    for one in worked:
        t = one.settings.temperature
        entropy = float(reference.entropy(logits, temperature=t, masked=True))
        values = {
            "logsumexp": float(reference.logsumexp(logits, temperature=t, masked=True)),
            "entropy (nats)": entropy,
            "perplexity": math.exp(entropy),
        }
        if target is not None:
            loss = reference.cross_entropy(logits, target, temperature=t, masked=True)
            values[f"loss for candidate {target}"] = float(loss)
        if one.settings.filters:
            values["entropy after filters"] = one.final.entropy
            values["perplexity after filters"] = math.exp(one.final.entropy)
        figures = {name: _fixed(value) for name, value in values.items()}
        if len(logits) > 1:
            odds = math.exp(min(-np.partition(one.gaps, -2)[-2], 709))
            figures["first over second"] = f"{odds:.3g}" if odds < 1e300 else "over 1e300"
        if one.settings.filters:
            figures["candidates kept"] = f"{one.final.kept:,} of {len(logits):,}"
        for name, text in ({"": f"T = {t:g}"} | figures).items():
            table.setdefault(name, [name]).append(text)
    return columns(list(table.values())[len(worked) == 1 :])


def _naive(logits: Floats, temperature: float) -> list[str]:
    """Where exp(z/T) / sum(exp(z/T)) breaks."""
    log_total = float(reference.logsumexp(logits, temperature=temperature, masked=True))
    level = float(logits.max()) / temperature
    limits = {name: math.log(dtype.largest) for name, dtype in DTYPES.items()}
    overflows = [name for name, limit in limits.items() if log_total > limit]
    vanishes = [n for n, d in DTYPES.items() if level < math.log(d.subnormal) - math.log(2)]
    start = f"At T = {temperature:g} the naive formula, exp(logit / T) over its sum,"
    if overflows:
        where = ", ".join(f"{name} (past {limits[name]:.1f})" for name in overflows)
        return [f"{start} would overflow in {where}: the sum is exp({_short(log_total)})."]
    if vanishes:
        return [f"{start} would underflow to 0/0 in {', '.join(vanishes)}."]
    edges = ", ".join(f"{limits[name]:.1f} in {name}" for name in ("float16", "float32", "float64"))
    return [f"{start} stays in range: its logsumexp is below {edges}."]
