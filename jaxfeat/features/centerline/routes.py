"""Routes and centerlines for the agents of any scene that has a lane graph."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from ... import ops
from ...ops.indexing import arange
from ...ops.polygons import squared_gap
from ...ops.tracing import Array, Scalar, compiled
from ...scene import LinkKind, PolylineKind, Scene
from ...scene.capacity import require_single
from ...scene.readings import observed
from .follow import NUPLAN_EGO_BOX, Centerline, route_centerline
from .graph import LaneGraph, LaneRoute, lane_graph, linked_rows

# When a route is derived, the metres of driving that are worth one metre of missing a place,
_DETOUR_PER_METRE = 30.0
# and the metres of missing it that are as bad as one radian of heading.
_METRES_PER_RADIAN = 3.0
# A route starts on a lane that fits the pose within this many metres of the best one.
_START_SLACK = 1.0


@compiled()
def scene_route(scene: Scene) -> LaneRoute:
    """The ego's route as the source gives it, in lanes. Nothing is valid if it gives none."""
    require_single(scene)
    route, size = scene.route, len(scene.polylines.exists)
    row, absent = arange(size), len(route.exists)
    target = jnp.where(route.exists, route.polyline, size)
    place = jnp.full(size, absent, jnp.int32).at[target].min(arange(absent), mode="drop")
    block = jnp.minimum(place, place[linked_rows(scene, LinkKind.ROADBLOCK, row)])
    lanes = ops.smallest(block.astype(jnp.float32), _is_lane(scene) & (block < absent), k=size)
    return LaneRoute(lanes.rows, ops.gather(block, *lanes), lanes.valid)


def _is_lane(scene: Scene) -> jax.Array:
    lines = scene.polylines
    return jnp.logical_and(lines.exists, (lines.kind == PolylineKind.LANE) & (lines.count > 0))


@compiled()
def derive_route(
    graph: LaneGraph,
    pose: Float[Array, " 3"],
    places: Float[Array, "n 2"],
    valid: Bool[Array, " n"],
) -> LaneRoute:
    """The lanes that lead from `pose` along the valid `places`, as far as the last of them.

    `graph` comes from `lane_graph`. Pass a logged track, or a goal as the only place. The route has
    no lane change: where the places need one, it ends on the lane that passes closest.
    """
    graph, pose, places = jax.lax.stop_gradient((graph, pose, ops.masked(places, valid)))
    points, size = graph.planes.T, len(graph.count)
    owner = ops.run_numbers(graph.count, size=len(points))
    on_lane = ops.gather(graph.is_lane, owner, owner < size)
    goes_on = on_lane & (owner == jnp.roll(owner, -1))
    following = jnp.where(goes_on[:, None], jnp.roll(points, -1, axis=0), points)

    def gaps(place: Array) -> jax.Array:
        return jnp.sqrt(squared_gap(points - place[None], following - place[None]))

    def least(values: Array) -> jax.Array:
        return jax.ops.segment_min(jnp.where(on_lane, values, jnp.inf), owner, size)

    def nearer(best: jax.Array, place: tuple[Array, Array]) -> tuple[jax.Array, None]:
        gap = jnp.square(graph.planes[0] - place[0][0]) + jnp.square(graph.planes[1] - place[0][1])
        return jnp.where(place[1], jnp.minimum(best, gap), best), None

    turn = jnp.abs(ops.wrap_angle(graph.heading - pose[2]))
    misfit = least(gaps(pose[:2]) + _METRES_PER_RADIAN * turn)
    # A lane that begins just ahead is to be entered from the one before it.
    before = misfit.at[graph.successors].min(
        jnp.broadcast_to(misfit[:, None], graph.successors.shape)
    )
    sources = graph.is_lane & (misfit <= jnp.minimum(before, misfit.min() + _START_SLACK))

    # A metre of lane costs more the further it lies from a track. A lone goal has no such pull.
    astray = jnp.sqrt(jax.lax.scan(nearer, jnp.full_like(turn, math.inf), (places, valid))[0])
    weight = 1 + ops.masked(jnp.minimum(astray, _DETOUR_PER_METRE), valid.sum() > 1)
    driving = jax.ops.segment_sum(ops.norm(following - points) * weight, owner, size)
    cost = driving + ops.masked(_DETOUR_PER_METRE * misfit, sources)
    nowhere = jnp.zeros(size, bool)
    tree = ops.shortest_paths(graph.successors, cost, graph.is_lane, sources=sources, goals=nowhere)

    last = jnp.max(jnp.where(valid, arange(len(valid)), 0), initial=0)
    goal = jnp.where(jnp.any(valid), ops.gather(places, last, jnp.any(valid)), pose[:2])
    # Counting lanes, not metres, keeps a goal on a long way round within reach.
    score = least(gaps(goal)) * _DETOUR_PER_METRE + tree.depth.astype(cost.dtype)
    lanes, found = ops.trace_path(tree, jnp.argmin(jnp.where(tree.reached, score, jnp.inf)))
    return LaneRoute(lanes, ops.masked(arange(size), found), found)


@compiled("samples", "box")
def centerline_features(
    scene: Scene,
    agent: Int[Array, ""] | int | None = None,
    *,
    goal: Float[Array, " 2"] | None = None,
    samples: int = 120,
    spacing: Scalar = 1.0,
    box: tuple[float, float, float] = NUPLAN_EGO_BOX,
) -> Centerline:
    """`route_centerline` for one agent, by default the ego, at the current step.

    The route leads to `goal`, in the scene's frame, if that is given. Otherwise it is the scene's
    route for the ego, or else it follows the agent's logged future, **which makes it a label**.
    The ego's frame is at its rear axle where the source gives one, as nuPlan does.

    >>> from jaxfeat.adapters import town
    >>> centerline_features(town.scene(seed=0, blocks=1)).poses.shape
    (120, 3)
    """
    require_single(scene)
    agents, graph, now = scene.agents, lane_graph(scene), scene.current_step
    row = arange(len(agents.exists))
    chosen = agents.exists & (agents.is_ego if agent is None else row == agent)
    own = jnp.max(jnp.where(chosen, row, 0), initial=0), jnp.any(chosen)
    seen, is_ego = ops.gather(observed(agents), *own), ops.gather(agents.is_ego, *own)
    track = ops.as_pose(ops.gather(agents.position, *own), ops.gather(agents.heading, *own))
    centre = ops.masked(track, seen)[now]
    lead = ops.masked(jnp.asarray(scene.rear_axle), is_ego)
    pose = ops.pose_from_frame(jnp.pad(-lead[None], (0, 2)), centre)

    if goal is None:
        route = derive_route(graph, pose, track[:, :2], seen & (arange(len(seen)) >= now))
        given = jax.tree.map(lambda field: jnp.pad(field, (0, 1)), scene_route(scene))
        use_given = is_ego & given.valid.any()
        route = jax.tree.map(lambda a, b: jnp.where(use_given, a, b), given, route)
    else:
        route = derive_route(graph, pose, goal[None], jnp.ones(1, bool))
    pose = jnp.where(seen[now], pose, jnp.nan)
    return route_centerline(graph, route, pose, samples=samples, spacing=spacing, box=box)
