"""Points and boxes against polygons and segments."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from .geometry import dot
from .indexing import compact, gather, masked
from .tracing import Array, Scalar, compiled

BORDER = 1e-4
"""Metres from a border that count as on it, since float32 seldom hits a line exactly."""


@compiled()
def in_polygon(
    corners: Float[Array, "corners 2"],
    valid: Bool[Array, " corners"],
    points: Float[Array, "*points 2"],
    *,
    margin: Scalar = BORDER,
) -> Bool[jax.Array, "*points"]:
    """Whether each point is inside the polygon of the valid corners, or within `margin` of it.

    The polygon may be concave and turn either way, and need not repeat its first corner.

    >>> triangle = jnp.array([[0.0, 0], [4, 0], [0, 4]])
    >>> in_polygon(triangle, jnp.ones(3, bool), jnp.array([[1.0, 1], [2, 2], [3, 3]])).tolist()
    [True, True, False]
    """
    rows, sides = compact(valid)
    following = jnp.where(jnp.roll(sides, -1), jnp.roll(rows, -1), rows[:1])

    def holds(point: Array) -> jax.Array:
        start, end = (gather(corners, each, sides) - point[None] for each in (rows, following))
        crossings = masked(crosses_ray(start, end), sides).sum(dtype=jnp.int32)
        near = sides & (squared_gap(start, end) <= jnp.square(jnp.asarray(margin, start.dtype)))
        return (crossings % 2 == 1) | near.any()

    return jax.vmap(holds)(points.reshape(-1, 2)).reshape(points.shape[:-1])


def crosses_ray(start: Float[Array, "*n 2"], end: Float[Array, "*n 2"]) -> Bool[jax.Array, "*n"]:
    """Whether each segment crosses the positive x axis. An odd count puts the origin inside."""
    rising = end[..., 1] > 0
    return jnp.logical_and((start[..., 1] > 0) != rising, (_cross(start, end) > 0) == rising)


def foot_fraction(
    start: Float[Array, "*n d"], step: Float[Array, "*n d"]
) -> Float[jax.Array, "*n"]:
    """How far along each segment, from 0 to 1, its closest point to the origin lies."""
    squared_length = dot(step, step)
    return jnp.clip(-dot(start, step) / jnp.where(squared_length > 0, squared_length, 1.0), 0, 1)


def squared_gap(start: Float[Array, "*n 2"], end: Float[Array, "*n 2"]) -> Float[jax.Array, "*n"]:
    """The squared distance from the origin to each segment."""
    step = end - start
    fraction = foot_fraction(start, step)
    x, y = (start[..., axis] + fraction * step[..., axis] for axis in (0, 1))
    return jnp.square(x) + jnp.square(y)


def squared_gap_to_box(
    start: Float[Array, "*n 2"], end: Float[Array, "*n 2"], half_size: tuple[float, float]
) -> Float[jax.Array, "*n"]:
    """The squared distance to each segment from a box that is centred on the origin, along x."""
    step, (half_x, half_y) = end - start, half_size
    low, high = jnp.minimum(start, end), jnp.maximum(start, end)
    reach = half_x * jnp.abs(step[..., 1]) + half_y * jnp.abs(step[..., 0])
    across = _cross(start, step)
    touches = (squared_gap_to_bounds(low, high, half_size) == 0) & (jnp.abs(across) <= reach)

    # Apart, the closest pair has an end of the segment or the corner that faces its line.
    side = jnp.where(across < 0, -1.0, 1.0)
    facing = jnp.stack(
        [
            jnp.where(side * step[..., 1] < 0, -half_x, half_x),
            jnp.where(side * step[..., 0] > 0, -half_y, half_y),
        ],
        axis=-1,
    ).astype(start.dtype)
    ends = jnp.minimum(*(squared_gap_to_bounds(each, each, half_size) for each in (start, end)))
    return jnp.where(touches, 0.0, jnp.minimum(ends, squared_gap(start - facing, end - facing)))


def squared_gap_to_bounds(
    low: Float[Array, "*n 2"],
    high: Float[Array, "*n 2"],
    half_size: tuple[float, float] = (0.0, 0.0),
) -> Float[jax.Array, "*n"]:
    """The squared distance to upright rectangles from the origin, or from a box centred on it."""
    x, y = (
        jnp.maximum(jnp.maximum(low[..., axis], -high[..., axis]) - half, 0)
        for axis, half in enumerate(half_size)
    )
    return jnp.square(x) + jnp.square(y)


def _cross(a: Array, b: Array) -> jax.Array:
    return jnp.multiply(a[..., 0], b[..., 1]) - a[..., 1] * b[..., 0]
