"""One Arrow IPC file of scenes, with a record batch of one row for each."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from jaxfeat.errors import DataError
from jaxfeat.scene import Capacity, Scene, unpack_text

from . import codec

VERSION = 1
_FAST = -16  # half the time of LZ4's default level, for a tenth more bytes
SIZES = pa.schema({"id": pa.string(), **dict.fromkeys(codec.AXES, pa.int32())})

# Arrow compresses each column of a row on its own, so all the sizes share one.
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "sizes": pa.list_(pa.uint64(), len(codec.AXES) + 1),
        "data": pa.large_binary(),
    },
    {
        "jaxfeat_version": str(VERSION),
        "sizes": json.dumps([*codec.AXES, "checksum"]),
        "arrays": json.dumps(codec.LAYOUT),
    },
)


def write(path: Path, scenes: Iterable[Scene]) -> list[list[str | int]]:
    """Write unpadded scenes. The result has a row of `SIZES` for each."""
    rows: list[list[str | int]] = []
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("lz4", _FAST), use_threads=False)
    with path.open("wb") as file:
        with pa.ipc.new_file(file, _SCHEMA, options=options) as writer:
            for scene in scenes:
                id, sizes = unpack_text(scene.id), list(Capacity.of(scene).sizes().values())
                data, checksum = codec.encode(scene)
                buffers = [
                    None,
                    pa.py_buffer(np.array([0, len(data)], np.int64)),
                    pa.py_buffer(data),
                ]
                blob = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
                writer.write_batch(pa.record_batch([[id], [[*sizes, checksum]], blob], _SCHEMA))
                rows.append([id, *sizes])
        file.flush()
        os.fsync(file.fileno())
    return rows


def check_version(version: object) -> None:
    """Raise unless this release reads the version."""
    if str(version) != str(VERSION):
        raise DataError(
            f"its format version is {version}, but this jaxfeat reads version {VERSION}; upgrade it"
        )


@contextmanager
def intact(place: object) -> Iterator[None]:
    """Turn whatever a damaged file raises into an error that names it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{place}: {error}") from None
    except (OSError, ValueError, TypeError, LookupError, pa.ArrowException) as error:
        raise DataError(f"{place}: it is missing or damaged ({error}); convert again") from None


class Shard:
    """Reads single scenes, from any thread or forked process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with intact(path):
            options = pa.ipc.IpcReadOptions(use_threads=False)
            self._reader = pa.ipc.open_file(pa.OSFile(str(path)), options=options)
            schema = self._reader.schema
            if b"jaxfeat_version" not in (schema.metadata or {}):
                raise DataError("it is not a shard of a jaxfeat store")
            check_version(schema.metadata[b"jaxfeat_version"].decode())
            if not schema.equals(_SCHEMA, check_metadata=True):
                raise DataError("its schema is damaged; convert again")

    def __len__(self) -> int:
        return int(self._reader.num_record_batches)

    def __getitem__(self, row: int) -> Scene:
        with intact(f"{self._path}, scene {row}"):
            batch = self._reader.get_batch(row)
            batch.validate()
            *sizes, checksum = batch.column(1).values.to_pylist()
            data = np.frombuffer(batch.column(2)[0].as_buffer(), np.uint8)
            return codec.decode(data, dict(zip(codec.AXES, sizes, strict=True)), checksum)


def read(path: str | os.PathLike[str]) -> Iterator[Scene]:
    """The scenes of one shard."""
    shard = Shard(Path(path))
    return (shard[row] for row in range(len(shard)))
