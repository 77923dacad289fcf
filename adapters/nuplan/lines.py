"""Centerlines for many poses and routes in a city: planned on the host, computed on the device."""

import functools
import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxfeat.features.centerline import LaneGraph, LaneRoute, RouteStatus, route_centerline
from jaxfeat.features.centerline.graph import build_graph

from .city import CityMap, block_lanes, once_per_city, vertices
from .routes import checked_poses, is_usable, route_rows

_PLANNED_AT_ONCE = 4096
_FEWEST_LANES = 80  # holds most routes, and each further size compiles again


@dataclass(frozen=True)
class Centerlines:
    """One row a query. The fields are those of `jaxfeat.Centerline`."""

    poses: np.ndarray
    count: np.ndarray
    """How many samples lie on the path."""
    found: np.ndarray
    status: np.ndarray
    distance: np.ndarray

    @functools.cached_property
    def valid(self) -> np.ndarray:
        """`count` as a mask, made when first asked for."""
        return np.arange(self.poses.shape[1]) < self.count[:, None]


def centerlines(
    city_map: CityMap,
    poses: ArrayLike,
    routes: Collection[Any],
    correct_route: bool = True,
    *,
    samples: int = 120,
    spacing: float = 1.0,
) -> Centerlines:
    """PDM's centerline for each rear-axle pose (x, y, heading) and route of roadblock ids.

    Poses are in world coordinates and should be float64. A route or a pose that cannot be used
    gives zeros and a `status`, and the others are not affected.
    """
    poses, count = checked_poses(poses, len(routes)), len(routes)
    if samples < 1 or not 0 < spacing < np.inf:
        raise ValueError(f"samples and spacing must be positive, not {samples} and {spacing}")
    result = Centerlines(
        poses=np.zeros((count, samples, 3), np.float32),
        count=np.zeros(count, np.int32),
        found=np.zeros(count, bool),
        status=np.full(count, RouteStatus.NO_ROUTE, np.int8),
        distance=np.zeros(count, np.float32),
    )
    graph, remaining = lane_graph(city_map), iter(routes)
    # On a CPU a batch should fit the cache, and it runs as long as its slowest query.
    batch_size = 64 if jax.default_backend() == "cpu" else 2048
    for first in range(0, count, _PLANNED_AT_ONCE):
        own = poses[first : first + _PLANNED_AT_ONCE]
        rows = route_rows(city_map, own, itertools.islice(remaining, len(own)), correct_route)
        planned, (origin, pose) = _RouteLanes(city_map, rows), _split(own)
        order, running = np.argsort(planned.count, kind="stable"), []
        for start in range(0, len(order), batch_size):
            chosen = order[start : start + batch_size]
            full = np.pad(chosen, (0, batch_size - len(chosen)), mode="edge")
            lines = _batch(graph, planned.padded(full), pose[full], origin[full], spacing, samples)
            running.append((first + chosen, lines))
        for numbers, lines in running:
            for name, values in lines.items():
                getattr(result, name)[numbers] = np.asarray(values)[: len(numbers)]
    return result


@once_per_city
def lane_graph(city: CityMap) -> LaneGraph:
    """The city on the device, for `jaxfeat.route_centerline`. Its first rows are `city.lanes`.

    Its frame is the world's, so pass each pose as whole metres in `origin` plus the rest.
    """
    lanes = city.lanes
    points, count = vertices(np.concatenate([lanes.geometry, lanes.outline, [None]]))
    row, start = np.arange(len(count), dtype=np.int32), np.cumsum(count) - count
    anchor = np.zeros((len(count), 2), np.int32)
    anchor[count > 0] = np.round(points[(start + count // 2)[count > 0]])
    successors = np.repeat(row[:, None], max([1, *map(len, lanes.successors)]), axis=1)
    for lane, following in enumerate(lanes.successors):
        successors[lane, : len(following)] = following
    with jax.ensure_compile_time_eval():
        return build_graph(
            (points - anchor.repeat(count, axis=0)).astype(np.float32),
            count.astype(np.int32),
            anchor=anchor,
            is_lane=(row < len(lanes)) & (count > 0),
            outline=np.where(row < len(lanes), row + len(lanes), row).astype(np.int32),
            successors=successors,
        )


def lane_routes(
    city_map: CityMap, poses: ArrayLike, routes: Iterable[Any], correct_route: bool = True
) -> LaneRoute:
    """`plan_routes` as a padded batch of rows of `lane_graph`, for `jaxfeat.route_centerline`."""
    rows = route_rows(city_map, poses, routes, correct_route)
    return _RouteLanes(city_map, rows).padded(np.arange(len(rows)))


@once_per_city
def _lanes_by_block(city: CityMap) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lanes = block_lanes(city)
    count = np.array([len(each) for each in lanes], np.int64)
    return np.fromiter(itertools.chain(*lanes), np.int32), np.cumsum(count) - count, count


class _RouteLanes:
    """The lanes of many routes, one route after another."""

    def __init__(self, city: CityMap, routes: list[list[int]]) -> None:
        lanes, first_lane, lane_count = _lanes_by_block(city)
        blocks = np.fromiter(itertools.chain.from_iterable(routes), np.int64)
        length, width = np.fromiter(map(len, routes), np.int64), lane_count[blocks]
        first_block, passed = np.cumsum(length) - length, np.append(0, np.cumsum(width))
        place = np.arange(len(blocks)) - first_block.repeat(length)
        rows = np.arange(passed[-1]) + (first_lane[blocks] - passed[:-1]).repeat(width)
        # The spare last entry is what padding reads.
        self._lanes = np.append(lanes[rows], np.int32(0))
        self._block = np.append(place.repeat(width), 0).astype(np.int32)
        self._start = passed[first_block]
        self.count = passed[first_block + length] - self._start

    def padded(self, chosen: np.ndarray) -> LaneRoute:
        size, count = _FEWEST_LANES, self.count[chosen, None]
        while size < count.max(initial=0):
            size *= 2
        valid = np.arange(size) < count
        rows = np.where(valid, self._start[chosen, None] + np.arange(size), -1)
        return LaneRoute(self._lanes[rows], self._block[rows], valid)


def _split(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole metres, and the rest in float32, which is NaN for a pose that cannot be used."""
    poses = np.where(is_usable(poses)[:, None], poses, np.nan)
    origin = np.round(np.nan_to_num(poses[:, :2]))
    return origin.astype(np.int32), (poses - np.pad(origin, ((0, 0), (0, 1)))).astype(np.float32)


@functools.partial(jax.jit, static_argnames="samples")
def _batch(
    graph: LaneGraph, routes: LaneRoute, poses: Any, origins: Any, spacing: float, samples: int
) -> dict[str, jax.Array]:
    def one(route: LaneRoute, pose: jax.Array, origin: jax.Array) -> dict[str, jax.Array]:
        line = route_centerline(graph, route, pose, origin=origin, samples=samples, spacing=spacing)
        fields = vars(line) | {"count": line.valid.sum()}
        return {name: fields[name] for name in Centerlines.__dataclass_fields__}

    return jax.vmap(one)(routes, poses, origins)
