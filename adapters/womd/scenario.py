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
from jaxfeat.scene.identifiers import find_rows

from ..protobuf import Fields, Inline, Rows, Schema, Tables, double, integer, single, span
from .conventions import STEP_SECONDS, known_or, scenario_id

_METRES_A_SECOND_PER_MPH = 0.44704

# Each kind of link has a table of its own, named after it.
_LINKS = tuple(kind for kind in LinkKind if kind <= LinkKind.CONTROLLED_LANE)
_POINT: Fields = {1: double("position", 0), 2: double("position", 1), 3: double("position", 2)}
_POINTS = Rows("points", _POINT)
_STATE: Fields = {
    2: double("position", 0),
    3: double("position", 1),
    4: double("position", 2),
    5: single("size", 0),
    6: single("size", 1),
    7: single("size", 2),
    8: single("heading"),
    9: single("velocity", 0),
    10: single("velocity", 1),
    11: integer("valid"),
}
_LANE: Fields = {
    1: double("speed_limit_mph"),
    2: integer("type"),
    8: _POINTS,
    9: Rows(LinkKind.PREDECESSOR.name, integer("id")),
    10: Rows(LinkKind.SUCCESSOR.name, integer("id")),
    11: Rows(LinkKind.LEFT_NEIGHBOUR.name, {1: integer("id")}),
    12: Rows(LinkKind.RIGHT_NEIGHBOUR.name, {1: integer("id")}),
    13: Rows(LinkKind.LEFT_BOUNDARY.name, {3: integer("id")}),
    14: Rows(LinkKind.RIGHT_BOUNDARY.name, {3: integer("id")}),
}
_STOP_SIGN: Fields = {1: Rows(LinkKind.CONTROLLED_LANE.name, integer("id")), 2: _POINTS}
_FEATURE_KINDS: dict[int, tuple[PolylineKind, Fields]] = {
    3: (PolylineKind.LANE, _LANE),
    4: (PolylineKind.ROAD_LINE, {1: integer("type"), 2: _POINTS}),
    5: (PolylineKind.ROAD_EDGE, {1: integer("type"), 2: _POINTS}),
    7: (PolylineKind.STOP_SIGN, _STOP_SIGN),
    8: (PolylineKind.CROSSWALK, {1: _POINTS}),
    9: (PolylineKind.SPEED_BUMP, {1: _POINTS}),
    10: (PolylineKind.DRIVEWAY, {1: _POINTS}),
}
_FEATURE: Fields = {
    1: integer("id"),
    **{field: Inline(fields, mark="kind") for field, (_, fields) in _FEATURE_KINDS.items()},
}
_SIGNAL: Fields = {1: integer("lane"), 2: integer("state"), 3: Inline(_POINT)}
_KIND_BY_FIELD = np.array([_FEATURE_KINDS.get(field, (-1,))[0] for field in range(16)])

SCENARIO = Schema(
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


def scenario_scene(tables: Tables, record: bytes) -> Scene:
    """The scene in the tables that `SCENARIO` decoded from `record`, which has tracks."""
    root, steps = tables["root"], _step_count(tables["tracks"])
    kind = _KIND_BY_FIELD[tables["features"]["kind"]]
    return build_scene(
        _tracks(tables, steps),
        _map(tables, kind),
        _lights(tables, steps),
        id=scenario_id(record[slice(*root["id"][0])]),
        dt=STEP_SECONDS,
        current_step=int(root["current_step"][0]),
        skipped_polylines=int(np.count_nonzero(kind < 0)),
    )


def _step_count(tracks: dict[str, np.ndarray]) -> int:
    """Timestamps cannot tell: some records have fewer of them than states."""
    ids, counts = tracks["id"], tracks["states"]
    if other := np.argmax(counts != counts[0]):
        raise DataError(
            f"its tracks differ in length: track {ids[0]} has {counts[0]} states "
            f"and track {ids[other]} has {counts[other]}"
        )
    return int(counts[0])


def _tracks(tables: Tables, steps: int) -> TrackArrays:
    ids, targets = tables["tracks"]["id"], tables["to_predict"]
    states = {
        name: values.reshape(len(ids), steps, *values.shape[1:])
        for name, values in tables["states"].items()
    }

    def per_track(name: str, rows: np.ndarray, values: np.ndarray | bool) -> np.ndarray:
        if len(outside := rows[(rows < 0) | (rows >= len(ids))]):
            raise DataError(f"{name} names track index {outside[0]}, but there are {len(ids)}")
        result = np.zeros(len(ids), np.asarray(values).dtype)
        result[rows] = values
        return result

    return TrackArrays(
        states["position"],
        valid=states["valid"] != 0,
        heading=states["heading"],
        velocity=states["velocity"],
        size=states["size"],
        type=known_or(AgentType.OTHER, tables["tracks"]["type"], len(AgentType)),
        id=ids,
        is_ego=per_track("sdc_track_index", tables["root"]["ego"], True),
        of_interest=find_rows(tables["of_interest"]["id"], ids)[1],
        to_predict=per_track("tracks_to_predict", targets["row"], True),
        difficulty=per_track("tracks_to_predict", targets["row"], targets["difficulty"]),
    )


def _map(tables: Tables, kind: np.ndarray) -> MapArrays:
    known = kind >= 0  # an unknown feature has no points or links that we could have read
    features = {name: values[known] for name, values in tables["features"].items()}
    links_each = np.concatenate([features[link.name] for link in _LINKS])
    link_kind, source = np.divmod(np.arange(len(links_each)).repeat(links_each), known.sum() or 1)
    target = np.concatenate([tables[link.name]["id"] for link in _LINKS])
    return MapArrays(
        tables["points"]["position"],
        features["points"],
        kind=kind[known],
        type=known_or(0, features["type"], np.take(TYPES_PER_KIND, kind[known])),
        id=features["id"],
        speed_limit=features["speed_limit_mph"] * _METRES_A_SECOND_PER_MPH,
        links=np.array([source, target, link_kind + _LINKS[0].value]).T,
    )


def _lights(tables: Tables, steps: int) -> LightArrays:
    signals, per_step = tables["signals"], tables["signal_steps"]["signals"][:steps]
    step = np.arange(len(per_step)).repeat(per_step)
    return LightArrays(
        step=step,
        lane_id=signals["lane"][: len(step)],
        state=known_or(LightState.UNKNOWN, signals["state"][: len(step)], len(LightState)),
        stop_point=signals["position"][: len(step)],
    )
