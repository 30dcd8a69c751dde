"""The errors of spec/errors.md, in the order in which they win."""

__all__ = ["AllMasked", "EmptyLogits", "InvalidFilter", "InvalidTarget", "InvalidTemperature"]
__all__ += ["InvalidLoss", "LogitError", "NonFiniteLogit"]


class LogitError(ValueError):
    """Invalid input. `code` is the spec's name for it."""

    code: str


class EmptyLogits(LogitError):
    code = "empty_logits"


class InvalidTemperature(LogitError):
    code = "invalid_temperature"


class NonFiniteLogit(LogitError):
    code = "non_finite_logit"


class AllMasked(LogitError):
    code = "all_masked"


class InvalidTarget(LogitError):
    code = "invalid_target"


class InvalidFilter(LogitError):
    code = "invalid_filter"


class InvalidLoss(LogitError):
    code = "invalid_loss"
