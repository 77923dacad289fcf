"""Protobuf records to NumPy columns, without generated classes."""

from .schema import Fields, Inline, Rows, Schema, Tables, double, integer, single, span

__all__ = ["Fields", "Inline", "Rows", "Schema", "Tables", "double", "integer", "single", "span"]
