"""A whole scene."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxfeat.errors import DataError
from jaxfeat.scene import Scene
from jaxfeat.scene.readings import observed, viewpoint

from . import layers


def scene(
    scene: Scene, ax: Axes | None = None, *, step: int | None = None, radius: float | None = None
) -> Axes:
    """The map, and the lights and agents at `step`, by default the current one.

    History is bold and the future thin. The ego is red and those to predict orange; other vehicles
    are blue, pedestrians purple and cyclists green. `radius` zooms in on the ego.
    """
    scene, ax = layers.begin(scene, ax)
    now = int(scene.current_step) if step is None else step
    if not 0 <= now < scene.num_steps:
        raise DataError(f"there is no step {now} among the scene's {scene.num_steps}")
    agents, lights, colours = scene.agents, scene.lights, layers.agent_colours(scene)
    seen, lit = observed(agents), observed(lights)[:, now]
    layers.tracks(ax, agents.position[:, : now + 1], seen[:, : now + 1], colours)
    layers.tracks(ax, agents.position[:, now:], seen[:, now:], colours, future=True)
    states = (each[seen[:, now], now] for each in (agents.position, agents.heading, agents.size))
    layers.boxes(ax, layers.outlines(*states), colours[seen[:, now]])
    layers.lights(ax, lights.stop_point[lit, now], lights.state[lit, now])
    if radius is None:
        return layers.fit(ax, agents.position[seen], scene.points.position)
    return layers.view(ax, viewpoint(scene.replace(current_step=np.array(now))), radius)


def as_png(single: Scene) -> bytes | None:
    """The picture that Jupyter shows; None for a batch or a blank scene."""
    if single.origin.ndim != 1 or not single.exists:
        return None
    figure, content = Figure(**layers.FIGURE), io.BytesIO()
    scene(single, figure.subplots())
    figure.savefig(content, format="png", dpi=90)
    return content.getvalue()
