"""Exact nearest-k selection under a mask. On a tie the lower row wins."""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .geometry import norm
from .indexing import Selection, arange, gather, masked
from .tracing import Array, Scalar, compiled, in_turn_on_cpu

_FOLD = 32  # slices that are added together before a reduction; see _count_below
_BLOCK = 128  # columns to a block when ties are ranked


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
def smallest(keys: Float[Array, "*batch n"], valid: Bool[Array, "..."], *, k: int) -> Selection:
    """Where the `k` smallest valid keys lie along the last axis, smallest first.

    `k` may exceed the length. `valid` broadcasts against `keys`.

    >>> smallest(jnp.array([3.0, 1.0, 2.0]), jnp.array([True, True, False]), k=3).rows.tolist()
    [1, 0, 0]
    """
    scores = jnp.where(_spread(valid, keys), -jax.lax.stop_gradient(keys), -jnp.inf)
    best, rows = jax.lax.top_k(_pad_last(scores, max(k, keys.shape[-1]), -jnp.inf), k)
    return Selection(masked(rows, best > -jnp.inf), best > -jnp.inf)


@compiled("k")
def smallest_mask(
    keys: Float[Array, "rows n"], valid: Bool[Array, "..."], *, k: int
) -> Bool[jax.Array, "rows n"]:
    """`smallest` as a mask, for keys that are not negative. Its cost does not depend on `k`."""
    valid = _spread(valid, keys)
    if not 0 < k < keys.shape[1]:
        return valid & (k > 0)
    # Floats that are not negative sort as their bits do, so the k-th is found one bit at a time.
    bits = jax.lax.bitcast_convert_type(jnp.abs(keys).astype(jnp.float32), jnp.int32)
    last = 2**31 - 1
    bits = _pad_last(jnp.where(valid, bits, last), -(-keys.shape[1] // _BLOCK) * _BLOCK, last)

    kth, below = _kth_smallest(bits, k)
    cut = _nth_true(bits == kth[:, None], k - below)
    early = arange(bits.shape[1])[None] <= cut[:, None]
    chosen = (bits < kth[:, None]) | ((bits == kth[:, None]) & early)
    return jnp.asarray(chosen & (bits != last))[:, : keys.shape[1]]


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
    """The same points as `nearest`, as a mask. For a large `k` this is many times faster."""

    @in_turn_on_cpu
    def select(*arguments: Array) -> jax.Array:
        return smallest_mask(*_candidates(*arguments), k=k)

    return select(queries, points, valid, jnp.asarray(radius), jnp.asarray(height_weight))


def _candidates(
    queries: Array, points: Array, valid: Array, radius: Scalar, height_weight: Scalar
) -> tuple[jax.Array, jax.Array]:
    squared = jax.lax.stop_gradient(squared_distances(queries, points, height_weight=height_weight))
    return squared, _spread(valid, squared) & (
        squared <= jnp.square(jnp.asarray(radius, squared.dtype))
    )


def _kth_smallest(bits: Array, k: int) -> tuple[jax.Array, jax.Array]:
    """Each row's k-th smallest integer, and how many are smaller.

    Memory traffic is the cost, so each run of eight bits is settled on a copy of one byte a key.
    """

    def settle_byte(byte: Scalar, state: tuple[Array, Array]) -> tuple[Array, Array]:
        kth, shift = state[0], 24 - 8 * jnp.asarray(byte, jnp.int32)
        digits = jnp.clip((bits - kth[:, None]) >> shift, 0, 255).astype(jnp.uint8)

        def settle_bit(bit: Scalar, state: tuple[Array, Array]) -> tuple[Array, Array]:
            probe = state[0] | (128 >> jnp.asarray(bit, jnp.int32))
            count = _count_below(digits, probe.astype(jnp.uint8))
            return jnp.where(count < k, probe, state[0]), jnp.where(count < k, count, state[1])

        digit, below = jax.lax.fori_loop(0, 8, settle_bit, (jnp.zeros_like(kth), state[1]))
        return kth | (digit << shift), below

    start: Array = jnp.zeros_like(bits[:, 0])
    kth, below = jax.lax.fori_loop(0, 4, settle_byte, (start, start))
    return kth, below


def _count_below(digits: Array, limit: Array) -> jax.Array:
    # XLA's CPU backend vectorises a sum of slices but not a comparison inside a reduction:
    # folding first is three times faster.
    parts = [(part < limit[:, None]).astype(jnp.uint8) for part in jnp.split(digits, _FOLD, axis=1)]
    narrowest = np.min_scalar_type(digits.shape[1])
    return jnp.sum(sum(parts[1:], parts[0]), axis=1, dtype=narrowest).astype(jnp.int32)


def _nth_true(flags: Array, n: Array) -> jax.Array:
    """The column of each row's n-th true flag, found without a running sum over the whole row."""
    blocks = jnp.reshape(flags, (len(flags), flags.shape[1] // _BLOCK, _BLOCK))
    sizes = blocks.sum(2, dtype=jnp.uint8).astype(jnp.int32)
    passed = jnp.cumsum(sizes, axis=1) < n[:, None]
    block = passed.sum(1, dtype=jnp.int32)
    wanted = n - masked(sizes, passed).sum(1, dtype=jnp.int32)
    inside = jnp.take_along_axis(blocks, block[:, None, None], axis=1, mode="clip")[:, 0]
    seen = jnp.cumsum(inside, axis=1, dtype=jnp.int32)
    return block * _BLOCK + (seen < wanted[:, None]).sum(1, dtype=jnp.int32)


def _spread(valid: Array, keys: Array) -> jax.Array:
    return jnp.broadcast_to(valid, keys.shape)


def _pad_last(values: Array, size: int, filler: Scalar) -> jax.Array:
    widths = [(0, 0)] * (values.ndim - 1) + [(0, size - values.shape[-1])]
    return jnp.pad(values, widths, constant_values=filler)
