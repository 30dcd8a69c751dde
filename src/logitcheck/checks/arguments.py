"""The arrays and settings that a test gives `assert_conforms`, as a request and its answer."""

from typing import Any

import numpy as np

from logitcheck.adapters.frameworks import to_numpy
from logitcheck.inputs import rows
from logitcheck.inputs.chain import by_row
from logitcheck.inputs.tables import Table
from logitcheck.model.operations import ENGINE_ORDERS, REDUCTIONS, SETTINGS
from logitcheck.model.requests import Request


def numbers_of(name: str, value: Any, error: type[Exception]) -> Any:
    try:
        array = to_numpy(value)
    except (TypeError, ValueError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise error(f"{name} must be an array of real numbers, not {value!r:.80}")
    return array


def with_settings(like: Request, table: Table, settings: dict[str, Any]) -> Request:
    """Its arrays are in the caller's own dtypes, and none is rounded."""
    if settings.get("reduction", "none") not in REDUCTIONS:
        raise ValueError(
            f"reduction must be one of {', '.join(REDUCTIONS)}, not {settings['reduction']!r}"
        )
    if like.operation.filters:
        settings = by_row(
            {name: _listed(value) for name, value in settings.items()}, table.row_count
        )
        if isinstance(order := settings.get("order"), str):
            settings["order"] = ENGINE_ORDERS.get(order.lower(), order.split(","))
    request = like
    for name in (name for name in settings if SETTINGS[name].per == "call"):
        try:
            request = request.replace(**{name: settings[name]})
        except (TypeError, ValueError):
            raise ValueError(
                f"{name} must be one {SETTINGS[name].kind.__name__}, not {settings[name]!r:.80}"
            ) from None
    for name in settings.keys() - request.settings.keys():
        values = numbers_of(name, settings[name], ValueError)
        wanted = request.shape_of(request.per(name))
        if name == "target" and values.shape == request.shape and request.row_length > 1:
            raise ValueError("target must hold indexes. For probabilities, use soft_cross_entropy.")
        if name == "target":
            values = rows.targets_for(table, values, request["ignore_index"])
        elif values.shape == wanted or (name == "upstream" and values.size == 1):
            values = np.broadcast_to(values.reshape(()) if values.size == 1 else values, wanted)
        elif request.per(name) != "row" or values.shape != request.kept_shape:
            raise ValueError(f"{name} must have shape {wanted}, not {values.shape}")
        request = request.replace(**{name: values.reshape(wanted)})
    for each in (request.settings, *request["per_row"]):
        each["temperature"] = rows.temperature_in(
            like.dtype.computing, each.get("temperature", request["temperature"]), [like.op]
        )
    return request


def _listed(value: Any) -> Any:
    """With Python's own lists and numbers in place of any array."""
    if isinstance(value, list | tuple):
        return [_listed(each) for each in value]
    return to_numpy(value).tolist() if hasattr(value, "shape") else value


def result_by_row(like: Request, got: Any) -> Any:
    per, wanted = like.gives, like.result_shape
    if got.shape not in (wanted, {"row": like.kept_shape, "call": (1,)}.get(per)):
        is_total = per == "row" and "reduction" in like.operation.takes and got.size == 1
        hint = '. For a mean, give reduction="mean"' if is_total else ""
        raise AssertionError(f"the result has shape {got.shape}, not {wanted}{hint}")
    return like.by_row(got, per)
