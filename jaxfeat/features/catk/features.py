"""CAT-K's preprocessing: the agents that are present, at 10 Hz, and the map in segments."""

from flax import struct

from ... import ops
from ...ops.tracing import compiled
from ...scene import Scene
from ...scene.capacity import require_single
from ...scene.readings import observed
from ...transforms import window
from ..smart import SmartAgents, SmartCodes, smart_agents
from .segments import CatkCodes, MapSegments, map_segments

STEP_SECONDS = 0.1
_FEWEST_SEGMENTS, _POINTS_A_SEGMENT = 4096, 6


class CatkFeatures(struct.PyTreeNode):
    """What `map_tokens` and `agent_tokens` take."""

    current_step: int = struct.field(pytree_node=False)
    agent: SmartAgents
    segments: MapSegments


@compiled("history_steps", "future_steps", "max_segments", "codes")
def catk_features(
    scene: Scene,
    *,
    history_steps: int = 10,
    future_steps: int = 80,
    max_segments: int | None = None,
    codes: CatkCodes = CatkCodes(),
) -> CatkFeatures:
    """What SMART-family models tokenise, in the scene's frame. Real rows come first, then zeros.

    The agents are those present at the current step, as in `smart_features`, and resampled to 10 Hz
    from `history_steps` before it to `future_steps` after. `max_segments` is by default 4,096, or a
    sixth of the room for points if that is more; `segments.overflow` counts what is cut.

    >>> from jaxfeat.adapters import town
    >>> catk_features(town.scene(seed=0, blocks=1)).segments.traj_pos.shape
    (4096, 3, 2)
    """
    require_single(scene)
    size = max_segments or max(_FEWEST_SEGMENTS, len(scene.points.exists) // _POINTS_A_SEGMENT)
    timed = window(scene, history_steps=history_steps, future_steps=future_steps, dt=STEP_SECONDS)
    present = ops.compact(observed(timed.agents)[:, history_steps])
    agents = smart_agents(timed, present, SmartCodes())
    return CatkFeatures(history_steps, agents, map_segments(scene, size, codes))
