"""`jaxfeat features KIND`: one file of a model's inputs for each scene."""

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxfeat.errors import DataError, located

from .common import (
    Inputs,
    Maps,
    Samples,
    Scale,
    Spacing,
    StepSeconds,
    Stride,
    keep_compilations,
    scenes_with_progress,
)

if TYPE_CHECKING:
    from jaxfeat.scene import Scene

app = typer.Typer(help="Write a model's inputs, one <scene id>.npz a scene.", no_args_is_help=True)

Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an earlier run's files where they differ.")
]


@app.command()
def smart(
    inputs: Inputs,
    output: Output,
    present_only: Annotated[
        bool, typer.Option("--present-only", help="Keep only agents present at the current step.")
    ] = False,
    min_span: Annotated[
        int, typer.Option(min=1, help="Also keep agents that span this many steps.")
    ] = 15,
    stride: Stride = None,
    dt: StepSeconds = None,
    scale: Scale = None,
    maps: Maps = None,
    overwrite: Overwrite = False,
) -> None:
    """SMART: gap-filled tracks, and the map as polygons and points."""
    from jaxfeat.features import smart_features

    from .. import export

    def convert(scene: "Scene") -> Mapping[Any, Any]:
        features = smart_features(scene, present_only=present_only, min_span=min_span)
        return export.smart(scene, features)

    write_all(inputs, output, overwrite, convert, maps=maps, stride=stride, dt=dt, scale=scale)


@app.command()
def vbd(
    inputs: Inputs,
    output: Output,
    agents: Annotated[int, typer.Option(min=1, help="How many, nearest to the ego first.")] = 32,
    anchors: Annotated[
        Path | None,
        typer.Option(metavar="NPZ", help="Tables named vehicle, pedestrian and cyclist."),
    ] = None,
    stride: Stride = None,
    dt: StepSeconds = None,
    scale: Scale = None,
    maps: Maps = None,
    overwrite: Overwrite = False,
) -> None:
    """VBD: nearby agents, polylines, lights and their relations."""
    from jaxfeat.features import vbd_features

    from .. import export

    tables = _load_anchors(anchors) if anchors else None

    def convert(scene: "Scene") -> Mapping[Any, Any]:
        return export.vbd(scene, vbd_features(scene, num_agents=agents, anchors=tables))

    write_all(inputs, output, overwrite, convert, maps=maps, stride=stride, dt=dt, scale=scale)


@app.command()
def centerline(
    inputs: Inputs,
    output: Output,
    samples: Samples = 120,
    spacing: Spacing = 1.0,
    stride: Stride = None,
    dt: StepSeconds = None,
    scale: Scale = None,
    maps: Maps = None,
    overwrite: Overwrite = False,
) -> None:
    """PDM: the ego's route centerline. Without a route it follows the logged future, a label."""
    from jaxfeat.features import centerline_features

    from .. import export

    def convert(scene: "Scene") -> Mapping[Any, Any]:
        return export.centerline(
            scene, centerline_features(scene, samples=samples, spacing=spacing)
        )

    write_all(inputs, output, overwrite, convert, maps=maps, stride=stride, dt=dt, scale=scale)


def _load_anchors(path: Path) -> dict[str, Any]:
    import numpy as np

    from jaxfeat.features.vbd import ANCHOR_TYPES, check_anchors

    with located(str(path)):
        try:
            with np.load(path) as file:
                tables = {name: file[name].astype(np.float32) for name in ANCHOR_TYPES}
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise DataError(f"it is not an .npz file with the arrays {ANCHOR_TYPES}") from None
        check_anchors(tables)
    return tables


def write_all(
    inputs: list[str],
    output: Path,
    overwrite: bool,
    convert: Callable[["Scene"], Mapping[Any, Any]],
    **reading: Any,
) -> None:
    """Write `convert`'s result for each scene, padded. `reading` is for `adapters.read`."""
    from jaxfeat.scene import Capacity, pad

    from ..export import OutputFolder

    keep_compilations()
    folder, capacity = OutputFolder(output, overwrite=overwrite), Capacity()
    for file, scene in scenes_with_progress(inputs, **reading):
        # It only grows: a compilation costs as much as the padding of thousands of scenes.
        capacity |= Capacity.of(scene).bucket()
        with located(str(file)):
            folder.write(convert(pad(scene, capacity=capacity)))
    typer.echo(f"Wrote {len(folder):,} {'scene' if len(folder) == 1 else 'scenes'} to {output}")
