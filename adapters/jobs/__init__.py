"""Restartable work on whole datasets, an input file at a time."""

from .conversion import convert
from .running import Report, Where

__all__ = ["Report", "Where", "convert"]
