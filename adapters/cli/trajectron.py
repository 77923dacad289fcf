"""`jaxfeat features trajectron`: every sample of each scene."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxfeat.errors import DataError

from .common import Inputs, Maps, Scale, StepSeconds, Stride
from .features import Output, Overwrite, write_all

if TYPE_CHECKING:
    from jaxfeat.features import Raster, TrajectronConfig
    from jaxfeat.scene import Scene

_CHUNK = 128


def trajectron(
    inputs: Inputs,
    output: Output,
    config: Annotated[
        str, typer.Option(help="eth_ucy, nuscenes, or a Trajectron++ config.json.")
    ] = "eth_ucy",
    node_type: Annotated[
        str | None, typer.Option(help="Whose samples; by default the first predicted type's.")
    ] = None,
    min_history: Annotated[int | None, typer.Option(min=0, help="Steps needed before.")] = None,
    min_future: Annotated[int | None, typer.Option(min=0, help="Steps needed after.")] = None,
    max_neighbours: Annotated[
        int | None, typer.Option(min=1, help="Keep the nearest of each type; by default all.")
    ] = None,
    patches: Annotated[
        bool, typer.Option("--patches", help="Cut patches of each scene's map.")
    ] = False,
    raster: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Cut patches of this image instead.")
    ] = None,
    stride: Stride = None,
    dt: StepSeconds = None,
    scale: Scale = None,
    maps: Maps = None,
    overwrite: Overwrite = False,
) -> None:
    """Trajectron++: each agent's history, future and neighbours at each step."""
    import jaxfeat as jf

    from .. import rasters, tracks
    from ..tracks.reader import MARGIN

    presets = {"eth_ucy": jf.ETH_UCY, "nuscenes": jf.NUSCENES}
    minima = {"min_history": min_history, "min_future": min_future}
    settings = presets.get(config) or tracks.load_config(config)
    settings = dataclasses.replace(settings, **{k: n for k, n in minima.items() if n is not None})  # type: ignore[arg-type]
    name, image = settings.node_type(node_type).name, raster and rasters.read_png(raster)
    notify = functools.cache(functools.partial(typer.echo, err=True))

    def map_of(scene: "Scene") -> "Raster | None":
        if image:
            return jf.place_raster(scene, *image)
        if (patches or settings.use_map) and scene.points.exists.any():
            return rasters.draw_map(scene, "pedestrian" if name == "PEDESTRIAN" else "vehicle")
        if patches:
            raise DataError("it has no map to cut patches from; pass --raster")
        if settings.use_map:
            notify("A scene without a map gets no patches; pass --raster for them")
        return None

    def convert(scene: "Scene") -> Mapping[Any, Any]:
        return _table(scene, map_of(scene), settings, name, max_neighbours)

    reading = {"maps": maps, "stride": stride, "dt": dt, "scale": scale}
    write_all(inputs, output, overwrite, convert, **reading, margin=max(settings.reach, MARGIN))


def _table(
    scene: "Scene", raster: "Raster | None", config: "TrajectronConfig", name: str, cap: int | None
) -> dict[str, Any]:
    import jax
    import numpy as np

    import jaxfeat as jf

    from .. import export

    steps, agents = jf.trajectron_samples(scene, config=config, node_type=name)
    padded = np.pad([steps, agents], ((0, 0), (0, -len(steps) % _CHUNK if len(steps) else _CHUNK)))
    inputs, run = (scene, jax.device_put(raster)), _compiled(config, name, cap)
    chunks = [run(*inputs, *chunk) for chunk in np.split(padded, padded.shape[1] // _CHUNK, axis=1)]
    features = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(steps)], *chunks)
    return export.trajectron_table(scene, steps, agents, features, config=config, node_type=name)


@functools.cache
def _compiled(config: "TrajectronConfig", name: str, cap: int | None) -> Any:
    import jax

    import jaxfeat as jf

    def one(scene: "Scene", raster: "Raster | None", step: Any, agent: Any) -> Any:
        return jf.trajectron_features(
            scene, step, agent, config=config, node_type=name, max_neighbours=cap, raster=raster
        )

    return jax.jit(jax.vmap(one, (None, None, 0, 0)))
