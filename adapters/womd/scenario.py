"""The Waymo Open Motion Dataset's `Scenario` message."""

import numpy as np

from jaxfeat.errors import DataError
from jaxfeat.scene import (
    AgentType,
    LightArrays,
    LightState,
    LinkKind,
    MapArrays,
    PolylineKind,
    Scene,
    TrackArrays,
    build_scene,
)
from jaxfeat.scene.codes import TYPES_PER_KIND

from ..protobuf import Columns, Fields, Inline, Rows, Schema, double, integer, single, span
from .conventions import STEP_SECONDS, known_or, scenario_id

_METRES_A_SECOND_PER_MPH = 0.44704

_POINT: Fields = {1: double("x"), 2: double("y"), 3: double("z")}
_POINTS = Rows("points", _POINT)
_LINKED_IDS = Rows("links", integer("id"))
_NEIGHBOURS = Rows("links", {1: integer("id")})
_BOUNDARIES = Rows("links", {3: integer("id")})
_STATE: Fields = {
    2: double("x"),
    3: double("y"),
    4: double("z"),
    5: single("length"),
    6: single("width"),
    7: single("height"),
    8: single("heading"),
    9: single("velocity_x"),
    10: single("velocity_y"),
    11: integer("valid"),
}
_LANE: Fields = {
    1: double("speed_limit_mph"),
    2: integer("type"),
    8: _POINTS,
    9: _LINKED_IDS,
    10: _LINKED_IDS,
    11: _NEIGHBOURS,
    12: _NEIGHBOURS,
    13: _BOUNDARIES,
    14: _BOUNDARIES,
}
_FEATURE_KINDS: dict[int, tuple[PolylineKind, Fields]] = {
    3: (PolylineKind.LANE, _LANE),
    4: (PolylineKind.ROAD_LINE, {1: integer("type"), 2: _POINTS}),
    5: (PolylineKind.ROAD_EDGE, {1: integer("type"), 2: _POINTS}),
    7: (PolylineKind.STOP_SIGN, {1: _LINKED_IDS, 2: _POINTS}),
    8: (PolylineKind.CROSSWALK, {1: _POINTS}),
    9: (PolylineKind.SPEED_BUMP, {1: _POINTS}),
    10: (PolylineKind.DRIVEWAY, {1: _POINTS}),
}
_LINK_KINDS = {
    1: LinkKind.CONTROLLED_LANE,
    9: LinkKind.PREDECESSOR,
    10: LinkKind.SUCCESSOR,
    11: LinkKind.LEFT_NEIGHBOUR,
    12: LinkKind.RIGHT_NEIGHBOUR,
    13: LinkKind.LEFT_BOUNDARY,
    14: LinkKind.RIGHT_BOUNDARY,
}
_FEATURE: Fields = {
    1: integer("id"),
    **{field: Inline(fields, mark="kind") for field, (_, fields) in _FEATURE_KINDS.items()},
}
_SIGNAL: Fields = {1: integer("lane"), 2: integer("state"), 3: Inline(_POINT)}
_SCENARIO = Schema(
    {
        2: Rows("tracks", {1: integer("id"), 2: integer("type"), 3: Rows("states", _STATE)}),
        4: Rows("of_interest", integer("id")),
        5: span("id"),
        6: integer("ego"),
        7: Rows("signal_steps", {1: Rows("signals", _SIGNAL)}),
        8: Rows("features", _FEATURE),
        10: integer("current_step"),
        11: Rows("to_predict", {1: integer("row"), 2: integer("difficulty")}),
    }
)
_KIND_BY_FIELD = np.array([_FEATURE_KINDS.get(field, (-1,))[0] for field in range(16)])
_LINK_BY_FIELD = np.array([_LINK_KINDS.get(field, 0) for field in range(16)])


def decode_scenario(record: bytes) -> Scene:
    """A serialised `Scenario` as a scene."""
    tables = _SCENARIO.decode(record)
    root = tables["root"]
    steps = _step_count(tables["tracks"], tables["states"])
    kind = _KIND_BY_FIELD[tables["features"]["kind"]]
    return build_scene(
        _tracks(tables, steps),
        _map(tables, kind),
        _lights(tables["signals"], steps),
        id=scenario_id(root.content("id", 0, record)),
        dt=STEP_SECONDS,
        current_step=int(root["current_step"][0]),
        skipped_polylines=int(np.count_nonzero(kind < 0)),
    )


def _step_count(tracks: Columns, states: Columns) -> int:
    """Timestamps cannot tell: some records have fewer of them than states."""
    counts = _children(states, len(tracks))
    if len(uneven := np.flatnonzero(counts != counts[0])):
        ids, other = tracks["id"], uneven[0]
        raise DataError(
            f"its tracks differ in length: track {ids[0]} has {counts[0]} states "
            f"and track {ids[other]} has {counts[other]}"
        )
    return int(counts[0])


def _children(table: Columns, parents: int) -> np.ndarray:
    """How many rows lie within each parent."""
    return np.diff(np.searchsorted(table["parent"], np.arange(parents + 1)))


def _tracks(tables: dict[str, Columns], steps: int) -> TrackArrays:
    tracks, states, targets = tables["tracks"], tables["states"], tables["to_predict"]
    shape = (len(tracks), steps)

    def per_track(name: str, rows: np.ndarray, values: np.ndarray | bool) -> np.ndarray:
        if len(outside := rows[(rows < 0) | (rows >= len(tracks))]):
            raise DataError(f"{name} names track index {outside[0]}, but there are {len(tracks)}")
        result = np.zeros(len(tracks), np.asarray(values).dtype)
        result[rows] = values
        return result

    return TrackArrays(
        states.vectors("x", 3).reshape(*shape, 3),
        valid=states["valid"].reshape(shape) != 0,
        heading=states["heading"].reshape(shape),
        velocity=states.vectors("velocity_x", 2).reshape(*shape, 2),
        size=states.vectors("length", 3).reshape(*shape, 3),
        type=known_or(AgentType.OTHER, tracks["type"], len(AgentType)),
        id=tracks["id"],
        is_ego=per_track("sdc_track_index", tables["root"]["ego"], True),
        of_interest=np.isin(tracks["id"], tables["of_interest"]["id"], kind="sort"),
        to_predict=per_track("tracks_to_predict", targets["row"], True),
        difficulty=per_track("tracks_to_predict", targets["row"], targets["difficulty"]),
    )


def _map(tables: dict[str, Columns], kind: np.ndarray) -> MapArrays:
    features, points, links = tables["features"], tables["points"], tables["links"]
    known = kind >= 0  # an unknown feature has no points or links that we could have read
    row = np.cumsum(known) - 1
    return MapArrays(
        points.vectors("x", 3),
        _children(points, len(features))[known],
        kind=kind[known],
        type=known_or(0, features["type"], np.take(TYPES_PER_KIND, kind))[known],
        id=features["id"][known],
        speed_limit=features["speed_limit_mph"][known] * _METRES_A_SECOND_PER_MPH,
        links=np.stack([row[links["parent"]], links["id"], _LINK_BY_FIELD[links["field"]]], axis=1),
    )


def _lights(signals: Columns, steps: int) -> LightArrays:
    within = signals["parent"] < steps
    return LightArrays(
        step=signals["parent"][within],
        lane_id=signals["lane"][within],
        state=known_or(LightState.UNKNOWN, signals["state"], len(LightState))[within],
        stop_point=signals.vectors("x", 3)[within],
    )
