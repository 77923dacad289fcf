"""A policy's results on many scenes."""

import collections
import dataclasses
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from jaxfeat import sim
from jaxfeat.scene import Scene, unpack_text, unstack
from jaxfeat.sim.episode import Policy
from jaxfeat.sim.preparation import road_bucket, stack_worlds, unpadded_world

from ..sources import PathLike, find_inputs, read
from .checkpoints import load_policy
from .results import result_rows, result_table
from .settings import load_config

if TYPE_CHECKING:
    import pandas as pd

PUBLISHED = sim.Config(collision_behavior="ignore")
"""The settings of GPUDrive's published evaluation."""

_IN_FLIGHT = 4


class _Entry(NamedTuple):
    number: int
    name: str
    world: sim.World


def evaluate(
    policy: Policy | PathLike,
    scenes: Scene | PathLike | Iterable[Scene | PathLike],
    collision_behavior: Any = None,
    deterministic: bool = False,
    *,
    config: sim.Config | PathLike = PUBLISHED,
    seed: int = 0,
    dataset: str = "test",
    batch_size: int | None = None,
    maps: PathLike | None = None,
) -> "pd.DataFrame":
    """One row for each scene, in the order given, with the columns of GPUDrive's evaluation.

    `policy` is a function or a checkpoint. `scenes` are scenes, or files, folders and patterns of
    any reader. `config` is a `Config` or a YAML file, and `collision_behavior` overrides its own.
    Sampled actions depend on `seed` and the scene's name, so no result depends on other scenes.
    """
    config = config if isinstance(config, sim.Config) else load_config(config)
    if collision_behavior is not None:
        config = dataclasses.replace(config, collision_behavior=collision_behavior)
    policy = load_policy(policy) if isinstance(policy, str | os.PathLike) else policy
    batch_size = batch_size or (1 if jax.default_backend() == "cpu" else 256)
    rows: dict[int, list[Any]] = {}
    running: collections.deque[tuple[list[_Entry], sim.Metrics]] = collections.deque()

    def collect(until: int) -> None:
        while len(running) > until:
            entries, metrics = running.popleft()
            results = result_rows([entry.name for entry in entries], metrics)
            rows.update(zip((entry.number for entry in entries), results, strict=True))

    for entries in _batches(_with_progress(scenes, maps), config, batch_size):
        worlds = [entry.world for entry in entries]
        idle = worlds[0].replace(slots=worlds[0].slots.replace(controlled=np.zeros(64, bool)))
        spare = batch_size - len(entries)
        batch = stack_worlds(worlds + [idle] * spare, _bucket(worlds[0]))
        keys = scene_keys(seed, [entry.name for entry in entries] + [""] * spare)
        running.append(
            (entries, sim.rollout(batch, policy, keys, deterministic=deterministic).metrics)
        )
        collect(until=_IN_FLIGHT)  # the device works on those while the next scenes are read
    collect(until=0)
    return result_table([rows[number] for number in range(len(rows))], dataset)


def scene_keys(seed: int, names: list[str]) -> jax.Array:
    """A random key for each scene."""
    words = [(seed % 2**32, zlib.crc32(name.encode())) for name in names]
    keys: jax.Array = jax.random.wrap_key_data(
        jax.device_put(np.array(words, np.uint32)), impl="threefry2x32"
    )
    return keys


def _bucket(world: sim.World) -> int:
    """Roads cost little beside a policy, so a coarser ladder saves compilations."""
    return max(road_bucket(world), 2048)


def _batches(scenes: Iterable[Scene], config: sim.Config, size: int) -> Iterator[list[_Entry]]:
    """Worlds of one bucket at a time."""
    waiting = collections.defaultdict(list)
    for number, scene in enumerate(scenes):
        world = unpadded_world(scene, config)
        name, bucket = unpack_text(scene.name) or unpack_text(scene.id), _bucket(world)
        waiting[bucket].append(_Entry(number, name, world))
        if len(waiting[bucket]) == size:
            yield waiting.pop(bucket)
    yield from waiting.values()


def _with_progress(sources: Any, maps: PathLike | None) -> Iterator[Scene]:
    """Every scene. On a terminal, a bar counts the files and scenes given."""
    sources = [sources] if isinstance(sources, Scene | str | os.PathLike) else sources
    if isinstance(sources, list | tuple):  # a missing file is then found before hours of work
        sources = [
            each for s in sources for each in ([s] if isinstance(s, Scene) else find_inputs([s]))
        ]
    for source in tqdm(sources, disable=None, leave=False):
        if isinstance(source, Scene):
            yield from unstack(source) if source.origin.ndim > 1 else [source]
        else:
            yield from read(source, maps=maps)
