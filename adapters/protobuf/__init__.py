"""Protobuf records to NumPy columns, without generated classes."""

from .schema import Columns, Fields, Inline, Rows, Schema, double, integer, single, span

__all__ = ["Columns", "Fields", "Inline", "Rows", "Schema", "double", "integer", "single", "span"]
