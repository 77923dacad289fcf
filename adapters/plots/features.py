"""What each model sees, drawn from its features alone, over the scene's faint map."""

import dataclasses
from typing import Any

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

import jaxfeat as jf
from jaxfeat import sim
from jaxfeat.sim.config import BOX_SCALE, PARTNER_COLUMNS, ROAD_COLUMNS, SLOTS

from . import layers

_PALETTE = colormaps["tab10"](np.arange(10))
_BY_SMART_TYPE = layers.BY_AGENT_TYPE[1:]


def smart(scene: jf.Scene, features: jf.SmartFeatures, ax: Axes | None = None) -> Axes:
    """The map's steps, coloured by type, and the filled tracks. Crosses mark filled steps."""
    (scene, ax), features = layers.begin(scene, ax, faint=True), jax.device_get(features)
    points, agents = features.map_point, features.agent
    start, real = points.position[:, :2], points.exists
    end = layers.placed(np.outer(points.magnitude, [1, 0]), start, points.orientation)
    colours = _PALETTE[np.unique(points.type[real], return_inverse=True)[1] % 10]
    layers.lines(ax, np.stack([start, end], 1)[real], colours, 0.7, alpha=0.6)
    _smart_agents(ax, agents, int(scene.current_step))
    filled = agents.position[agents.valid_mask & ~agents.observed_mask]
    ax.scatter(filled[:, 0], filled[:, 1], 6, "k", marker="x", linewidths=0.4, zorder=4)
    return layers.fit(ax, start[real], agents.position[agents.valid_mask])


def catk(
    scene: jf.Scene,
    features: jf.CatkFeatures,
    ax: Axes | None = None,
    *,
    tokens: jf.AgentTokens | None = None,
) -> Axes:
    """The segments, coloured by type, with a dot at each start; the tracks; and tokens' ends."""
    (scene, ax), features = layers.begin(scene, ax, faint=True), jax.device_get(features)
    segments, agents = features.segments, features.agent
    places, colours = segments.traj_pos[segments.exists], _PALETTE[segments.type % 10]
    layers.lines(ax, places, colours[segments.exists], 0.7, alpha=0.6)
    ax.scatter(places[:, 0, 0], places[:, 0, 1], 2, colours[segments.exists], linewidths=0)
    _smart_agents(ax, agents, features.current_step)
    if tokens is not None:
        ends = np.asarray(tokens.pose)[np.asarray(tokens.valid)]
        ax.scatter(ends[:, 0], ends[:, 1], 5, "k", linewidths=0, zorder=6)
    return layers.fit(ax, places, agents.position[agents.valid_mask])


def _smart_agents(ax: Axes, agents: Any, now: int) -> None:
    colours, valid = _BY_SMART_TYPE[agents.type % 4], agents.valid_mask
    layers.tracks(ax, agents.position[:, : now + 1], valid[:, : now + 1], colours)
    layers.tracks(ax, agents.position[:, now:], valid[:, now:], colours, future=True)
    shapes = layers.outlines(agents.position[:, now], agents.heading[:, now], agents.shape)
    layers.boxes(ax, shapes[valid[:, now]], colours[valid[:, now]])


def vbd(scene: jf.Scene, features: jf.VbdFeatures, ax: Axes | None = None) -> Axes:
    """The chosen agents, their polylines in the colour of their light, and the lights."""
    (scene, ax), features = layers.begin(scene, ax, faint=True), jax.device_get(features)
    polylines = features.polylines[features.polylines_valid]
    state = polylines[:, 0, 3].astype(int)
    colours = np.where(state[:, None] > 0, layers.BY_LIGHT_STATE[state], (0.3, 0.3, 0.3, 1))
    layers.lines(ax, polylines, colours, 0.7)
    lights = features.traffic_light_points[features.traffic_lights_valid]
    layers.lights(ax, lights, lights[:, 2])
    history, real = features.agents_history, features.agents_valid
    colours = layers.BY_AGENT_TYPE[features.agents_type % 5]
    layers.tracks(ax, history, features.agents_history_valid, colours)
    layers.tracks(ax, features.agents_future, features.agents_future_valid, colours, future=True)
    now = history[real, -1]
    layers.boxes(ax, layers.outlines(now, now[:, 2], now[:, 5:]), colours[real])
    return layers.fit(ax, polylines, features.agents_future[features.agents_future_valid])


def centerline(
    scene: jf.Scene, features: jf.Centerline, ax: Axes | None = None, *, agent: int | None = None
) -> Axes:
    """The lanes of the path, and the samples. `agent` is the one given to the features."""
    (scene, ax), line = layers.begin(scene, ax), jax.device_get(features)
    agents, points, now = scene.agents, scene.points, int(scene.current_step)
    own = agents.is_ego if agent is None else np.arange(len(agents.exists)) == agent
    rows = np.flatnonzero(own & agents.valid[:, now])
    xy, heading = agents.position[rows, now], agents.heading[rows, now]
    layers.boxes(ax, layers.outlines(xy, heading, agents.size[rows, now]), layers.EGO)
    lanes = (points.position[points.polyline == row] for row in line.lanes[line.lanes_valid])
    layers.lines(ax, lanes, "#9ecae1", 4.0)
    from_centre = line.poses[line.valid, :2] - [scene.rear_axle * agents.is_ego[rows].any(), 0]
    samples = layers.placed(from_centre[None], xy[:, None], heading[:, None]).reshape(-1, 2)
    ax.scatter(samples[:, 0], samples[:, 1], 4, layers.EGO, linewidths=0, zorder=4)
    return layers.fit(ax, samples - 15, samples + 15, xy)


def trajectron(scene: jf.Scene, features: jf.TrajectronFeatures, ax: Axes | None = None) -> Axes:
    """One sample: history, future, and neighbours' histories within each radius of attention.

    A patch shows in the corner, with the agent facing up.
    """
    (scene, ax), sample = layers.begin(scene, ax), jax.device_get(features)
    config, focal, here = sample.config, sample.node_type, sample.x[-1, :2]
    layers.tracks(ax, sample.x[None], sample.x_valid[None], layers.EGO)
    if focal.target[:2] == focal.state[:2]:
        future = np.vstack([here, sample.y[:, :2]])[None]
        layers.tracks(ax, future, np.append(sample.valid, sample.y_valid)[None], layers.EGO, True)
    ax.scatter(here[:1], here[1:], 30, layers.EGO, zorder=5)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 90)).view(float).reshape(-1, 2)
    for other, radius in zip(config.types, focal.radii, strict=True) if config.edges else ():
        near, colour = sample.neighbours[other.name], layers.BY_AGENT_TYPE[[other.agent_types[0]]]
        xy = here + near.states[..., :2] * radius
        layers.tracks(ax, xy, near.valid, colour)
        ax.scatter(xy[near.valid[:, -1], -1, 0], xy[near.valid[:, -1], -1, 1], 20, colour, zorder=5)
        layers.lines(ax, [here + radius * circle], colour, 0.6, linestyles=":")
    if sample.patch is not None:
        inset = ax.inset_axes((0.72, 0.72, 0.27, 0.27), xticks=[], yticks=[])
        colours = np.pad(sample.patch, ((0, 3), (0, 0), (0, 0)))[:3]
        inset.imshow(colours.transpose(1, 2, 0)[::-1, ::-1].clip(0, 1))
    return layers.view(ax, here, 2 * max(focal.radii))


def observation(
    scene: jf.Scene, world: sim.World, state: sim.State, ax: Axes | None = None, *, slot: int = 0
) -> Axes:
    """The road rows and the agents in one slot's observation, at their shrunken sizes."""
    scene, ax = layers.begin(scene, ax, faint=True)
    config = dataclasses.replace(
        world.config, ego_state=False, partner_obs=True, road_map_obs=True, norm_obs=False
    )
    seen = np.asarray(sim.observe(world.replace(config=config), state, np.array([slot], np.int32)))
    others, roads = np.split(seen[0], [(SLOTS - 1) * PARTNER_COLUMNS])
    others, roads = others.reshape(-1, PARTNER_COLUMNS), roads.reshape(-1, ROAD_COLUMNS)
    others, roads = others[others[:, 4] > 0], roads[roads[:, 6] == 0]
    xy, heading = np.asarray(state.position[slot]), np.asarray(state.heading[slot])

    ends = layers.placed(roads[:, 2, None, None] * [[1, 0], [-1, 0]], roads[:, None], roads[:, 5:6])
    layers.lines(ax, layers.placed(ends, xy, heading), _PALETTE[roads[:, 6:].argmax(1)], 1.2)
    shapes = layers.outlines(others[:, 1:3], others[:, 3], others[:, 4:])
    layers.boxes(ax, layers.placed(shapes, xy, heading), layers.BY_AGENT_TYPE[1])
    size = np.asarray(world.slots.size)[[slot]] * BOX_SCALE
    layers.boxes(ax, layers.outlines(xy[None], heading[None], size), layers.EGO)
    return layers.view(ax, xy, 1.2 * config.obs_radius)
