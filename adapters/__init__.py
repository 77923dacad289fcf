"""The host side: readers, export and the command line. Reading starts no JAX backend."""

from .sources import find_inputs, read

__all__ = ["find_inputs", "read"]
