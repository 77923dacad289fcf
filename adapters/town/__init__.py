"""A seeded procedural town, for demos, tests and notebooks. Nothing is downloaded."""

from .generate import scene, scenes

__all__ = ["scene", "scenes"]
