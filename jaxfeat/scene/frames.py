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

    It undoes any transforms. For a batch of scenes, `positions` start with the same batch axes.
    """
    positions = np.array(positions, np.float64)
    origin, shift, turn, side = _placement(scene, positions)
    plane = (positions[..., 0] + 1j * side * positions[..., 1]) * turn + shift
    positions[..., 0], positions[..., 1] = plane.real, plane.imag
    return np.asarray(positions + origin)


def to_local(scene: Scene, positions: ArrayLike) -> Float32[np.ndarray, "... dims"]:
    """The inverse of `to_world`."""
    positions = np.asarray(positions, np.float64)
    origin, shift, turn, side = _placement(scene, positions)
    local = positions - origin
    plane = (local[..., 0] + 1j * local[..., 1] - shift) * turn.conj()
    local[..., 0], local[..., 1] = plane.real, side * plane.imag
    return np.asarray(local, np.float32)


def export_origin(scene: Scene) -> np.ndarray:
    """What to add to exported positions for world coordinates: zero, unless the scene is far."""
    origin = np.asarray(scene.origin, np.float64)
    far = np.abs(origin).max() > PLAIN_WORLD_METRES
    return origin if far and not _is_moved(scene) else np.zeros(3)


def export_shift(scene: Scene) -> np.ndarray:
    """From the scene's frame to exported positions. A scene that was moved stays where it is."""
    return np.asarray((scene.origin - export_origin(scene)) * (not _is_moved(scene)), np.float32)


def _is_moved(scene: Scene) -> bool:
    return bool(scene.frame.mirrored or np.asarray(scene.frame.pose).any())


def _placement(scene: Scene, positions: np.ndarray) -> tuple[np.ndarray, ...]:
    """The origin; the frame's shift and turn, as complex numbers; and the sign of its y."""
    batch = scene.origin.shape[:-1]
    if positions.shape[-1:] not in ((2,), (3,)) or positions.shape[:-1][: len(batch)] != batch:
        needed = ", ".join([*map(str, batch), "...", "2 or 3"])
        raise DataError(f"positions have shape {positions.shape}, not ({needed})")
    x, y, heading = np.moveaxis(np.asarray(scene.frame.pose, np.float64), -1, 0)
    origin = np.asarray(scene.origin)[..., : positions.shape[-1]]
    parts = origin, x + 1j * y, np.exp(1j * heading), np.where(scene.frame.mirrored, -1, 1)
    return tuple(np.expand_dims(p, tuple(range(len(batch), positions.ndim - 1))) for p in parts)
