"""A diagnosis in words, and as JSON."""

import difflib
import json
import math
from dataclasses import asdict
from typing import Any

from logitcheck.model.operations import STEPS
from logitcheck.reports.text import columns, printable

from .engines import KEEPS_ONE
from .findings import NOISE, Change, Diagnosis, Effect, Parting
from .settings import ADJUSTMENTS, Settings

_CONFIGURATION = (
    "where {0} is set: the request, the client's defaults and the server's configuration"
)
_NEXT = {
    "logits": "the model version, prompt construction, tokenization and input data, "
    "and the precision that the model runs in",
    "logit_scale": "for a temperature applied somewhere else: in the model, in a logits processor, "
    "or before the logits were captured",
    "order": "whether the engine or its chain of samplers changed",
}


def as_text(diagnosis: Diagnosis) -> str:
    overall, effects = diagnosis.overall, [change.effect for change in diagnosis.changes]
    table = [["change", "", "distance", "entropy", "perplexity", "kept", ""]]
    for change in diagnosis.changes:
        remark = "only with the other changes" if change.needs_the_others else ""
        remark = "noise" if change.effect.is_noise else remark
        table.append([change.cause, printable(_values(change)), *_figures(change.effect), remark])
    table.append(["all together", "", *_figures(overall), ""])
    if not any(each.before for each in (overall, *effects)):
        table = [[*row[:3], row[-1]] for row in table]
    lines = [diagnosis.compared, *diagnosis.notes]
    lines += list(map(printable, _parted(diagnosis.parting))) if diagnosis.parting else []
    lines += [f"Assumed {each}." for each in diagnosis.assumed]
    lines += ["", *columns(table, left=(0, 1, len(table[0]) - 1))]
    if moves := overall.moved_most:
        table = [["moved most", "row" if overall.before else "position", "before", "after"]]
        for move in moves:
            names = [repr(each) for each in (move.index, move.token) if each is not None]
            figures = str(move.row), f"{move.before:.4f}", f"{move.after:.4f}"
            table.append([printable(" ".join(names)), *figures])
        lines += ["", *columns(table)]
    lines += [""] * bool(diagnosis.unmodelled)
    for name, (old, new) in diagnosis.unmodelled.items():
        values = f"the same in both, {old[:60]}" if old == new else f"{old[:60]} → {new[:60]}"
        near = difflib.get_close_matches(
            name.lower(), [*STEPS, *ADJUSTMENTS, "order", "engine"], 1, 0.75
        )
        guess = f" (did you mean {near[0]}?)" if near else ""
        lines.append(printable(f"Not modelled: {name}{guess}: {values}"))
    return "\n".join([*lines, "", *map(printable, conclusion(diagnosis))])


def as_json(diagnosis: Diagnosis) -> str:
    summary, next_step = conclusion(diagnosis)
    content = {
        "causes": [change.cause for change in diagnosis.causes],
        "changes": [asdict(each) | {"noise": each.effect.is_noise} for each in diagnosis.changes],
        "overall": asdict(diagnosis.overall),
        "unmodelled": [
            {"name": name, "differs": old != new}
            for name, (old, new) in diagnosis.unmodelled.items()
        ],
        "assumed": diagnosis.assumed,
        "notes": diagnosis.notes,
        "parting": diagnosis.parting and asdict(diagnosis.parting),
        "draws_differ": diagnosis.draws_differ,
        "summary": summary,
        "next": next_step,
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def _parted(parting: Parting) -> list[str]:
    def told(token: str, margin: float | None, other: str) -> str:
        if margin is None:
            return repr(token)
        return f"{token!r}, {abs(margin):.2g} nats {'below' if margin < 0 else 'above'} {other!r}"

    before = told(parting.before, parting.before_margin, parting.after)
    after = told(parting.after, parting.after_margin, parting.before)
    return [
        f"The outputs first part at position {parting.position}:",
        f"  BEFORE has {before}",
        f"  AFTER has {after}",
    ]


def _distance(effect: Effect) -> str:
    if (effect.distance, effect.at_most) == (0, 1):
        return "unknown"
    if effect.at_most - effect.distance < 5e-5:
        return f"{effect.distance:.4f}"
    least, most = math.floor(effect.distance * 1e4), math.ceil(effect.at_most * 1e4)  # outwards
    return f"{least / 1e4:.4f} to {most / 1e4:.4f}"


def _figures(effect: Effect) -> list[str]:
    if not ((old := effect.before) and (new := effect.after)):
        return [_distance(effect), "", "", ""]
    return [
        _distance(effect),
        f"{old.entropy:.3f} → {new.entropy:.3f}",
        f"{old.perplexity:,.2f} → {new.perplexity:,.2f}",
        f"{round(old.kept, 1):,.9g} → {round(new.kept, 1):,.9g}",
    ]


def _value(cause: str, value: Any) -> str:
    if (cause, value) == ("temperature", 0):
        return "greedy"
    if cause in (*STEPS[1:], *ADJUSTMENTS) and value == getattr(Settings, cause):
        return "off"
    if value == KEEPS_ONE:
        return "0"
    if isinstance(value, tuple):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) else f"{value!s:.60}"


def _values(change: Change) -> str:
    if change.cause == "logits":
        return ""
    if change.cause == "logit_scale":
        return f"× {change.after:.4g}"
    return f"{_value(change.cause, change.before)} → {_value(change.cause, change.after)}"


def _phrase(change: Change) -> str:
    if change.cause == "logits":
        return "the logits changed"
    if change.cause == "logit_scale":
        scale = change.after
        return (
            f"the logits were multiplied by {scale:.4g}, as a temperature of {1 / scale:.4g} would"
        )
    return f"{change.cause} went from {_values(change).replace('→', 'to')}"


def _is_near_tie(parting: Parting) -> bool:
    margins = parting.before_margin, parting.after_margin
    return all(each is not None and abs(each) < 0.05 for each in margins)


def conclusion(diagnosis: Diagnosis) -> tuple[str, str]:
    """A plain sentence, and the next thing to check."""
    overall, causes = diagnosis.overall, diagnosis.causes
    unexplained = ", ".join(diagnosis.unexplained)
    caveat = f" Also changed, but not modelled: {unexplained}." * bool(unexplained)
    if causes:
        what = ", and ".join(map(_phrase, causes))
        growth = (
            overall.after.entropy - overall.before.entropy
            if overall.before and overall.after
            else 0
        )
        result = (
            "more varied" if growth > 0.01 else "less varied" if growth < -0.01 else "different"
        )
        summary = f"The output is {result} because {what}."
        if not any(change.effect.distance for change in causes):
            summary = f"The output may be different, by an unknown amount, because {what}."
        elif overall.is_noise and overall.before:
            summary = f"The changes cancel, and the final distribution is as it was: {what}."
        place = _NEXT.get(causes[0].cause, _CONFIGURATION.format(causes[0].cause))
        if causes[0].cause != "logits" and any(each.cause == "logits" for each in causes):
            place += f"; then {_NEXT['logits']}"
        return summary + caveat, f"Next, check {place}."
    if not overall.is_noise:
        names = ", ".join(change.cause for change in diagnosis.changes)
        return (
            f"No single change is worth {NOISE}, but together {names} move the output by "
            f"{overall.distance:.4f}.{caveat}",
            "Next, check those changes together.",
        )
    if diagnosis.parting and diagnosis.draws_differ == 0 and _is_near_tie(diagnosis.parting):
        return (
            f"The model did not change: a near tie at position {diagnosis.parting.position} broke "
            f"the other way, as rounding can make it.{caveat}",
            "Next, check the batch size, the kernels and the hardware, which all change rounding.",
        )
    if unexplained:
        return (
            f"Nothing modelled changed the output, but this differs and could: {unexplained}.",
            f"Next, check what {unexplained} does in your engine.",
        )
    if diagnosis.draws_differ is None:
        return (
            "Nothing that these responses show changed beyond noise, so only sampling is left.",
            "Next, check the seed, and any setting that the server has of its own.",
        )
    if diagnosis.draws_differ == 0 and diagnosis.parting:
        return (
            "Both are greedy and their numbers agree, yet one did not take its best token.",
            "Next, check the settings that the server really used.",
        )
    if diagnosis.draws_differ == 0:
        return (
            "Nothing changed, and one candidate holds all the probability, so two draws would "
            "differ 0% of the time.",
            "Next, check a position at which the outputs part: these rows cannot explain it.",
        )
    return (
        "Nothing changed beyond noise, so only sampling is left: two draws from the same row would "
        f"differ {diagnosis.draws_differ:.1%} of the time anyway.",
        "Next, check the seed, and compare many outputs before and after.",
    )
