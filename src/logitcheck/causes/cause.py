"""What a cause is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .evidence import Evidence


@dataclass(frozen=True)
class Cause:
    name: str
    explanation: str  # what is wrong, then the fix
    fits: Callable[[Evidence], object]  # true if this fault could give this answer
    # The `family/name` of a vector that this fault always fails. Passing it rules the fault out.
    witness: str = ""
    # A direct cause is read off one reply. A vague one is only named if it fits nearly every
    # failure and nothing sharper does.
    strength: Literal["direct", "sharp", "vague"] = "sharp"
