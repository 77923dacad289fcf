"""Work on polylines that are runs `points[start : start + count]` of one long array.

A map's polylines differ in length a thousandfold, so padding each to the longest would waste
nearly all the work. These functions cost what the runs that they read are long.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from .indexing import arange, gather, running_sum
from .tracing import Array

WINDOW = 64
"""Segments that a sweep reads at once. Its points must be followed by this many spare ones."""

_Result = TypeVar("_Result")
_State = tuple[_Result, jax.Array, jax.Array, jax.Array, jax.Array]


class Runs(NamedTuple):
    """Some runs, placed in one frame."""

    start: Int[jax.Array, " runs"]
    size: Int[jax.Array, " runs"]
    shift: Float[jax.Array, "runs 2"]
    """What to add to a run's points."""
    tail: Float[jax.Array, "runs 2"]
    """Where the segment from its last point leads, after the shift."""


class Window(NamedTuple):
    """Consecutive segments of one run. Segment i starts at the run's point `first + i`."""

    run: Int[jax.Array, ""]
    first: Int[jax.Array, ""]
    start: Float[jax.Array, "window 2"]
    end: Float[jax.Array, "window 2"]
    valid: Bool[jax.Array, " window"]


def sweep(
    planes: Float[Array, "2 points"],
    runs: Runs,
    bound: Float[Array, " runs"],
    visit: Callable[[_Result, Window], _Result],
    initial: _Result,
    limit: Callable[[_Result], Array | float] = lambda result: math.inf,
) -> _Result:
    """Fold `visit` over the segments of runs, in order of `bound`. No gradient flows through.

    It leaves out runs whose bound is infinite, and stops at the first above `limit(result)`.
    """
    planes, runs, bound = jax.lax.stop_gradient((planes, runs, bound))

    def step(state: _State[_Result]) -> _State[_Result]:
        result, bound, run, first, _ = state
        xy = jax.lax.dynamic_slice(planes, (jnp.int32(0), runs.start[run] + first), (2, WINDOW + 1))
        x, y = xy + runs.shift[run][:, None]
        after = runs.size[run] - 1 - first - arange(WINDOW)
        tail = runs.tail[run]
        end = jnp.where(after == 0, tail[0], x[1:]), jnp.where(after == 0, tail[1], y[1:])
        start = jnp.stack([x[:-1], y[:-1]], axis=-1)
        result = visit(result, Window(run, first, start, jnp.stack(end, axis=-1), after >= 0))
        finished = first + WINDOW >= runs.size[run]
        bound = jnp.where((arange(len(bound)) == run) & finished, jnp.inf, bound)
        return go_on(result, bound, jnp.where(finished, 0, first + WINDOW))

    def go_on(result: _Result, bound: Array, first: jax.Array) -> _State[_Result]:
        run = jnp.argmin(bound).astype(jnp.int32)
        wanted = (bound[run] < jnp.inf) & (bound[run] <= limit(result))
        return result, jnp.asarray(bound), run, first, wanted

    return jax.lax.while_loop(lambda s: s[-1], step, go_on(initial, bound, jnp.int32(0)))[0]


def closest_in_runs(
    planes: Float[Array, "2 points"],
    runs: Runs,
    bound: Float[Array, " runs"],
    measure: Callable[[Window], Array],
    slack: float = 0.0,
) -> tuple[Float[jax.Array, " runs"], Int[jax.Array, " runs"]]:
    """Each run's least distance and the first segment that has it; `measure` gives its square.

    A run whose `bound` exceeds the overall least by more than `slack` is not read, and its distance
    is infinite.
    """

    def visit(best: tuple[Array, Array], window: Window) -> tuple[Array, Array]:
        squared = jnp.where(window.valid, jax.lax.stop_gradient(measure(window)), jnp.inf)
        here = jnp.argmin(squared).astype(jnp.int32)
        distance = jnp.sqrt(squared[here])
        better = (arange(len(bound)) == window.run) & (distance < best[0])
        return jnp.where(better, distance, best[0]), jnp.where(better, window.first + here, best[1])

    initial: tuple[Array, Array] = jnp.full_like(bound, jnp.inf), jnp.zeros_like(runs.size)
    distance, segment = sweep(planes, runs, bound, visit, initial, lambda b: b[0].min() + slack)
    return jnp.asarray(distance), jnp.asarray(segment)


def count_below(
    ascending: Float[Array, " points"],
    start: Int[Array, "*#queries"],
    count: Int[Array, "*queries"],
    values: Float[Array, "*queries"],
) -> Int[jax.Array, "*queries"]:
    """How many of each run of `ascending` lie below that run's value."""
    ascending, values = jax.lax.stop_gradient((ascending, values))

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        below, stride = state
        inside = below + stride <= count
        further = inside & (gather(ascending, start + below + stride - 1, inside) < values)
        return jnp.where(further, below + stride, below), stride // 2

    widest = jnp.int32(1 << 30) >> (jax.lax.clz(jnp.max(count, initial=1)) - 1)
    initial: tuple[Array, Array] = jnp.zeros_like(count), widest
    return jnp.asarray(jax.lax.while_loop(lambda state: state[1] > 0, halve, initial)[0])


def sums_within_runs(
    values: Float[Array, " points"], first: Int[Array, " points"]
) -> Float[jax.Array, " points"]:
    """The sum of `values[first[i] : i]` for each i, to the precision of that sum itself."""
    # A float32 running sum over a city would lose centimetres. Integers wrap but lose nothing.
    coarse = jnp.round(values * 1024)

    def since_first(parts: Array) -> jax.Array:
        before = running_sum(parts) - parts
        return (before - before[first]).astype(values.dtype)

    return since_first(coarse.astype(jnp.int32)) / 1024 + since_first(values - coarse / 1024)
