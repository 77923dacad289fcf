"""Between world coordinates, in float64 on the host, and a scene's own float32 frame."""

import numpy as np
from jaxtyping import Float32, Float64
from numpy.typing import ArrayLike

from ..errors import DataError
from .scene import Scene

PLAIN_WORLD_METRES = 32_000
"""Up to here float32 steps by 2 mm at most, and models get world coordinates, as upstream."""


def to_world(scene: Scene, positions: ArrayLike) -> Float64[np.ndarray, "... dims"]:
    """World coordinates of positions in the scene's frame, with two or three columns.

    For a batch of scenes, `positions` start with the same batch axes.
    """
    positions = np.asarray(positions, np.float64)
    return np.asarray(positions + _origin_for(scene, positions))


def to_local(scene: Scene, positions: ArrayLike) -> Float32[np.ndarray, "... dims"]:
    """The inverse of `to_world`."""
    positions = np.asarray(positions, np.float64)
    return np.asarray(positions - _origin_for(scene, positions), np.float32)


def export_origin(scene: Scene) -> np.ndarray:
    """What to add to exported positions for world coordinates: zero, unless the scene is far."""
    origin = np.asarray(scene.origin, np.float64)
    return origin if np.abs(origin).max() > PLAIN_WORLD_METRES else np.zeros(3)


def _origin_for(scene: Scene, positions: np.ndarray) -> np.ndarray:
    batch = scene.origin.shape[:-1]
    if positions.shape[-1:] not in ((2,), (3,)) or positions.shape[:-1][: len(batch)] != batch:
        needed = ", ".join([*map(str, batch), "...", "2 or 3"])
        raise DataError(f"positions have shape {positions.shape}, not ({needed})")
    origin = np.asarray(scene.origin)[..., : positions.shape[-1]]
    return np.expand_dims(origin, tuple(range(len(batch), positions.ndim - 1)))
