"""Readings of a scene that several models share."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Int

from .. import ops
from ..ops.tracing import Array
from ..scene import LightState, Scene
from ..scene.readings import observed


def look_up(
    table: tuple[int, ...], codes: Int[Array, "*rows"], valid: Bool[Array, "*rows"]
) -> Int[jax.Array, "*rows"]:
    """A model's number for each of the scene's codes; zero where masked."""
    return ops.gather(jnp.array(table, jnp.int32), codes, valid)


def light_states(
    scene: Scene, unlit: int = LightState.UNKNOWN.value
) -> Int[jax.Array, " polylines"]:
    """The `LightState` of each polyline at the current step; `unlit` where it has no light."""
    lights, size = scene.lights, len(scene.polylines.exists)
    lit = observed(lights)[:, scene.current_step] & lights.has_lane
    states = jnp.asarray(lights.state)[:, scene.current_step]
    lane = jnp.where(lit, lights.lane, size)
    return jnp.full(size, unlit, jnp.int32).at[lane].max(states, mode="drop")
