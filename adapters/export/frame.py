"""The frame that exported positions are in."""

from typing import Any

import numpy as np

from jaxfeat.ops.tracing import Array
from jaxfeat.scene import Scene, unpack_text
from jaxfeat.scene.frames import export_origin, export_shift


def exported(scene: Scene, positions: Array, valid: Array | bool = True) -> np.ndarray:
    """Positions in the scene's frame as exported ones. Masked positions stay zero."""
    shift = export_shift(scene)[: positions.shape[-1]]
    return np.where(np.asarray(valid)[..., None], positions + shift, 0)


def header(scene: Scene) -> dict[str, Any]:
    """The keys that every export has."""
    return {"scenario_id": unpack_text(scene.id), "origin": export_origin(scene)}
