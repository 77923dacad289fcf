"""Length, resampling, interpolation and projection of polylines.

A polyline is its valid points in order; the others may hold anything. Lengths use every column
given, so pass `points[:, :2]` to measure in the plane. Repeated points are harmless.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from .geometry import direction, dot, norm
from .indexing import (
    arange,
    compact,
    gather,
    masked,
    next_valid,
    predecessor,
    previous_valid,
)
from .polygons import foot_fraction
from .tracing import Array, Scalar, compiled

# Metres past an end that still count as on the polyline, for sums rounded in another order.
END_SLACK = 1e-4


class Segments(NamedTuple):
    """Row i is the segment that ends at point i. It is valid if it has a length."""

    start: Float[jax.Array, "points dims"]
    step: Float[jax.Array, "points dims"]
    length: Float[jax.Array, " points"]
    valid: Bool[jax.Array, " points"]


class PathSamples(NamedTuple):
    """Places on a polyline, with its heading there (0 if it has no length). Zero where masked."""

    position: Float[jax.Array, "*samples dims"]
    heading: Float[jax.Array, "*samples"]
    valid: Bool[jax.Array, "*samples"]


class Projection(NamedTuple):
    """The closest place on a polyline. All zero if the polyline has no point."""

    position: Float[jax.Array, " dims"]
    heading: Float[jax.Array, ""]
    arc_length: Float[jax.Array, ""]
    offset: Float[jax.Array, ""]
    """The distance to that place, positive if the query lies to the left."""
    valid: Bool[jax.Array, ""]


@compiled()
def segments(points: Float[Array, "points dims"], valid: Bool[Array, " points"]) -> Segments:
    """The straight pieces between consecutive valid points."""
    chex.assert_shape(points, (*valid.shape, None))
    earlier = predecessor(valid)
    start = gather(points, *earlier)
    step = masked(points, earlier.valid) - start
    length = norm(step)
    return Segments(masked(start, length > 0), step, length, length > 0)


@compiled()
def arc_lengths(
    points: Float[Array, "points dims"], valid: Bool[Array, " points"]
) -> Float[jax.Array, " points"]:
    """The distance along the polyline to each point; zero at masked points."""
    return masked(jnp.cumsum(segments(points, valid).length), valid)


@compiled()
def polyline_length(
    points: Float[Array, "points dims"], valid: Bool[Array, " points"]
) -> Float[jax.Array, ""]:
    """The total length.

    >>> float(polyline_length(jnp.array([[0.0, 0], [3, 4], [3, 6]]), jnp.ones(3, bool)))
    7.0
    """
    return jnp.max(arc_lengths(points, valid), initial=0.0)


@compiled()
def interpolate_polyline(
    points: Float[Array, "points dims"],
    valid: Bool[Array, " points"],
    distances: Float[Array, "*samples"],
) -> PathSamples:
    """The places at `distances` along the polyline. Those beyond either end are masked.

    At a vertex the heading is that of the segment that arrives there.
    """
    pieces = segments(points, valid)
    ends = jnp.cumsum(pieces.length)
    total = jnp.max(ends, initial=0.0)
    inside = jnp.any(valid) & (distances >= -END_SLACK) & (distances <= total + END_SLACK)
    distances = jnp.clip(masked(distances, inside), 0.0, total)

    # The search can land on a repeated or masked point, which ends no segment.
    before, after = previous_valid(pieces.valid), next_valid(pieces.valid)
    usable = jnp.where(before.valid, before.rows, after.rows)
    moving = inside & pieces.valid.any()
    row = gather(usable, jnp.searchsorted(ends, distances), moving)

    length = jnp.where(moving, gather(pieces.length, row, moving), 1.0)
    fraction = 1.0 - (gather(ends, row, moving) - distances) / length
    step = gather(pieces.step, row, moving)
    position = gather(pieces.start, row, moving) + fraction[..., None] * step
    position += masked(_first_point(points, valid, distances.shape), inside & ~moving)
    return PathSamples(position, direction(step), inside)


@compiled("count")
def resample_polyline(
    points: Float[Array, "points dims"],
    valid: Bool[Array, " points"],
    *,
    count: int,
    spacing: Scalar | None = None,
) -> PathSamples:
    """`count` samples at equal arc length: from end to end, or `spacing` apart from the start.

    With `spacing`, samples past the end are masked.

    >>> line = jnp.array([[0.0, 0], [1, 0], [1, 0], [2, 0]])
    >>> resample_polyline(line, jnp.ones(4, bool), count=5).position[:, 0].tolist()
    [0.0, 0.5, 1.0, 1.5, 2.0]
    """
    if spacing is None:
        distances = jnp.linspace(0, 1, count, dtype=points.dtype) * polyline_length(points, valid)
    else:
        distances = jnp.arange(count, dtype=points.dtype) * spacing
    return interpolate_polyline(points, valid, distances)


@compiled("count")
def resample_by_index(
    points: Float[Array, "points dims"], valid: Bool[Array, " points"], *, count: int
) -> PathSamples:
    """`count` of the polyline's own points: sample i of n is point `i * (n - 1) // (count - 1)`.

    A point's heading is that of the segment that leaves it; the last point takes the last one's.

    >>> line = jnp.array([[0.0, 0], [1, 0], [5, 0]])
    >>> resample_by_index(line, jnp.ones(3, bool), count=5).position[:, 0].tolist()
    [0.0, 0.0, 1.0, 1.0, 5.0]
    """
    packed = gather(points, *compact(valid))
    return sample_runs(packed, jnp.int32(0), jnp.sum(valid, dtype=jnp.int32), count=count)


@compiled("count")
def sample_runs(
    points: Float[Array, "points dims"],
    start: Int[Array, "*polylines"],
    size: Int[Array, "*polylines"],
    *,
    count: int,
) -> PathSamples:
    """`resample_by_index` for polylines that are runs `points[start : start + size]` of one array.

    A run of size 0 is masked.
    """
    start, size = start[..., None], size[..., None]
    sample = jnp.broadcast_to(arange(count), (*size.shape[:-1], count))
    row = start + sample * (size - 1) // max(count - 1, 1)
    valid = jnp.broadcast_to(size > 0, row.shape)

    return PathSamples(
        gather(points, row, valid), headings_in_runs(points, row, start, size), valid
    )


def headings_in_runs(points: Array, row: Array, start: Array, size: Array) -> jax.Array:
    """The direction in which each point's run leaves it; at the run's end, in which it arrives."""
    steps = jnp.diff(points, axis=0)
    moves = (steps != 0).any(-1)
    ahead, behind = next_valid(moves), previous_valid(moves)
    last, long = start + size - 2, size > 1  # the run's last segment
    final = gather(jnp.where(behind.valid, behind.rows, -1), last, long)
    found = jnp.broadcast_to(long & (final >= start), row.shape)
    forward = gather(jnp.where(ahead.valid, ahead.rows, len(points)), row, found)
    return direction(gather(steps, jnp.minimum(jnp.maximum(forward, row), final), found))


@compiled()
def project_to_polyline(
    points: Float[Array, "points dims"], valid: Bool[Array, " points"], query: Float[Array, " dims"]
) -> Projection:
    """The place on the polyline closest to `query`; the earliest one on a tie.

    >>> line = jnp.array([[0.0, 0], [8, 0]])
    >>> hit = project_to_polyline(line, jnp.ones(2, bool), jnp.array([4.0, -2.0]))
    >>> float(hit.arc_length), float(hit.offset)
    (4.0, -2.0)
    """
    pieces = segments(points, valid)
    relative = pieces.start - query[None]
    fraction = foot_fraction(relative, pieces.step)
    miss = relative + fraction[:, None] * pieces.step
    # Seen from afar, neighbouring segments are equally close in float32. Only one holds the dip.
    earlier = predecessor(pieces.valid)
    is_last = ~jnp.pad(next_valid(pieces.valid).valid, (0, 1))[1:]
    entered = (fraction > 0) | (gather(fraction, *earlier) == 1) | ~earlier.valid
    dips = pieces.valid & entered & ((fraction < 1) | is_last)
    row = jnp.argmin(jnp.append(jnp.where(dips, dot(miss, miss), jnp.inf), jnp.inf))

    moving, found = pieces.valid.any(), jnp.any(valid)
    along = jnp.cumsum(pieces.length) - (1.0 - fraction) * pieces.length
    step = gather(pieces.step, row, moving)
    position = gather(pieces.start, row, moving) + gather(fraction, row, moving) * step
    position += masked(_first_point(points, valid, ()), ~moving)
    away = masked(query - position, found)
    offset = jnp.where(step[0] * away[1] < step[1] * away[0], -1.0, 1.0) * norm(away)
    return Projection(position, direction(step), gather(along, row, moving), offset, found)


def _first_point(points: Array, valid: Array, shape: tuple[int, ...]) -> jax.Array:
    """Where a polyline without length lies."""
    first = gather(points, jnp.argmax(jnp.append(valid, True)), jnp.any(valid))
    return jnp.broadcast_to(first, (*shape, len(first)))
