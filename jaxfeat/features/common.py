"""Readings of a scene that several models share."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from .. import ops
from ..ops.indexing import arange
from ..ops.tracing import Array
from ..scene import Agents, Lights, Scene


def observed(table: Agents | Lights) -> Bool[jax.Array, "rows steps"]:
    """Which steps hold a real observation."""
    return jnp.logical_and(table.valid, table.exists[:, None])


def look_up(
    table: tuple[int, ...], codes: Int[Array, "*rows"], valid: Bool[Array, "*rows"]
) -> Int[jax.Array, "*rows"]:
    """A model's number for each of the scene's codes; zero where masked."""
    return ops.gather(jnp.array(table, jnp.int32), codes, valid)


def light_states(scene: Scene) -> Int[jax.Array, " polylines"]:
    """The `LightState` of each polyline at the current step; unknown where it has no light."""
    lights, size = scene.lights, len(scene.polylines.exists)
    lit = observed(lights)[:, scene.current_step] & lights.has_lane
    states = jnp.asarray(lights.state)[:, scene.current_step]
    return jnp.zeros(size, jnp.int32).at[jnp.where(lit, lights.lane, size)].max(states, mode="drop")


def viewpoint(scene: Scene) -> Float[jax.Array, " 2"]:
    """Where the ego was last seen up to the current step.

    Without an ego it is the mean of where the agents were last seen, and without those, the origin.
    """
    agents, steps = scene.agents, arange(scene.agents.valid.shape[1])
    history = observed(agents) & (steps <= scene.current_step)[None]
    seen = history.any(1)
    counted = jnp.where((seen & agents.is_ego).any(), seen & agents.is_ego, seen)
    latest = jnp.max(jnp.where(history, steps[None], 0), axis=1)
    place = jax.vmap(ops.gather)(agents.position[..., :2], latest, counted)
    return place.sum(0) / jnp.maximum(counted.sum(dtype=place.dtype), 1)
