"""A conformance suite for softmax and what is built on it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logitcheck.checks.assertion import assert_conforms as assert_conforms
    from logitcheck.checks.gate import check as check
    from logitcheck.pytest_plugin import conformance as conformance
    from logitcheck.reference import *  # noqa: F403

# Loaded on first use, so that `--help` and the pytest plugin start without NumPy.
_HOMES = {
    "assert_conforms": "checks.assertion",
    "check": "checks.gate",
    "conformance": "pytest_plugin",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES and (name.startswith("_") or name not in __dir__()):
        raise AttributeError(f"module 'logitcheck' has no attribute {name!r}")
    home = import_module(f"logitcheck.{_HOMES.get(name, 'reference')}")
    globals()[name] = found = getattr(home, name)
    return found


def __dir__() -> list[str]:
    return sorted([*_HOMES, *import_module("logitcheck.reference").__all__])
