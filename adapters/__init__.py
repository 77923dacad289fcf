"""The host side: readers, export and the command line. Reading starts no JAX backend."""

from .bulk import keep_freed_memory
from .sources import find_inputs, read

keep_freed_memory()

__all__ = ["find_inputs", "read"]
