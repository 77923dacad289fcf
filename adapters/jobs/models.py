"""From a padded scene to each model's exported dictionary."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxfeat as jf
from jaxfeat.errors import DataError, located
from jaxfeat.features.catk.features import STEP_SECONDS
from jaxfeat.features.vbd import check_anchors

from .. import export, rasters, unpickle
from ..export.trajectron import compacted

_CHUNK = 128


def smart(scene: jf.Scene, **settings: Any) -> Mapping[Any, Any]:
    """`settings` are those of `smart_features`."""
    return export.smart(scene, jf.smart_features(scene, **settings))


def catk(scene: jf.Scene) -> Mapping[Any, Any]:
    """The whole map, up to a second of history, all the future, and at least 91 steps."""
    now, rate = int(scene.current_step), float(scene.dt) / STEP_SECONDS
    history = min(round(now * rate), 10)
    future = max(round((int(scene.num_steps) - 1 - now) * rate), 90 - history)
    features = functools.partial(
        jf.catk_features, scene, history_steps=history, future_steps=future
    )
    result = features()
    while result.segments.overflow:
        result = features(max_segments=2 * len(result.segments.exists))
    return export.catk(scene, result)


def vbd(scene: jf.Scene, **settings: Any) -> Mapping[Any, Any]:
    """`settings` are those of `vbd_features`."""
    return export.vbd(scene, jf.vbd_features(scene, **settings))


def centerline(scene: jf.Scene, **settings: Any) -> Mapping[Any, Any]:
    """`settings` are those of `centerline_features`."""
    return export.centerline(scene, jf.centerline_features(scene, **settings))


def trajectron(
    scene: jf.Scene,
    *,
    config: jf.TrajectronConfig,
    node_type: str,
    max_neighbours: int | None,
    patches: bool,
    image: tuple[np.ndarray, np.ndarray] | None,
) -> Mapping[Any, Any]:
    """All of the scene's samples. A config that uses a map gets patches where there is one."""
    raster = None
    if image:
        raster = jf.place_raster(scene, *image)
    elif (patches or config.use_map) and scene.points.exists.any():
        raster = rasters.draw_map(scene, "pedestrian" if node_type == "PEDESTRIAN" else "vehicle")
    elif patches:
        raise DataError("it has no map to cut patches from; pass --raster")

    steps, agents = jf.trajectron_samples(scene, config=config, node_type=node_type)
    padded = np.pad([steps, agents], ((0, 0), (0, -len(steps) % _CHUNK if len(steps) else _CHUNK)))
    run, shared = _sampler(config, node_type, max_neighbours), jax.device_put((scene, raster))
    pieces = np.split(padded, padded.shape[1] // _CHUNK, axis=1)
    chunks = [compacted(run(*shared, *each)) for each in pieces]
    features = jax.tree.map(lambda *parts: _joined(parts)[: len(steps)], *chunks)
    return export.trajectron_table(scene, steps, agents, features)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Chunks end to end, each with zeros up to the most slots of any."""
    whole = np.zeros((len(parts), *max(part.shape for part in parts)), parts[0].dtype)
    for own, part in zip(whole, parts, strict=True):
        own[tuple(map(slice, part.shape))] = part
    return whole.reshape(len(parts) * _CHUNK, *whole.shape[2:])


@functools.cache
def _sampler(config: jf.TrajectronConfig, name: str, cap: int | None) -> Any:
    def one(scene: jf.Scene, raster: jf.Raster | None, step: Any, agent: Any) -> Any:
        return jf.trajectron_features(
            scene, step, agent, config=config, node_type=name, max_neighbours=cap, raster=raster
        )

    return jax.jit(jax.vmap(one, (None, None, 0, 0)))


def load_anchors(path: Path) -> dict[str, np.ndarray]:
    """VBD's anchors from an `.npz` file."""
    tables = unpickle.load_npz(path)
    with located(str(path)):
        tables = {n: t.astype(np.float32) for n, t in tables.items() if t.dtype.kind in "fiu"}
        check_anchors(tables)
    return tables
