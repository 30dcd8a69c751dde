"""What `forking` does once, in place of each command doing it."""

import gc

import ml_dtypes  # noqa: F401

from logitcheck import cli  # noqa: F401
from logitcheck.causes import choosing  # noqa: F401
from logitcheck.checks import fuzz, run  # noqa: F401
from logitcheck.inputs import rows  # noqa: F401
from logitcheck.lab import explain, sides  # noqa: F401
from logitcheck.vectors import building, loading  # noqa: F401

loading.load()
gc.freeze()  # else each child copies every page, to count references
