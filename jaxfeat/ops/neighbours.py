"""Exact nearest-k selection under a mask. On a tie the lower row wins."""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from .geometry import norm
from .indexing import gather, masked
from .selection import smallest, smallest_mask
from .tracing import Array, Scalar, compiled, in_turn_on_cpu


class Neighbours(NamedTuple):
    """Each query's nearest points, nearest first. Zero where `valid` is false."""

    rows: Int[jax.Array, "queries k"]
    valid: Bool[jax.Array, "queries k"]
    distance: Float[jax.Array, "queries k"]
    overflow: Int[jax.Array, " queries"]
    """How many valid points within the radius did not fit."""


def squared_distances(
    queries: Float[Array, "queries dims"],
    points: Float[Array, "points dims"],
    *,
    height_weight: Scalar = 1.0,
) -> Float[jax.Array, "queries points"]:
    """All squared distances. A third column is height, and is scaled by `height_weight`."""
    chex.assert_shape([queries, points], (None, {2, 3}))
    chex.assert_equal_shape_suffix([queries, points], 1)
    gaps = [queries[:, None, axis] - points[None, :, axis] for axis in range(points.shape[1])]
    squared = jnp.square(gaps[0]) + jnp.square(gaps[1])
    for height in gaps[2:]:
        squared += jnp.square(height * jnp.asarray(height_weight, squared.dtype))
    return squared


@compiled("k")
def nearest(
    queries: Float[Array, "queries dims"],
    points: Float[Array, "points dims"],
    valid: Bool[Array, "*pairs points"],
    *,
    k: int,
    radius: Scalar = math.inf,
    height_weight: Scalar = 1.0,
) -> Neighbours:
    """The `k` valid points nearest to each query, at most `radius` away. `k` may exceed the count.

    `valid` is one flag a point, or one for each query and point. With three columns the distance
    includes height, which tells an overpass from the road below. Pass
    `height_weight=scene.has_height` to fall back to the plane where a source has no height.

    >>> points = jnp.array([[5.0, 0], [1, 0], [9, 0]])
    >>> found = nearest(jnp.zeros((1, 2)), points, jnp.ones(3, bool), k=3, radius=6.0)
    >>> found.rows.tolist(), found.valid.tolist()
    ([[1, 0, 0]], [[True, True, False]])
    """
    squared, eligible = _candidates(queries, points, valid, radius, height_weight)
    rows, found = smallest(squared, eligible, k=k)
    gap = masked(gather(points, rows, found) - queries[:, None], found)
    gap = gap.at[..., 2:].multiply(jnp.asarray(height_weight, gap.dtype))
    overflow = jnp.maximum(eligible.sum(1, dtype=jnp.int32) - k, 0)
    return Neighbours(rows, found, norm(gap), overflow)


@compiled("k")
def nearest_mask(
    queries: Float[Array, "queries dims"],
    points: Float[Array, "points dims"],
    valid: Bool[Array, "*pairs points"],
    *,
    k: int,
    radius: Scalar = math.inf,
    height_weight: Scalar = 1.0,
) -> Bool[jax.Array, "queries points"]:
    """The same points as `nearest`, as a mask. For a large `k` this is several times faster."""

    @in_turn_on_cpu
    def select(*arguments: Array) -> jax.Array:
        return smallest_mask(*_candidates(*arguments), k=k)

    return select(queries, points, valid, jnp.asarray(radius), jnp.asarray(height_weight))


def _candidates(
    queries: Array, points: Array, valid: Array, radius: Scalar, height_weight: Scalar
) -> tuple[jax.Array, jax.Array]:
    squared = jax.lax.stop_gradient(squared_distances(queries, points, height_weight=height_weight))
    within = squared <= jnp.square(jnp.asarray(radius, squared.dtype))
    return squared, jnp.broadcast_to(valid, squared.shape) & within
