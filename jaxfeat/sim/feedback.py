"""A simulator's state back into its scene, for features in closed loop."""

import jax
import jax.numpy as jnp

from .. import ops
from ..ops.tracing import Array, compiled
from ..scene import Scene
from ..scene.capacity import require_single
from ..scene.readings import last_seen
from .world import State, World


@compiled()
def write_state(scene: Scene, world: World, state: State) -> Scene:
    """The scene that `world` was prepared from, with `state` as its current step.

    Call it on its own result after every step, so that the history is the simulated one. Agents
    without a slot, the lights and later steps stay as logged. Past the scene's last step, time
    slides: the oldest step is dropped, the lights hold, and agents without a slot are absent.

    >>> from jaxfeat import sim
    >>> from jaxfeat.adapters import town
    >>> scene = town.scene(seed=0, blocks=1)
    >>> world = sim.prepare(scene)
    >>> int(write_state(scene, world, sim.reset(world)).current_step)
    0
    """
    require_single(scene)
    rows, steps = scene.agents.valid.shape
    beyond, now = state.step >= steps, jnp.minimum(state.step, steps - 1)
    unlogged = state.step >= scene.num_steps

    def slid(values: Array) -> jax.Array:
        return jnp.where(beyond, jnp.roll(values, -1, axis=1), values)

    def agents_at(name: str, new: Array) -> jax.Array:
        old = slid(getattr(scene.agents, name))
        column = ops.masked(old[:, now], ~unlogged)
        row = jnp.where(world.slots.exists, world.slots.row, rows)
        return old.at[:, now].set(column.at[row].set(ops.masked(new, state.present), mode="drop"))

    def lights_at(name: str) -> jax.Array:
        old = slid(getattr(scene.lights, name))
        return old.at[:, now].set(old[:, jnp.where(unlogged, jnp.maximum(now - 1, 0), now)])

    def latest_height(values: Array) -> jax.Array:
        """The simulator is flat."""
        height, _ = last_seen(scene.agents, now, values[..., 2])
        return ops.gather(height, world.slots.row, world.slots.exists)

    simulated = {
        "valid": state.present,
        "position": jnp.column_stack([state.position, latest_height(scene.agents.position)]),
        "heading": state.heading,
        "velocity": state.velocity,
        "size": jnp.column_stack([world.slots.size, latest_height(scene.agents.size)]),
    }
    slide = beyond.astype(jnp.int32)
    return scene.replace(
        current_step=now,
        num_steps=jnp.maximum(scene.num_steps, ops.masked(now + 1, scene.exists)),
        agents=scene.agents.replace(**{name: agents_at(name, v) for name, v in simulated.items()}),
        lights=scene.lights.replace(**{name: lights_at(name) for name in scene.lights.per_step}),
        dropped=scene.dropped.replace(steps=scene.dropped.steps + slide),
        window=scene.window.replace(first_step=scene.window.first_step + slide),
    )
