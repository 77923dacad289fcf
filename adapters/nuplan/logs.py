"""A log database. It reads only tables and columns that the devkit reads, and never a pickle."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from jaxfeat.errors import DataError, located
from jaxfeat.scene import AgentType, LightState, Scene

from ..bulk import collector_paused
from . import database
from .city import CityMap
from .geopackage import map_file, read_map
from .scenes import LIGHT_STATES, MOVING_TYPES, Boxes, Ego, Signals, Window, make_scene

_Rows = TypeVar("_Rows", Boxes, Signals)
Maps = CityMap | str | os.PathLike[str] | None

_FRAMES = """
SELECT lower(hex(frame.token)), frame.timestamp, scene.roadblock_ids, goal.x, goal.y,
    ego.x, ego.y, ego.qw, ego.qx, ego.qy, ego.qz, ego.vx, ego.vy
FROM lidar_pc AS frame
LEFT JOIN ego_pose AS ego ON ego.token = frame.ego_pose_token
LEFT JOIN scene ON scene.token = frame.scene_token
LEFT JOIN ego_pose AS goal ON goal.token = scene.goal_ego_pose_token
ORDER BY frame.timestamp
"""
_BOXES = """
SELECT frame.timestamp, hex(box.track_token), category.name,
    box.x, box.y, box.yaw, box.vx, box.vy, box.length, box.width, box.height
FROM lidar_box AS box
JOIN lidar_pc AS frame ON frame.token = box.lidar_pc_token
LEFT JOIN track ON track.token = box.track_token
LEFT JOIN category ON category.token = track.category_token
WHERE frame.timestamp BETWEEN ? AND ?
"""
_SIGNALS = """
SELECT frame.timestamp, IFNULL(CAST(light.lane_connector_id AS INTEGER), -1), light.status
FROM traffic_light_status AS light
JOIN lidar_pc AS frame ON frame.token = light.lidar_pc_token
WHERE frame.timestamp BETWEEN ? AND ?
"""


def read(
    path: str | os.PathLike[str],
    *,
    maps: Maps = None,
    history_steps: int = 10,
    future_steps: int = 80,
    rate: float = 10,
    stride: int | None = None,
    frames: Iterable[int] | None = None,
    radius: float = 150.0,
) -> Iterator[Scene]:
    """The scenes of a log, at `rate` steps a second, each with the map within `radius` metres.

    Their current steps lie `stride` steps apart, by default `future_steps`, so that the scenes
    cover the log; or at `frames`, which count the log's rows from 0. Steps beyond the log are
    invalid. `maps` is a `CityMap` or the maps' root. By default it is `NUPLAN_MAPS_ROOT`, or else
    the nearest folder named `maps` beside or above the log.
    """
    path = Path(path).expanduser()
    window = Window(
        history_steps=history_steps, future_steps=future_steps, rate=rate, radius=radius
    )
    with collector_paused(), database.opened(path, "log") as query:
        (cities,), (tokens, times, routes, *numbers) = (
            query("SELECT map_version FROM log"),
            query(_FRAMES),
        )
        if not cities or not tokens:
            raise DataError("the log has no frames, or no row in table log")
        if not all(isinstance(time, int) for time in times):
            raise DataError("a timestamp in table lidar_pc is not a whole number")
        times_us, (goals, poses) = np.array(times), np.split(_numbers(numbers, "ego_pose"), [2], 1)
        currents = _current_frames(window, len(tokens), stride, frames)
        offsets = (np.arange(window.steps) - history_steps) * window.frames_a_step
        reach = np.add([min(currents, default=0), max(currents, default=0)], offsets[[0, -1]])
        period = times_us.take(reach, mode="clip").tolist()
        boxes, signals = _boxes(query(_BOXES, *period)), _signals(query(_SIGNALS, *period))
        city = _city(maps, path, str(cities[0]).removesuffix(".gpkg"))

    states = _ego_states(poses)
    for current in currents:
        rows = current + offsets
        steps = np.flatnonzero((rows >= 0) & (rows < len(tokens)))
        with located(f"{path}, frame {current}"):
            scene = make_scene(
                city,
                window,
                Ego(steps, states[rows[steps]]),
                _at(boxes, times_us[rows[steps]], steps),
                _at(signals, times_us[rows[steps]], steps),
                token=tokens[current],
                route=str(routes[current]),
                goal=tuple(goals[current]) if np.isfinite(goals[current]).all() else None,
            )
        yield scene


def _current_frames(
    window: Window, count: int, stride: int | None, frames: Iterable[int] | None
) -> list[int]:
    if frames is None:
        stride = max(window.future_steps, 1) if stride is None else stride
        if stride < 1:
            raise ValueError(f"the stride must be at least one step, not {stride}")
        first = min(window.history_steps * window.frames_a_step, count - 1)
        return list(range(first, count, stride * window.frames_a_step))
    chosen = [int(frame) for frame in frames]
    if outside := [frame for frame in chosen if not 0 <= frame < count]:
        raise DataError(f"there is no frame {outside[0]}: the log has frames 0 to {count - 1}")
    return chosen


def _numbers(columns: list[tuple[Any, ...]], table: str) -> np.ndarray:
    try:
        return np.array(columns, np.float64).T
    except ValueError as error:
        raise DataError(f"table {table} holds a value that is not a number ({error})") from None


def _ego_states(poses: np.ndarray) -> np.ndarray:
    quaternion = poses[:, 2:6].T
    with np.errstate(all="ignore"):  # building the scene names a pose that is not usable
        w, x, y, z = quaternion / np.linalg.norm(quaternion, axis=0)
    # The devkit's yaw. The usual one has + x * y, and differs a little on a slope.
    heading = np.arctan2(2 * (w * z - x * y), 1 - 2 * (y * y + z * z))
    return np.column_stack([poses[:, :2], heading, poses[:, 6:]])


def _boxes(columns: list[tuple[Any, ...]]) -> Boxes:
    """All boxes, with timestamps for steps."""
    times, tokens, categories, *state = columns
    if set(map(len, tokens)) - {16}:
        raise DataError("table lidar_box holds a track token that is not eight bytes long")
    track = np.frombuffer(bytes.fromhex("".join(tokens)), ">u8").astype(np.uint64)
    types = np.array([MOVING_TYPES.get(name, AgentType.OTHER) for name in categories], np.int64)
    return _by_time(Boxes(np.array(times, np.int64), track, types, _numbers(state, "lidar_box")))


def _signals(columns: list[tuple[Any, ...]]) -> Signals:
    times, connectors, colours = columns
    states = [LIGHT_STATES.get(colour, LightState.UNKNOWN) for colour in colours]
    return _by_time(Signals(*np.array([times, connectors, states], np.int64)))


def _by_time(table: _Rows) -> _Rows:
    order = np.argsort(table.step, kind="stable")
    return type(table)(*(column[order] for column in table))


def _at(table: _Rows, times: np.ndarray, steps: np.ndarray) -> _Rows:
    """The rows at these times, with the steps in their place."""
    starts, ends = table.step.searchsorted(times), table.step.searchsorted(times, side="right")
    rows: np.ndarray = np.concatenate(list(map(np.arange, starts, ends)))
    return type(table)(steps.repeat(ends - starts), *(column[rows] for column in table[1:]))


def _city(maps: Maps, log: Path, name: str) -> CityMap:
    if isinstance(maps, CityMap):
        if maps.name != name:
            raise DataError(f"the log is from {name}, but the map is of {maps.name}")
        return maps
    beside = (folder / "maps" for folder in log.resolve().parents if (folder / "maps").is_dir())
    root = maps or os.environ.get("NUPLAN_MAPS_ROOT") or next(beside, None)
    if root is None:
        raise DataError("its maps were not found: give their folder, or set NUPLAN_MAPS_ROOT")
    root = Path(root).expanduser().resolve()
    return _remembered_map(root, name, map_file(root, name).stat().st_mtime_ns)


@functools.lru_cache(4)
def _remembered_map(root: Path, name: str, modified: int) -> CityMap:
    return read_map(root, name)
