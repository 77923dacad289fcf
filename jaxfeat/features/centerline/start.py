"""Which of a route's lanes a vehicle is on."""

import math

import jax
import jax.numpy as jnp

from ... import ops
from ...ops.indexing import arange
from ...ops.polygons import (
    BORDER,
    crosses_ray,
    squared_gap,
    squared_gap_to_bounds,
    squared_gap_to_box,
)
from ...ops.runs import Runs, Window, closest_in_runs, sweep
from ...ops.tracing import Array
from .graph import LaneGraph, LaneRoute

HALF_LANE_WIDTH = 1.75
"""How far a lane without an outline reaches on each side of its path."""

# Consecutive lanes share corners, so equal distances are common, and rounding must not rank them.
_TIE = 3e-5
# A sweep tallies three counts of up to `WINDOW` in one word, which costs one reduction.
_POSE_CROSSINGS, _CENTRE_CROSSINGS, _ON_BORDER = 0, 8, 16


def starting_slot(
    graph: LaneGraph, route: LaneRoute, pose: Array, origin: Array, box: tuple[float, float, float]
) -> jax.Array:
    """The starting lane's place in `route`. `box` is length, width and the centre's lead.

    Of the lanes that hold the pose it is the best aligned; failing that, the first that holds the
    box's centre; failing that, the one closest to the box.
    """
    graph, pose = jax.lax.stop_gradient((graph, pose))
    rows = graph.outline[route.lanes]
    closed = rows != route.lanes
    outlines, bounds = graph.place(rows, pose[:2], origin)
    first_corner = graph.ends[rows, 0] + outlines.shift
    outlines = outlines._replace(tail=jnp.where(closed[:, None], first_corner, outlines.tail))
    centre = ops.rotate(jnp.array([box[2], 0.0], pose.dtype), pose[2])

    holds_pose, holds_centre = _holders(graph, outlines, bounds, closed, route.valid, centre)
    error = _heading_errors(graph, route.lanes, pose, origin, holds_pose, closed)
    searching = route.valid & ~holds_pose.any() & ~holds_centre.any()
    gap = _box_gaps(graph, outlines, bounds, searching, ops.as_pose(centre, pose[2]), box[:2])
    closest = jnp.where(holds_centre.any(), holds_centre, gap <= gap.min() * (1 + 1e-6) + _TIE)
    return jnp.argmin(jnp.where(holds_pose.any(), error, jnp.where(closest, 0.0, 1.0)))


def _holders(
    graph: LaneGraph, outlines: Runs, bounds: Array, closed: jax.Array, valid: Array, centre: Array
) -> tuple[jax.Array, jax.Array]:
    """Which outlines hold the pose, border included, and which hold the box's centre."""
    margin = jnp.where(closed, BORDER**2, HALF_LANE_WIDTH**2).astype(centre.dtype)

    def visit(flags: jax.Array, window: Window) -> jax.Array:
        tests = {
            _POSE_CROSSINGS: crosses_ray(window.start, window.end),
            _CENTRE_CROSSINGS: crosses_ray(window.start - centre[None], window.end - centre[None]),
            _ON_BORDER: squared_gap(window.start, window.end) <= margin[window.run],
        }
        marks = sum(jnp.where(window.valid & test, 1 << bit, 0) for bit, test in tests.items())
        tally = jnp.sum(marks, dtype=jnp.int32)
        odd = tally & (1 << _POSE_CROSSINGS | 1 << _CENTRE_CROSSINGS)
        updated = (flags ^ odd) | (tally & (0xFF << _ON_BORDER))
        return jnp.where(arange(len(flags)) == window.run, updated, flags)

    low, high = bounds[:, 0], bounds[:, 1]
    near = squared_gap_to_bounds(low, high) <= margin
    near |= squared_gap_to_bounds(low - centre[None], high - centre[None]) == 0
    bound = jnp.where(valid & near, 0.0, jnp.inf)
    flags = sweep(graph.planes, outlines, bound, visit, jnp.zeros_like(outlines.size))
    inside = closed & ((flags >> _POSE_CROSSINGS) & 1 == 1)
    return inside | (flags >> _ON_BORDER > 0), closed & ((flags >> _CENTRE_CROSSINGS) & 1 == 1)


def _heading_errors(
    graph: LaneGraph, lanes: Array, pose: Array, origin: Array, wanted: Array, closed: Array
) -> jax.Array:
    """How far each wanted lane's nearest vertex points from the pose's heading."""
    paths = graph.place(lanes, pose[:2], origin)[0]
    bound = jnp.where(wanted, 0.0, jnp.inf).astype(pose.dtype)
    vertex = closest_in_runs(graph.planes, paths, bound, lambda w: ops.dot(w.start, w.start))[1]
    error = jnp.abs(ops.wrap_angle(graph.heading[paths.start + vertex] - pose[2]))
    # Without an outline, a lane also reaches back over the end of the one before it.
    ahead = ops.rotate(graph.ends[lanes, 0] + paths.shift, -pose[2])[:, 0] > 0
    too_early = ~closed & (vertex == 0) & ahead
    return jnp.where(wanted, jnp.where(too_early, error + math.pi / 4, error), jnp.inf)


def _box_gaps(
    graph: LaneGraph,
    outlines: Runs,
    bounds: Array,
    wanted: Array,
    centre: Array,
    size: tuple[float, float],
) -> jax.Array:
    """The distance from the box to each wanted outline that could be the closest."""
    half_size = size[0] / 2, size[1] / 2

    def measure(window: Window) -> jax.Array:
        start, end = (ops.to_frame(each, centre[None]) for each in (window.start, window.end))
        return squared_gap_to_box(start, end, half_size)

    low, high = bounds[:, 0] - centre[None, :2], bounds[:, 1] - centre[None, :2]
    at_least = jnp.sqrt(squared_gap_to_bounds(low, high)) - math.hypot(*half_size)
    bound = jnp.where(wanted, at_least, jnp.inf)
    return closest_in_runs(graph.planes, outlines, bound, measure, slack=1e-2)[0]
