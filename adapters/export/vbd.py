"""VBD's dictionary for one scenario."""

from typing import Any

import jax
import numpy as np

from jaxfeat.features import VbdFeatures
from jaxfeat.scene import Scene, unpack_ids
from jaxfeat.scene.capacity import require_single

from .frame import exported, header

# The arrays that start with x and y, and their masks.
_POSITIONED = {
    "agents_history": "agents_history_valid",
    "agents_future": "agents_future_valid",
    "polylines": "polylines_valid",
    "traffic_light_points": "traffic_lights_valid",
}


def vbd(scene: Scene, features: VbdFeatures) -> dict[str, Any]:
    """One scene's features under VBD's keys, padded as VBD pads them, without a batch axis.

    Beside VBD's own keys are `origin`, the masks, `overflow`, and the source's `track_ids` and
    `polyline_ids`, which are -1 on padding.
    """
    require_single(scene)
    features = jax.device_get(features)
    arrays = vars(features).copy()
    for name, mask in _POSITIONED.items():
        values = arrays[name] = arrays[name].copy()
        valid = np.expand_dims(arrays[mask], tuple(range(arrays[mask].ndim, values.ndim - 1)))
        values[..., :2] = exported(scene, values[..., :2], valid)
    return {
        **header(scene),
        **arrays,
        "polylines_valid": features.polylines_valid.astype(np.int32),
        "track_ids": np.where(features.agents_valid, unpack_ids(features.track_ids), -1),
        "polyline_ids": np.where(features.polylines_valid, unpack_ids(features.polyline_ids), -1),
        "overflow": vars(features.overflow),
    }
