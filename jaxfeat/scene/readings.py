"""What is known at the current step.

Each function computes with the array library of its input, so on the host it starts no JAX backend.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from ..ops.tracing import Array
from .scene import Agents, Lights, Scene


def library(*trees: object) -> Any:
    """`jax.numpy` if any leaf is a JAX array, else `numpy`."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def observed(table: Agents | Lights) -> Bool[jax.Array, "rows steps"]:
    """Which steps hold a real observation."""
    seen: jax.Array = library(table).logical_and(table.valid, table.exists[:, None])
    return seen


def last_seen(
    table: Agents | Lights, now: Int[Array, ""], values: Float[Array, "rows steps *item"]
) -> tuple[Float[jax.Array, "rows *item"], Bool[jax.Array, " rows"]]:
    """Each row's latest observed value up to `now`, and whether it has one; zero if not."""
    xp = library(table, now, values)
    steps = xp.arange(table.valid.shape[1], dtype=np.int32)[None]
    latest = xp.max(xp.where(observed(table) & (steps <= now), steps, -1), axis=1, initial=-1)
    picked, known = xp.asarray(values)[np.arange(len(latest), dtype=np.int32), latest], latest >= 0
    return xp.where(known.reshape(-1, *[1] * (picked.ndim - 1)), picked, 0), known


def viewpoint(scene: Scene) -> Float[jax.Array, " 2"]:
    """Where the ego was last seen up to the current step.

    Without an ego it is the mean of where the agents were last seen, and without those, the origin.
    """
    xp, agents = library(scene), scene.agents
    place, seen = last_seen(agents, scene.current_step, agents.position)
    counted = xp.where((seen & agents.is_ego).any(), seen & agents.is_ego, seen)
    total: jax.Array = xp.where(counted[:, None], place[:, :2], 0).sum(0)
    return total / xp.maximum(counted.sum(dtype=total.dtype), 1)  # type: ignore[no-any-return]
