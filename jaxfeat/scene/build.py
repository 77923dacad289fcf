"""From plain arrays in world coordinates to a checked `Scene`. NumPy only."""

import numpy as np

from ..errors import DataError
from .codes import TYPES_PER_KIND, AgentType, LightState, LinkKind, PolylineKind
from .columns import LARGEST_VALUE, bounded, categories, column, coordinates, first_unusable, narrow
from .identifiers import find_rows, pack_ids, pack_text, unpack_ids
from .inputs import LightArrays, MapArrays, TrackArrays
from .scene import (
    ID_BYTES,
    NAME_BYTES,
    UNLIMITED,
    Agents,
    Dropped,
    Frame,
    Lights,
    Links,
    Points,
    Polylines,
    Route,
    Scene,
    Window,
)

DEFAULT_SIZES = (
    (1.0, 1.0, 1.0),
    (4.8, 2.0, 1.6),
    (1.0, 1.0, 1.7),
    (2.0, 1.0, 1.7),
    (1.0, 1.0, 1.0),
)
"""Length, width and height by `AgentType`, for sources without boxes."""

_MOST_LIGHT_CELLS = 1 << 24
_UNUSABLE = f"is NaN, infinite or beyond {LARGEST_VALUE:g}"
_NO_MAP = MapArrays(np.zeros((0, 3)), ())
_NO_LIGHTS = LightArrays((), (), (), np.zeros((0, 3)))


@np.errstate(over="ignore", invalid="ignore")  # such values are masked, or refused by name
def build_scene(
    tracks: TrackArrays,
    road_map: MapArrays | None = None,
    lights: LightArrays | None = None,
    *,
    id: str = "scene",
    name: str = "",
    dt: float = 0.1,
    current_step: int = 0,
    rear_axle: float = 0.0,
    skipped_polylines: int = 0,
) -> Scene:
    """Check the arrays, choose an origin, and return an unpadded scene of NumPy arrays.

    The origin is subtracted in float64, so UTM coordinates keep their precision. A state with a
    negative size is masked and counted in `scene.dropped`, as is `skipped_polylines`, a reader's
    count of map features it did not know. Anything else that is wrong raises `DataError`.

    >>> scene = build_scene(TrackArrays([[[500000.0, 4690000.2], [500000.0, 4690000.3]]]))
    >>> scene.origin.tolist(), scene.agents.position[0, :, 1]
    ([500000, 4690000, 0], array([0.2, 0.3], dtype=float32))
    """
    road_map, lights = road_map or _NO_MAP, lights or _NO_LIGHTS
    position = coordinates("the agents' position", tracks.position, "agents", "steps")
    points = coordinates("the map's points", road_map.points, "points")
    stops = coordinates("the lights' stop_point", lights.stop_point, "reports")
    count, steps = position.shape[:2]
    if not 0 <= current_step < steps:
        raise DataError(f"the current step is {current_step}, but the tracks have {steps} steps")
    if not 0 < dt < LARGEST_VALUE:
        raise DataError(f"dt is {dt}, but must be a positive number of seconds")

    types = categories("the agents' type", tracks.type, count, AgentType)
    logged = column("the agents' valid", tracks.valid, (count, steps), bool)
    size, valid = narrow(_sizes(tracks, types, steps), logged), logged.copy()
    if len(negative := np.flatnonzero(size < 0) // 3):
        valid.reshape(-1)[negative], size.reshape(-1, 3)[negative] = False, 0
    is_ego = column("is_ego", tracks.is_ego, (count,), bool)
    if is_ego.sum() > 1:
        raise DataError(f"{is_ego.sum()} agents are marked as the ego")

    origin = _origin(position, valid, is_ego, current_step, points)
    polylines = _polylines(road_map, len(points))
    light_table, repeats = _lights(lights, stops, polylines, steps, origin)
    route = bounded("the route", np.asarray(road_map.route, np.int64), 0, len(polylines.exists))
    dropped = dict.fromkeys(Dropped.__dataclass_fields__, 0)
    dropped["polylines"] = skipped_polylines
    dropped["states"] = int(np.count_nonzero(logged) - np.count_nonzero(valid)) + repeats
    return Scene(
        id=pack_text(id, ID_BYTES),
        name=pack_text(name, ID_BYTES),
        origin=origin,
        dt=np.array(dt, np.float32),
        current_step=np.array(current_step, np.int32),
        num_steps=np.array(steps, np.int32),
        has_height=np.array(position.shape[-1] == points.shape[-1] == 3),
        rear_axle=np.array(rear_axle, np.float32),
        agents=_agents(tracks, position, valid, size, types, is_ego, dt, origin),
        points=_points(points, polylines, origin),
        polylines=polylines,
        links=_links(road_map, polylines),
        lights=light_table,
        route=Route(np.ones(len(route), bool), route),
        dropped=Dropped(**{axis: np.array(n, np.int32) for axis, n in dropped.items()}),
        window=Window(*(np.array(n, np.int32) for n in (0, 0, UNLIMITED, UNLIMITED))),
        frame=Frame(np.zeros(3, np.float32), np.array(False)),
    )


def _origin(
    position: np.ndarray, valid: np.ndarray, is_ego: np.ndarray, now: int, points: np.ndarray
) -> np.ndarray:
    """Where the ego, or else the first agent, was last seen up to now; failing that, the map."""
    seen = valid[:, : now + 1].any(1)
    if seen.any():
        agent = np.argmax(seen & is_ego if (seen & is_ego).any() else seen)
        anchor = position[agent, np.flatnonzero(valid[agent, : now + 1])[-1]]
    else:
        # A scene with no map and no history has no input that the future could reach.
        anchor = next(iter(points if len(points) else position[valid]), np.zeros(3))
    origin = np.zeros(3, np.int32)
    if first_unusable(anchor) is None:  # otherwise a later check names the value
        origin[: len(anchor)] = np.round(anchor)
    return origin


def _sizes(tracks: TrackArrays, types: np.ndarray, steps: int) -> np.ndarray:
    size = np.array(DEFAULT_SIZES)[types] if tracks.size is None else np.asarray(tracks.size)
    if size.shape == (len(types), 3):
        size = np.repeat(size[:, None], steps, axis=1)
    return column("the agents' size", size, (len(types), steps, 3))


def _agents(
    tracks: TrackArrays,
    position: np.ndarray,
    valid: np.ndarray,
    size: np.ndarray,
    types: np.ndarray,
    is_ego: np.ndarray,
    dt: float,
    origin: np.ndarray,
) -> Agents:
    count = len(valid)
    ids = _ids("the agents' id", tracks.id, count)

    def checked(name: str, values: np.ndarray) -> np.ndarray:
        if bad := first_unusable(values):
            when = f" at step {bad[1]}, which is marked valid" if values.ndim == 3 else ""
            raise DataError(f"track {unpack_ids(ids[bad[0]])}: its {name} {_UNUSABLE}{when}")
        return values

    local = checked("position", narrow(position, valid, origin))
    velocity = tracks.velocity
    if velocity is None:
        velocity = _travel_velocity(np.where(valid[..., None], position[..., :2], 0), valid, dt)
    velocity = column("the agents' velocity", velocity, (*valid.shape, 2))
    velocity = checked("velocity", narrow(velocity, valid))
    heading = _travel_heading(velocity) if tracks.heading is None else tracks.heading
    heading = column("the agents' heading", heading, valid.shape)
    goal, has_goal = np.zeros((count, 3), np.float32), np.zeros(count, bool)
    if tracks.goal is not None:
        goal = coordinates("goal", tracks.goal, "agents")
        has_goal = column("has_goal", tracks.has_goal, (count,), bool)
        goal = checked(
            "goal", narrow(column("goal", goal, (count, goal.shape[1])), has_goal, origin)
        )
    names = 0 if tracks.name is None else pack_text(tracks.name, NAME_BYTES)
    return Agents(
        exists=np.ones(count, bool),
        id=ids,
        name=column("the agents' name", names, (count, NAME_BYTES), np.uint8),
        type=types,
        is_ego=is_ego,
        of_interest=column("of_interest", tracks.of_interest, (count,), bool),
        to_predict=column("to_predict", tracks.to_predict, (count,), bool),
        difficulty=column("difficulty", tracks.difficulty, (count,), np.int32),
        controllable=column("controllable", tracks.controllable, (count,), bool),
        valid=valid,
        position=local,
        heading=checked("heading", narrow(heading[..., None], valid))[..., 0],
        velocity=velocity,
        size=checked("size", size),
        goal=goal,
        has_goal=has_goal,
    )


def _latest(flags: np.ndarray) -> np.ndarray:
    """For each step, the last flagged step at or before it, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(flags.shape[1]), -1), axis=1)


def _travel_velocity(xy: np.ndarray, valid: np.ndarray, dt: float) -> np.ndarray:
    """`ops.derivative` for the host, where no JAX backend may start."""
    before = np.pad(_latest(valid), ((0, 0), (1, 0)), constant_values=-1)[:, :-1, None]
    elapsed = (np.arange(valid.shape[1])[:, None] - before) * dt
    return np.where(before >= 0, (xy - np.take_along_axis(xy, before, axis=1)) / elapsed, 0)


def _travel_heading(velocity: np.ndarray) -> np.ndarray:
    moved = _latest((velocity[..., 0] != 0) | (velocity[..., 1] != 0))
    direction = np.arctan2(velocity[..., 1], velocity[..., 0])
    return np.where(moved >= 0, np.take_along_axis(direction, moved, axis=1), 0)


def _ids(name: str, ids: object, rows: int) -> np.ndarray:
    packed = pack_ids(np.arange(rows) if ids is None else np.asarray(ids))
    return column(name, packed, (rows, 2), np.uint32)


def _polylines(road_map: MapArrays, points: int) -> Polylines:
    count = bounded("the map's count", np.ravel(road_map.count).astype(np.int64), 0, points + 1)
    if count.sum() != points:
        raise DataError(f"the map's counts add up to {count.sum()}, but it has {points} points")
    rows = len(count)
    kind = categories("the map's kind", road_map.kind, rows, PolylineKind)
    types = column("the map's type", road_map.type, (rows,), np.int64)
    ids = _ids("the map's id", road_map.id, rows)
    limit = column("speed_limit", road_map.speed_limit, (rows,), np.float64)
    if bad := first_unusable(limit):
        raise DataError(f"map feature {unpack_ids(ids[bad[0]])}: its speed limit {_UNUSABLE}")
    return Polylines(
        exists=np.ones(rows, bool),
        id=ids,
        kind=kind,
        type=bounded("the map's type", types, 0, np.take(TYPES_PER_KIND, kind)),
        start=np.cumsum(count, dtype=np.int32) - count,
        count=count,
        width=np.zeros(rows, np.float32),
        speed_limit=np.maximum(limit, 0).astype(np.float32),
        has_speed_limit=limit > 0,
    )


def _points(points: np.ndarray, polylines: Polylines, origin: np.ndarray) -> Points:
    owner = np.repeat(np.arange(len(polylines.count), dtype=np.int32), polylines.count)
    local = narrow(points, origin=origin)
    if bad := first_unusable(local):
        raise DataError(
            f"map feature {unpack_ids(polylines.id[owner[bad[0]]])}: a point {_UNUSABLE}"
        )
    return Points(np.ones(len(points), bool), local, owner)


def _links(road_map: MapArrays, polylines: Polylines) -> Links:
    links = np.asarray(road_map.links, np.int64)
    links = column("the map's links", links, (len(links), 3), np.int64)
    source = bounded("a link's source", links[:, 0], 0, len(polylines.exists))
    kind = categories("a link's kind", links[:, 2], len(links), LinkKind)
    order = np.argsort(links[:, 0] * (len(LinkKind) + 1) + kind, kind="stable")
    target_id, exists = links[:, 1][order], np.ones(len(links), bool)
    target, found = find_rows(unpack_ids(polylines.id), target_id)
    return Links(exists, source[order], target, kind[order], found, pack_ids(target_id))


def _lights(
    lights: LightArrays, stops: np.ndarray, polylines: Polylines, steps: int, origin: np.ndarray
) -> tuple[Lights, int]:
    """One row a lane, and how many reports repeated a lane within a step. The first one counts."""
    reports = len(stops)
    if reports == 0:
        return _no_lights(steps), 0
    step = bounded("a light's step", column("step", lights.step, (reports,), np.int64), 0, steps)
    lane_id = column("the lights' lane_id", lights.lane_id, (reports,), np.int64)
    state = categories("a light's state", lights.state, reports, LightState)
    local = narrow(stops, origin=origin)
    if bad := first_unusable(local):
        where = f"at step {step[bad[0]]}"
        raise DataError(f"the light of lane {lane_id[bad[0]]}: its stop point {where} {_UNUSABLE}")

    lanes = np.unique(lane_id)
    if len(lanes) * steps > _MOST_LIGHT_CELLS:
        raise DataError(f"{len(lanes)} lights over {steps} steps is more than a scene can hold")
    report = np.full((len(lanes), steps), reports)
    np.minimum.at(report.ravel(), lanes.searchsorted(lane_id) * steps + step, np.arange(reports))
    first_step = (report < reports).argmax(1)
    order = np.lexsort((report[np.arange(len(lanes)), first_step], first_step))
    lanes, report = lanes[order], report[order]
    valid = report < reports

    def over_time(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.zeros_like(values[:1])]).take(report, axis=0)

    lane_rows = np.flatnonzero(polylines.kind == PolylineKind.LANE).astype(np.int32)
    among_lanes, has_lane = find_rows(unpack_ids(polylines.id)[lane_rows], lanes)
    table = Lights(
        exists=np.ones(len(lanes), bool),
        lane_id=pack_ids(lanes),
        lane=np.append(lane_rows, np.int32(0))[among_lanes] * has_lane,
        has_lane=has_lane,
        valid=valid,
        state=over_time(state),
        stop_point=over_time(local),
    )
    return table, reports - int(np.count_nonzero(valid))


def _no_lights(steps: int) -> Lights:
    return Lights(
        exists=np.zeros(0, bool),
        lane_id=np.zeros((0, 2), np.uint32),
        lane=np.zeros(0, np.int32),
        has_lane=np.zeros(0, bool),
        valid=np.zeros((0, steps), bool),
        state=np.zeros((0, steps), np.int32),
        stop_point=np.zeros((0, steps, 3), np.float32),
    )
