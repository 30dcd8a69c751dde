"""The operations in NumPy, written to be read beside the spec. They meet `strict`."""

from .errors import (
    AllMasked,
    EmptyLogits,
    InvalidFilter,
    InvalidTarget,
    InvalidTemperature,
    LogitError,
    NonFiniteLogit,
)
from .operations import cross_entropy, entropy, log_softmax, logsumexp, softmax
from .sampling import filter, sample, survivors

__all__ = [
    "AllMasked",
    "EmptyLogits",
    "InvalidFilter",
    "InvalidTarget",
    "InvalidTemperature",
    "LogitError",
    "NonFiniteLogit",
    "cross_entropy",
    "entropy",
    "filter",
    "log_softmax",
    "logsumexp",
    "sample",
    "softmax",
    "survivors",
]
