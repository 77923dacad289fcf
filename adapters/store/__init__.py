"""Converted scenes: compressed Arrow IPC shards with an index."""

from .folder import Store, open
from .shards import read

__all__ = ["Store", "open", "read"]
