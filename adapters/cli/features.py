"""`jaxfeat features KIND`: one file of a model's inputs for each scene."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from . import common
from .common import Samples, Spacing

app = typer.Typer(help="Write a model's inputs, one <scene id>.npz a scene.", no_args_is_help=True)

PresentOnly = Annotated[
    bool, typer.Option("--present-only", help="Keep only agents present at the current step.")
]


class Format(StrEnum):
    """How a scene's features are saved."""

    NPZ = "npz"
    PICKLE = "pickle"


def _run(
    kind: str,
    settings: Callable[[], dict[str, Any]],
    inputs: common.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    format: Annotated[Format, typer.Option(help="A pickle loads as torch tensors.")] = Format.NPZ,
    overwrite: common.Overwrite = False,
    stride: common.Stride = None,
    dt: common.StepSeconds = None,
    scale: common.Scale = None,
    maps: common.Maps = None,
    workers: common.Workers = None,
    shard: common.Shard = "0/1",
    ray: common.Ray = False,
    ray_address: common.RayAddress = None,
) -> None:
    sources, where = common.input_files(inputs), common.where(workers, shard, ray, ray_address)

    from ..jobs import models
    from ..jobs.feature_files import FeatureJob, write_features

    chosen = settings()
    reading = {"maps": maps and maps.absolute(), "stride": stride, "dt": dt, "scale": scale}
    reading["margin"] = chosen.pop("margin", None)
    features = functools.partial(getattr(models, kind), **chosen)
    job = FeatureJob(kind=kind, features=features, reading=reading, pickled=format == Format.PICKLE)
    common.conclude(write_features(job, sources, output, where, overwrite), output)


def _command(own_options: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    """Register a kind, with the options of `_run` beside its own.

    It returns the settings for the function of its name in `jobs.models`.
    """
    own = inspect.signature(own_options).parameters
    shared = list(inspect.signature(_run).parameters.values())[2:]

    def command(**given: Any) -> None:
        settings = functools.partial(own_options, **{name: given.pop(name) for name in own})
        _run(own_options.__name__, settings, **given)

    parameters = [*shared[:2], *own.values(), *shared[2:]]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app.command(own_options.__name__, help=own_options.__doc__)(command)
    return own_options


@_command
def smart(
    present_only: PresentOnly = False,
    min_span: Annotated[
        int, typer.Option(min=1, help="Also keep agents that span this many steps.")
    ] = 15,
) -> dict[str, Any]:
    """SMART: gap-filled tracks, and the map as polygons and points."""
    return {"present_only": present_only, "min_span": min_span}


@_command
def catk() -> dict[str, Any]:
    """CAT-K: the agents that are present, and the map in 5 m segments. It needs no vocabulary."""
    return {}


@_command
def vbd(
    agents: Annotated[int, typer.Option(min=1, help="How many, nearest to the ego first.")] = 32,
    anchors: Annotated[
        Path | None,
        typer.Option(metavar="NPZ", help="Tables named vehicle, pedestrian and cyclist."),
    ] = None,
) -> dict[str, Any]:
    """VBD: nearby agents, polylines, lights and their relations."""
    from ..jobs.models import load_anchors

    return {"num_agents": agents, "anchors": anchors and load_anchors(anchors)}


@_command
def centerline(samples: Samples = 120, spacing: Spacing = 1.0) -> dict[str, Any]:
    """PDM: the ego's route centerline. Without a route it follows the logged future, a label."""
    return {"samples": samples, "spacing": spacing}


@_command
def trajectron(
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
) -> dict[str, Any]:
    """Trajectron++: each agent's history, future and neighbours at each step."""
    import jaxfeat as jf

    from .. import rasters, tracks
    from ..tracks.reader import MARGIN

    presets = {"eth_ucy": jf.ETH_UCY, "nuscenes": jf.NUSCENES}
    minima: dict[str, Any] = {"min_history": min_history, "min_future": min_future}
    settings = presets.get(config) or tracks.load_config(config)
    settings = dataclasses.replace(settings, **{k: n for k, n in minima.items() if n is not None})
    if settings.use_map and not raster:
        typer.echo("Without --raster, only scenes that have a map get patches", err=True)
    return {
        "config": settings,
        "node_type": settings.node_type(node_type).name,
        "max_neighbours": max_neighbours,
        "patches": patches,
        "image": raster and rasters.read_png(raster),
        "margin": max(settings.reach, MARGIN),
    }
