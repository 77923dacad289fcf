"""Which samples a scene has."""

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
    agents, window = jax.device_get((scene.agents, scene.window))
    wanted = of_type(agents, config.node_type(node_type))
    wanted &= ~agents.is_ego if config.robot_type else True
    rows = np.flatnonzero(wanted)
    seen = long_runs(agents.valid[rows], config.min_track_steps)
    future = config.future if config.min_future is None else config.min_future
    step, number = np.nonzero(throughout(seen, config.min_history, future).T)
    owned = (step >= window.owned_from) & (step < window.owned_until)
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
    steps, padded = (
        flags.shape[1],
        flags.__array_namespace__().pad(flags, ((0, 0), (before, after))),
    )
    for first in range(before + after + 1):
        flags = flags & padded[:, first : first + steps]
    return flags


def long_runs(flags: _Flags, shortest: int) -> _Flags:
    """`flags` without its runs of under `shortest` steps."""
    starts = throughout(flags, 0, shortest - 1)
    steps, padded = flags.shape[1], flags.__array_namespace__().pad(starts, ((0, 0), (shortest, 0)))
    for first in range(1, shortest):
        starts = starts | padded[:, first : first + steps]
    return starts
