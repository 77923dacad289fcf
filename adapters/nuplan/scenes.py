"""A window of a log and the map round it as a scene, whether from files or from the devkit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from jaxfeat.errors import DataError
from jaxfeat.features.centerline.follow import NUPLAN_EGO_BOX
from jaxfeat.scene import (
    AgentType,
    LaneType,
    LightArrays,
    LightState,
    LinkKind,
    MapArrays,
    PolylineKind,
    Scene,
    StopLineType,
    TrackArrays,
    build_scene,
)
from jaxfeat.scene.columns import first_unusable
from jaxfeat.scene.identifiers import with_kind

from .. import limits
from .city import ABSENT, CityMap, Layer, block_lanes, vertices
from .routes import route_rows

LOG_RATE = 20
MOVING_TYPES = {
    "vehicle": AgentType.VEHICLE,
    "pedestrian": AgentType.PEDESTRIAN,
    "bicycle": AgentType.CYCLIST,
}
LIGHT_STATES = {"green": LightState.GO, "yellow": LightState.CAUTION, "red": LightState.STOP}
_EGO_HEIGHT = 1.777
_AREAS = {
    "crosswalks": PolylineKind.CROSSWALK,
    "intersections": PolylineKind.INTERSECTION,
    "walkways": PolylineKind.WALKWAY,
    "car_parks": PolylineKind.CAR_PARK,
}


@dataclass(frozen=True, kw_only=True)
class Window:
    """Which steps and how much of the map a scene holds."""

    history_steps: int
    future_steps: int
    rate: float
    radius: float

    def __post_init__(self) -> None:
        if not 0 < self.rate <= LOG_RATE or abs(LOG_RATE / self.rate - self.frames_a_step) > 1e-6:
            raise ValueError(f"the rate must divide the log's {LOG_RATE} Hz; {self.rate} does not")
        if min(self.history_steps, self.future_steps, self.radius) < 0:
            raise ValueError(f"steps and radius must not be negative: {self}")

    @property
    def frames_a_step(self) -> int:
        """How many of the log's rows make one step."""
        return round(LOG_RATE / self.rate)

    @property
    def steps(self) -> int:
        """History, the current step and future."""
        return self.history_steps + 1 + self.future_steps


class Ego(NamedTuple):
    """One row for each step that the log has."""

    step: np.ndarray
    state: np.ndarray
    """The rear axle's x, y and heading, and its velocity in the vehicle's frame."""


class Boxes(NamedTuple):
    """One row for each object at each step."""

    step: np.ndarray
    track: np.ndarray
    """The token's eight bytes, as an unsigned integer."""
    type: np.ndarray
    state: np.ndarray
    """x, y, heading, vx, vy, length, width, height."""


class Signals(NamedTuple):
    """One row for each signalled connector at each step."""

    step: np.ndarray
    connector_id: np.ndarray
    state: np.ndarray


def make_scene(
    city: CityMap,
    window: Window,
    ego: Ego,
    boxes: Boxes,
    signals: Signals,
    *,
    token: str,
    route: Any,
    goal: tuple[float, float] | None,
) -> Scene:
    """The scene. The ego is its first agent, and the others follow in order of appearance."""
    here = ego.state[ego.step == window.history_steps, :3]
    if first_unusable(here):
        raise DataError(f"the ego's position or heading is NaN or out of range: {here[0].tolist()}")
    tracks = _tracks(window.steps, ego, boxes, goal)
    signals = Signals(*np.array(signals, np.int64)[:, np.lexsort(signals[1::-1])])
    lane = city.lanes.rows(signals.connector_id)
    known = lane != ABSENT
    known[known] = shapely.get_num_points(city.lanes.geometry[lane[known]]) > 0
    stops = shapely.get_coordinates(shapely.get_point(city.lanes.geometry[lane[known]], 0))
    scene = build_scene(
        tracks,
        _map(city, here[0, :2], window.radius, route_rows(city, here, [route], False)[0]),
        LightArrays(signals.step[known], signals.connector_id[known], signals.state[known], stops),
        id=token,
        dt=1 / window.rate,
        current_step=window.history_steps,
        rear_axle=NUPLAN_EGO_BOX[2],
    )
    placeless = np.array(len(np.unique(signals.connector_id[~known])), np.int32)
    return scene.replace(dropped=scene.dropped.replace(lights=placeless))


@np.errstate(all="ignore")  # building the scene names a value that is not usable
def _tracks(steps: int, ego: Ego, boxes: Boxes, goal: tuple[float, float] | None) -> TrackArrays:
    order = np.lexsort((boxes.track, boxes.step))
    tokens, first, track = np.unique(boxes.track[order], return_index=True, return_inverse=True)
    appearance = np.argsort(first)
    row, tokens = 1 + np.argsort(appearance)[track], tokens[appearance]
    types = np.append(AgentType.VEHICLE, boxes.type[order[first[appearance]]])

    limits.check_states(len(types), steps)
    states, valid = np.zeros((len(types), steps, 8)), np.zeros((len(types), steps), bool)
    states[row, boxes.step[order]], valid[row, boxes.step[order]] = boxes.state[order], True
    states[types == AgentType.OTHER, :, 3:5] = 0  # as in the devkit, cones and barriers stand still
    x, y, heading, forward, left = ego.state.T
    length, width, lead = NUPLAN_EGO_BOX
    facing = np.exp(1j * heading)
    centre, velocity = x + 1j * y + lead * facing, (forward + 1j * left) * facing
    own = centre.real, centre.imag, heading, velocity.real, velocity.imag
    states[0, ego.step, :5], states[0, :, 5:] = np.transpose(own), (length, width, _EGO_HEIGHT)
    valid[0, ego.step], is_ego = True, np.arange(len(types)) == 0
    return TrackArrays(
        states[..., :2],
        valid=valid,
        heading=states[..., 2],
        velocity=states[..., 3:5],
        size=states[..., 5:],
        type=types,
        id=np.append(np.uint64(0), tokens.astype(np.uint64)),
        name=["ego", *(f"{token:016x}" for token in tokens.tolist())],
        is_ego=is_ego,
        goal=None if goal is None else np.tile(goal, (len(types), 1)),
        has_goal=is_ego,
    )


def _map(city: CityMap, centre: np.ndarray, radius: float, route: list[int]) -> MapArrays:
    """Whole features within the radius, and all of the route."""

    def near(layer: Layer) -> np.ndarray:
        return np.sort(layer.tree.query(shapely.Point(centre), "dwithin", radius))

    def present(rows: np.ndarray) -> np.ndarray:
        return np.unique(rows[rows != ABSENT])

    lanes, stop_lines = city.lanes, near(city.stop_lines)
    own = np.array([*near(lanes), *(n for block in route for n in block_lanes(city)[block])], int)
    own = np.unique(own)
    blocks = present(np.append(city.blocks.rows(lanes.block_id[own]), np.array(route, int)))
    # A connector's boundaries are not painted on the road.
    painted = np.where(lanes.is_connector[own, None], ABSENT, lanes.boundary_ids[own])
    parts = {
        PolylineKind.LANE: (lanes, own),
        PolylineKind.LANE_OUTLINE: (Layer(id=lanes.id, geometry=lanes.outline), own),
        PolylineKind.ROADBLOCK: (city.blocks, blocks),
        PolylineKind.ROAD_LINE: (city.boundaries, present(city.boundaries.rows(painted))),
        PolylineKind.STOP_LINE: (city.stop_lines, stop_lines),
    }
    parts |= {kind: (getattr(city, n), near(getattr(city, n))) for n, kind in _AREAS.items()}
    kind = np.repeat(list(parts), [len(rows) for _, rows in parts.values()])
    ids = with_kind(kind, np.concatenate([layer.id[rows] for layer, rows in parts.values()]))
    geometry = np.concatenate([layer.geometry[rows] for layer, rows in parts.values()])

    types, limits = (
        np.where(kind == PolylineKind.LANE, LaneType.SURFACE_STREET, 0),
        np.zeros(len(ids)),
    )
    stop_types = city.stop_lines.type[stop_lines]
    known = np.isin(stop_types, list(StopLineType))
    types[kind == PolylineKind.STOP_LINE] = np.where(known, stop_types, StopLineType.UNKNOWN)
    limits[: len(own)] = np.nan_to_num(lanes.speed_limit[own])
    polylines = Layer(id=ids, geometry=geometry)
    return MapArrays(
        *vertices(geometry),
        kind=kind,
        type=types,
        id=ids,
        speed_limit=limits,
        links=_links(city, own, painted, polylines),
        route=polylines.rows(with_kind(PolylineKind.ROADBLOCK, city.blocks.id[route])),
    )


def _links(city: CityMap, own: np.ndarray, painted: np.ndarray, polylines: Layer) -> np.ndarray:
    lanes, ids = city.lanes, city.lanes.id[own]
    connector, stop_line = lanes.stop_lines.T
    pairs: dict[LinkKind, Any] = {
        LinkKind.SUCCESSOR: lanes.links.T,
        LinkKind.PREDECESSOR: lanes.links.T[::-1],
        LinkKind.LEFT_NEIGHBOUR: (ids, lanes.neighbour_ids[own, 0]),
        LinkKind.RIGHT_NEIGHBOUR: (ids, lanes.neighbour_ids[own, 1]),
        LinkKind.LEFT_BOUNDARY: (ids, with_kind(PolylineKind.ROAD_LINE, painted[:, 0])),
        LinkKind.RIGHT_BOUNDARY: (ids, with_kind(PolylineKind.ROAD_LINE, painted[:, 1])),
        LinkKind.OUTLINE: (ids, with_kind(PolylineKind.LANE_OUTLINE, ids)),
        LinkKind.ROADBLOCK: (ids, with_kind(PolylineKind.ROADBLOCK, lanes.block_id[own])),
        LinkKind.CONTROLLED_LANE: (with_kind(PolylineKind.STOP_LINE, stop_line), connector),
    }
    links = np.concatenate(
        [
            np.stack([polylines.rows(source), target, np.full(len(target), kind)], axis=1)
            for kind, (source, target) in pairs.items()
        ]
    )
    return np.compress((links != ABSENT).all(1), links, axis=0)
