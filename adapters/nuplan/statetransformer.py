"""Centerlines for the samples of a StateTransformer index."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxfeat.errors import DataError

from .. import unpickle
from .geopackage import read_map
from .lines import centerlines

_ROWS_AT_ONCE = 16_384
_FRAMES_A_POSE = 2  # the pickle's own `sample_interval` says 4, wrongly
_COLUMNS = {
    "poses": "centerline",
    "valid": "centerline_valid",
    "found": "centerline_found",
    "status": "centerline_status",
}


def with_centerlines(
    index: pa.Table, pickles: Path, maps: Path, **settings: Any
) -> Iterator[pa.Table]:
    """The index in pieces, with the new columns. `settings` are those of `centerlines`.

    The logs are `<pickles>/<map>/<file_name>.pkl`. All are read, each once, before the first piece.
    """
    cities, names = (_column(index, name, pa.string()) for name in ("map", "file_name"))
    poses = _poses(pickles, cities, names, _column(index, "frame_id", pa.int64()))
    routes, city_map = (
        _named(index, "route_ids"),
        functools.cache(functools.partial(read_map, maps)),
    )
    index = index.drop_columns([name for name in _COLUMNS.values() if name in index.column_names])
    for first in range(0, len(index), _ROWS_AT_ONCE):
        own = slice(first, first + _ROWS_AT_ONCE)
        piece, own_routes, results = index[own], routes[own].to_numpy(), dict[str, np.ndarray]()
        for city in dict.fromkeys(cities[own]):
            rows = np.flatnonzero(cities[own] == city)
            lines = centerlines(city_map(city), poses[own][rows], own_routes[rows], **settings)
            for field in _COLUMNS:
                values = getattr(lines, field)
                empty = np.empty((len(piece), *values.shape[1:]), values.dtype)
                results.setdefault(field, empty)[rows] = values
        for field, name in _COLUMNS.items():
            piece = piece.append_column(name, _nested(results[field]))
        yield piece


def _named(index: pa.Table, name: str) -> pa.ChunkedArray:
    if len(index) == 0:
        raise DataError("the index has no rows")
    if name not in index.column_names:
        raise DataError(f"the index has no column {name!r}, only {index.column_names}")
    return index[name]


def _column(index: pa.Table, name: str, kind: pa.DataType) -> np.ndarray:
    try:
        column = _named(index, name).cast(kind)
    except pa.ArrowException as error:
        raise DataError(f"the index's column {name!r} is not of type {kind} ({error})") from None
    if column.null_count:
        raise DataError(f"row {column.is_null().index(True)} of the index has no {name}")
    return np.asarray(column.to_numpy())


def _poses(pickles: Path, cities: np.ndarray, names: np.ndarray, frames: np.ndarray) -> np.ndarray:
    by_log = defaultdict(list)
    for row, log in enumerate(zip(cities, names, strict=True)):
        by_log[log].append(row)
    poses = np.empty((len(frames), 3))
    for (city, name), rows in by_log.items():
        if any(Path(part).name != part or part == ".." or "\0" in part for part in (city, name)):
            raise DataError(f"row {rows[0]} of the index: {city!r} or {name!r} is not a plain name")
        path = pickles / city / f"{name}.pkl"
        track, step = _ego_track(path), frames[rows] // _FRAMES_A_POSE
        if len(outside := np.array(rows)[(step < 0) | (step >= len(track))]):
            raise DataError(
                f"{path}: row {outside[0]} of the index asks for frame {frames[outside[0]]}, but "
                f"the log has frames 0 to {len(track) * _FRAMES_A_POSE - 1}"
            )
        poses[rows] = track[step]
    return poses


def _ego_track(path: Path) -> np.ndarray:
    content = unpickle.load(path)
    try:
        agents = content["agent_dic" if "agent_dic" in content else "agent"]
        return np.asarray(agents["ego"]["pose"], np.float64)[:, [0, 1, 3]]
    except (LookupError, TypeError, ValueError):
        raise DataError(f"{path}: it has no array [steps, 4] at ['agent']['ego']['pose']") from None


def _nested(values: np.ndarray) -> pa.Array:
    array = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array
