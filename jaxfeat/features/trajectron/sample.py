"""One sample: an agent at a step, with its neighbours, the robot's future and its map patch."""

import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int

from ... import ops
from ...ops.indexing import arange
from ...ops.tracing import Array, Scalar, compiled
from ...scene import Scene
from ...scene.capacity import require_single
from ...scene.readings import observed
from .config import ETH_UCY, HEADING, POSITION, NodeType, TrajectronConfig
from .rasters import Raster, patch_at
from .selection import check_margin, long_runs, of_type
from .states import as_known_now, derived, rotated

_FAINTEST_EDGE = 0.01
_ROTATIONS = 24


class TrajectronNeighbours(struct.PyTreeNode):
    """The neighbours of one type. Without a cap, slot j is agent j; with one, the nearest lead."""

    exists: Bool[jax.Array, " slots"]
    row: Int[jax.Array, " slots"]
    scale: Float[jax.Array, " slots"]
    """How far the edge has faded in."""
    states: Float[jax.Array, "slots history columns"]
    """Less the focal agent's current state, and standardised."""
    valid: Bool[jax.Array, "slots history"]
    overflow: Int[jax.Array, ""]


class TrajectronFeatures(struct.PyTreeNode):
    """Trajectron++'s fields under their own names, with masks. Whatever is masked is zero."""

    valid: Bool[jax.Array, ""]
    """Whether the agent is of the type, and seen at a step that the scene owns."""
    first_history_index: Int[jax.Array, ""]
    x: Float[jax.Array, "history columns"]
    x_st: Float[jax.Array, "history columns"]
    x_valid: Bool[jax.Array, " history"]
    y: Float[jax.Array, "future targets"]
    y_st: Float[jax.Array, "future targets"]
    y_valid: Bool[jax.Array, " future"]
    neighbours: dict[str, TrajectronNeighbours]
    robot_st: Float[jax.Array, "horizon robot_columns"] | None
    """From the current step on."""
    robot_valid: Bool[jax.Array, " horizon"] | None
    patch: Float[jax.Array, "channels length width"] | None
    config: TrajectronConfig = struct.field(pytree_node=False)
    node_type: NodeType = struct.field(pytree_node=False)
    """With `config`, what the sample was made with, so that exports and plots read it rightly."""


def trajectron_features(
    scene: Scene,
    step: Scalar,
    agent: Scalar,
    *,
    config: TrajectronConfig = ETH_UCY,
    node_type: str | None = None,
    max_neighbours: int | None = None,
    raster: Raster | None = None,
    rotation: Scalar | None = None,
) -> TrajectronFeatures:
    """The sample of one agent, of `node_type`, at one step. Axes stay the scene's.

    `max_neighbours` keeps the nearest of each type; by default none is lost. A `raster` adds a
    patch. `rotation` turns all agents about the scene's origin, and leaves the patch as it is.
    States are derived once for a whole `vmap` over samples of one scene.

    >>> import jaxfeat as jf
    >>> from jaxfeat.adapters import town
    >>> scene = town.scene(seed=0, agents=8)
    >>> steps, agents = jf.trajectron_samples(scene)
    >>> jax.vmap(trajectron_features, (None, 0, 0))(scene, steps, agents).x_st.shape[1:]
    (8, 6)
    """
    require_single(scene)
    if not isinstance(scene.window.margin, jax.core.Tracer):
        check_margin(scene, config)
    focal = config.node_type(node_type)
    return _features(
        scene, step, agent, raster, rotation, config=config, focal=focal, cap=max_neighbours
    )


def trajectron_rotation(key: jax.Array) -> Float[jax.Array, ""]:
    """Trajectron++'s augmentation: one of 0°, 15°, ..., 345°, in radians."""
    return jax.random.randint(key, (), 0, _ROTATIONS).astype(jnp.float32) * (
        2 * math.pi / _ROTATIONS
    )


class _Timeline:
    """A scene's states, with room at both ends, read relative to one step."""

    def __init__(self, scene: Scene, config: TrajectronConfig, step: jax.Array) -> None:
        agents, self._room = scene.agents, config.reach + 1
        widths = ((0, int(len(agents.exists) == 0)), (self._room, self._room))
        self.seen = jnp.pad(long_runs(observed(agents), config.min_track_steps), widths)
        position, heading = (
            [jnp.pad(agents.position[..., axis], widths) for axis in (0, 1)],
            jnp.pad(agents.heading, widths),
        )
        self.columns, self._step = derived(position, heading, self.seen, scene.dt), step

    def table(self, columns: tuple[str, ...]) -> jax.Array:
        """[agents, steps, columns]"""
        if not columns:
            return jnp.zeros((*self.seen.shape, 0), jnp.float32)
        return jnp.stack([self.columns[name] for name in columns], axis=-1)

    def span(self, values: Array, first: int, last: int, rows: Array | None = None) -> jax.Array:
        """The steps from `first` to `last` after the sample's, of all agents or of some rows."""
        start, count = self._step + self._room + first, last - first + 1
        if rows is None:
            return jax.lax.dynamic_slice_in_dim(values, start, count, axis=1)
        corner, sizes = [start * 0] * (values.ndim - 2), (1, count, *values.shape[2:])

        def own(row: Array) -> jax.Array:
            return jax.lax.dynamic_slice(values, [row, start, *corner], sizes)[0]

        return jax.vmap(own)(rows) if rows.ndim else own(rows)


@compiled("config", "focal", "cap")
def _features(
    scene: Scene,
    step: Scalar,
    agent: Scalar,
    raster: Raster | None,
    rotation: Scalar | None,
    *,
    config: TrajectronConfig,
    focal: NodeType,
    cap: int | None,
) -> TrajectronFeatures:
    step, agent, window = jnp.asarray(step, jnp.int32), jnp.asarray(agent, jnp.int32), scene.window
    line, past, ahead = _Timeline(scene, config, step), config.history, config.future
    seen = line.span(line.seen, -past - 1, ahead, agent)
    valid = seen[past + 1] & (window.margin >= config.reach)
    valid &= (step >= window.owned_from) & (step < jnp.minimum(window.owned_until, scene.num_steps))
    valid &= ops.gather(
        of_type(scene.agents, focal), agent, (agent >= 0) & (agent < len(line.seen))
    )

    # The focal agent's steps count as far as the nearest gap on each side.
    offset = np.arange(-past - 1, ahead + 1, dtype=np.int32)
    since = jnp.max(jnp.where(~seen & (offset < 0), offset, -past - 1))
    until = jnp.min(jnp.where(~seen & (offset > 0), offset, ahead + 1))
    unbroken = valid & (offset > since) & (offset < until)
    x_valid, y_valid = unbroken[1 : past + 2], unbroken[past + 2 :]
    upright = line.span(line.table(focal.state), -past, 0, agent)
    upright = as_known_now(upright, seen[: past + 2], focal.state)
    x = ops.masked(rotated(upright, focal.state, rotation), x_valid)
    y = line.span(line.table(focal.target), 1, ahead, agent)
    y, now = ops.masked(rotated(y, focal.target, rotation), y_valid), x[-1]

    def standardised(states: Array, of: NodeType, base: Array, valid: Array) -> jax.Array:
        radius = focal.radii[config.types.index(of)]
        return _standardised(states, of.state, base, of.divisors(of.state, radius), valid)

    def neighbours(of: NodeType) -> TrajectronNeighbours:
        members = jnp.pad(of_type(scene.agents, of), (0, len(line.seen) - len(scene.agents.exists)))
        scale, distance = _edge_scales(line, agent, focal.radii[config.types.index(of)], config)
        linked = valid & members & (scale > _FAINTEST_EDGE)
        rows, exists, picked = ops.masked(arange(len(linked)), linked), linked, None
        if cap is not None:
            rows, exists = ops.smallest(distance, linked, k=cap)
            picked, scale = rows, scale[rows]
        known = line.span(line.seen, -past - 1, 0, picked) & exists[:, None]
        states = as_known_now(line.span(line.table(of.state), -past, 0, picked), known, of.state)
        return TrajectronNeighbours(
            exists=exists,
            row=rows,
            scale=ops.masked(scale, exists),
            states=standardised(rotated(states, of.state, rotation), of, now, known[:, 1:]),
            valid=known[:, 1:],
            overflow=linked.sum(dtype=jnp.int32) - exists.sum(dtype=jnp.int32),
        )

    robot = robot_valid = None
    if config.robot_type:
        kind = config.node_type(config.robot_type)
        is_robot = jnp.append(of_type(scene.agents, kind) & scene.agents.is_ego, False)
        row = jnp.argmax(is_robot).astype(jnp.int32)
        robot_valid = line.span(line.seen, 0, ahead, row) & is_robot.any() & valid
        robot = rotated(line.span(line.table(kind.state), 0, ahead, row), kind.state, rotation)
        robot = standardised(robot, kind, now, robot_valid)

    patch = None
    if raster is not None:
        patch = ops.masked(patch_at(raster, scene.frame, upright[-1], focal), valid)
    target_base = now[: 2 * (focal.target[:2] == POSITION)]
    return TrajectronFeatures(
        valid=valid,
        first_history_index=ops.masked(since + past + 1, valid),
        x=x,
        x_st=standardised(x, focal, now[:2], x_valid),
        x_valid=x_valid,
        y=y,
        y_st=_standardised(y, focal.target, target_base, focal.divisors(focal.target), y_valid),
        y_valid=y_valid,
        neighbours={each.name: neighbours(each) for each in config.types if config.edges},
        robot_st=robot,
        robot_valid=robot_valid,
        patch=patch,
        config=config,
        node_type=focal,
    )


def _standardised(
    states: Array, columns: tuple[str, ...], base: Array, divisors: list[float], valid: Array
) -> jax.Array:
    """(states - base) / divisors, where `base` is cut or extended with zeros to fit."""
    shape = (*(1,) * valid.ndim, len(columns))
    gaps = states - jnp.pad(base, (0, len(columns)))[: len(columns)].reshape(shape)
    if HEADING in columns:
        is_angle = np.reshape([column == HEADING for column in columns], shape)
        gaps = jnp.where(is_angle, ops.wrap_angle(gaps), gaps)
    return ops.masked(gaps * (1 / np.array(divisors, gaps.dtype)).reshape(shape), valid)


def _edge_scales(
    line: _Timeline, agent: jax.Array, radius: float, config: TrajectronConfig
) -> tuple[jax.Array, jax.Array]:
    """Each agent's edge scale, and its squared distance, which is large if it has left."""
    addition, removal = config.addition_filter, np.trim_zeros(config.removal_filter, "b") or (0.0,)
    back = len(addition) + len(removal) - 2
    planes = line.columns[POSITION[0]], line.columns[POSITION[1]], line.seen
    # Steps first, so that each step of the window is one contiguous row of agents.
    x, y, seen = (line.span(each.T[None], -back, 0)[0] for each in jax.lax.stop_gradient(planes))
    distance = jnp.square(x - x[:, agent, None]) + jnp.square(y - y[:, agent, None])
    both = seen & seen[:, agent, None] & (arange(seen.shape[1]) != agent)[None]
    near = (both & (distance <= radius**2)).astype(x.dtype)[::-1]

    def filtered(weights: Iterable[float], rows: Iterable[jax.Array]) -> jax.Array:
        return jnp.minimum(sum(w * row for w, row in zip(weights, rows, strict=False)), 1.0)

    added = [filtered(addition, near[ago:]) * near[ago] for ago in range(len(removal))]
    return filtered(removal, added), jnp.where(both[-1], distance[-1], 1e30)
