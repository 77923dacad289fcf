"""Another current step, span or rate."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from .. import ops
from ..ops.indexing import arange
from ..ops.tracing import Array, Scalar, compiled
from ..ops.tracks import blend
from ..scene import Scene, Window
from ..scene.capacity import require_single
from ..scene.readings import observed
from ..scene.scene import UNLIMITED

_SAME_STEP = 1e-3


@compiled("history_steps", "future_steps")
def window(
    scene: Scene,
    current_step: Scalar | None = None,
    *,
    history_steps: int,
    future_steps: int,
    dt: Scalar | None = None,
) -> Scene:
    """The steps round `current_step`, by default the scene's own, at `dt` seconds a step.

    The result's current step is `history_steps`. Steps outside the scene are invalid. Between two
    logged steps an agent is interpolated if both are valid, and a light keeps the earlier state.
    The new history reads no step after `current_step`. Goals and the route stay as they are.

    >>> from jaxfeat.adapters import town
    >>> window(town.scene(seed=0, blocks=1), 40, history_steps=4, future_steps=8, dt=0.5)
    Scene('town-0', step 4 of 13 at 0.5 s, 48 agents, ...)
    """
    require_single(scene)
    if min(history_steps, future_steps) < 0:
        raise ValueError(f"steps cannot be negative: {history_steps=}, {future_steps=}")
    agents, lights, count = scene.agents, scene.lights, history_steps + 1 + future_steps
    now = jnp.asarray(scene.current_step if current_step is None else current_step, jnp.int32)
    new_dt = jnp.asarray(scene.dt if dt is None else dt, scene.dt.dtype)
    offset = (arange(count) - history_steps).astype(new_dt.dtype) * (new_dt / scene.dt)
    whole = jnp.floor(offset + _SAME_STEP)
    fraction = jax.lax.stop_gradient(ops.masked(offset - whole, offset - whole > _SAME_STEP))
    before = now + whole.astype(jnp.int32)
    after = before + (fraction > 0).astype(jnp.int32)
    inside = (before >= 0) & (after < scene.num_steps)

    def at(steps: Array, values: Array, valid: Array | None = None) -> jax.Array:
        picked = jnp.take(values, steps, axis=1, mode="clip")
        return ops.masked(picked, inside[None] if valid is None else valid)

    def between(values: Array, angular: bool = False) -> Any:
        if dt is None:
            return at(before, values, seen)
        one = functools.partial(blend, before=before, after=after, fraction=fraction)
        return jax.vmap(lambda v, ok: one(v, valid=ok, angular=angular).values)(values, seen)

    seen = at(before, observed(agents)) & at(after, observed(agents))
    lit = at(before, observed(lights))
    spanned = jnp.minimum(after[-1] + 1, scene.num_steps) - jnp.maximum(before[0], 0)
    lost = scene.num_steps - jnp.maximum(spanned, 0)
    return scene.replace(
        dt=new_dt,
        current_step=jnp.int32(history_steps),
        num_steps=ops.masked(jnp.int32(count), scene.exists),
        agents=agents.replace(
            valid=seen,
            position=between(agents.position),
            heading=between(agents.heading, angular=True),
            velocity=between(agents.velocity),
            size=at(before, agents.size, seen),
        ),
        lights=lights.replace(
            valid=lit,
            state=at(before, lights.state, lit),
            stop_point=at(before, lights.stop_point, lit),
        ),
        dropped=scene.dropped.replace(steps=scene.dropped.steps + lost),
        window=Window(scene.window.first_step + before[0], *map(jnp.int32, (0, *[UNLIMITED] * 2))),
    )
