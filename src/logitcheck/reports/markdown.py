"""A summary for GitHub Actions."""

import re
from collections.abc import Sequence

from logitcheck.verdicts.results import PortResult

from .grouping import accuracy, called_line, overview, totals_line, unchecked_line
from .terminal import findings
from .text import columns


def report(results: Sequence[PortResult]) -> str:
    names, *rows = overview(results)
    heading = ["", *map(_literal, names[1:])]
    lines = ["## logitcheck", ""]
    lines += [f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows)]
    for result, name in zip(results, heading[1:], strict=True):
        said = totals_line(result), called_line(result), unchecked_line(result)
        lines += ["", f"{name}:", "", *(f"    {line}" for line in said if line)]
        lines += [f"    {line}" for line in columns(accuracy(result), left=(0, 2, 4))]
        lines += [f"    {line}" for line in findings(result)]  # no text can end indented code
    return "\n".join(lines) + "\n\n"


def _literal(text: str) -> str:
    """As code, where GitHub makes no links or mentions, and with all punctuation escaped."""
    return f"<code>{re.sub(r'[^A-Za-z0-9 ]', lambda found: f'&#{ord(found[0])};', text)}</code>"
