"""The inputs of VBD (Versatile Behavior Diffusion): nearby agents, polylines, lights, relations."""

import dataclasses
import functools
from collections.abc import Mapping

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int, UInt32

from .. import ops
from ..errors import DataError
from ..ops.geometry import columns, seen_from
from ..ops.indexing import arange
from ..ops.tracing import Array, compiled, in_turn_on_cpu
from ..scene import Agents, AgentType, Points, Scene
from ..scene.capacity import require_single
from ..scene.codes import FIRST_WAYMO_CODE
from ..scene.readings import observed, viewpoint
from .common import light_states, look_up

ANCHOR_TYPES = ("vehicle", "pedestrian", "cyclist")
_DEFAULT_ANCHORS = 64
_SELF_RELATION = 0.01
_INTEREST, _NO_INTEREST = 10, 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class VbdCodes:
    """VBD's category numbers. A tuple is indexed by the scene's own code."""

    agent_type: tuple[int, ...] = (0, 1, 2, 3, 0)
    """By `AgentType`. VBD knows vehicles, pedestrians and cyclists only."""
    first_polyline_code: tuple[int, ...] = FIRST_WAYMO_CODE
    """By `PolylineKind`, added to the polyline's type. Kinds past the end are left out."""


class VbdOverflow(struct.PyTreeNode):
    """How many agents, polylines and lights qualified but found no room."""

    agents: Int[jax.Array, ""]
    polylines: Int[jax.Array, ""]
    lights: Int[jax.Array, ""]


class VbdFeatures(struct.PyTreeNode):
    """VBD's arrays under their own names, and masks. Whatever is masked is zero unless stated."""

    agents_id: Int[jax.Array, " agents"]
    """Rows of the scene, ascending; -1 on padding."""
    agents_interested: Int[jax.Array, " agents"]
    """10 if to predict or of interest, else 1."""
    agents_type: Int[jax.Array, " agents"]
    agents_history: Float[jax.Array, "agents history 8"]
    """x, y, heading, vx, vy, length, width, height, ending at the current step."""
    agents_future: Float[jax.Array, "agents future 5"]
    """x, y, heading, vx, vy, starting at the current step."""
    anchors: Float[jax.Array, "agents anchors 2"]
    polylines: Float[jax.Array, "polylines samples 5"]
    """x, y, heading, light state, type code; the nearest polyline first."""
    polylines_valid: Bool[jax.Array, " polylines"]
    traffic_light_points: Float[jax.Array, "lights 3"]
    """x, y and state."""
    relations: Float[jax.Array, "elements elements 3"]
    """Between agents, polylines and lights: i's position minus j's in i's frame, and likewise
    the heading."""
    agents_valid: Bool[jax.Array, " agents"]
    agents_history_valid: Bool[jax.Array, "agents history"]
    agents_future_valid: Bool[jax.Array, "agents future"]
    traffic_lights_valid: Bool[jax.Array, " lights"]
    track_ids: UInt32[jax.Array, "agents 2"]
    polyline_ids: UInt32[jax.Array, "polylines 2"]
    overflow: VbdOverflow


@compiled(
    "num_agents",
    "num_polylines",
    "num_lights",
    "polyline_samples",
    "nearest_points",
    "history_steps",
    "future_steps",
    "codes",
)
def vbd_features(
    scene: Scene,
    *,
    num_agents: int = 32,
    agent_mask: Bool[Array, " scene_agents"] | None = None,
    anchors: Mapping[str, Float[Array, "anchors 2"]] | None = None,
    num_polylines: int = 256,
    num_lights: int = 16,
    polyline_samples: int = 30,
    nearest_points: int = 3000,
    history_steps: int = 10,
    future_steps: int = 80,
    codes: VbdCodes = VbdCodes(),
) -> VbdFeatures:
    """VBD's inputs for one scene, in the scene's frame.

    The agents are those present at the current step, and in `agent_mask` if it is given: the
    `num_agents` nearest to the ego. A polyline qualifies if it has a point among some chosen
    agent's `nearest_points` nearest. Polylines and lights are cut by distance to the nearest chosen
    agent, and `overflow` counts what was cut. `anchors` is a dict with a table for each of
    "vehicle", "pedestrian" and "cyclist"; without it the anchors are zero.

    >>> from jaxfeat.adapters import town
    >>> vbd_features(town.scene(seed=0)).relations.shape
    (304, 304, 3)
    """
    require_single(scene)
    chosen, agent_overflow = _choose_agents(scene, agent_mask, num_agents)
    agents: Agents = jax.tree.map(lambda field: ops.gather(field, *chosen), scene.agents)
    history, history_valid = _states(agents, scene.current_step - history_steps, history_steps + 1)
    future, future_valid = _states(agents, scene.current_step, future_steps + 1)
    poses = history[:, -1, :3]

    lines, line_overflow = _choose_polylines(
        scene, poses, chosen.valid, nearest_points, num_polylines, codes
    )
    polylines = _polylines(scene, lines, polyline_samples, codes)
    lights, lit, light_overflow = _lights(scene, poses, chosen.valid, num_lights)
    wanted = agents.to_predict | agents.of_interest
    return VbdFeatures(
        agents_id=jnp.where(chosen.valid, chosen.rows, -1),
        agents_interested=ops.masked(
            jnp.where(wanted, _INTEREST, _NO_INTEREST), chosen.valid
        ).astype(jnp.int32),
        agents_type=look_up(codes.agent_type, agents.type, chosen.valid),
        agents_history=history,
        agents_future=future[..., :5],
        anchors=_anchors(anchors, agents.type),
        polylines=polylines,
        polylines_valid=lines.valid,
        traffic_light_points=lights,
        relations=_relations(
            jnp.concatenate([poses, polylines[:, 0, :3], ops.as_pose(lights, 0.0)]),
            jnp.concatenate([chosen.valid, lines.valid, lit]),
            first_light=num_agents + num_polylines,
        ),
        agents_valid=chosen.valid,
        agents_history_valid=history_valid,
        agents_future_valid=future_valid,
        traffic_lights_valid=lit,
        track_ids=jnp.asarray(agents.id),
        polyline_ids=ops.gather(scene.polylines.id, *lines),
        overflow=VbdOverflow(agent_overflow, line_overflow, light_overflow),
    )


def _choose_agents(scene: Scene, mask: Array | None, count: int) -> tuple[ops.Selection, jax.Array]:
    present = observed(scene.agents)[:, scene.current_step]
    if mask is not None:
        chex.assert_shape(mask, present.shape)
        present &= mask.astype(bool)
    xy = jnp.asarray(scene.agents.position)[:, scene.current_step, :2]
    distance = ops.squared_distances(viewpoint(scene)[None], xy)[0]
    return _closest_in_order(jnp.where(scene.agents.is_ego, -1.0, distance), present, count)


def _closest_in_order(distance: Array, valid: Array, count: int) -> tuple[ops.Selection, jax.Array]:
    """The closest rows, back in row order, and how many were left out."""
    rows, found = ops.smallest(distance, valid, k=count)
    ascending = ops.masked(jnp.sort(jnp.where(found, rows, len(valid))), found)
    return ops.Selection(ascending, found), _left_out(valid, found)


def _left_out(qualified: Array, kept: Array) -> jax.Array:
    return jnp.sum(qualified, dtype=jnp.int32) - jnp.sum(kept, dtype=jnp.int32)


def _states(agents: Agents, first: Array, count: int) -> tuple[jax.Array, jax.Array]:
    """`count` steps from `first`, which may reach beyond the scene's."""
    steps = first + arange(count)
    inside = (steps >= 0) & (steps < agents.valid.shape[1])
    window = jax.vmap(functools.partial(ops.gather, rows=steps, valid=inside))
    parts = [agents.position[..., :2], agents.heading[..., None], agents.velocity, agents.size]
    valid = window(agents.valid)
    return ops.masked(window(jnp.concatenate(parts, axis=-1)), valid), valid


def check_anchors(tables: Mapping[str, Array]) -> None:
    """Raise unless there is a table of one shape for each type of agent."""
    shapes = {name: jnp.shape(table) for name, table in tables.items()}
    distinct = {shapes.get(name, ()) for name in ANCHOR_TYPES}
    if len(distinct) > 1 or distinct.pop()[1:] != (2,):
        raise DataError(f"anchors need one shape [n, 2] for each of {ANCHOR_TYPES}, not {shapes}")


def _anchors(tables: Mapping[str, Array] | None, types: Array) -> jax.Array:
    if tables is None:
        return jnp.zeros((len(types), _DEFAULT_ANCHORS, 2), jnp.float32)
    check_anchors(tables)
    known = (types >= AgentType.VEHICLE) & (types <= AgentType.CYCLIST)
    table = jnp.stack([tables[name] for name in ANCHOR_TYPES], dtype=jnp.float32)
    return ops.gather(table, types - AgentType.VEHICLE, known)


def _choose_polylines(
    scene: Scene, poses: Array, present: Array, nearest: int, count: int, codes: VbdCodes
) -> tuple[ops.Selection, jax.Array]:
    size = len(scene.polylines.exists)

    @in_turn_on_cpu
    def survey(points: Points, kind: Array, xy: Array, present: Array) -> tuple[Array, Array]:
        """Whether each polyline qualifies, and its squared distance to the nearest agent."""
        has_code = ops.gather(kind < len(codes.first_polyline_code), points.polyline, points.exists)
        # What is absent lies infinitely far away, which spares a mask for each pair.
        xy = jnp.where(present[:, None], xy, -jnp.inf)
        places = jnp.where(has_code[:, None], points.position[:, :2], jnp.inf)
        # Row by row, because XLA's CPU backend would first write out what a reduction reads.
        among_nearest = ops.nearest_mask(xy, places, has_code, k=nearest)
        near = functools.reduce(jax.lax.bitwise_or, jnp.unstack(among_nearest))
        closest = functools.reduce(jax.lax.min, jnp.unstack(ops.squared_distances(xy, places)))
        owner = jnp.where(points.exists, points.polyline, size)
        return (
            jnp.zeros(size, bool).at[owner].max(near, mode="drop"),
            jnp.full(size, jnp.inf, closest.dtype).at[owner].min(closest, mode="drop"),
        )

    qualifies, distance = survey(scene.points, scene.polylines.kind, poses[:, :2], present)
    chosen = ops.smallest(distance, qualifies, k=count)
    return chosen, _left_out(qualifies, chosen.valid)


def _polylines(scene: Scene, chosen: ops.Selection, samples: int, codes: VbdCodes) -> jax.Array:
    lines = jax.tree.map(lambda field: ops.gather(field, *chosen), scene.polylines)
    path = ops.sample_runs(scene.points.position[:, :2], lines.start, lines.count, count=samples)
    code = look_up(codes.first_polyline_code, lines.kind, chosen.valid) + lines.type
    labels = ops.gather(light_states(scene), *chosen), code
    light, code = (each[:, None].astype(path.heading.dtype) for each in labels)
    return columns(path.position[..., 0], path.position[..., 1], path.heading, light, code)


def _lights(
    scene: Scene, poses: Array, present: Array, count: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    lights, now = scene.lights, scene.current_step
    xy, state = jnp.asarray(lights.stop_point)[:, now, :2], jnp.asarray(lights.state)[:, now]
    distance = ops.masked(ops.squared_distances(poses[:, :2], xy), present)
    # Without agents every light is equally far, and the first ones are kept.
    closest = jnp.min(distance, axis=0, where=present[:, None], initial=np.finfo(xy.dtype).max)
    chosen, overflow = _closest_in_order(closest, observed(lights)[:, now], count)
    table = jnp.concatenate([xy, state[:, None].astype(xy.dtype)], axis=-1)
    return ops.gather(table, *chosen), chosen.valid, overflow


def _relations(poses: Array, valid: Array, first_light: int) -> jax.Array:
    """As `ops.relations`, but VBD's sign is the opposite, and a light has no heading."""
    poses, row = ops.masked(poses, valid), arange(len(valid))
    x, y = seen_from(poses[:, None], poses[None, :, 0], poses[None, :, 1])
    turn = ops.wrap_angle(poses[:, None, 2] - poses[None, :, 2])
    turn = ops.masked(turn, jnp.maximum(row[:, None], row[None]) < first_light)
    own, pairs = row[:, None] == row[None], valid[:, None] & valid[None]
    return columns(*(ops.masked(jnp.where(own, _SELF_RELATION, v), pairs) for v in (-x, -y, turn)))
