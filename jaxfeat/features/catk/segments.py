"""The map in pieces of 5 m, each given by three points."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int

from ... import ops
from ...ops.indexing import arange, running_sum
from ...ops.runs import count_below, sums_within_runs
from ...ops.tracing import Array
from ...scene import LaneType, LinkKind, PolylineKind, Scene, StopLineType
from ..common import light_states, look_up

_SPACING, _SAMPLES = 0.5, 10
_FEWEST_POINTS, _WIDEST_GAP = 4, 3.0
_SPARSE = 1.5  # metres between points, on average, from which they are corners and not samples
_SLACK = 1e-4  # of a sample, so that rounding adds none to a length of exactly 5 m
_AREA_VERTICES = 6
_GROUPS = _LANES, _EDGES, _LINES, _AREAS = range(4)
_GROUP_BY_KIND = tuple(
    {
        PolylineKind.LANE: _LANES,
        PolylineKind.ROAD_EDGE: _EDGES,
        PolylineKind.ROAD_LINE: _LINES,
        PolylineKind.CROSSWALK: _AREAS,
        PolylineKind.SPEED_BUMP: _AREAS,
        PolylineKind.DRIVEWAY: _AREAS,
    }.get(kind, len(_GROUPS))
    for kind in PolylineKind
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CatkCodes:
    """CAT-K's category numbers. A tuple is indexed by the scene's own code."""

    lane: tuple[int, ...] = (1, 0, 1, 3)
    """By `LaneType`: 0 freeway, 1 street, 3 bike."""
    stop_lane: int = 2
    """For a lane with a stop sign, unless it is a bike lane."""
    edge: tuple[int, ...] = (3, 4, 5)
    """By `EdgeType`."""
    line: tuple[int, ...] = (8, 6, 7, 8, 6, 6, 7, 8, 8)
    """By `LineType`: 6 broken, 7 solid, 8 any other."""
    area: int = 9
    light: tuple[int, ...] = (1, 2, 4, 3, 2, 4, 3, 2, 4)
    """By `LightState`: 1 unknown, 2 stop, 3 go, 4 caution. Without a light it is 0."""


class MapSegments(struct.PyTreeNode):
    """Those of lanes, road edges, road lines and areas, in that order, and then zeros."""

    exists: Bool[jax.Array, " segments"]
    polyline: Int[jax.Array, " segments"]
    """The row in the scene."""
    traj_pos: Float[jax.Array, "segments 3 2"]
    """The start, the middle and the end."""
    traj_theta: Float[jax.Array, " segments"]
    """The direction of the first half metre."""
    type: Int[jax.Array, " segments"]
    pl_type: Int[jax.Array, " segments"]
    """0 lane, 1 road edge, 2 road line, 3 crosswalk, speed bump or driveway."""
    light_type: Int[jax.Array, " segments"]
    overflow: Int[jax.Array, ""]
    """How many found no room, at the least."""


class _Paths(NamedTuple):
    """Vertices, one polyline after another."""

    xy: jax.Array
    polyline: jax.Array
    along: jax.Array
    """The distance from the polyline's first vertex."""
    joined: jax.Array
    """Whether the step to the next vertex is drawn."""


def map_segments(scene: Scene, size: int, codes: CatkCodes) -> MapSegments:
    """The first `size` segments."""
    lines = scene.polylines
    group = jnp.where(lines.exists, look_up(_GROUP_BY_KIND, lines.kind, lines.exists), len(_GROUPS))
    both = _lines(scene, group < _AREAS), _areas(scene, group == _AREAS)
    paths: _Paths = jax.tree.map(
        lambda *parts: jnp.pad(jnp.concatenate(parts), _spare(parts[0])), *both
    )

    entered = jnp.roll(paths.joined, 1)
    starts, ends = paths.joined & ~entered, entered & ~paths.joined
    (first, found), (last, _) = (ops.compact(each, size=size) for each in (starts, ends))
    own_group = ops.gather(group, paths.polyline[first], found)
    order, ranked = ops.compact(
        jnp.concatenate([found & (own_group == g) for g in _GROUPS]), size=size
    )
    first, last = first[order % size], last[order % size]

    length = ops.masked(paths.along[last] - paths.along[first], ranked)
    samples = jnp.ceil(length / _SPACING - _SLACK).astype(jnp.int32)
    # A remainder of under three samples is left out, unless two are all that there is.
    count = (samples + _SAMPLES - 3) // _SAMPLES + (samples == 2).astype(jnp.int32)
    run, slot, total = ops.run_numbers(count, size=size), arange(size), count.sum()
    exists = slot < total
    by_run = jnp.stack([running_sum(count) - count, samples, first, last], axis=1)
    first_slot, samples, first, last = ops.gather(by_run, run, exists).T
    begin = (slot - first_slot) * _SAMPLES
    span = jnp.minimum(samples - begin, _SAMPLES)
    wanted = jnp.stack([begin, begin + span // 2, begin + span, begin + 1], axis=1)
    places = _places(paths, first, last, wanted.astype(length.dtype) * _SPACING, exists)

    polyline = ops.gather(paths.polyline, first, exists)
    labels = jnp.stack([_types(scene, group, codes), group, _lights(scene, codes)], axis=1)
    unplaced = starts.sum(dtype=jnp.int32) - found.sum(dtype=jnp.int32)
    types, pl_type, light_type = ops.gather(labels, polyline, exists).T
    return MapSegments(
        exists,
        polyline,
        places[:, :3],
        ops.direction(places[:, 3] - places[:, 0]),
        types,
        pl_type,
        light_type,
        overflow=jnp.maximum(total - size, 0) + unplaced,
    )


def _spare(values: Array) -> list[tuple[int, int]]:
    """One more row, so that a scene without a map has something to index."""
    return [(0, 1)] + [(0, 0)] * (values.ndim - 1)


def _lines(scene: Scene, chosen: jax.Array) -> _Paths:
    points, lines = scene.points, scene.polylines
    xy, row = ops.masked(points.position[:, :2], points.exists), arange(len(points.exists))
    step = ops.norm(jnp.roll(xy, -1, axis=0) - xy)
    along = sums_within_runs(step, ops.gather(lines.start, points.polyline, points.exists))
    chosen &= lines.count > 1
    last = lines.start + lines.count - 1
    sparse = ops.gather(along, last, chosen) > _SPARSE * (lines.count - 1).astype(step.dtype)
    until = jnp.where(sparse, last, ops.masked(last - 1, lines.count >= _FEWEST_POINTS))
    rules = jnp.stack([ops.masked(until, chosen), sparse.astype(jnp.int32)], axis=1)
    until, sparse = ops.gather(rules, points.polyline, points.exists).T
    joined = (row < until) & ((sparse > 0) | (step <= _WIDEST_GAP))
    return _Paths(xy, ops.masked(points.polyline, points.exists), along, joined)


def _areas(scene: Scene, chosen: jax.Array) -> _Paths:
    """Each area's two long sides, there and back. The way back on the second ends 1 m early."""
    lines, quarter = scene.polylines, np.arange(4, dtype=np.int32)[None]
    chosen &= lines.count > 1
    rows = lines.start[:, None] + quarter * lines.count[:, None] // 4
    corners = ops.gather(scene.points.position, rows, chosen)
    # An area that is given by its axis has both left corners, and both right ones, in one place.
    axis = ops.direction(corners[:, 2] - corners[:, 0])
    aside = ops.masked(lines.width, chosen)[:, None] * np.array([[0.5, -0.5, -0.5, 0.5]], "f4")
    corners += ops.rotate(jnp.stack([0 * aside, aside, 0 * aside], axis=-1), axis[:, None])
    a, b, c, d = jnp.unstack(corners, axis=1)
    lengthwise = (ops.norm((b - a)[:, :2]) > ops.norm((c - b)[:, :2]))[:, None]
    from_a, from_c = jnp.where(lengthwise, b, d), jnp.where(lengthwise, d, b)
    end = c + (from_c - c) / jnp.maximum(ops.norm(from_c - c), 1)[:, None]
    xy = jnp.stack([a, from_a, a, c, from_c, end], axis=1)[..., :2]

    step = ops.norm(jnp.roll(xy, -1, axis=1) - xy)
    vertex = np.arange(_AREA_VERTICES)[None]
    joined = chosen[:, None] & (vertex < 5) & ((vertex != 2) | (step <= _WIDEST_GAP))
    polyline = jnp.repeat(arange(len(chosen)), _AREA_VERTICES)
    return _Paths(xy.reshape(-1, 2), polyline, (step.cumsum(1) - step).ravel(), joined.ravel())


def _places(paths: _Paths, first: Array, last: Array, distance: Array, valid: Array) -> jax.Array:
    """[segments, places, 2]: at distances from the vertex `first`, and no further than `last`."""
    target = jnp.minimum(paths.along[first][:, None] + distance, paths.along[last][:, None])
    start, count = (each[:, None] for each in (first + 1, jnp.maximum(last - first - 1, 0)))
    row = start - 1 + count_below(paths.along, start, jnp.broadcast_to(count, target.shape), target)
    table = jnp.column_stack([paths.xy, paths.along])
    behind, ahead = (ops.gather(table, each, valid) for each in (row, row + 1))
    step = ahead - behind
    fraction = (target - behind[..., 2]) / jnp.where(step[..., 2] > 0, step[..., 2], 1)
    return behind[..., :2] + fraction[..., None] * step[..., :2]


def _types(scene: Scene, group: jax.Array, codes: CatkCodes) -> jax.Array:
    lines, links = scene.polylines, scene.links
    is_sign = (lines.kind == PolylineKind.STOP_SIGN) | (
        (lines.kind == PolylineKind.STOP_LINE) & (lines.type == StopLineType.STOP_SIGN)
    )
    controls = links.exists & links.valid & (links.kind == LinkKind.CONTROLLED_LANE)
    target = jnp.where(ops.gather(is_sign, links.source, controls), links.target, len(group))
    stops = jnp.zeros(len(group), bool).at[target].set(True, mode="drop")
    lane, edge, line = (
        look_up(table, lines.type, lines.exists) for table in (codes.lane, codes.edge, codes.line)
    )
    lane = jnp.where(stops & (lines.type != LaneType.BIKE), codes.stop_lane, lane)
    return jnp.select([group == g for g in _GROUPS], [lane, edge, line, codes.area])


def _lights(scene: Scene, codes: CatkCodes) -> jax.Array:
    state = light_states(scene, unlit=-1)
    return look_up(codes.light, state, state >= 0)
