"""Name the likely cause of a port's failures, or none where the evidence does not tell."""

from .cause import Cause as Cause
from .choosing import CAUSES as CAUSES
from .choosing import fitting as fitting
from .choosing import name_causes as name_causes
from .grades import lower_grade as lower_grade
