"""`jaxfeat plot`: a picture of one scene."""

import contextlib
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxfeat.errors import DataError

from ..atomic import replacing
from ..compilation import keep_compilations
from ..formats import STORE_MANIFEST
from ..sources import read
from . import common

if TYPE_CHECKING:
    from jaxfeat.scene import Scene

_SUFFIXES = (".png", ".jpg", ".pdf", ".svg", ".gif")


class Kind(StrEnum):
    """Whose view to draw."""

    SMART = "smart"
    CATK = "catk"
    VBD = "vbd"
    CENTERLINE = "centerline"


def plot(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A file, folder or store.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .png, .jpg, .pdf or .svg; a .gif moves.")
    ],
    scene: Annotated[str, typer.Option(metavar="ID|N", help="An id, or a number from 0.")] = "0",
    features: Annotated[Kind | None, typer.Option(help="Draw what this model sees.")] = None,
    step: Annotated[int | None, typer.Option(min=0, help="By default the current one.")] = None,
    radius: Annotated[
        float | None, typer.Option(min=1, max=1e6, help="Show this many metres round the ego.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="For a .gif: a checkpoint, or 'random'.")
    ] = None,
    every: Annotated[int, typer.Option(min=1, help="For a .gif: draw every n-th step.")] = 1,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
    stride: common.Stride = None,
    dt: common.StepSeconds = None,
    scale: common.Scale = None,
    maps: common.Maps = None,
) -> None:
    """Draw a scene, what a model sees of it, its log in motion, or a policy driving in it."""
    suffix = output.suffix.lower()
    if suffix not in _SUFFIXES:
        raise DataError(f"{output}: its name must end in one of {', '.join(_SUFFIXES)}")
    if (features or step is not None) if suffix == ".gif" else policy:
        raise DataError("--features and --step are for a still picture, and --policy for a .gif")
    common.require_free(output, overwrite)
    chosen = _find(source, scene, maps=maps, stride=stride, dt=dt, scale=scale)

    from matplotlib.figure import Figure

    from ..plots.layers import FIGURE

    keep_compilations()
    figure = Figure(**FIGURE)
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as draft:
        if suffix == ".gif":
            with tempfile.TemporaryDirectory() as folder:  # its writer needs the suffix
                moving = _animation(chosen, figure.subplots(), policy, radius, every)
                moving.save(file := Path(folder, "frames.gif"), "pillow", dpi=80)
                draft.write_bytes(file.read_bytes())
        else:
            _still(chosen, figure.subplots(), features, step, radius)
            figure.savefig(draft, format=suffix[1:], dpi=150)
    typer.echo(f"Wrote {output}")


def _find(source: str, wanted: str, **reading: Any) -> "Scene":
    """Digits are a position, unless there are too many for one: Waymo's ids can be all digits."""
    from jaxfeat.scene import unpack_text

    number = int(wanted) if wanted.isdecimal() and len(wanted) < 8 else None
    if Path(source, STORE_MANIFEST).expanduser().exists():
        from .. import store

        with contextlib.suppress(LookupError):
            return store.open(source)[wanted if number is None else number]
    else:
        for position, scene in enumerate(read(source, **reading)):
            if position == number or (number is None and unpack_text(scene.id) == wanted):
                return scene
    raise DataError(f"{source}: it has no scene {wanted}; 'jaxfeat info' shows what it has")


def _still(
    scene: "Scene", ax: Any, kind: Kind | None, step: int | None, radius: float | None
) -> None:
    import numpy as np

    import jaxfeat as jf
    from jaxfeat.scene.readings import viewpoint

    from .. import plots
    from ..plots.layers import view

    if step is not None and step >= scene.num_steps:
        raise DataError(f"there is no step {step} among the scene's {scene.num_steps}")
    scene = scene if step is None else scene.replace(current_step=np.array(step, np.int32))
    if kind is None:
        plots.scene(scene, ax)
    else:
        getattr(plots, kind)(scene, getattr(jf, f"{kind}_features")(jf.pad(scene)), ax)
    if radius:
        view(ax, viewpoint(scene), radius)


def _animation(
    scene: "Scene", ax: Any, policy: str | None, radius: float | None, every: int
) -> Any:
    import jax

    from jaxfeat import sim

    from .. import plots
    from ..gpudrive.evaluation import PUBLISHED

    settings: dict[str, Any] = {"radius": radius, "follow_ego": True} if radius else {}
    if policy is None:
        return plots.playback(scene, ax, every=every, **settings)
    world, network = sim.prepare(scene, PUBLISHED), common.policy_named(policy, PUBLISHED)
    result = sim.rollout(world, network, jax.random.key(0), trajectories=True)
    return plots.rollout(scene, world, result, ax, every=every, **settings)
