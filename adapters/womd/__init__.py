"""The Waymo Open Motion Dataset, read without TensorFlow."""

from .reader import decode, read

__all__ = ["decode", "read"]
