"""How an action moves an agent."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Shaped

from .. import ops
from ..errors import DataError
from ..ops.tracing import Array
from .config import Config
from .world import State, World

_COLUMNS = {"classic": (2, 3), "bicycle": (2, 3), "delta_local": (3,), "state": (10,)}


def action_table(config: Config = Config()) -> Float[np.ndarray, "actions 3"]:
    """What each action index means: acceleration, steering and 0; or dx, dy and a turn.

    >>> action_table()[45].tolist()
    [0.0, 0.0, 0.0]
    """
    if config.dynamics_model == "state":
        raise DataError("the state model has no action table: its actions are 10 values each")
    axes = [(4, config.action_space_accel_disc), (math.pi, config.action_space_steer_disc), (0, 1)]
    if config.dynamics_model == "delta_local":
        axes = [(2, 20), (2, 20), (3.14, 20)]
    values = (np.linspace(-reach, reach, count).round(3) + 0.0 for reach, count in axes)
    return np.array(list(itertools.product(*values)), np.float32)


def move(
    world: World, state: State, actions: Shaped[Array, "slots *values"]
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Every agent's position, heading and velocity if it took its action."""
    model, dt = world.config.dynamics_model, world.dt
    if actions.ndim == 1 and jnp.issubdtype(actions.dtype, jnp.integer):
        actions = ops.gather(action_table(world.config), actions, world.slots.controlled)
    if (
        actions.ndim != 2
        or len(actions) != len(state.done)
        or actions.shape[1] not in _COLUMNS[model]
    ):
        raise DataError(
            f"the {model} model takes an integer or {_COLUMNS[model][0]} values for each of "
            f"{len(state.done)} slots, not {actions.dtype} of shape {actions.shape}"
        )
    values = ops.masked(actions.astype(state.position.dtype), world.slots.controlled & ~state.done)
    if model == "state":
        return values[:, :2], ops.wrap_angle(values[:, 3]), values[:, 4:6]
    if model == "delta_local":
        moved = ops.rotate(values[:, :2], state.heading)
        return state.position + moved, ops.wrap_angle(state.heading + values[:, 2]), moved / dt

    # Speed has no sign, so braking through zero comes back as forward speed. Policies know that.
    speed, acceleration, steering = ops.norm(state.velocity), values[:, 0], values[:, 1]
    if model == "bicycle":
        acceleration, steering = jnp.clip(acceleration, -6, 6), jnp.clip(steering, -3, 3)
    mean_speed = speed + 0.5 * acceleration * dt
    if model == "bicycle":
        turn = steering * mean_speed * dt
        moved = state.velocity * dt + _along(state.heading, 0.5 * acceleration * dt * dt)
    else:
        tangent, length = jnp.tan(steering), world.slots.size[:, 0]
        slip = jnp.arctan(0.5 * tangent)
        turn = mean_speed * jnp.cos(slip) * tangent / jnp.where(length > 0, length, jnp.inf) * dt
        moved = _along(state.heading + slip, mean_speed) * dt
    heading = ops.wrap_angle(state.heading + turn)
    return state.position + moved, heading, _along(heading, speed + acceleration * dt)


def _along(heading: jax.Array, length: jax.Array) -> jax.Array:
    return jnp.stack([length * jnp.cos(heading), length * jnp.sin(heading)], axis=-1)
