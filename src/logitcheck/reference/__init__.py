"""The operations in NumPy, written to be read beside the spec. They meet `strict`."""

from . import errors, gradients, losses, operations, sampling
from .errors import *  # noqa: F403
from .gradients import *  # noqa: F403
from .losses import *  # noqa: F403
from .operations import *  # noqa: F403
from .sampling import *  # noqa: F403

__all__: list[str] = []
__all__ += errors.__all__
__all__ += gradients.__all__
__all__ += losses.__all__
__all__ += operations.__all__
__all__ += sampling.__all__
