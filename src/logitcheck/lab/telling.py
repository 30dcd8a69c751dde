"""A diagnosis in words, and as JSON."""

import difflib
import json
import math
from dataclasses import asdict
from typing import Any

from logitcheck.model.operations import ADJUSTMENTS, STEPS
from logitcheck.reports.text import columns, printable

from .engines import KEEPS_ONE
from .findings import NOISE, ROUNDING, Change, Diagnosis, Effect, Parting
from .settings import Settings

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
_OF_ROUNDING = (
    "the prompt cache, the batch size, the kernels and the hardware, which change rounding"
)
_FINGERPRINT = "system_fingerprint"
_PROMPTS = {"prompt", "messages", "system", "tools"}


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
        values = f"the same in both, {old[:60]}" if old == new else _differing(old, new)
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


def _differing(old: str, new: str) -> str:
    """Two long prompts often start alike, so this shows where they part."""
    first = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    start = max(first - 40, 0)
    return " → ".join(f"{'…' if start else ''}{each[start : start + 60]}" for each in (old, new))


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
    if effect.at_most - effect.distance > 1 - 5e-5:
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


def conclusion(diagnosis: Diagnosis) -> tuple[str, str]:
    """Plain sentences, and the next thing to check."""
    summary, place = _of_causes(diagnosis) if diagnosis.causes else _without_a_cause(diagnosis)
    sentences = [summary]
    if diagnosis.drift:
        kind = "rounding" if diagnosis.drift <= ROUNDING else "rounding to bfloat16"
        sentences.append(
            f"The logits moved by about {diagnosis.drift:.2g} nats at most, which {kind} can do."
        )
        old, new = diagnosis.cached
        if old is not None and new is not None and old != new:
            sentences.append(
                f"The prompt cache held {old:,} tokens for BEFORE and {new:,} for AFTER, "
                "which changes rounding."
            )
    return " ".join(sentences), f"Next, check {place}."


def _near_tie(diagnosis: Diagnosis) -> str:
    """Says so, if greedy outputs part at one."""
    if not (parting := diagnosis.parting) or diagnosis.draws_differ != 0:
        return ""
    margins = parting.before_margin, parting.after_margin
    if not all(
        each is not None and abs(each) <= max(ROUNDING, diagnosis.drift) for each in margins
    ):
        return ""
    return f"near tie at position {parting.position} broke the other way"


def _ruled_out(parting: Parting | None) -> str:
    if not (parting and parting.ruled_out):
        return ""
    tokens = {"BEFORE": parting.before, "AFTER": parting.after}
    who = " and ".join(f"{name} has {tokens[name]!r}" for name in parting.ruled_out)
    return f"{who}, which these settings remove, so the server did not sample with them."


def _of_causes(diagnosis: Diagnosis) -> tuple[str, str]:
    overall, causes = diagnosis.overall, diagnosis.causes
    minor = [each for each in causes if each.effect.at_most < causes[0].effect.distance / 10]
    what = ", and ".join(_phrase(each) for each in causes if each not in minor)
    growth = (
        overall.after.entropy - overall.before.entropy if overall.before and overall.after else 0
    )
    result = "more varied" if growth > 0.01 else "less varied" if growth < -0.01 else "different"
    sentences = [f"The output is {result} because {what}."]
    is_measured = any(change.effect.distance for change in causes)
    if not (is_measured or overall.distance):
        sentences = [f"The output may be different, by an unknown amount, because {what}."]
    elif overall.is_noise and overall.before:
        sentences = [f"The changes cancel, and the final distribution is as it was: {what}."]
    elif causes[1:] and not is_measured:
        sentences.append("The share of each is unknown.")
    if minor:
        sentences.append(f"Far less comes from {', '.join(each.cause for each in minor)}.")

    names = [each.cause for each in causes]
    places = _NEXT.copy()
    if _PROMPTS.intersection(diagnosis.unexplained):
        places["logits"] = "why the prompt changed, and compare again with the same one"
        if "logits" in names:
            sentences.append("The prompt differs, which is enough to change the logits.")
    elif diagnosis.drift and "model" not in diagnosis.unexplained:
        places["logits"] = f"{_OF_ROUNDING}; then the model version and its precision"
    place = places.get(names[0], _CONFIGURATION.format(names[0]))
    if "logits" in names[1:]:
        place += f"; then {places['logits']}"
    if names == ["logits"] and (tie := _near_tie(diagnosis)):
        sentences.append(f"A {tie}.")
    if ruled_out := _ruled_out(diagnosis.parting):
        sentences.append(ruled_out)
    return " ".join(sentences) + _also(diagnosis), place


def _also(diagnosis: Diagnosis) -> str:
    names = ", ".join(diagnosis.unexplained)
    return f" Also changed, but not modelled: {names}." if names else ""


def _without_a_cause(diagnosis: Diagnosis) -> tuple[str, str]:
    overall, differ = diagnosis.overall, diagnosis.draws_differ
    if not overall.is_noise:
        names = ", ".join(change.cause for change in diagnosis.changes)
        return (
            f"No single change is worth {NOISE}, but together {names} move the output by "
            f"{overall.distance or overall.worst_row:.4f}.{_also(diagnosis)}",
            "those changes together",
        )
    if ruled_out := _ruled_out(diagnosis.parting):
        return ruled_out + _also(
            diagnosis
        ), "the settings that the server really used, and any grammar or schema"
    if tie := _near_tie(diagnosis):
        return (
            f"The model did not change: a {tie}, as rounding can make it.{_also(diagnosis)}",
            _OF_ROUNDING,
        )
    if others := ", ".join(n for n in diagnosis.unexplained if n not in ("seed", _FINGERPRINT)):
        return (
            f"Nothing modelled changed the output, but this differs and could: {others}.",
            f"what {others} does in your engine",
        )
    if overall.distance > ROUNDING:  # more than rounding moves, unless it crosses a filter's edge
        return (
            "The final distributions differ, but the listed candidates do not show why.",
            "the settings that the server really used; then the model version",
        )
    if _FINGERPRINT in diagnosis.unexplained:
        return (
            f"The numbers agree here, but {_FINGERPRINT} says that the server's build or "
            "configuration changed.",
            "more prompts and longer outputs, where the change may show",
        )
    if "seed" in diagnosis.unexplained and differ != 0:
        return (
            "The difference is only sampling: the seed changed.",
            "that the outputs agree when the seed is the same",
        )
    if differ is None:
        return (
            "Nothing that these responses show changed beyond noise, so only sampling is left.",
            "the seed, and any setting that the server has of its own",
        )
    if differ == 0 and diagnosis.parting:
        return (
            "Both are greedy and their numbers agree, yet the outputs part.",
            "the settings that the server really used",
        )
    if differ == 0:
        return (
            "Nothing changed, and one candidate holds all the probability, so two draws would "
            "differ 0% of the time.",
            "a position at which the outputs part: these rows cannot explain it",
        )
    return (
        "Nothing changed beyond noise, so only sampling is left: two draws from the same row would "
        f"differ {differ:.1%} of the time anyway.",
        "the seed, and compare many outputs before and after",
    )
