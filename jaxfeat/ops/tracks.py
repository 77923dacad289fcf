"""Operations along time, on one track. Use `jax.vmap` for many.

`values` has one row a step and any trailing axes. Rows where `valid` is false may hold anything.
With `angular=True` the values are angles, and differences are taken the short way round.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from .geometry import TURN, wrap_angle
from .indexing import arange, gather, masked, next_valid, predecessor, previous_valid, running_sum
from .tracing import Array, Scalar, compiled

# Seconds within which two times are one. 5 * 0.1 and 0.5 differ in float32.
_SAME_TIME = 1e-4


class Track(NamedTuple):
    """Values over time with their mask. They are zero where `valid` is false."""

    values: Float[jax.Array, "steps *channels"]
    valid: Bool[jax.Array, " steps"]


@compiled("angular")
def fill_gaps(
    values: Float[Array, "steps *channels"],
    valid: Bool[Array, " steps"],
    *,
    current_step: Scalar | None = None,
    angular: bool = False,
) -> Track:
    """Interpolate linearly between valid steps. Steps before the first or after the last stay out.

    With `current_step`, a step up to it is filled only from steps up to it, so that the future
    never reaches the history.

    >>> seen = jnp.array([False, True, False, True, False])
    >>> fill_gaps(jnp.array([-1.0, 2.0, -1.0, 4.0, -1.0]), seen).values.tolist()
    [0.0, 2.0, 3.0, 4.0, 0.0]
    """
    step = arange(len(valid))
    before, after = previous_valid(valid), next_valid(valid)
    filled = before.valid & after.valid
    if current_step is not None:
        filled &= (step > current_step) | (after.rows <= current_step)
    fraction = (step - before.rows).astype(values.dtype) / jnp.maximum(
        after.rows - before.rows, 1
    ).astype(values.dtype)
    return blend(values, before.rows, after.rows, fraction, filled, angular)


@compiled("angular")
def resample_track(
    values: Float[Array, "steps *channels"],
    valid: Bool[Array, " steps"],
    times: Float[Array, " steps"],
    new_times: Float[Array, " samples"],
    *,
    current_time: Scalar | None = None,
    max_gap: Scalar = math.inf,
    angular: bool = False,
) -> Track:
    """The track at `new_times`, linear between valid steps and never extrapolated.

    Times are seconds from the scene's start and `times` ascend. A sample is masked if the steps
    round it are more than `max_gap` apart, or if it lies at or before `current_time` and would
    need a later step.

    >>> x, times = jnp.array([0.0, 4.0]), jnp.array([0.0, 1.0])
    >>> resample_track(x, jnp.ones(2, bool), times, jnp.array([0.25, 2.0])).values.tolist()
    [1.0, 0.0]
    """
    earlier, later = previous_valid(valid), next_valid(valid)
    ascending = jnp.where(earlier.valid, gather(times, *earlier), -jnp.inf)
    passed = jnp.searchsorted(ascending, new_times + _SAME_TIME, side="right")
    begun = gather(earlier.valid, passed - 1, passed > 0)
    before = gather(earlier.rows, passed - 1, begun)
    on_a_step = gather(times, before, begun) >= new_times - _SAME_TIME
    after = jnp.where(on_a_step, before, gather(later.rows, passed, begun))
    inside = begun & (on_a_step | gather(later.valid, passed, passed < len(valid)))
    start, end = gather(times, before, inside), gather(times, after, inside)
    inside &= end - start <= max_gap + _SAME_TIME
    if current_time is not None:
        inside &= (new_times > current_time + _SAME_TIME) | (end <= current_time + _SAME_TIME)
    apart = end > start
    fraction = masked(new_times - start, apart) / jnp.where(apart, end - start, 1.0)
    return blend(values, before, after, fraction, inside, angular)


@compiled("angular")
def derivative(
    values: Float[Array, "steps *channels"],
    valid: Bool[Array, " steps"],
    dt: Scalar,
    *,
    angular: bool = False,
) -> Track:
    """The rate of change a second since the valid step before. It never looks ahead.

    A track's first step has no derivative and is masked.

    >>> derivative(jnp.array([0.0, 1.0, 2.0, 10.0]), jnp.ones(4, bool), 1.0).values.tolist()
    [0.0, 1.0, 1.0, 8.0]
    """
    earlier = predecessor(valid)
    change = masked(values, earlier.valid) - gather(values, *earlier)
    steps = jnp.where(earlier.valid, arange(len(valid)) - earlier.rows, 1).astype(values.dtype)
    rate = (wrap_angle(change) if angular else change) / _per_row(steps * dt, values)
    return Track(rate, earlier.valid)


@compiled()
def unwrap_angles(
    angles: Float[Array, " steps"], valid: Bool[Array, " steps"]
) -> Float[jax.Array, " steps"]:
    """Add whole turns so that no jump between valid steps exceeds pi. The first is kept.

    >>> print(f"{unwrap_angles(jnp.array([3.1, -3.1]), jnp.ones(2, bool))[1]:.3f}")
    3.183
    """
    earlier = predecessor(valid)
    jump = masked(angles, earlier.valid) - gather(angles, *earlier)
    turns = running_sum(jnp.round(jump / TURN).astype(jnp.int32))
    return masked(angles - TURN * turns.astype(jump.dtype), valid)


def blend(
    values: Array, before: Array, after: Array, fraction: Array, valid: jax.Array, angular: bool
) -> Track:
    """The values `fraction` of the way from the rows `before` to the rows `after`."""
    start = gather(values, before, valid)
    change = gather(values, after, valid) - start
    change = wrap_angle(change) if angular else change
    return Track(start + change * _per_row(masked(fraction, valid), values), valid)


def _per_row(factor: Array, values: Array) -> jax.Array:
    return jnp.expand_dims(factor, tuple(range(1, values.ndim)))
