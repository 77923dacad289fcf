"""CAT-K's dictionary for one scenario."""

from typing import Any

import jax
import numpy as np

from jaxfeat.errors import CapacityError
from jaxfeat.features import CatkFeatures
from jaxfeat.scene import Scene
from jaxfeat.scene.capacity import require_single

from .frame import exported, header
from .smart import agent_table

_NOWHERE = 60_000.0  # where CAT-K puts the one segment of an empty map


def catk(scene: Scene, features: CatkFeatures) -> dict[str, Any]:
    """One scene's features without padding, under CAT-K's keys and with its types.

    Beside CAT-K's own keys are `origin` and the agents' `observed_mask`.
    """
    require_single(scene)
    features = jax.device_get(features)
    segments, agents = features.segments, features.agent
    if segments.overflow:
        needed = len(segments.exists) + int(segments.overflow)
        raise CapacityError(f"the map does not fit: it needs max_segments={needed} or more")
    count = max(int(segments.exists.sum()), 1)
    places = np.where(segments.exists[0], exported(scene, segments.traj_pos[:count]), _NOWHERE)
    labels = {name: getattr(segments, name)[:count] for name in ("type", "pl_type", "light_type")}
    table = agent_table(scene, agents, agents.valid_mask.shape[1])
    return {
        **header(scene),
        "map_save": {"traj_pos": places, "traj_theta": segments.traj_theta[:count]},
        "pt_token": {"num_nodes": count, **{k: v.astype(np.uint8) for k, v in labels.items()}},
        "agent": table,
    }
