"""Argoverse 2 motion-forecasting scenarios."""

from .scenario import read

__all__ = ["read"]
