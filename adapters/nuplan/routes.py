"""Cleaning and correcting routes, as PDM does but at bounded cost."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from jaxfeat.errors import DataError
from jaxfeat.scene.columns import LARGEST_VALUE

from .city import CityMap, block_lanes, once_per_city, vertices

_NEAR, _FITTING_METRES, _FITTING_ANGLE = 1.0, 3.0, math.pi / 4
_LEVELS_BACK, _LEVELS_FORWARD, _FIRST_BLOCKS = 15, 30, 3
_LOOP_AREA = 1.0
_REMEMBERED = 1 << 16
_POSES_AT_ONCE = 1024

# A block near a pose, how far its closest lane is, and how far its closest fitting one, if any.
_Nearby = tuple[int, float, float]


def plan_routes(
    city: CityMap, poses: ArrayLike, routes: Iterable[Any], correct_route: bool = True
) -> list[list[int]]:
    """Each route's block ids, without repeats or ids that are no block's, and corrected.

    Correction leads the route back to its pose, bridges its gaps, and cuts it where it crosses
    itself. A route that is not a list of ids comes back empty.
    """
    return [
        city.blocks.id[rows].tolist() for rows in route_rows(city, poses, routes, correct_route)
    ]


def route_rows(
    city: CityMap, poses: ArrayLike, routes: Iterable[Any], correct_route: bool
) -> list[list[int]]:
    """`plan_routes`, as rows of `city.blocks`."""
    row_of = _rows_by_id(city)
    rows = [_cleaned(row_of, route) for route in routes]
    poses = checked_poses(poses, len(rows))
    if correct_route:
        corrector = _corrector(city)
        usable = np.flatnonzero(is_usable(poses) & np.array([bool(each) for each in rows], bool))
        for start in range(0, len(usable), _POSES_AT_ONCE):
            numbers = usable[start : start + _POSES_AT_ONCE]
            for number, nearby in zip(numbers, corrector.nearby(poses[numbers]), strict=True):
                rows[number] = corrector.corrected(rows[number], nearby)
    return rows


def checked_poses(poses: ArrayLike, routes: int) -> np.ndarray:
    """One (x, y, heading) for each route, in float64."""
    poses = np.asarray(poses, np.float64)
    if poses.shape != (routes, 3) and (poses.size or routes):
        raise DataError(f"{routes} routes need poses of shape ({routes}, 3), not {poses.shape}")
    return poses.reshape(-1, 3)


def is_usable(poses: np.ndarray) -> np.ndarray:
    """Which poses are finite and on Earth."""
    return np.asarray((np.abs(poses) <= LARGEST_VALUE).all(-1))


@once_per_city
def _rows_by_id(city: CityMap) -> dict[object, int]:
    """The devkit's ids are text, and StateTransformer's are integers."""
    return {key: row for row, id in enumerate(city.blocks.id.tolist()) for key in (id, str(id))}


def _cleaned(row_of: dict[object, int], route: Any) -> list[int]:
    if isinstance(route, str):
        route = route.replace(",", " ").split()
    try:
        rows = dict.fromkeys(map(row_of.get, route.tolist() if hasattr(route, "tolist") else route))
    except TypeError:
        return []
    return [row for row in rows if row is not None]


class _Corrector:
    def __init__(self, city: CityMap) -> None:
        self._blocks, self._lanes = city.blocks, block_lanes(city)
        self._points, self._count = vertices(city.lanes.geometry)
        self._start = np.cumsum(self._count) - self._count
        self._is_connector = city.blocks.is_connector.tolist()
        self._path = functools.lru_cache(_REMEMBERED)(self._search)
        self._overlap = functools.lru_cache(_REMEMBERED)(self._overlap_uncached)
        self._touching = functools.cache(self._touching_uncached)
        self._kinds = [
            (rows, shapely.STRtree(city.blocks.geometry[rows]))
            for rows in map(np.flatnonzero, (~city.blocks.is_connector, city.blocks.is_connector))
        ]

    def nearby(self, poses: np.ndarray) -> list[list[_Nearby]]:
        """The blocks that each pose may be on, roadblocks first."""
        squares = shapely.box(*(poses[:, :2] - _NEAR).T, *(poses[:, :2] + _NEAR).T)
        pairs = [self._blocks.tree.query(squares, predicate="intersects")]
        lost = np.setdiff1d(np.arange(len(poses)), pairs[0][0])
        for rows, tree in self._kinds:
            number, nearest = tree.query_nearest(shapely.points(poses[lost, :2]), all_matches=False)
            pairs.append(np.stack([lost[number], rows[nearest]]))
        number, block = np.concatenate(pairs, axis=1)
        order = np.lexsort((block, number))
        number, block = number[order], block[order]

        lanes = [self._lanes[row] for row in block.tolist()]
        pair = np.repeat(np.arange(len(lanes)), [len(each) for each in lanes])
        lane = np.fromiter(itertools.chain.from_iterable(lanes), np.int64, len(pair))
        pair, lane = pair[self._count[lane] > 1], lane[self._count[lane] > 1]
        gap, turn = self._nearest_vertices(lane, poses[number[pair]])
        fits = (gap < _FITTING_METRES) & (turn < _FITTING_ANGLE)
        closest, fitting = np.full((2, len(block)), np.inf)
        np.minimum.at(closest, pair, gap)
        np.minimum.at(fitting, pair[fits], gap[fits])

        found: list[list[_Nearby]] = [[] for _ in poses]
        for n, row, near, fit in zip(
            *(c.tolist() for c in (number, block, closest, fitting)), strict=True
        ):
            found[n].append((row, near, fit))
        return found

    def _nearest_vertices(self, lanes: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, ...]:
        """The distance from each pose to its lane's nearest vertex, and their heading error."""
        start, count, rows = self._start[lanes], self._count[lanes], np.empty_like(lanes)
        # Lanes of about one length are padded alike, in pieces that stay in the cache.
        width = 1 << np.ceil(np.log2(count)).astype(int)
        for size in np.unique(width).tolist():
            alike = np.flatnonzero(width == size)
            for piece in np.array_split(alike, 1 + len(alike) * size // _REMEMBERED):
                own = start[piece, None] + np.minimum(np.arange(size), count[piece, None] - 1)
                x, y = (self._points[:, axis][own] - poses[piece, axis, None] for axis in (0, 1))
                rows[piece] = start[piece] + (x * x + y * y).argmin(1)
        leaving = np.minimum(rows, start + count - 2)
        step = self._points[leaving + 1] - self._points[leaving]
        turn = np.angle((step[:, 0] + 1j * step[:, 1]) * np.exp(-1j * poses[:, 2]))
        return np.hypot(*(self._points[rows] - poses[:, :2]).T), np.abs(turn)

    def corrected(self, route: list[int], nearby: list[_Nearby]) -> list[int]:
        """A clean route that starts at the pose, has no gap that can be bridged, and no loop."""
        if nearby:
            route = self._from_pose(route, nearby)
        bridged = route[:1]
        for block, following in itertools.pairwise(route):
            if following not in self._blocks.successors[block]:
                bridged += self._path(block, (following,), _LEVELS_FORWARD, True)[1:-1]
            bridged.append(following)
        return list(dict.fromkeys(self._before_loop(bridged)))

    def _from_pose(self, route: list[int], nearby: list[_Nearby]) -> list[int]:
        pool = {block: gap for block, _, gap in nearby if gap < math.inf}
        pool = {block: gap for block, gap in pool.items() if block in route} or pool
        pool = pool or {block: gap for block, gap, _ in nearby}
        current = min(pool, key=pool.__getitem__)
        if current in route:
            return route
        if back := self._path(route[0], tuple(pool), _LEVELS_BACK, False):
            return [*back[:0:-1], *route]
        if onward := self._path(current, tuple(route[:_FIRST_BLOCKS]), _LEVELS_FORWARD, True):
            return [*onward, *route[route.index(onward[-1]) + 1 :]]
        return route

    def _search(
        self, source: int, targets: Collection[int], levels: int, forward: bool
    ) -> tuple[int, ...]:
        """The blocks from `source` to the first target, breadth first; none if out of reach.

        PDM keeps no visited set, which takes exponential time. Its target is the first in a level,
        and a block's parent the last that leads to it, so keeping each level's new blocks in both
        orders gives the same path.
        """
        onward = self._blocks.successors if forward else self._blocks.predecessors
        parents, by_first, by_last = {source: source}, [source], [source]
        for _ in range(levels):
            target = next((block for block in by_first if block in targets), None)
            if target is not None:
                path = [target]
                while path[-1] != source:
                    path.append(parents[path[-1]])
                return tuple(reversed(path))
            by_first = list({n: None for b in by_first for n in onward[b] if n not in parents})
            level: dict[int, int] = {}
            for block in reversed(by_last):
                for new in reversed(onward[block]):
                    if new not in parents:
                        level.setdefault(new, block)
            parents |= level
            by_last = list(reversed(level))
        return ()

    def _before_loop(self, route: list[int]) -> list[int]:
        passed: set[int] = set()
        for place, block in enumerate(route):
            if self._is_connector[block]:
                if any(self._overlap(block, other) for other in self._touching(block) & passed):
                    return route[:place]
                passed.add(block)
        return route

    def _touching_uncached(self, block: int) -> set[int]:
        return set(self._blocks.tree.query(self._blocks.geometry[block]).tolist())

    def _overlap_uncached(self, block: int, other: int) -> bool:
        first, second = shapely.make_valid(self._blocks.geometry[[block, other]])
        return bool(first.intersection(second).area > _LOOP_AREA)


_corrector = once_per_city(_Corrector)
