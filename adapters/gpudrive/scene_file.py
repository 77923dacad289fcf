"""A scene's JSON file."""

import codecs
import itertools
import operator
import os
from collections.abc import Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jaxfeat.errors import DataError, located
from jaxfeat.scene import (
    AgentType,
    LightArrays,
    LightState,
    MapArrays,
    PolylineKind,
    Scene,
    TrackArrays,
    build_scene,
)
from jaxfeat.scene.codes import split_waymo_codes

from .. import limits

_AGENT_TYPES = {type.name.lower(): type for type in AgentType}
_KINDS = {kind.name.lower(): kind for kind in PolylineKind if kind <= PolylineKind.DRIVEWAY}
_LIGHT_STATES = {state.name.lower(): state for state in LightState}
_NO_HEIGHT = float("inf")  # which JSON cannot hold


class _Point(msgspec.Struct, gc=False):
    x: float
    y: float
    z: float = _NO_HEIGHT


class _Object(msgspec.Struct, gc=False):
    id: int
    type: str
    length: float
    width: float
    height: float
    goal: _Point = msgspec.field(name="goalPosition")
    position: list[_Point]
    velocity: list[_Point]
    heading: list[float]
    valid: list[bool]
    mark_as_expert: bool = False


class _Road(msgspec.Struct, gc=False):
    type: str
    geometry: list[_Point]
    id: int = 0
    map_element_id: int = -1


class _Target(msgspec.Struct):
    track_index: int
    difficulty: int = 0


class _Metadata(msgspec.Struct):
    sdc_track_index: int
    tracks_to_predict: list[_Target]
    objects_of_interest: list[int]


class _Light(msgspec.Struct):
    state: list[str]
    x: list[float]
    y: list[float]
    time_index: list[int]
    z: list[float] | None = None


class _File(msgspec.Struct):
    name: str
    scenario_id: str
    objects: list[_Object]
    roads: list[_Road]
    metadata: _Metadata
    tl_states: dict[int, _Light] | None = None


_DECODER = msgspec.json.Decoder(_File, strict=False)


def read(path: str | os.PathLike[str], *, current_step: int = 10) -> Iterator[Scene]:
    """The file's one scene, with all its objects, its unreduced roads and any lights.

    Coordinates are rounded to float32 first, as the simulator does.
    """
    with located(str(path)):
        content = limits.bounded_file(Path(path).expanduser()).read_bytes()
        try:
            file = _DECODER.decode(content.removeprefix(codecs.BOM_UTF8))
            with np.errstate(over="ignore"):  # building the scene names a value that is too large
                tracks, (road_map, skipped) = _tracks(file), _map(file.roads)
                lights = _lights(file.tl_states or {})
        except (msgspec.DecodeError, UnicodeDecodeError, OverflowError, RecursionError) as error:
            raise DataError(f"it is not a GPUDrive scene: {error}") from None
        scene = build_scene(
            tracks,
            road_map,
            lights,
            id=file.scenario_id,
            name=file.name,
            current_step=min(current_step, np.shape(tracks.valid)[1] - 1),
            skipped_polylines=skipped,
        )
    yield scene


def _word(label: str) -> str:
    return label.strip().lower()


def _coordinates(lists: Sequence[list[_Point]], axes: str = "xyz") -> np.ndarray:
    """One row a point. It has no height unless all have one."""
    points = list(itertools.chain.from_iterable(lists))
    columns = [
        np.fromiter(map(operator.attrgetter(a), points), np.float32, len(points)) for a in axes
    ]
    return np.stack(columns[:2] if (columns[-1] == _NO_HEIGHT).any() else columns, axis=1)


def _tracks(file: _File) -> TrackArrays:
    objects, roles = file.objects, file.metadata
    steps = len(objects[0].valid) if objects else 91
    for each, name in itertools.product(objects, ("valid", "position", "velocity", "heading")):
        if (count := len(getattr(each, name))) != steps:
            raise DataError(f"object {each.id} has {count} values of {name}, not {steps}")

    def over_time(values: object, *width: int) -> np.ndarray:
        return np.reshape(np.asarray(values), (len(objects), steps, *width))

    position, row = _coordinates([each.position for each in objects]), np.arange(len(objects))
    ids = np.array([each.id for each in objects], np.int64)
    # As in the simulator, an index that names no object marks none.
    difficulty = {target.track_index: target.difficulty for target in roles.tracks_to_predict}
    return TrackArrays(
        over_time(position, position.shape[1]),
        valid=over_time([each.valid for each in objects]),
        heading=over_time([each.heading for each in objects]),
        velocity=over_time(_coordinates([each.velocity for each in objects], "xy"), 2),
        size=np.reshape([(each.length, each.width, each.height) for each in objects], (-1, 3)),
        type=[_AGENT_TYPES.get(_word(each.type), AgentType.OTHER) for each in objects],
        id=ids,
        is_ego=row == roles.sdc_track_index,
        of_interest=np.isin(ids, roles.objects_of_interest),
        to_predict=np.isin(row, list(difficulty)),
        difficulty=np.array([difficulty.get(n, 0) for n in row.tolist()], np.int32),
        controllable=[not each.mark_as_expert for each in objects],
        goal=_coordinates([[each.goal for each in objects]]),
    )


def _map(roads: list[_Road]) -> tuple[MapArrays, int]:
    """The map, and the number of roads of an unknown type."""
    kept = [road for road in roads if _word(road.type) in _KINDS]
    kind = np.array([_KINDS[_word(road.type)] for road in kept], np.int64)
    coded, types, known = split_waymo_codes(np.array([r.map_element_id for r in kept], np.int64))
    road_map = MapArrays(
        _coordinates([road.geometry for road in kept]),
        [len(road.geometry) for road in kept],
        kind=kind,
        type=types * (known & (coded == kind)),
        id=np.array([road.id for road in kept], np.int64),
    )
    return road_map, len(roads) - len(kept)


def _lights(lights: dict[int, _Light]) -> LightArrays | None:
    for lane, light in lights.items():
        columns: list[Sized] = [light.time_index, light.state, light.x, light.y, light.z or light.x]
        if len(set(map(len, columns))) > 1:
            raise DataError(f"the lists of the light of lane {lane} differ in length")
    if not any(light.state for light in lights.values()):
        return None

    def joined(name: str) -> list[Any]:
        return [value for light in lights.values() for value in getattr(light, name)]

    axes = "xyz" if all(light.z for light in lights.values()) else "xy"
    return LightArrays(
        np.array(joined("time_index"), np.int64),
        np.array(list(lights), np.int64).repeat([len(light.state) for light in lights.values()]),
        [_LIGHT_STATES.get(_word(name), LightState.UNKNOWN) for name in joined("state")],
        np.array([joined(axis) for axis in axes], np.float32).T,
    )
