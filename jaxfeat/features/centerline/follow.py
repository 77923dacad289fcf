"""From a pose and a route to the centerline ahead."""

from enum import IntEnum
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Bool, Float, Int

from ... import ops
from ...ops.indexing import arange, running_sum
from ...ops.polygons import squared_gap, squared_gap_to_bounds
from ...ops.polylines import END_SLACK
from ...ops.runs import Runs, closest_in_runs, count_below
from ...ops.tracing import Array, Scalar, compiled
from .graph import LaneGraph, LaneRoute
from .start import starting_slot

NUPLAN_EGO_BOX = (5.176, 2.297, 1.461)
"""Length, width, and how far the centre lies ahead of the rear axle."""

_FIRST_DISTANCE = 1e-5  # as in PDM, so that every sample has a point before it
_REFINED = 8  # points round the closest segment that the exact projection reads


class RouteStatus(IntEnum):
    """Whether there is a centerline."""

    OK = 0
    NO_ROUTE = 1  # the route has no lane that the map knows
    NO_POSE = 2  # the pose is not finite, or the agent is absent


class Centerline(struct.PyTreeNode):
    """Everything but `status` is zero unless that is `RouteStatus.OK`."""

    poses: Float[jax.Array, "samples 3"]
    """In the vehicle's frame. Past the path's end its last pose repeats, as PDM has it."""
    valid: Bool[jax.Array, " samples"]
    """False past the path's end."""
    found: Bool[jax.Array, ""]
    """Whether the path reaches the goal block."""
    status: Int[jax.Array, ""]
    distance: Float[jax.Array, ""]
    """From the pose to the path."""
    progress: Float[jax.Array, ""]
    """The distance along the path to the first sample."""
    length: Float[jax.Array, ""]
    lanes: Int[jax.Array, " lanes"]
    """The path, as rows of the graph."""
    lanes_valid: Bool[jax.Array, " lanes"]


class _Path(NamedTuple):
    """Lanes end to end, measured from the vehicle. A lane's tail is the next one's first point."""

    runs: Runs
    bounds: jax.Array
    valid: jax.Array
    begins: jax.Array
    """The distance along the path to each lane's first point."""
    ends: jax.Array


@compiled("samples", "box")
def route_centerline(
    graph: LaneGraph,
    route: LaneRoute,
    pose: Float[Array, " 3"],
    *,
    origin: Int[Array, " 2"] | None = None,
    samples: int = 120,
    spacing: Scalar = 1.0,
    max_blocks: Scalar = 30,
    box: tuple[float, float, float] = NUPLAN_EGO_BOX,
) -> Centerline:
    """`samples` poses along the route, `spacing` metres apart, from the point closest to `pose`.

    The path is the shortest over the route's lanes, without lane changes, from the vehicle's lane
    to the last of the `max_blocks` blocks from there on. If that cannot be reached, it is the path
    with the most lanes. `pose` is measured from `origin`, whole metres in the graph's frame, which
    keeps it precise in a city. `box` is the vehicle's length and width, and how far its centre lies
    ahead of `pose`; it matters only off the lanes. The result is differentiable in `pose`.

    >>> import jaxfeat as jf
    >>> lane = jf.MapArrays([[0.0, 0.0], [10.0, 0.0]], [2], route=[0])
    >>> scene = jf.build_scene(jf.TrackArrays([[[0.0, 0.0]]]), lane)
    >>> pose = jnp.array([8.0, 1.0, 0.0])
    >>> line = route_centerline(jf.lane_graph(scene), jf.scene_route(scene), pose, samples=4)
    >>> line.poses[:, 0].round(3).tolist(), line.valid.tolist()
    ([0.0, 1.0, 2.0, 2.0], [True, True, True, False])
    """
    chex.assert_shape(pose, (3,))
    origin = jnp.zeros(2, jnp.int32) if origin is None else origin
    known = jnp.isfinite(pose).all()
    pose, route = ops.masked(pose, known), _usable(graph, route)
    status = jnp.where(route.valid.any(), RouteStatus.OK.value, RouteStatus.NO_ROUTE.value)
    status = jnp.where(known, status, RouteStatus.NO_POSE.value).astype(jnp.int32)

    first = starting_slot(graph, route, pose, origin, box)
    last_block = jnp.max(jnp.where(route.valid, route.block, 0))
    goal = jnp.minimum(route.block[first] + max_blocks - 1, last_block)
    tree = ops.shortest_paths(
        graph.successors[route.lanes],
        graph.length[route.lanes],
        route.valid,
        sources=arange(len(route.valid)) == first,
        goals=route.block == goal,
        names=route.lanes,
    )
    slots, on_path = ops.trace_path(tree, tree.end)
    lanes = ops.gather(route.lanes, slots, on_path)
    path = _join(graph, lanes, on_path, pose, origin)

    progress, distance = _project(graph, path)
    length, wanted = path.ends.max(), progress + jnp.arange(samples, dtype=pose.dtype) * spacing
    poses = _interpolate(graph, path, jnp.minimum(jnp.maximum(wanted, _FIRST_DISTANCE), length))
    line = Centerline(
        poses=ops.pose_to_frame(poses, ops.as_pose(jnp.zeros((1, 2), pose.dtype), pose[2:])),
        valid=wanted <= length + END_SLACK,
        found=tree.found,
        status=status,
        distance=distance,
        progress=progress,
        length=length,
        lanes=lanes,
        lanes_valid=on_path,
    )
    usable = status == RouteStatus.OK
    zeroed: Centerline = jax.tree.map(lambda field: ops.masked(field, usable), line)
    return zeroed.replace(status=status)


def _usable(graph: LaneGraph, route: LaneRoute) -> LaneRoute:
    """The route with at least one slot, and without rows that are not lanes."""
    route = jax.tree.map(lambda field: jnp.pad(field, (0, int(len(field) == 0))), route)
    inside = route.valid & (route.lanes >= 0) & (route.lanes < len(graph.is_lane))
    valid = ops.gather(graph.is_lane, route.lanes, inside)
    return LaneRoute(ops.masked(route.lanes, valid), ops.masked(route.block, valid), valid)


def _join(graph: LaneGraph, lanes: Array, valid: jax.Array, pose: Array, origin: Array) -> _Path:
    runs, bounds = graph.place(lanes, pose[:2], origin)
    goes_on = jnp.pad(valid[1:], (0, 1))
    # From whole metres and small offsets, so that a joint's length does not depend on the pose.
    anchors, ends = graph.anchor[lanes], graph.ends[lanes]
    joint = (jnp.roll(anchors, -1, 0) - anchors).astype(pose.dtype) - ends[:, 1]
    joint = ops.masked(joint + jnp.roll(ends[:, 0], -1, 0), goes_on)
    length, gap = ops.masked(graph.length[lanes], valid), ops.norm(joint)
    begins = jnp.pad(running_sum(length + gap)[:-1], (1, 0))
    runs = runs._replace(size=ops.masked(runs.size, valid), tail=runs.tail + joint)
    return _Path(runs, bounds, valid, begins, begins + length)


def _vertices(graph: LaneGraph, path: _Path, slot: Array, index: Array) -> tuple[Array, ...]:
    """The position, heading and distance along the path of points of its lanes."""
    row = path.runs.start[slot] + index
    position = jnp.stack([graph.planes[0, row], graph.planes[1, row]], -1) + path.runs.shift[slot]
    return position, graph.heading[row], path.begins[slot] + graph.arc_length[row]


def _project(graph: LaneGraph, path: _Path) -> tuple[jax.Array, jax.Array]:
    """How far along the path, and how far from it, the vehicle is."""
    runs = path.runs
    low, high = jnp.minimum(path.bounds[:, 0], runs.tail), jnp.maximum(path.bounds[:, 1], runs.tail)
    bound = jnp.where(path.valid, jnp.sqrt(squared_gap_to_bounds(low, high)), jnp.inf)
    gap, segment = closest_in_runs(graph.planes, runs, bound, lambda w: squared_gap(w.start, w.end))

    passed, closest = running_sum(runs.size), jnp.argmin(gap)
    firsts = passed - runs.size
    number = firsts[closest] + segment[closest] + arange(_REFINED) + 1 - _REFINED // 2
    number = jnp.clip(number, 0, jnp.maximum(passed[-1] - 1, 0))
    slot = jnp.sum((passed[None] <= number[:, None]) & path.valid[None], axis=1)
    points, _, along = _vertices(graph, path, slot, number - firsts[slot])
    hit = ops.project_to_polyline(points, jnp.ones(_REFINED, bool), jnp.zeros(2, points.dtype))
    return along[0] + hit.arc_length, jnp.abs(hit.offset)


def _interpolate(graph: LaneGraph, path: _Path, distances: jax.Array) -> jax.Array:
    """Poses between the first point at or past each distance and the point before it."""
    runs = path.runs
    slot = jnp.sum((path.ends[None] < distances[:, None]) & path.valid[None], axis=1)
    within = distances - path.begins[slot]
    index = count_below(graph.arc_length, runs.start[slot], runs.size[slot] - 1, within)
    joint = (index == 0) & (slot > 0)
    earlier = jnp.where(joint, slot - 1, slot)
    before = jnp.maximum(jnp.where(joint, runs.size[earlier], index) - 1, 0)

    start, start_heading, start_along = _vertices(graph, path, earlier, before)
    end, end_heading, end_along = _vertices(graph, path, slot, index)
    apart = end_along > start_along
    fraction = ops.masked(distances - start_along, apart)
    fraction /= jnp.where(apart, end_along - start_along, 1.0)
    heading = start_heading + fraction * ops.wrap_angle(end_heading - start_heading)
    return ops.as_pose(start + fraction[:, None] * (end - start), heading)
