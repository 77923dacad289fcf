"""GPUDrive's simulator as pure functions, on any scene.

`prepare` runs once on the host. The rest works under `jit` and `vmap`.
"""

from .config import Config
from .dynamics import action_table
from .episode import Metrics, Rollout, random_policy, rollout
from .feedback import write_state
from .observation import observe, observe_agents
from .preparation import prepare
from .stepping import reset, reward, step
from .tensors import scene_from_tensors
from .world import State, World

__all__ = [
    "Config",
    "Metrics",
    "Rollout",
    "State",
    "World",
    "action_table",
    "observe",
    "observe_agents",
    "prepare",
    "random_policy",
    "reset",
    "reward",
    "rollout",
    "scene_from_tensors",
    "step",
    "write_state",
]
