"""A scenario's Parquet file of tracks."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxfeat.errors import DataError, located
from jaxfeat.scene import AgentType, Scene, TrackArrays, build_scene
from jaxfeat.scene.scene import ID_BYTES

from .. import limits
from .vector_map import read_map

_STEP_SECONDS, _SCORED = 0.1, 2
_TEXTS = ("scenario_id", "track_id", "object_type")
_STATE = ("position_x", "position_y", "heading", "velocity_x", "velocity_y")
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(_TEXTS, pa.string()),
        **dict.fromkeys(("timestep", "object_category"), pa.int64()),
        **dict.fromkeys(_STATE, pa.float64()),
        "observed": pa.bool_(),
    }
)
_TYPES = {
    **dict.fromkeys(("vehicle", "bus"), AgentType.VEHICLE),
    **dict.fromkeys(("cyclist", "motorcyclist"), AgentType.CYCLIST),
    "pedestrian": AgentType.PEDESTRIAN,
}


def read(path: str | os.PathLike[str], *, stride: int = 1) -> Iterator[Scene]:
    """The scene in a scenario's folder, or in its Parquet file with the map beside it.

    `stride` keeps every n-th step of the 10 Hz, the last observed one among them.
    """
    if stride < 1:
        raise DataError(f"the stride must be at least 1, not {stride}")
    path = Path(path).expanduser()
    file = path if path.suffix == ".parquet" else _only(path, "scenario_*.parquet")
    with located(str(file)):
        columns = _columns(file)
        tracks, current = _tracks(columns, stride)
    road_map = read_map(_only(file, f"log_map_archive_{file.stem.removeprefix('scenario_')}.json"))
    with located(str(file)):
        id, dt = columns["scenario_id"][0], _STEP_SECONDS * stride
        scene = build_scene(tracks, road_map, id=id, dt=dt, current_step=current)
    yield scene


def _only(path: Path, pattern: str) -> Path:
    folder = path if path.is_dir() else path.parent
    found = [folder / pattern] if (folder / pattern).exists() else sorted(folder.glob(pattern))
    if len(found) != 1:
        raise DataError(f"{path}: an Argoverse scenario needs one {pattern}, and has {len(found)}")
    return found[0]


def _columns(file: Path) -> dict[str, np.ndarray]:
    with file.open("rb") as stream:
        try:
            table = _table(stream)
        except (KeyError, OSError, ValueError, pa.ArrowException) as error:
            raise DataError(f"it is not an Argoverse 2 scenario ({error})") from None
    if empty := [name for name in _SCHEMA.names if table[name].null_count or len(table) == 0]:
        raise DataError(f"its column {empty[0]} lacks values")
    return {name: table[name].to_numpy() for name in _SCHEMA.names}


def _table(stream: BinaryIO) -> pa.Table:
    """A few bytes of Parquet can stand for any number of rows, each with one long text."""
    metadata = pq.read_metadata(stream)
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    limits.check(sum(group.num_rows for group in groups), "rows", limits.STATES)
    limits.check(sum(group.total_byte_size for group in groups), "bytes", limits.FILE_BYTES)
    if missing := [name for name in _SCHEMA.names if name not in metadata.schema.names]:
        raise DataError(f"it has no column {missing[0]}")
    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=_TEXTS)
    table = file.read(_SCHEMA.names).select(_SCHEMA.names)
    table.validate(full=True)
    for chunk in (chunk for name in _TEXTS for chunk in table[name].chunks):
        if isinstance(chunk, pa.DictionaryArray):
            longest = pc.max(pc.binary_length(chunk.dictionary)).as_py()
            limits.check(longest or 0, "bytes in one cell", ID_BYTES)
    return table.cast(_SCHEMA)


def _tracks(columns: dict[str, np.ndarray], stride: int) -> tuple[TrackArrays, int]:
    names, first, agent = np.unique(
        columns["track_id"].astype(str), return_index=True, return_inverse=True
    )
    step, category = columns["timestep"], columns["object_category"][first]
    if step.min() < 0:
        raise DataError(f"its timesteps run from {step.min()} to {step.max()}")
    shape = len(names), int(step.max()) + 1
    limits.check_states(*shape)
    states, valid = np.zeros((*shape, len(_STATE))), np.zeros(shape, bool)
    states[agent, step], valid[agent, step] = np.stack([columns[n] for n in _STATE], axis=1), True
    if valid.sum() < len(step):
        raise DataError("a track has two rows for one timestep")
    current = int(step[columns["observed"]].max(initial=0))
    states, valid = (each[:, current % stride :: stride] for each in (states, valid))
    numbered = [name.isdecimal() and len(name) < 19 for name in names.tolist()]
    tracks = TrackArrays(
        states[..., :2],
        valid=valid,
        heading=states[..., 2],
        velocity=states[..., 3:],
        type=[_TYPES.get(name, AgentType.OTHER) for name in columns["object_type"][first]],
        id=[int(name) if numbered[row] else -1 - row for row, name in enumerate(names.tolist())],
        name=names.tolist(),
        is_ego=names == "AV",
        of_interest=category > _SCORED,
        to_predict=category >= _SCORED,
    )
    return tracks, current // stride
