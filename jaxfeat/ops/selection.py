"""The exact k smallest of each row's keys, under a mask. On a tie the lower column wins.

XLA's `top_k` on a CPU costs more for every further key that it keeps. So there, the least key is
found by two minima, and many keys by bisection on their bits and then a sorting network.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Shaped

from .indexing import Selection, arange, compact, masked, running_sum
from .tracing import Array, Scalar, compiled, in_turn_on_cpu

_FOLD = 32  # slices that are combined before a reduction; see count_below_limit
_BLOCK = 128  # columns to a block when ties are ranked
_LAST = np.uint32(2**32 - 1)
_MANY_KEYS, _MANY_ROWS = 128, 4


@compiled("k")
def smallest(keys: Float[Array, "*batch n"], valid: Bool[Array, "..."], *, k: int) -> Selection:
    """Where the `k` smallest valid keys lie along the last axis, smallest first.

    `k` may exceed the length. `valid` broadcasts against `keys`. Infinity and NaN are never chosen.

    >>> smallest(jnp.array([3.0, 1.0, 2.0]), jnp.array([True, True, False]), k=3).rows.tolist()
    [1, 0, 0]
    """
    (*batch, size), keys = keys.shape, jax.lax.stop_gradient(keys)
    keys = jnp.where(_usable(keys, valid), keys, jnp.inf).reshape(math.prod(batch), size)
    general, on_cpu = functools.partial(_by_top_k, k=k), None
    if keys.dtype == jnp.float32 and size > _BLOCK and k == 1:
        on_cpu = _least
    elif keys.dtype == jnp.float32 and len(keys) >= _MANY_ROWS and _MANY_KEYS <= k <= size:
        on_cpu = in_turn_on_cpu(functools.partial(_by_bisection, k=k))
    found = (
        jax.lax.platform_dependent(keys, cpu=on_cpu, default=general) if on_cpu else general(keys)
    )
    return Selection(masked(*found).reshape(*batch, k), found.valid.reshape(*batch, k))


@compiled("k")
def smallest_mask(
    keys: Float[Array, "rows n"], valid: Bool[Array, "..."], *, k: int
) -> Bool[jax.Array, "rows n"]:
    """`smallest` as a mask, at float32 precision. Its cost does not depend on `k`."""
    valid = _usable(keys, valid)
    if not 0 < k < keys.shape[1]:
        return valid & (k > 0)
    bits = _padded(jnp.where(valid, _ordered_bits(keys), _LAST), _BLOCK, _LAST)
    kth, below = _kth_smallest(bits, k)
    cut = _nth_true(bits == kth[:, None], k - below)
    early = arange(bits.shape[1])[None] <= cut[:, None]
    chosen = (bits < kth[:, None]) | ((bits == kth[:, None]) & early)
    return jnp.asarray(chosen & (bits != _LAST))[:, : keys.shape[1]]


def _usable(keys: Array, valid: Array) -> jax.Array:
    return jnp.broadcast_to(valid, keys.shape) & (keys < jnp.inf)


def _by_top_k(keys: Array, k: int) -> Selection:
    room = ((0, 0), (0, max(k - keys.shape[1], 0)))
    scores = masked(-keys, keys != 0)  # top_k would rank -0.0 below 0.0
    best, rows = jax.lax.top_k(jnp.pad(scores, room, constant_values=-jnp.inf), k)
    return Selection(rows, best > -jnp.inf)


def _least(keys: Array) -> Selection:
    def minimum(values: Array) -> jax.Array:
        return functools.reduce(jax.lax.min, jnp.split(values, _FOLD, 1)).min(1, keepdims=True)

    bits = _padded(_ordered_bits(keys), _FOLD, _LAST)
    least = minimum(bits)
    column = minimum(jnp.where(bits == least, arange(bits.shape[1])[None], bits.shape[1]))
    return Selection(column, least < _ordered_bits(jnp.float32(jnp.inf)))


def _by_bisection(keys: Array, k: int) -> Selection:
    chosen = smallest_mask(keys, jnp.bool(True), k=k)
    rows, found = jax.vmap(functools.partial(compact, size=k))(chosen)
    bits = jnp.where(found, _ordered_bits(jnp.take_along_axis(keys, rows, 1, mode="clip")), _LAST)
    order = _argsorted(bits.T).T.astype(jnp.int32)
    return Selection(jnp.take_along_axis(rows, order, 1, mode="clip"), found)


def _argsorted(keys: Array) -> jax.Array:
    """The stable order down each column: a bitonic network, on all columns at once.

    Every exchange puts the lesser key first, so a partner past the end can be skipped.
    """
    place, merges = arange(len(keys)), range(1, (len(keys) - 1).bit_length() + 1)
    flips = [f for m in merges for f in (2**m - 1, *(2**n for n in reversed(range(m - 1))))]

    def exchange(pairs: tuple[jax.Array, ...], flip: Array) -> tuple[tuple[jax.Array, ...], None]:
        partner, (key, row) = jnp.where(place ^ flip < len(keys), place ^ flip, place), pairs
        key2, row2 = (v.at[partner].get(mode="clip", wrap_negative_indices=False) for v in pairs)
        swap = ((key2 < key) | ((key2 == key) & (row2 < row))) == (partner > place)[:, None]
        return (jnp.where(swap, key2, key), jnp.where(swap, row2, row)), None

    rows = jnp.broadcast_to(place.astype(np.min_scalar_type(len(keys)))[:, None], keys.shape)
    start: tuple[jax.Array, ...] = jnp.asarray(keys), rows
    return jax.lax.scan(exchange, start, np.array(flips, np.int32), unroll=2)[0][1]


def _ordered_bits(keys: Array) -> jax.Array:
    """Unsigned integers that sort as the floats do."""
    bits = jax.lax.bitcast_convert_type(keys.astype(jnp.float32), jnp.int32)
    lowest = np.int32(-(2**31))
    return jnp.where(bits < 0, -bits, bits ^ lowest).astype(jnp.uint32)


def _kth_smallest(bits: Array, k: int) -> tuple[jax.Array, jax.Array]:
    """Each row's k-th smallest integer, and how many are smaller.

    Memory traffic is the cost, so each run of eight bits is settled on a copy of one byte a key.
    """

    def settle_byte(byte: Scalar, state: tuple[Array, Array]) -> tuple[Array, Array]:
        kth, shift = state[0][:, None], 24 - 8 * jnp.asarray(byte).astype(jnp.uint32)
        digits = jnp.minimum((jnp.maximum(bits, kth) - kth) >> shift, 255).astype(jnp.uint8)

        def settle_bit(bit: Scalar, state: tuple[Array, Array]) -> tuple[Array, Array]:
            probe = state[0] | (128 >> jnp.asarray(bit).astype(jnp.uint32))
            count = count_below_limit(digits, probe.astype(jnp.uint8))
            return jnp.where(count < k, probe, state[0]), jnp.where(count < k, count, state[1])

        digit, below = jax.lax.fori_loop(0, 8, settle_bit, (jnp.zeros_like(state[0]), state[1]))
        return state[0] | (digit << shift), below

    start: Array = jnp.zeros_like(bits[:, 0])
    kth, below = jax.lax.fori_loop(0, 4, settle_byte, (start, start.astype(jnp.int32)))
    return kth, below


def count_below_limit(values: Shaped[Array, "rows n"], limit: Shaped[Array, " rows"]) -> jax.Array:
    """`(values < limit).sum(1)`, three times as fast on a CPU.

    XLA vectorises a sum of slices there, but not a comparison inside a reduction.
    """
    whole = values.shape[1] // _FOLD * _FOLD
    parts = [part < limit[:, None] for part in jnp.split(values[:, :whole], _FOLD, axis=1)]
    folded = functools.reduce(jnp.add, (part.astype(jnp.uint8) for part in parts))
    most = folded.sum(1, dtype=np.min_scalar_type(whole)).astype(jnp.int32)
    return most + (values[:, whole:] < limit[:, None]).sum(1, dtype=jnp.int32)


def _nth_true(flags: Array, n: Array) -> jax.Array:
    """The column of each row's n-th true flag, found without a running sum over the whole row."""
    blocks = jnp.reshape(flags, (len(flags), flags.shape[1] // _BLOCK, _BLOCK))
    sizes = blocks.sum(2, dtype=jnp.uint8).astype(jnp.int32)
    passed = jax.vmap(running_sum)(sizes) < n[:, None]
    block = passed.sum(1, dtype=jnp.int32)
    wanted = n - masked(sizes, passed).sum(1, dtype=jnp.int32)
    inside = jnp.take_along_axis(blocks, block[:, None, None], axis=1, mode="clip")[:, 0]
    seen = jax.vmap(running_sum)(inside)
    return block * _BLOCK + (seen < wanted[:, None]).sum(1, dtype=jnp.int32)


def _padded(values: Array, multiple: int, filler: Scalar) -> jax.Array:
    return jnp.pad(values, ((0, 0), (0, -values.shape[1] % multiple)), constant_values=filler)
