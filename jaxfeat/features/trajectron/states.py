"""Trajectron++'s states, derived from positions and headings by backward differences."""

import jax
import jax.numpy as jnp

from ... import ops
from ...ops.tracing import Array, Scalar
from .config import (
    ACCELERATION,
    DIRECTION,
    EFFORT,
    HEADING,
    POSITION,
    SPEED,
    TURN_RATE,
    VELOCITY,
)

_SLOWEST_WITH_DIRECTION = 1.0


def derived(
    position: list[jax.Array], heading: Array, seen: jax.Array, dt: Array
) -> dict[str, jax.Array]:
    """Each column for [agents, steps], zero where not seen. A gap starts a track afresh."""
    follows = seen & _shifted(seen, 1)

    def rate(values: Array, angular: bool = False) -> jax.Array:
        """A track's first step takes its second's rate; see `as_known_now`."""
        change = values - _shifted(values, 1)
        change = ops.masked(ops.wrap_angle(change) if angular else change, follows) / dt
        return jnp.where(follows, change, ops.masked(_shifted(change, -1), seen))

    place = [ops.masked(each, seen) for each in position]
    velocity, heading = [rate(each) for each in place], ops.wrap_angle(ops.masked(heading, seen))
    acceleration = [ops.masked(each - _shifted(each, 1), follows) / dt for each in velocity]
    speed, effort = (ops.norm(jnp.stack(each, axis=-1)) for each in (velocity, acceleration))
    moving = speed > _SLOWEST_WITH_DIRECTION
    direction = [ops.masked(each, moving) / jnp.where(moving, speed, 1.0) for each in velocity]
    vectors = [*place, *velocity, *acceleration, *direction]
    return dict(zip(POSITION + VELOCITY + ACCELERATION + DIRECTION, vectors, strict=True)) | {
        HEADING: heading,
        TURN_RATE: rate(heading, angular=True),
        SPEED: speed,
        EFFORT: effort,
    }


def as_known_now(history: jax.Array, seen: jax.Array, columns: tuple[str, ...]) -> jax.Array:
    """States [..., steps, columns] without the rates of a track that starts at the last step.

    Those come from the step after it. `seen` covers one more step than the states, in front.
    """
    steps = history.shape[-2]
    rates = [
        [n == steps - 1 and c not in (*POSITION, HEADING) for c in columns] for n in range(steps)
    ]
    unknown = jnp.array(rates).reshape((1,) * (history.ndim - 2) + history.shape[-2:])
    return jnp.where(unknown & ~seen[..., -2, None, None], 0.0, history)


def rotated(states: jax.Array, columns: tuple[str, ...], angle: Scalar | None) -> jax.Array:
    """States turned about the scene's origin."""
    if angle is None:
        return states
    named = dict(zip(columns, jnp.unstack(states, axis=-1), strict=True))
    for pair in (POSITION, VELOCITY, ACCELERATION, DIRECTION):
        if set(pair) <= set(named):
            turned = ops.rotate(jnp.stack([named[axis] for axis in pair], axis=-1), angle)
            named.update(zip(pair, jnp.unstack(turned, axis=-1), strict=True))
    if HEADING in named:
        named[HEADING] = ops.wrap_angle(named[HEADING] + angle)
    return jnp.stack(list(named.values()), axis=-1)


def _shifted(values: Array, later: int) -> jax.Array:
    zero = jnp.zeros((), values.dtype)
    return jax.lax.pad(values, zero, [(0, 0, 0), (later, -later, 0)])
