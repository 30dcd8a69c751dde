"""Implementations that test the suite: each faulty one has one fault, and the sound ones none."""

from . import chains, faulty, faulty_sampling, faulty_training, sound, training  # noqa: F401
from .textbook import FAULTY, SOUND

__all__ = ["FAULTY", "SOUND"]
