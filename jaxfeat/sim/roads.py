"""A scene's map as the simulator's rectangles. NumPy only."""

import numpy as np

from ..scene import PolylineKind, Scene
from ..scene.frames import export_shift
from .world import ROAD_KINDS, Entity, Roads

MAX_ROADS, MAX_ROAD_ROWS = 956, 10_000
HALF_THICKNESS, _HALF_STOP_SIGN = 0.1, 0.2
_SHORTEST_REDUCED = 11
_ENTITY_BY_KIND = np.zeros(len(PolylineKind), np.int32)
_ENTITY_BY_KIND[list(ROAD_KINDS.values())] = list(ROAD_KINDS)


def road_rows(scene: Scene, threshold: float) -> tuple[Roads, int]:
    """An unpadded scene's rows in map order, and how many more the simulator has no room for."""
    lines = scene.polylines
    entity = _ENTITY_BY_KIND[lines.kind] * (lines.count > 0)
    # Which points survive depends on how float32 rounds world coordinates, so they are needed.
    shift = export_shift(scene)[:2]
    x, y = (np.asarray(scene.points.position[:, axis] + shift[axis]) for axis in (0, 1))
    owner = np.asarray(scene.points.polyline)

    is_line = (entity >= Entity.ROAD_EDGE) & (entity <= Entity.LANE)
    kept = np.flatnonzero(is_line[owner])
    kept = reduce_lines(x, y, owner, kept, np.asarray(lines.count >= _SHORTEST_REDUCED), threshold)
    points = np.stack([x, y], axis=1) - shift
    joined = owner[kept[:-1]] == owner[kept[1:]]
    start, end = kept[:-1][joined], kept[1:][joined]
    areas = np.flatnonzero(entity > Entity.LANE)
    boxes = np.concatenate([_segments(points[start], points[end]), _areas(scene, points, areas)])

    polyline = np.concatenate([owner[start], areas]).astype(np.int32)
    order = np.argsort(polyline, kind="stable")
    number = np.cumsum(lines.kind <= PolylineKind.DRIVEWAY)
    order = order[number[polyline[order]] <= MAX_ROADS][:MAX_ROAD_ROWS]
    roads = Roads(entity[polyline[order]], polyline[order], *boxes[order].T.astype(np.float32))
    return roads, len(polyline) - len(order)


def reduce_lines(
    x: np.ndarray,
    y: np.ndarray,
    owner: np.ndarray,
    kept: np.ndarray,
    reducible: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """The rows of `kept` that survive dropping, pass by pass, the middles of flat triangles."""
    while True:
        own, px, py = owner[kept], x[kept], y[kept]
        twice_area = (px[:-2] - px[2:]) * (py[1:-1] - py[:-2])
        twice_area -= (px[:-2] - px[1:-1]) * (py[2:] - py[:-2])
        flat = np.abs(twice_area) < np.float32(2 * threshold)
        middles = 1 + np.flatnonzero(flat & (own[:-2] == own[2:]) & reducible[own[1:-1]])
        if len(middles) == 0:
            return kept
        # A walk that drops a point skips the next, so it drops every other one of a flat run.
        run_start = np.maximum.accumulate(middles * (np.diff(middles, prepend=-1) > 1))
        kept = np.delete(kept, middles[(middles - run_start) & 1 == 0])


def _segments(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    dx, dy = (end - start).T
    half_width = np.full(len(dx), HALF_THICKNESS)
    return np.column_stack(
        [(start + end) / 2, np.arctan2(dy, dx), np.hypot(dx, dy) / 2, half_width]
    )


def _areas(scene: Scene, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From the first four corners; or from the two ends of its axis, and its width."""
    lines, each = scene.polylines, np.arange(len(rows))
    count = np.asarray(lines.count)[rows]
    corners = points[np.asarray(lines.start)[rows, None] + np.arange(4) % count[:, None]]
    sides = (np.roll(corners, -1, axis=1) - corners).astype(np.float64)
    lengths = np.hypot(sides[..., 0], sides[..., 1]).astype(np.float32)
    dx, dy = sides[each, lengths.argmax(1)].T
    width = np.where(count == 2, lines.width[rows], lengths.min(1))
    boxes = np.column_stack([corners.mean(1), np.arctan2(dy, dx), lengths.max(1) / 2, width / 2])
    boxes[lines.kind[rows] == PolylineKind.STOP_SIGN, 2:] = 0, _HALF_STOP_SIGN, _HALF_STOP_SIGN
    return boxes
