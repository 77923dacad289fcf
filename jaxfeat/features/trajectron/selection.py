"""Which samples a scene has."""

import functools
import operator
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Int

from ...errors import DataError
from ...scene import Scene, unpack_text
from ...scene.capacity import require_single
from .config import ETH_UCY, NodeType, TrajectronConfig

_Flags = TypeVar("_Flags", np.ndarray, jax.Array)


def trajectron_samples(
    scene: Scene, *, config: TrajectronConfig = ETH_UCY, node_type: str | None = None
) -> tuple[Int[np.ndarray, " samples"], Int[np.ndarray, " samples"]]:
    """The step and the agent's row of each sample, by step. It runs on the host.

    An agent of `node_type`, by default the first that is predicted, has a sample wherever it is
    seen without a gap from `min_history` steps before to `min_future` steps after. The robot has
    none. A window of a recording gives only the samples at the steps that it owns.

    >>> from jaxfeat.adapters import town
    >>> steps, agents = trajectron_samples(town.scene(seed=0))
    >>> int(steps.min()), int(steps.max())
    (1, 78)
    """
    require_single(scene)
    check_margin(scene, config)
    agents, window = scene.agents, scene.window
    wanted = of_type(agents, config.node_type(node_type))
    rows = np.flatnonzero(wanted & ~agents.is_ego if config.robot_type else wanted)
    seen = np.asarray(agents.valid)[rows]
    future = config.future if config.min_future is None else config.min_future
    if config.min_history + future + 1 < config.min_track_steps:
        seen = long_runs(seen, config.min_track_steps)
    found = np.flatnonzero(throughout(seen, config.min_history, future).T)
    step, number = np.divmod(found, len(rows))
    owned = (step >= int(window.owned_from)) & (step < int(window.owned_until))
    return step[owned].astype(np.int32), rows[number[owned]].astype(np.int32)


def check_margin(scene: Scene, config: TrajectronConfig) -> None:
    """Raise if the settings reach beyond the steps that a window holds."""
    if config.reach > (margin := int(scene.window.margin)):
        raise DataError(
            f"scene {unpack_text(scene.id)!r} is a window with a margin of {margin} steps, but "
            f"these settings reach {config.reach}: read it with margin={config.reach}"
        )


def of_type(agents: Any, node_type: NodeType) -> Any:
    """Which agents are of this type, for NumPy or JAX arrays."""
    members = agents.exists & False
    for each in node_type.agent_types:
        members |= agents.exists & (agents.type == each.value)
    return members


def throughout(flags: _Flags, before: int, after: int) -> _Flags:
    """Where each row is true from `before` steps earlier to `after` steps later."""
    spans, covered = _with_room(flags, before, after), 1
    while covered <= before + after:
        further = min(covered, before + after + 1 - covered)
        spans, covered = spans[:, :-further] & spans[:, further:], covered + further
    return spans


def long_runs(flags: _Flags, shortest: int) -> _Flags:
    """`flags` without its runs of under `shortest` steps."""
    starts = _with_room(throughout(flags, 0, shortest - 1), shortest - 1, 0)
    covering = (starts[:, first : first + flags.shape[1]] for first in range(shortest))
    return functools.reduce(operator.or_, covering)


def _with_room(flags: _Flags, before: int, after: int) -> _Flags:
    arrays = flags.__array_namespace__()
    front, back = (arrays.zeros((len(flags), steps), bool) for steps in (before, after))
    joined: _Flags = arrays.concat([front, flags, back], axis=1)
    return joined
