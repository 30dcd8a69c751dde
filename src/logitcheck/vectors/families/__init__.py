"""The inputs of the bundled vectors, grouped by the kind of fault that they expose."""

from . import axes, chain, draws, filters, invalid, lengths, losses, magnitudes, masks, temperatures  # noqa: F401
from .family import FAMILIES as FAMILIES
