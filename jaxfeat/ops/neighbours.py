"""Exact nearest-k selection under a mask. On a tie the lower row wins."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from .geometry import norm
from .indexing import Selection, gather, masked
from .selection import count_below_limit, smallest, smallest_mask
from .tracing import Array, Scalar, compiled, map_leading

_FEW_PAIRS, _CACHED_PAIRS, _FEWEST_QUERIES = 1 << 16, 1 << 20, 8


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

    def select(squared: Array, eligible: Array) -> tuple[Selection, jax.Array]:
        keys, no_limit = (
            jnp.where(eligible, squared, jnp.inf),
            jnp.full(len(squared), jnp.inf, squared.dtype),
        )
        return smallest(keys, jnp.bool(True), k=k), count_below_limit(keys, no_limit)

    (rows, found), count = _search(select, queries, points, valid, radius, height_weight)
    gap = masked(gather(points, rows, found) - queries[:, None], found)
    gap = gap.at[..., 2:].multiply(jnp.asarray(height_weight, gap.dtype))
    return Neighbours(rows, found, norm(gap), jnp.maximum(count - k, 0))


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
    select = functools.partial(smallest_mask, k=k)
    return jnp.asarray(_search(select, queries, points, valid, radius, height_weight))


def _search(
    select: Callable[[Array, Array], Any],
    queries: Array,
    points: Array,
    valid: Array,
    radius: Scalar,
    height_weight: Scalar,
) -> Any:
    """`select` on the squared distances and which pairs are eligible, some queries at a time."""

    def some(own: tuple[Array, Array | None], shared: tuple[Array, ...]) -> Any:
        points, valid, radius, weight = shared
        squared = squared_distances(own[0], points, height_weight=weight)
        within = squared <= jnp.square(jnp.asarray(radius, squared.dtype))
        flags = valid if own[1] is None else own[1]
        return select(squared, jnp.broadcast_to(flags, squared.shape) & within)

    own = queries, valid if valid.shape[:-1] == (len(queries),) else None
    shared = points, valid, jnp.asarray(radius), jnp.asarray(height_weight)
    if (pairs := len(queries) * len(points)) <= _FEW_PAIRS:
        return some(*jax.lax.stop_gradient((own, shared)))
    block = max(math.ceil(len(queries) / math.ceil(pairs / _CACHED_PAIRS)), _FEWEST_QUERIES)
    return map_leading(some, own, shared, jnp.ones(len(queries), bool), block=block)
