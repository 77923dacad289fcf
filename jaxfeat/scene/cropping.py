"""Dropping the least important rows of a scene, on purpose. NumPy only."""

from typing import TypeVar

import jax
import numpy as np

from ..errors import CapacityError
from ..ops.tracing import Array
from .batch import pad, unpad
from .capacity import Capacity
from .scene import Scene, Table

_Table = TypeVar("_Table", bound=Table)


def crop(scene: Scene, capacity: Capacity) -> Scene:
    """An unpadded scene that fits `capacity`, with what was lost added to `scene.dropped`.

    Agents are kept in this order: the ego, those to predict, those of interest, then the nearest
    to the ego. Polylines are kept whole: the route's, then the nearest. Links and lights go by
    distance too, and steps and the route lose their ends. Rows stay in order and row numbers are
    remapped. Nothing after the current step has a say.
    """
    whole = unpad(jax.device_get(scene))
    before = Capacity.of(whole).sizes()
    limit = {axis: min(n, capacity.sizes().get(axis, n)) for axis, n in before.items()}
    now = int(whole.current_step)
    if limit["steps"] <= now:
        raise CapacityError(f"steps={limit['steps']} would cut off the current step, {now}")
    agents, points, polylines = whole.agents, whole.points, whole.polylines

    place, seen = _last_seen(agents.position, agents.valid, now)
    centre = place[seen & agents.is_ego] if (seen & agents.is_ego).any() else place[seen]
    centre = centre.mean(0) if len(centre) else np.zeros(2)

    def distance(xy: Array, known: Array) -> np.ndarray:
        return np.where(known, np.hypot(*(np.where(known[:, None], xy, 0) - centre).T), np.inf)

    roles = (~agents.is_ego, ~agents.to_predict, ~agents.of_interest)
    keep_agents = _best(agents.exists, limit["agents"], *roles, distance(place, seen))

    away = np.full(len(polylines.exists), np.inf)
    np.minimum.at(away, points.polyline, distance(points.position[:, :2], points.exists))
    off_route = ~np.isin(np.arange(len(away)), whole.route.polyline[: limit["route"]])
    keep_polylines = _best(polylines.exists, limit["polylines"], off_route, away)
    keep_polylines = _best(keep_polylines, limit["points"], off_route, away, cost=polylines.count)
    new_row = (np.cumsum(keep_polylines, dtype=np.int32) - 1) * keep_polylines

    def remap(rows: Array, known: Array) -> tuple[np.ndarray, np.ndarray]:
        rows = np.where(known, rows, len(away))
        return np.append(new_row, np.int32(0))[rows], np.append(keep_polylines, False)[rows]

    owner, keep_points = remap(points.polyline, points.exists)
    source, keep_links = remap(whole.links.source, whole.links.exists)
    target, linked = remap(whole.links.target, whole.links.valid)
    keep_links = _best(keep_links, limit["links"], ~linked, away[whole.links.source])
    lane, has_lane = remap(whole.lights.lane, whole.lights.has_lane)
    light_distance = distance(*_last_seen(whole.lights.stop_point, whole.lights.valid, now))
    keep_lights = _best(whole.lights.exists, limit["lights"], light_distance)
    on_route, keep_route = remap(whole.route.polyline, whole.route.exists)
    # A route with a hole in it would mislead, so it ends at the first loss.
    keep_route = _best(np.logical_and.accumulate(keep_route), limit["route"])

    count = polylines.count * keep_polylines
    start = np.cumsum(count, dtype=np.int32) - count
    cropped = whole.replace(
        num_steps=np.array(limit["steps"], np.int32),
        agents=_rows(agents, keep_agents),
        points=_rows(points.replace(polyline=owner), keep_points),
        polylines=_rows(polylines.replace(start=start), keep_polylines),
        links=_rows(whole.links.replace(source=source, target=target, valid=linked), keep_links),
        lights=_rows(whole.lights.replace(lane=lane, has_lane=has_lane), keep_lights),
        route=_rows(whole.route.replace(polyline=on_route), keep_route),
    )
    after = Capacity.of(cropped)
    lost = {
        axis: np.array(getattr(whole.dropped, axis) + before[axis] - n, np.int32)
        for axis, n in after.sizes().items()
    }
    return pad(cropped.replace(dropped=whole.dropped.replace(**lost)), capacity=after)


def _last_seen(position: Array, valid: Array, now: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's latest (x, y) up to now, and whether it has one."""
    history = np.asarray(valid)[:, now::-1]
    latest = now - history.argmax(1)
    return np.asarray(position)[np.arange(len(latest)), latest, :2], np.asarray(history.any(1))


def _best(candidates: Array, budget: int, *keys: Array, cost: Array | int = 1) -> np.ndarray:
    """The candidates that fit the budget, taken by ascending keys and then by row."""
    order = np.lexsort((np.arange(len(candidates)), *reversed(keys)))
    keep = np.zeros(len(candidates), bool)
    keep[order] = np.cumsum((candidates * cost)[order]) <= budget
    return np.asarray(keep & candidates)


def _rows(table: _Table, keep: np.ndarray) -> _Table:
    return table.replace(**{name: values[keep] for name, values in vars(table).items()})
