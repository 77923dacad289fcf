"""Angles, vectors and rigid frames in the plane. Leading axes broadcast.

A pose is (x, y, heading): metres, and radians counter-clockwise from +x. In a pose's own frame
x points forward and y to the left.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Float

from .tracing import Array, Scalar, compiled

TURN = 2 * math.pi

# Of t**3, t**5 and so on: a minimax fit of arctan(t) - t on [-1, 1], within 1e-8.
_ARCTAN_SERIES = (
    -0.333329871,
    0.199903966,
    -0.14185975,
    0.10573931,
    -0.0736670368,
    0.0411218307,
    -0.0151325178,
    0.00262223982,
)


@compiled()
def wrap_angle(angle: Scalar) -> Float[jax.Array, "..."]:
    """The same direction in [-pi, pi). An angle that is already there keeps its exact value.

    >>> print(f"{wrap_angle(7.77):.4f}")
    1.4868
    """
    near = angle - TURN * jnp.round(jnp.multiply(angle, 1 / TURN))
    return jnp.where(near >= math.pi, near - TURN, jnp.where(near < -math.pi, near + TURN, near))


@compiled()
def norm(vectors: Float[Array, "*batch dims"]) -> Float[jax.Array, "*batch"]:
    """Euclidean length. Its gradient at the zero vector is zero, not NaN."""
    squared = dot(vectors, vectors)
    return jnp.where(squared > 0, jnp.sqrt(jnp.where(squared > 0, squared, 1.0)), squared)


@compiled()
def dot(a: Float[Array, "... dims"], b: Float[Array, "... dims"]) -> Float[jax.Array, "..."]:
    """Inner product, written out: accelerators run matrix products at low precision."""
    total = jnp.multiply(a[..., 0], b[..., 0])
    for axis in range(1, a.shape[-1]):
        total += a[..., axis] * b[..., axis]
    return total


@compiled()
def direction(vectors: Float[Array, "*batch dims"]) -> Float[jax.Array, "*batch"]:
    """The angle of each vector's (x, y), in [-pi, pi]. It is 0, with zero gradient, at (0, 0).

    >>> direction(jnp.array([[0.0, 2.0], [0.0, 0.0]])).round(4)
    Array([1.5708, 0.    ], dtype=float32)
    """
    x, y = vectors[..., 0], vectors[..., 1]
    null = x * x + y * y == 0
    x, y = jnp.where(null, 1.0, x), jnp.where(null, 0.0, y)
    if x.dtype != jnp.float32:
        return jnp.arctan2(y, x)
    # XLA's CPU backend calls the C library for each element, which is ten times slower than this.
    steep = jnp.abs(y) > jnp.abs(x)
    ratio = jnp.where(steep, -x, y) / jnp.where(steep, y, x)
    squared, series = ratio * ratio, jnp.zeros_like(ratio)
    for coefficient in reversed(_ARCTAN_SERIES):
        series = (series + coefficient) * squared
    axis = jnp.where(steep, math.pi / 2, jnp.where(x < 0, math.pi, 0.0))
    return jnp.where(y < 0, -axis, axis) + (ratio + ratio * series)


@compiled()
def rotate(vectors: Float[Array, "... dims"], angle: Scalar) -> Float[jax.Array, "... dims"]:
    """Turn (x, y) counter-clockwise by `angle`. Further columns, such as height, are kept."""
    x, y, *rest = jnp.unstack(jnp.asarray(vectors), axis=-1)
    return columns(*_turned(x, y, angle), *rest)


@compiled()
def to_frame(
    points: Float[Array, "... dims"], frame: Float[Array, "... 3"]
) -> Float[jax.Array, "... dims"]:
    """Where `points` lie as seen from the pose `frame`. Columns after (x, y) are kept.

    >>> facing_north = jnp.array([1.0, 1.0, jnp.pi / 2])
    >>> to_frame(jnp.array([0.0, 4.0]), facing_north).round(4).tolist()
    [3.0, 1.0]
    """
    x, y, *rest = jnp.unstack(jnp.asarray(points), axis=-1)
    return columns(*seen_from(frame, x, y), *rest)


@compiled()
def from_frame(
    points: Float[Array, "... dims"], frame: Float[Array, "... 3"]
) -> Float[jax.Array, "... dims"]:
    """The inverse of `to_frame`."""
    x, y, *rest = jnp.unstack(jnp.asarray(points), axis=-1)
    x, y = _turned(x, y, frame[..., 2])
    return columns(x + frame[..., 0], y + frame[..., 1], *rest)


@compiled()
def pose_to_frame(
    poses: Float[Array, "... 3"], frame: Float[Array, "... 3"]
) -> Float[jax.Array, "... 3"]:
    """`poses` as seen from the pose `frame`, with wrapped headings."""
    return columns(
        *seen_from(frame, poses[..., 0], poses[..., 1]), wrap_angle(poses[..., 2] - frame[..., 2])
    )


@compiled()
def pose_from_frame(
    poses: Float[Array, "... 3"], frame: Float[Array, "... 3"]
) -> Float[jax.Array, "... 3"]:
    """The inverse of `pose_to_frame`, which is also the composition of two rigid motions."""
    return as_pose(from_frame(poses[..., :2], frame), wrap_angle(poses[..., 2] + frame[..., 2]))


@compiled()
def invert_pose(poses: Float[Array, "*batch 3"]) -> Float[jax.Array, "*batch 3"]:
    """The outer frame's origin as seen from each pose."""
    return pose_to_frame(jnp.zeros_like(poses), poses)


@compiled()
def mirror_pose(poses: Float[Array, "*batch 3"]) -> Float[jax.Array, "*batch 3"]:
    """Each pose's reflection in the x axis."""
    return columns(poses[..., 0], -poses[..., 1], -poses[..., 2])


@compiled()
def as_pose(position: Float[Array, "... dims"], heading: Scalar) -> Float[jax.Array, "... 3"]:
    """Join the (x, y) of `position` and a heading."""
    return columns(position[..., 0], position[..., 1], heading)


def seen_from(frame: Array, x: Array, y: Array) -> tuple[jax.Array, jax.Array]:
    """`to_frame` on separate coordinates, for kernels that go on to rearrange them."""
    return _turned(x - frame[..., 0], y - frame[..., 1], -frame[..., 2])


def kept_cos_sin(angle: Scalar) -> tuple[jax.Array, jax.Array]:
    """For an angle that many elements use. XLA computes a sine again for each, but not a ratio."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    one = jnp.sqrt(cos * cos + sin * sin)
    return cos / one, sin / one


def _turned(x: Array, y: Array, angle: Scalar) -> tuple[jax.Array, jax.Array]:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def columns(*parts: Scalar) -> jax.Array:
    """`jnp.stack` along a new last axis, with broadcasting.

    As a selection it fuses with what is round it, and for a few columns is faster on a CPU.
    """
    *first, result = (part[..., None] for part in jnp.broadcast_arrays(*parts))
    column = jax.lax.broadcasted_iota(jnp.int32, (*result.shape[:-1], len(parts)), result.ndim - 1)
    for number, part in enumerate(first):
        result = jnp.where(column == number, part, result)
    return result
