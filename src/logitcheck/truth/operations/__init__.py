"""A file for each operation, with its `FORMULA` and that of its `GRADIENT`.

Draws have none: `truth/draws.py` counts them.
"""

from importlib import import_module

from logitcheck.model.operations import OPERATIONS
from logitcheck.truth.formula import Formula

FORMULAS: dict[str, Formula] = {
    name: getattr(
        import_module(f"{__name__}.{operation.forward or name}"),
        "GRADIENT" if operation.forward else "FORMULA",
    )
    for name, operation in OPERATIONS.items()
    if operation.result != "draw"
}
