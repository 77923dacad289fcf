"""A store's folder: `store.json` vouches for `index.arrow`, which lists the shards' scenes."""

import functools
import json
import operator
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxfeat.errors import DataError
from jaxfeat.scene import Capacity, Scene

from ..atomic import replacing
from ..formats import STORE_MANIFEST
from .codec import AXES
from .shards import SIZES, VERSION, Shard, check_version, intact

_INDEX, SHARDS = "index.arrow", "shards"
_MOST_OPEN_SHARDS = 128


class Store:
    """Scenes by position or by id. It can be pickled, and serves as a torch `Dataset`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._checksum = manifest(self.path).get("index_crc32")
        if self._checksum is None:
            raise DataError(f"{self.path}: the store is unfinished; run its conversion again")
        with intact(self.path / _INDEX):
            content = (self.path / _INDEX).read_bytes()
            if zlib.crc32(content) != self._checksum:
                raise DataError("it fails its checksum, so the store is damaged; convert again")
            self.index: pa.Table = pa.ipc.open_file(content).read_all().combine_chunks()
            """Each scene's id, sizes, shard and row."""
            shard = self.index["shard"].combine_chunks()
            self._names, self._shard_of = shard.dictionary.to_pylist(), shard.indices.to_numpy()
            missing = set(self._names).difference(os.listdir(self.path / SHARDS))  # noqa: PTH208
        if missing:
            raise DataError(f"{self.path / SHARDS / min(missing)}: it is missing; convert again")
        self._row_of = self.index["row"].to_numpy()
        self._shard = functools.lru_cache(_MOST_OPEN_SHARDS)(self._open_shard)

    def __len__(self) -> int:
        return len(self._row_of)

    def __getitem__(self, key: SupportsIndex | str) -> Scene:
        number = self.position(key) if isinstance(key, str) else operator.index(key)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no scene {number} among the {len(self):,} of {self.path}")
        return self._shard(int(self._shard_of[number]))[int(self._row_of[number])]

    def __iter__(self) -> Iterator[Scene]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and self.index["id"].index(id).as_py() >= 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._checksum)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, {len(self):,} scenes)"

    @functools.cached_property
    def ids(self) -> list[str]:
        """The scenes' ids."""
        return list(self.index["id"].to_pylist())

    @property
    def sizes(self) -> dict[str, np.ndarray]:
        """Each scene's size along each axis of `Capacity`."""
        return {axis: self.index[axis].to_numpy() for axis in AXES}

    @property
    def capacity(self) -> Capacity:
        """The smallest sizes that hold every scene."""
        return Capacity(**{axis: int(each.max(initial=0)) for axis, each in self.sizes.items()})

    @property
    def shard_files(self) -> list[Path]:
        """The shards, in order."""
        return [self.path / SHARDS / name for name in self._names]

    def position(self, id: str) -> int:
        """Where the one scene of this id is."""
        found = pc.indices_nonzero(pc.equal(self.index["id"], id)).to_pylist()
        if len(found) != 1:
            raise KeyError(f"{self.path} has {len(found)} scenes with the id {id!r}")
        return int(found[0])

    def _open_shard(self, number: int) -> Shard:
        return Shard(self.path / SHARDS / self._names[number])


def open(path: str | os.PathLike[str]) -> Store:
    """A finished store. This loads its index and no scene."""
    return Store(path)


def _reopen(path: Path, checksum: int) -> Store:
    store = Store(path)
    if store._checksum != checksum:
        raise DataError(f"{path}: the store has changed since it was opened")
    return store


def manifest(folder: Path) -> dict[str, Any]:
    """The content of `store.json`, if this release can read its version."""
    if not (folder / STORE_MANIFEST).exists():
        raise DataError(f"{folder}: it is not a store, since it has no {STORE_MANIFEST}")
    with intact(folder / STORE_MANIFEST):
        content: dict[str, Any] = json.loads((folder / STORE_MANIFEST).read_bytes())
        check_version(content["version"])
    return content


def write_manifest(folder: Path, index_checksum: int | None) -> None:
    """Without a checksum the store is marked as unfinished."""
    with replacing(folder / STORE_MANIFEST) as draft:
        draft.write_text(json.dumps({"version": VERSION, "index_crc32": index_checksum}) + "\n")


def finish(folder: Path, shards: Mapping[str, Sequence[Sequence[Any]]]) -> None:
    """Write the index, from each shard's name and its scenes' rows of `SIZES`."""
    counts = np.array([len(rows) for rows in shards.values()], np.int32)
    columns = list(zip(*(row for rows in shards.values() for row in rows), strict=True))
    table = pa.table([list(each) for each in columns] or [[]] * len(SIZES), SIZES)
    shard = np.arange(len(counts), dtype=np.int32).repeat(counts)
    names = pa.DictionaryArray.from_arrays(shard, pa.array(list(shards), pa.string()))
    row = np.arange(len(shard), dtype=np.int32) - (counts.cumsum(dtype=np.int32) - counts)[shard]
    table, sink = (
        table.append_column("shard", names).append_column("row", [row]),
        pa.BufferOutputStream(),
    )
    with pa.ipc.new_file(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as file:
        file.write_table(table)
    content = sink.getvalue()
    (folder / SHARDS).mkdir(exist_ok=True)
    with replacing(folder / _INDEX) as draft:
        draft.write_bytes(content)
    write_manifest(folder, zlib.crc32(content))
