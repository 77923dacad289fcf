"""The same evaluation, driving a real `GPUDriveTorchEnv` from the host."""

import importlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from jaxfeat.sim import Metrics
from jaxfeat.sim.episode import Policy, action_keys, as_pytree, choose, is_greedy

from .evaluation import scene_keys
from .results import result_rows, result_table

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 64


def evaluate_env(
    policy: Policy,
    env: Any,
    batches: Iterable[Sequence[str]] | None = None,
    *,
    deterministic: bool = False,
    seed: int = 0,
    dataset: str = "test",
) -> "pd.DataFrame":
    """`evaluate`'s table for the scenes that `env` has loaded, or for each of `batches` of files.

    `batches` can be GPUDrive's `SceneDataLoader`. A last, smaller batch is padded and masked.
    """
    greedy, rows = is_greedy(policy, deterministic), list[list[Any]]()
    for files in tqdm([None] if batches is None else batches, disable=None, leave=False):
        if files is not None:
            env.swap_data_batch([*files, *[files[-1]] * (env.num_worlds - len(files))])
        names = list(env.get_env_filenames().values())
        wanted = len(names if files is None else files)
        metrics = _episode(
            as_pytree(policy), env, None if greedy else scene_keys(seed, names), wanted
        )
        rows += result_rows(names[:wanted], metrics)
    return result_table(rows, dataset)


def _episode(policy: Policy, env: Any, keys: jax.Array | None, wanted: int) -> Metrics:
    def host(tensor: Any) -> np.ndarray:
        return np.array(tensor.cpu())

    observations, controlled = env.reset(), host(env.cont_agent_mask).astype(bool)
    controlled[wanted:] = False
    metrics = Metrics.start(controlled)
    for step in range(env.config.episode_len):
        world, slot = np.nonzero(np.asarray(metrics.live))
        if len(world) == 0:
            break
        seen, actions = host(observations[world, slot]), np.zeros(controlled.shape, np.int64)
        for first in range(0, len(world), _BLOCK):
            rows = np.minimum(first + np.arange(_BLOCK), len(world) - 1)
            at = world[rows], slot[rows]
            actions[at] = _act(policy, seen[rows], keys, step, *at)
        env.step_dynamics(
            importlib.import_module("torch").from_numpy(actions).to(observations.device)
        )
        observations, info = env.get_obs(), env.get_infos()
        flags = info.goal_achieved, info.collided, info.off_road, env.get_dones()
        metrics = metrics.after_step(*(jnp.asarray(host(each) > 0) for each in flags))
    return metrics


@jax.jit
def _act(policy: Policy, seen: Any, keys: Any, step: Any, world: Any, slot: Any) -> jax.Array:
    return choose(policy, seen, None if keys is None else action_keys(keys[world], step, slot))
