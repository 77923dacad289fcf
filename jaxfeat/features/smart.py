"""The inputs of SMART: gap-filled tracks, and the map as a graph of polygons and points."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Bool, Float, Int, UInt32

from .. import ops
from ..ops.indexing import arange, running_sum
from ..ops.tracing import Array, Scalar, compiled
from ..scene import Agents, LinkKind, PolylineKind, Scene
from ..scene.capacity import require_single
from ..scene.readings import observed
from .common import light_states, look_up

_POLYGON_ORDER = (
    PolylineKind.LANE,
    PolylineKind.ROAD_EDGE,
    PolylineKind.ROAD_LINE,
    PolylineKind.CROSSWALK,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SmartCodes:
    """SMART's category numbers. A tuple is indexed by the scene's own code."""

    agent_type: tuple[int, ...] = (3, 0, 1, 2, 3)
    """By `AgentType`: 0 vehicle, 1 pedestrian, 2 cyclist, 3 other."""
    lane_polygon: tuple[int, ...] = (0, 0, 0, 1)
    """By `LaneType`: 0 vehicle, 1 bike."""
    line_polygon: int = 0
    """For road lines and road edges."""
    crosswalk_polygon: int = 3
    light: tuple[int, ...] = (3, 0, 2, 1, 0, 2, 1, 0, 2)
    """By `LightState`: 0 stop, 1 go, 2 caution, 3 unknown or none."""
    lane_point: int = 16
    edge_point: int = 12
    line_point: tuple[int, ...] = (14, 2, 9, 5, 3, 6, 8, 4, 0)
    """By `LineType`."""
    crosswalk_point: int = 15


class SmartAgents(struct.PyTreeNode):
    """The kept agents, first and in the scene's order."""

    exists: Bool[jax.Array, " agents"]
    row: Int[jax.Array, " agents"]
    """The agent's row in the scene."""
    id: UInt32[jax.Array, "agents 2"]
    type: Int[jax.Array, " agents"]
    role: Bool[jax.Array, "agents 3"]
    """Ego, of interest, to predict."""
    valid_mask: Bool[jax.Array, "agents steps"]
    """Observed or filled."""
    observed_mask: Bool[jax.Array, "agents steps"]
    position: Float[jax.Array, "agents steps 3"]
    heading: Float[jax.Array, "agents steps"]
    """Unwrapped, starting from the first logged value."""
    velocity: Float[jax.Array, "agents steps 2"]
    shape: Float[jax.Array, "agents 3"]
    """The mean size up to the current step; for an agent first seen later, over its own steps."""


class SmartPolygons(struct.PyTreeNode):
    """Lanes, road edges, road lines and crosswalks of two points or more, in that order."""

    exists: Bool[jax.Array, " polylines"]
    row: Int[jax.Array, " polylines"]
    """The polyline's row in the scene."""
    id: UInt32[jax.Array, "polylines 2"]
    type: Int[jax.Array, " polylines"]
    light_type: Int[jax.Array, " polylines"]


class SmartPoints(struct.PyTreeNode):
    """Each polygon's points but its last, with the step to the next one."""

    exists: Bool[jax.Array, " points"]
    polygon: Int[jax.Array, " points"]
    type: Int[jax.Array, " points"]
    position: Float[jax.Array, "points 3"]
    orientation: Float[jax.Array, " points"]
    magnitude: Float[jax.Array, " points"]
    height: Float[jax.Array, " points"]


class SmartEdges(struct.PyTreeNode):
    """Links between polygons, lane by lane."""

    exists: Bool[jax.Array, " links"]
    edge_index: Int[jax.Array, "2 links"]
    """Row 0 is the other polygon and row 1 the lane."""
    type: Int[jax.Array, " links"]
    """1 predecessor, 2 successor, 3 left, 4 right."""


class SmartFeatures(struct.PyTreeNode):
    """Each part has the scene's capacity, with its real rows first and zeros after them."""

    agent: SmartAgents
    map_polygon: SmartPolygons
    map_point: SmartPoints
    map_edge: SmartEdges


@compiled("present_only", "codes")
def smart_features(
    scene: Scene,
    *,
    present_only: bool = False,
    min_span: Scalar = 15,
    codes: SmartCodes = SmartCodes(),
) -> SmartFeatures:
    """SMART's inputs for one scene, in the scene's frame.

    An agent is kept if it is the ego, is present at the current step, or spans `min_span` steps
    from first seen to last seen. That last rule looks at the future; `present_only` turns it off.

    >>> from jaxfeat.adapters import town
    >>> smart_features(town.scene(seed=0)).agent.position.shape[1:]
    (91, 3)
    """
    require_single(scene)
    polygons = _polygon_rows(scene)
    return SmartFeatures(
        agent=smart_agents(scene, _kept_agents(scene, present_only, min_span), codes),
        map_polygon=_polygons(scene, polygons, codes),
        map_point=_points(scene, polygons, codes),
        map_edge=_edges(scene, polygons),
    )


def _kept_agents(scene: Scene, present_only: bool, min_span: Scalar) -> ops.Selection:
    seen = observed(scene.agents)
    keep = seen[:, scene.current_step] | (scene.agents.is_ego & scene.agents.exists)
    if not present_only:
        first, last = jax.vmap(ops.next_valid)(seen), jax.vmap(ops.previous_valid)(seen)
        keep |= first.valid[:, 0] & (last.rows[:, -1] - first.rows[:, 0] + 1 >= min_span)
    return ops.compact(keep)


def smart_agents(scene: Scene, kept: ops.Selection, codes: SmartCodes) -> SmartAgents:
    """The kept rows' tracks, with their gaps filled."""
    agents: Agents = jax.tree.map(lambda field: ops.gather(field, *kept), scene.agents)
    # `agents.valid` masks these; masking them here too would double the cost of filling.
    states: Agents = jax.tree.map(lambda field: jnp.asarray(field)[kept.rows], scene.agents)
    fill = functools.partial(ops.fill_gaps, current_step=scene.current_step)
    position, filled = jax.vmap(fill)(states.position, agents.valid)
    heading = jax.vmap(functools.partial(fill, angular=True))(states.heading, agents.valid)
    return SmartAgents(
        exists=kept.valid,
        row=kept.rows,
        id=jnp.asarray(agents.id),
        type=look_up(codes.agent_type, agents.type, kept.valid),
        role=jnp.stack([agents.is_ego, agents.of_interest, agents.to_predict], axis=-1),
        valid_mask=filled,
        observed_mask=jnp.asarray(agents.valid),
        position=position,
        heading=jax.vmap(ops.unwrap_angles)(*heading),
        velocity=jax.vmap(fill)(states.velocity, agents.valid).values,
        shape=_mean_size(states.size, agents.valid, scene.current_step),
    )


def _mean_size(size: Array, valid: Array, now: Array) -> jax.Array:
    history = valid & (arange(valid.shape[1]) <= now)[None]
    counted = jnp.where(history.any(1, keepdims=True), history, valid)
    totals = [ops.masked(size[..., side], counted).sum(1) for side in range(3)]
    return jnp.stack(totals, 1) / jnp.maximum(counted.sum(1, keepdims=True, dtype=size.dtype), 1)


def _polygon_rows(scene: Scene) -> ops.Selection:
    lines = scene.polylines
    usable = lines.exists & (lines.count > 1)
    kind_by_kind = jnp.concatenate([usable & (lines.kind == kind) for kind in _POLYGON_ORDER])
    rows, found = ops.compact(kind_by_kind, size=len(usable))
    return ops.Selection(rows % max(len(usable), 1), found)


def _polygons(scene: Scene, polygons: ops.Selection, codes: SmartCodes) -> SmartPolygons:
    lines = scene.polylines
    lane = look_up(codes.lane_polygon, lines.type, lines.exists)
    types = _by_kind(
        lines.kind, lane, codes.line_polygon, codes.line_polygon, codes.crosswalk_polygon
    )
    return SmartPolygons(
        exists=polygons.valid,
        row=polygons.rows,
        id=ops.gather(lines.id, *polygons),
        type=ops.gather(types, *polygons),
        light_type=look_up(codes.light, ops.gather(light_states(scene), *polygons), polygons.valid),
    )


def _points(scene: Scene, polygons: ops.Selection, codes: SmartCodes) -> SmartPoints:
    lines, slots = scene.polylines, arange(len(scene.points.exists))
    count = ops.gather(lines.count - 1, *polygons)
    first_slot, run = running_sum(count) - count, ops.run_numbers(count, size=len(slots))
    exists = slots < count.sum()
    line = look_up(codes.line_point, lines.type, lines.exists)
    types = _by_kind(lines.kind, codes.lane_point, codes.edge_point, line, codes.crosswalk_point)
    shift = ops.gather(lines.start, *polygons) - first_slot
    shift, types = (ops.gather(each, run, exists) for each in (shift, ops.gather(types, *polygons)))

    position = ops.gather(scene.points.position, slots + shift, exists)
    step = ops.gather(scene.points.position, slots + shift + 1, exists) - position
    return SmartPoints(
        exists=exists,
        polygon=ops.masked(run, exists),
        type=types,
        position=position,
        orientation=ops.direction(step),
        magnitude=ops.norm(step[:, :2]),
        height=step[:, 2],
    )


def _edges(scene: Scene, polygons: ops.Selection) -> SmartEdges:
    links, size = scene.links, len(polygons.rows)
    number = jnp.full(size, -1, jnp.int32)
    number = number.at[jnp.where(polygons.valid, polygons.rows, size)].set(
        arange(size), mode="drop"
    )
    between_lanes = links.exists & links.valid & (links.kind <= LinkKind.RIGHT_NEIGHBOUR)
    other = ops.gather(number, links.target, between_lanes)
    lane = ops.gather(number, links.source, between_lanes)
    kept = ops.compact(between_lanes & (other >= 0) & (lane >= 0))
    edge_index = jnp.stack([ops.gather(other, *kept), ops.gather(lane, *kept)])
    return SmartEdges(kept.valid, edge_index, ops.gather(links.kind, *kept))


def _by_kind(kind: Array, *choices: Array | int) -> jax.Array:
    """One choice for each kind in `_POLYGON_ORDER`."""
    return jnp.select([kind == each for each in _POLYGON_ORDER], list(choices)).astype(jnp.int32)
