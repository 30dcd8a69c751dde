"""A file for each operation, with its `FORMULA`. Draws have none: `truth/draws.py` counts them."""

from importlib import import_module

from logitcheck.model.operations import OPERATIONS
from logitcheck.truth.formula import Formula

FORMULAS: dict[str, Formula] = {
    name: import_module(f"{__name__}.{name}").FORMULA
    for name, operation in OPERATIONS.items()
    if operation.result != "draw"
}
