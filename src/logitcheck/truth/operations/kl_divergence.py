"""KL-1 and GRAD-7."""

from dataclasses import replace
from math import inf

from logitcheck.truth.bounds import Quantities, Real
from logitcheck.truth.composed import composed

from .cross_entropy import labelled, shared
from .soft_cross_entropy import GRADIENT as GRADIENT  # the two differ by a constant


def value(row: Quantities) -> Real:
    terms = row.given("probabilities") * (row.log("probabilities") + row.surprise)
    return shared(row, row.every(terms))


FORMULA = replace(composed(value), masked=inf, depends_on=labelled)
