"""The report of spec/schemas/report.schema.json."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from logitcheck.model.arrays import plain
from logitcheck.reports.text import printable
from logitcheck.verdicts.results import STATUSES, PortResult, Status, exit_status

from .grouping import groups

_QUALIFIERS = ("result_dtype", "rtol", "atol")


def report(results: Sequence[PortResult]) -> str:
    content = {"format": 1, "exit_status": exit_status(results), "ports": list(map(_port, results))}
    return msgspec.json.format(msgspec.json.encode(content), indent=1).decode() + "\n"


def _counts(tally: Counter[Status]) -> dict[str, int]:
    return {status: tally[status] for status in STATUSES}


def _encodable(text: str) -> str:
    """A path from the command line can hold bytes that are no UTF-8."""
    return text if text.isascii() else "\n".join(map(printable, text.split("\n")))


def _port(result: PortResult) -> dict[str, object]:
    found, replay = groups(result), result.replay
    ordered = [failure for group in found for failure in group.failures]
    return {
        "name": _encodable(result.name),
        "grade": result.grade,
        "verdict": result.verdict,
        **_counts(result.totals),
        "operations": {op: _counts(tally) for op, tally in result.tally("op").items()},
        "skips": result.skips,
        "problems": list(map(_encodable, result.problems + result.reasons_unchecked())),
        "causes": [
            {"cause": group.cause, "explanation": group.explanation, "cases": len(group.failures)}
            for group in found
            if group.cause
        ],
        "groups": [
            {"first": g.failures[0].id, "cause": g.cause, "extent": g.extent} for g in found
        ],
        "failures": [
            {
                "id": failure.id,
                "clause": failure.clauses[0],
                "detail": failure.detail,
                "cause": failure.cause,
                "replay": _encodable(replay(failure.id)),
                "output": failure.output,
            }
            for failure in ordered
        ],
        "known_failures": [failure.id for failure in result.failures if failure.known],
        **{name: value for name in _QUALIFIERS if (value := getattr(result.standard, name))},
        "accuracy": [
            {"op": op, "dtype": dtype} | plain(worst._asdict())
            for (op, dtype), worst in sorted(result.worst.items())
        ],
        **({"called": result.called} if result.called else {}),
        **({"settle": _encodable(result.settle)} if result.settle else {}),
    }
