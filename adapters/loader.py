"""Batches of scenes for a training loop, on Grain."""

import functools
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxfeat.errors import CapacityError, DataError
from jaxfeat.scene import Capacity, Scene, TrackArrays, build_scene, stack

from . import formats, store, tfrecord
from .sources import PathLike, Source, find_inputs, read_input

try:
    import grain
except ImportError as error:
    raise ImportError("the loader needs Grain: pip install 'jaxfeat[loader]'") from error

_AXES = tuple(Capacity.__dataclass_fields__)
_BLANK = build_scene(TrackArrays(np.zeros((0, 1, 2))), id="").replace(
    num_steps=np.array(0, np.int32)
)
_BLANK = jax.tree.map(lambda leaf: leaf[:, :0] if leaf.shape[:2] == (0, 1) else leaf, _BLANK)


def batches(
    source: store.Store | PathLike | Sequence[PathLike] | Sequence[Scene],
    batch_size: int = 32,
    *,
    shuffle: bool = False,
    seed: int = 0,
    epochs: int | None = 1,
    capacity: Capacity | None = None,
    drop_last: bool = False,
    host: tuple[int, int] = (0, 1),
    device: jax.Device | jax.sharding.Sharding | None = None,
    threads: int = 1,
) -> Any:
    """An iterator of stacked batches, with `get_state` and `set_state` for resuming.

    `source` is a store, dataset files, or scenes. Each epoch has each scene once; `epochs=None`
    never ends. Without `capacity`, a batch holds scenes of one size bucket. A bucket's last batch
    is filled with blank scenes, whose `exists` is false, or is dropped with `drop_last`. `host` is
    (index, count): all hosts get batches of the same number and shapes. Batches are made ahead in
    `threads` threads, and put on `device` if one is given.
    """
    index, hosts = host
    if batch_size < 1 or not 0 <= index < hosts:
        raise ValueError(
            f"batch_size must be positive and host (i, n) have i < n: {batch_size}, {host}"
        )
    scenes, sizes = _random_access(source)
    buckets, bucket_of = _buckets(sizes, capacity)

    @functools.lru_cache(2)
    def plan(epoch: int) -> list[np.ndarray]:
        order = np.arange(len(sizes))
        order = np.random.default_rng([seed, epoch]).permutation(order) if shuffle else order
        return _grouped(order, bucket_of, batch_size * hosts, drop_last)

    def load(number: int) -> Scene:
        group = plan(number // count)[number % count]
        own = [scenes[n] for n in group[index::hosts].tolist()]
        batch = stack(
            own + [_BLANK] * (batch_size - len(own)), capacity=buckets[bucket_of[group[0]]]
        )
        return batch if device is None else _put(batch, device)

    if not (count := len(plan(0))):
        raise DataError(
            f"{len(sizes)} scenes make no batch of {batch_size * hosts} with these settings"
        )
    numbers = grain.MapDataset.range(sys.maxsize if epochs is None else count * epochs)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(numbers.map(load).to_iter_dataset(options))


def _put(batch: Scene, device: Any) -> Any:
    if isinstance(device, jax.sharding.Sharding) and not device.is_fully_addressable:
        return jax.make_array_from_process_local_data(device, batch)
    return jax.device_put(batch, device)


def _grouped(
    order: np.ndarray, bucket_of: np.ndarray, size: int, drop_last: bool
) -> list[np.ndarray]:
    """Groups of one bucket, in the order in which they fill up."""
    groups = []
    for bucket in np.unique(bucket_of):
        places = np.flatnonzero(bucket_of[order] == bucket)
        groups += np.split(places, range(size, len(places), size))
    kept = (places for places in groups if len(places) == size or not drop_last)
    return [order[places] for places in sorted(kept, key=lambda places: places[-1])]


def _buckets(sizes: np.ndarray, capacity: Capacity | None) -> tuple[list[Capacity], np.ndarray]:
    """The capacities in use, and which is each scene's."""
    if capacity is not None:
        needed = Capacity(**dict(zip(_AXES, sizes.max(0, initial=0).tolist(), strict=True)))
        if not capacity.holds(needed):
            raise CapacityError(f"the scenes do not fit in {capacity}: they need {needed}")
        return [Capacity(**needed.bucket().sizes() | capacity.sizes())], np.zeros(len(sizes), int)
    # An axis's bucket depends on that axis alone, so only its distinct sizes need looking at.
    tops = np.zeros_like(sizes)
    for axis, column in zip(_AXES, sizes.T, strict=True):
        distinct, which = np.unique(column, return_inverse=True)
        each = [Capacity(**{"steps": 0} | {axis: n}).bucket().sizes() for n in distinct.tolist()]
        table = np.array([[bucket[name] for name in _AXES] for bucket in each]).reshape(
            -1, len(_AXES)
        )
        tops = np.maximum(tops, table[which])
    used, bucket_of = np.unique(tops, axis=0, return_inverse=True)
    return [
        Capacity(**dict(zip(_AXES, row, strict=True))) for row in used.tolist()
    ], bucket_of.ravel()


def _random_access(source: Any) -> tuple[Any, np.ndarray]:
    """Scenes by position, and their sizes."""
    if isinstance(source, str | os.PathLike):
        is_store = Path(source, formats.STORE_MANIFEST).expanduser().exists()
        source = store.open(source) if is_store else [source]
    if isinstance(source, store.Store):
        return source, np.stack([source.sizes[axis] for axis in _AXES], axis=1)
    source = list(source)
    if all(isinstance(each, Scene) for each in source):
        return source, _sizes(source)
    files = _Files(find_inputs(source))
    return files, files.sizes


def _sizes(scenes: Iterable[Scene]) -> np.ndarray:
    return np.array([list(Capacity.of(s).sizes().values()) for s in scenes], int).reshape(
        -1, len(_AXES)
    )


class _Files:
    """Dataset files, read once for their sizes. Plain Waymo files are then read by record."""

    def __init__(self, sources: list[Source]) -> None:
        sizes = [_sizes(read_input(source, None)) for source in sources]
        self.sizes, self._sources = np.concatenate(sizes), sources
        self._firsts = np.cumsum([0, *map(len, sizes)])
        self._offsets = [tfrecord.offsets(s) if isinstance(s, Path) else None for s in sources]
        self._whole = functools.lru_cache(4)(lambda file: list(read_input(sources[file], None)))

    def __getitem__(self, number: int) -> Scene:
        from . import womd

        file = int(self._firsts.searchsorted(number, side="right")) - 1
        row, offsets = int(number - self._firsts[file]), self._offsets[file]
        if offsets:
            return womd.decode(tfrecord.record_at(Path(self._sources[file]), offsets[row]))
        return self._whole(file)[row]
