"""A diagnosis in words, and as JSON."""

import difflib
import json
from dataclasses import asdict
from typing import Any

from logitcheck.model.operations import SETTINGS, STEPS
from logitcheck.reports.text import columns, printable

from .diagnose import NOISE, Change, Diagnosis, Effect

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
    overall, rows = diagnosis.overall, diagnosis.rows
    table = [["change", "", "distance", "entropy", "perplexity", "kept", ""]]
    for change in diagnosis.changes:
        remark = "only with the other changes" * change.needs_the_others
        remark = "noise" if change.effect.is_noise else remark
        table.append([change.cause, _values(change), *_figures(change.effect), remark])
    table.append(["all together", "", *_figures(overall), ""])
    lines = [
        f"Compared {rows:,} {'row' if rows == 1 else 'rows'} of {diagnosis.candidates:,} logits. "
        f"Distance is total variation{', and figures are means over the rows' * (rows > 1)}.",
        "",
        *columns(table, left=(0, 1, 6)),
    ]
    if moves := overall.moved_most:
        table = [["moved most", "row", "before", "after"]] + [
            [
                printable(f"{move.index}" + f" {move.token!r}" * (move.token is not None)),
                *(str(move.row), f"{move.before:.4f}", f"{move.after:.4f}"),
            ]
            for move in moves
        ]
        lines += ["", *columns(table)]
    lines += [""] * bool(diagnosis.unmodelled)
    for name, (old, new) in diagnosis.unmodelled.items():
        values = f"the same in both, {old[:60]}" if old == new else f"{old[:60]} → {new[:60]}"
        near = difflib.get_close_matches(name.lower(), [*STEPS, "order", "engine"], 1, 0.75)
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
        "draws_differ": diagnosis.draws_differ,
        "summary": summary,
        "next": next_step,
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def _figures(effect: Effect) -> list[str]:
    old, new = effect.before, effect.after
    return [
        f"{effect.distance:.4f}",
        f"{old.entropy:.3f} → {new.entropy:.3f}",
        f"{old.perplexity:,.2f} → {new.perplexity:,.2f}",
        f"{round(old.kept, 1):,.9g} → {round(new.kept, 1):,.9g}",
    ]


def _value(cause: str, value: Any) -> str:
    if (cause, value) == ("temperature", 0):
        return "greedy"
    if cause in STEPS[1:] and value == SETTINGS[cause].off:
        return "off"
    if isinstance(value, tuple):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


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


def conclusion(diagnosis: Diagnosis) -> tuple[str, str]:
    """A plain sentence, and the next thing to check."""
    overall, causes = diagnosis.overall, diagnosis.causes
    unexplained = ", ".join(diagnosis.unexplained)
    caveat = f" Also changed, but not modelled: {unexplained}." * bool(unexplained)
    if causes:
        what = ", and ".join(map(_phrase, causes))
        growth = overall.after.entropy - overall.before.entropy
        result = (
            "more varied" if growth > 0.01 else "less varied" if growth < -0.01 else "different"
        )
        summary = f"The output is {result} because {what}."
        if overall.is_noise:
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
    if unexplained:
        return (
            f"Nothing modelled changed the output, but this differs and could: {unexplained}.",
            f"Next, check what {unexplained} does in your engine.",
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
