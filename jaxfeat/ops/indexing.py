"""Masked selection: the building blocks that keep padding out of results and gradients."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, Shaped

from .tracing import Array, compiled

_WORD = 32
_MOST_PACKED = 4 * _WORD
_FEW = 2


class Selection(NamedTuple):
    """Row numbers with their mask. `rows` is 0 where `valid` is false."""

    rows: Int[jax.Array, "*selected"]
    valid: Bool[jax.Array, "*selected"]


def masked(values: Shaped[Array, "..."], valid: Bool[Array, "..."]) -> Shaped[jax.Array, "..."]:
    """Zero `values` where `valid`, which covers their leading axes, is false.

    >>> masked(jnp.array([[1.0, 2.0], [jnp.nan, 4.0]]), jnp.array([True, False])).tolist()
    [[1.0, 2.0], [0.0, 0.0]]
    """
    trailing = tuple(range(valid.ndim, values.ndim))
    return jnp.where(jnp.expand_dims(valid, trailing), values, jnp.zeros((), values.dtype))


@compiled()
def gather(
    values: Shaped[Array, "rows *item"], rows: Int[Array, "..."], valid: Bool[Array, "..."]
) -> Shaped[jax.Array, "..."]:
    """`values[rows]`, zero where `valid` is false. `values` may have no rows at all.

    >>> gather(jnp.array([5, 6, 7]), jnp.array([2, 99]), jnp.array([True, False])).tolist()
    [7, 0]
    """
    if len(values) == 0:
        values = jnp.zeros((1, *values.shape[1:]), values.dtype)
    return masked(jnp.take(values, rows, axis=0, mode="clip"), valid)


@compiled("size")
def compact(keep: Bool[Array, " rows"], *, size: int | None = None) -> Selection:
    """The first `size` rows where `keep` is true, in order. By default there is room for all.

    >>> compact(jnp.array([False, True, False, True])).rows.tolist()
    [1, 3, 0, 0]
    """
    size = len(keep) if size is None else size
    slot = arange(size)
    if len(keep) <= _FEW * size:
        count = running_sum(keep)
        rows = jnp.zeros(size, jnp.int32).at[jnp.where(keep, count - 1, size)]
        return Selection(rows.set(arange(len(keep)), mode="drop"), slot < count[-1:].sum())
    # For a few out of many, find each one's word of flags and then its bit, by counting bits.
    words = _packed(keep)
    counts = jax.lax.population_count(words).astype(jnp.int32)
    word, valid = run_numbers(counts, size=size), slot < counts.sum()
    bits, passed = gather(words, word, valid), gather(running_sum(counts) - counts, word, valid)
    bit = jnp.zeros_like(bits)
    for half in (16, 8, 4, 2, 1):
        below = jax.lax.population_count(bits & ((1 << (bit + half)) - 1)).astype(jnp.int32)
        bit = jnp.where(below <= slot - passed, bit + half, bit)
    return Selection(masked(word * _WORD + bit.astype(jnp.int32), valid), valid)


def running_sum(values: Shaped[Array, " rows"]) -> Shaped[jax.Array, " rows"]:
    """`cumsum`, with flags as int32."""
    if jnp.issubdtype(values.dtype, jnp.floating):
        return jnp.cumsum(values)  # added in order, floats would lose precision with the length
    values = jnp.asarray(values, jnp.int32 if values.dtype == bool else values.dtype)
    return _running(jax.lax.add, jax.lax.cumsum, values, start=0, reverse=False)


def _running(
    combine: Callable[[Array, Array], jax.Array],
    parallel: Callable[..., jax.Array],
    values: Array,
    start: int,
    reverse: bool,
) -> jax.Array:
    """On a CPU, a plain loop runs and compiles three times as fast as XLA's parallel scan."""

    def in_order(values: Array) -> jax.Array:
        def step(total: Array, value: Array) -> tuple[Array, Array]:
            return (combine(total, value),) * 2

        first: Array = jnp.asarray(start, values.dtype)
        return jnp.asarray(jax.lax.scan(step, first, values, reverse=reverse)[1])

    others = functools.partial(parallel, reverse=reverse)
    return jnp.asarray(jax.lax.platform_dependent(values, cpu=in_order, default=others))


def _packed(flags: Array) -> jax.Array:
    """Flags as the bits of words, lowest first."""
    blocks = jnp.pad(flags, (0, -len(flags) % _WORD)).reshape(-1, _WORD)
    bit = np.uint32(1) << np.arange(_WORD, dtype=np.uint32)
    return jnp.sum(jnp.where(blocks, bit[None], 0), axis=1, dtype=jnp.uint32)


@compiled()
def previous_valid(valid: Bool[Array, " rows"]) -> Selection:
    """For each row, the last valid row at or before it.

    >>> previous_valid(jnp.array([True, False, True, False])).rows.tolist()
    [0, 0, 2, 2]
    """
    rows = _nearest_true(valid, ahead=False)
    return Selection(jnp.maximum(rows, 0), rows >= 0)


@compiled()
def next_valid(valid: Bool[Array, " rows"]) -> Selection:
    """For each row, the first valid row at or after it.

    >>> next_valid(jnp.array([False, True, False, True])).rows.tolist()
    [1, 1, 3, 3]
    """
    rows = _nearest_true(valid, ahead=True)
    return Selection(jnp.where(rows < len(valid), rows, 0), rows < len(valid))


def _nearest_true(flags: Array, ahead: bool) -> jax.Array:
    """The closest true row at or before each row, else -1; or at or after it, else the length."""
    size, number = len(flags), np.arange(len(flags), dtype=np.int32)
    none = size if ahead else -1
    if size > _MOST_PACKED:
        rows = jnp.where(flags, number, none)
        scans = (jax.lax.min, jax.lax.cummin) if ahead else (jax.lax.max, jax.lax.cummax)
        return _running(*scans, rows, start=none, reverse=ahead)
    # A track's flags fit in a few words, and counting their zeros is faster than XLA's scan.
    words = _packed(flags)
    closest = jnp.full(size, none, jnp.int32)
    for first in range(0, size, _WORD)[:: -1 if ahead else 1]:
        below = (1 << np.clip(number + (not ahead) - first, 0, _WORD).astype(np.int64)) - 1
        bits = words[first // _WORD] & (~below if ahead else below).astype(np.uint32)
        zeros = jax.lax.clz(bits & -bits if ahead else bits).astype(jnp.int32)
        closest = jnp.where(bits > 0, first + _WORD - 1 - zeros, closest)
    return closest


def predecessor(valid: Bool[Array, " rows"]) -> Selection:
    """For each valid row, the valid row before it."""
    one_later = previous_valid(jnp.pad(valid, (1, 0))[:-1])
    found = one_later.valid & valid
    return Selection(masked(one_later.rows - 1, found), found)


def arange(size: int) -> Int[jax.Array, " size"]:
    """Row numbers as int32, whether or not 64-bit types are enabled."""
    return jnp.arange(size, dtype=jnp.int32)


@compiled("size")
def run_numbers(lengths: Int[Array, " runs"], *, size: int) -> Int[jax.Array, " size"]:
    """Which run each of `size` rows is in, for runs laid end to end; `len(lengths)` past the last.

    >>> run_numbers(jnp.array([2, 0, 1]), size=4).tolist()
    [0, 0, 2, 3]
    """
    return running_sum(jnp.zeros(size, jnp.int32).at[running_sum(lengths)].add(1, mode="drop"))
