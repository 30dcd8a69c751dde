"""The words for each cause, with its constant filled in."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from logitcheck.model.operations import STEPS


@cache
def advice_texts() -> dict[str, str]:
    return tomllib.loads((files(__package__) / "advice.toml").read_text(encoding="utf-8"))


def advice(name: str, c: Any = None) -> str:
    return advice_texts()[name].format(c=_said(c))


def _said(c: Any) -> str:
    if isinstance(c, tuple) and c[1:] and isinstance(c[0], tuple):
        return f"{_said(c[0])} after {c[1]}"
    if isinstance(c, tuple):
        return ", ".join(c[-4:] if set(c[-4:]) == set(STEPS) else c)
    if not isinstance(c, float):
        return f"{c:,}" if isinstance(c, int) else str(c)
    return f"{c:,.0f}" if 100 <= c < 1e6 else re.sub(r"e\+?(-?)0?", r"e\1", f"{c:.3g}")
