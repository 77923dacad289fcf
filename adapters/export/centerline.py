"""A route centerline for one scenario."""

from typing import Any

import jax

from jaxfeat.features import Centerline
from jaxfeat.scene import Scene, unpack_ids
from jaxfeat.scene.capacity import require_single

from .frame import header


def centerline(scene: Scene, features: Centerline) -> dict[str, Any]:
    """The centerline, which is in the vehicle's frame, and the ids of the lanes that it follows."""
    require_single(scene)
    line = jax.device_get(features)
    return {
        **header(scene),
        "centerline": line.poses,
        **{name: getattr(line, name) for name in ("valid", "found", "status", "distance")},
        "lane_ids": unpack_ids(scene.polylines.id)[line.lanes[line.lanes_valid]],
    }
