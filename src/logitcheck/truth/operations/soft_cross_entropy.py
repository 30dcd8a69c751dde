"""SCE-1 and GRAD-6."""

from dataclasses import replace
from math import inf

from logitcheck.truth.composed import composed, gradient

from . import cross_entropy

FORMULA = replace(composed(cross_entropy.loss), masked=inf, depends_on=cross_entropy.labelled)
GRADIENT = gradient(cross_entropy.pulled)
