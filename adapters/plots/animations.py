"""A log or a rollout in motion. Save one with `.save("x.gif")`, or show it with `.to_jshtml()`."""

from typing import Any

import jax
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from jaxfeat import sim
from jaxfeat.errors import DataError
from jaxfeat.scene import Scene, unpack_text
from jaxfeat.scene.readings import observed

from . import layers

_BY_OUTCOME = to_rgba_array([layers.MUTED, "#1f77b4", "#20b040", layers.TARGET, layers.EGO])


def playback(
    scene: Scene,
    ax: Axes | None = None,
    *,
    radius: float = 100.0,
    follow_ego: bool = False,
    every: int = 1,
) -> FuncAnimation:
    """The logged agents and lights at every n-th step, within `radius` metres of the centre."""
    scene, ax = layers.begin(scene, ax)
    agents, seen = scene.agents, observed(scene.agents)
    states = (each.swapaxes(0, 1) for each in (agents.position, agents.heading, agents.size, seen))
    colours = np.broadcast_to(layers.agent_colours(scene), (*seen.T.shape, 4))
    return _animate(scene, ax, [*states, colours], agents.is_ego, radius, follow_ego, every)


def rollout(
    scene: Scene,
    world: sim.World,
    result: sim.Rollout,
    ax: Axes | None = None,
    *,
    radius: float = 100.0,
    follow_ego: bool = False,
    every: int = 1,
) -> FuncAnimation:
    """One world's episode, from `sim.rollout(..., trajectories=True)`, with goals as stars.

    Controlled agents are blue, green at their goal, orange off the road and red in a collision.
    The ego is the first controlled agent. The other settings are as for `playback`.
    """
    if result.states is None or result.states.present.ndim != 2:
        raise DataError("an animation needs one world's rollout, with trajectories=True")
    (scene, ax), slots = layers.begin(scene, ax), jax.device_get(world.slots)
    steps = int(result.metrics.episode_length) or world.config.episode_len
    states = jax.tree.map(lambda leaf: np.asarray(leaf)[: steps + 1], result.states)
    events = [states.hit_vehicle | states.hit_other, states.hit_road, states.reached_goal]
    colours = _BY_OUTCOME[np.select(events, [4, 3, 2], 1) * slots.controlled]
    goals = slots.goal[slots.controlled]
    ax.scatter(goals[:, 0], goals[:, 1], 24, _BY_OUTCOME[[1]], marker="*", linewidths=0, zorder=4)
    size = np.broadcast_to(slots.size, states.position.shape)
    frames = [states.position, states.heading, size, states.present, colours]
    return _animate(scene, ax, frames, slots.controlled, radius, follow_ego, every)


def _animate(
    scene: Scene, ax: Axes, frames: list[Any], ego: Any, radius: float, follow: bool, every: int
) -> FuncAnimation:
    if every < 1 or not radius > 0:
        raise ValueError(f"every and radius must be positive, not {every} and {radius}")
    position, heading, size, present, colours = frames
    shown = present & (np.arange(len(ego)) == np.argmax(ego)) if follow and ego.any() else present
    start = position[shown][:1] if follow else position[present]
    layers.view(ax, start.mean(0) if len(start) else (0, 0), radius)
    boxes = layers.boxes(ax, np.zeros((0, 5, 2)), "none")
    lights = layers.lights(ax, np.zeros((0, 2)), [])

    def draw(step: int) -> list[Any]:
        here, logged = present[step], min(step, int(scene.num_steps) - 1)
        boxes.set_verts(list(layers.outlines(position[step], heading[step], size[step])[here]))
        boxes.set_facecolor(colours[step, here])
        lit = observed(scene.lights)[:, logged]
        lights.set_offsets(scene.lights.stop_point[lit, logged, :2])
        lights.set_facecolor(layers.BY_LIGHT_STATE[scene.lights.state[lit, logged]])
        ax.title.set_text(f"{unpack_text(scene.id)}, step {step}")
        if follow and shown[step].any():
            layers.view(ax, position[step, shown[step]].mean(0), radius)
        return [boxes, lights]

    figure: Any = ax.get_figure(root=True)
    draw(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # it would otherwise run again, and jitter, in each frame
    steps, interval = range(0, len(present), every), 1000 * float(scene.dt) * every
    return FuncAnimation(figure, draw, steps, interval=interval)
