"""Dropping the least important rows of a scene, on purpose, on the host or under `jit`."""

from typing import Any, TypeVar

import jax
import numpy as np

from .. import ops
from ..errors import CapacityError
from ..ops.indexing import running_sum
from ..ops.tracing import Array, compiled
from .batch import unpad
from .capacity import Capacity, require_single
from .readings import last_seen, library, viewpoint
from .scene import Scene, Table

_Table = TypeVar("_Table", bound=Table)


def crop(scene: Scene, capacity: Capacity) -> Scene:
    """An unpadded scene that fits `capacity`, with what was lost added to `scene.dropped`.

    Agents are kept in this order: the ego, those to predict, those of interest, then the nearest
    to the ego. Polylines are kept whole: the route's, then the nearest. Links and lights go by
    distance too, and steps and the route lose their ends. Rows stay in order and row numbers are
    remapped. Nothing after the current step has a say. `transforms.crop` does this under `jit`.
    """
    whole = unpad(jax.device_get(scene))
    if capacity.steps is not None and capacity.steps <= (now := int(whole.current_step)):
        raise CapacityError(f"steps={capacity.steps} would cut off the current step, {now}")
    return unpad(_cropped(whole, capacity))


def crop_padded(scene: Scene, capacity: Capacity) -> Scene:
    """`jaxfeat.crop` under `jit`: each table shrinks to `capacity`, and is padded with zeros.

    A size that is None or larger than the scene's stays. To cut steps, use `window`.

    >>> from jaxfeat.adapters import town
    >>> crop_padded(town.scene(seed=0, blocks=1), Capacity(agents=8)).dropped.agents.item()
    40
    """
    require_single(scene)
    if (capacity.steps or np.inf) < scene.agents.valid.shape[1]:
        raise CapacityError("under jit, steps are cut by transforms.window; leave steps as None")
    return _cropped_on_device(scene, capacity=capacity)


def _cropped(scene: Scene, capacity: Capacity) -> Scene:
    xp, tables, now = library(scene), scene.tables(), scene.current_step
    held = {name: len(table.exists) for name, table in tables.items()}
    held["steps"] = scene.agents.valid.shape[1]
    limit = {axis: min(n, capacity.sizes().get(axis, n)) for axis, n in held.items()}
    agents, points, polylines, links = scene.agents, scene.points, scene.polylines, scene.links
    centre, spare = viewpoint(scene), held["polylines"]

    def distance(place: Array, known: Array) -> Any:
        squared = (place[:, 0] - centre[0]) ** 2 + (place[:, 1] - centre[1]) ** 2
        return xp.where(known, squared, np.inf)

    def by_polyline(values: Array, rows: Array, known: Array) -> Any:
        return xp.pad(values, (0, 1))[xp.where(known, rows, spare)]

    roles = ~agents.is_ego, ~agents.to_predict, ~agents.of_interest
    apart = distance(*last_seen(agents, now, agents.position))
    keep = {"agents": _best(agents.exists, limit["agents"], *roles, apart)}

    away = _least(distance(points.position, points.exists), points.polyline, points.exists, spare)
    on_route, routed = (each[: limit["route"]] for each in vars(scene.route).values())
    off_route = _least(xp.zeros(len(routed), np.float32), routed, on_route, spare) > 0
    lines = _best(polylines.exists, limit["polylines"], off_route, away)
    if limit["points"] < held["points"]:
        lines = _best(lines, limit["points"], off_route, away, cost=polylines.count)
    new_row = xp.where(lines, _running_sum(lines) - 1, 0)

    def remap(rows: Array, known: Array) -> tuple[Any, Any]:
        return by_polyline(new_row, rows, known), by_polyline(lines, rows, known)

    owner, keep["points"] = remap(points.polyline, points.exists)
    source, linking = remap(links.source, links.exists)
    target, linked = remap(links.target, links.exists & links.valid)
    link_distance = by_polyline(away, links.source, links.exists)
    keep["links"] = _best(linking, limit["links"], ~linked, link_distance)
    lights = scene.lights
    lane, has_lane = remap(lights.lane, lights.exists & lights.has_lane)
    light_distance = distance(*last_seen(lights, now, lights.stop_point))
    keep["lights"] = _best(lights.exists, limit["lights"], light_distance)
    route, routed = remap(scene.route.polyline, scene.route.exists)
    # A route with a hole in it would mislead, so it ends at the first loss.
    keep["route"] = _best(_running_sum(~routed) == 0, limit["route"])

    keep["polylines"], count = lines, xp.where(lines, polylines.count, 0)
    tables |= {
        "points": points.replace(polyline=owner),
        "polylines": polylines.replace(start=_running_sum(count) - count),
        "links": links.replace(source=source, target=target, valid=linked),
        "lights": lights.replace(lane=lane, has_lane=has_lane),
        "route": scene.route.replace(polyline=route),
    }
    steps = xp.asarray(xp.minimum(scene.num_steps, limit["steps"]))
    lost = {
        name: (table.exists & ~keep[name]).sum(dtype=np.int32) for name, table in tables.items()
    }
    lost["steps"] = scene.num_steps - steps
    dropped = {axis: xp.asarray(getattr(scene.dropped, axis) + n) for axis, n in lost.items()}
    kept: dict[str, Any] = {name: _rows(tables[name], keep[name], limit[name]) for name in tables}
    return scene.replace(**kept, num_steps=steps, dropped=scene.dropped.replace(**dropped))


_cropped_on_device = compiled("capacity")(_cropped)


def _best(candidates: Array, budget: int, *keys: Array, cost: Array | None = None) -> Any:
    """The candidates that fit the budget, taken by ascending keys and then by row."""
    if cost is None and budget >= len(candidates):
        return candidates
    xp = library(candidates, keys)
    rows = xp.arange(len(candidates), dtype=np.int32)
    order = xp.lexsort((rows, *reversed(keys)))
    spent = _running_sum(xp.where(candidates, 1 if cost is None else cost, 0)[order])
    return candidates & (_least(spent.astype(np.float32), order, rows >= 0, len(rows)) <= budget)


def _running_sum(values: Array) -> Any:
    return np.cumsum(values, dtype=np.int32) if library(values) is np else running_sum(values)


def _least(values: Array, groups: Array, valid: Array, count: int) -> Any:
    """The least valid value of each group; infinite for an empty one."""
    xp = library(values, groups, valid)
    least, groups = xp.full(count + 1, np.inf, values.dtype), xp.where(valid, groups, count)
    if xp is not np:
        return least.at[groups].min(jax.lax.stop_gradient(values))[:-1]
    np.minimum.at(least, groups, values)
    return least[:-1]


def _rows(table: _Table, keep: Array, size: int) -> _Table:
    if library(table, keep) is np:
        return table.replace(**{name: values[keep] for name, values in vars(table).items()})
    kept = ops.compact(keep, size=size)
    return table.replace(**{name: ops.gather(each, *kept) for name, each in vars(table).items()})
