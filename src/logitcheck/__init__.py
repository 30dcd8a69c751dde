"""A conformance suite for softmax and what is built on it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logitcheck.checks.assertion import assert_conforms as assert_conforms
    from logitcheck.pytest_plugin import conformance as conformance
    from logitcheck.reference import *  # noqa: F403

# Loaded on first use, so that `--help` and the pytest plugin start without NumPy.
_HOMES = {
    "assert_conforms": "logitcheck.checks.assertion",
    "conformance": "logitcheck.pytest_plugin",
} | dict.fromkeys(
    [
        *("softmax", "log_softmax", "logsumexp", "cross_entropy", "entropy", "filter", "sample"),
        *("LogitError", "EmptyLogits", "InvalidTemperature", "NonFiniteLogit", "AllMasked"),
        *("InvalidTarget", "InvalidFilter"),
    ],
    "logitcheck.reference",
)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'logitcheck' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(_HOMES[name]), name)
    return found


def __dir__() -> list[str]:
    return sorted(_HOMES)
