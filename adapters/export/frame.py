"""The frame that exported positions are in."""

from typing import Any

import numpy as np

from jaxfeat.ops.tracing import Array
from jaxfeat.scene import Scene, unpack_text

PLAIN_WORLD_METRES = 32_000
"""Up to here float32 steps by 2 mm at most, and models get world coordinates, as upstream."""


def export_origin(scene: Scene) -> np.ndarray:
    """What to add to exported positions for world coordinates: zero, unless the scene is far."""
    origin = np.asarray(scene.origin, np.float64)
    return origin if np.abs(origin).max() > PLAIN_WORLD_METRES else np.zeros(3)


def exported(scene: Scene, positions: Array, valid: Array | bool = True) -> np.ndarray:
    """Positions in the scene's frame as exported ones. Masked positions stay zero."""
    shift = (np.asarray(scene.origin) - export_origin(scene))[: positions.shape[-1]]
    return np.where(np.asarray(valid)[..., None], positions + shift.astype(np.float32), 0)


def header(scene: Scene) -> dict[str, Any]:
    """The keys that every export has."""
    return {"scenario_id": unpack_text(scene.id), "origin": export_origin(scene)}
