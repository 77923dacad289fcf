"""Moving, turning and mirroring a whole scene."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Int

from .. import ops
from ..ops.geometry import columns, kept_cos_sin
from ..ops.indexing import arange
from ..ops.tracing import Array, Scalar, compiled
from ..scene import LinkKind, PolylineKind, Scene
from ..scene.capacity import require_single
from ..scene.readings import last_seen, observed, viewpoint

_SIDES = (
    (LinkKind.LEFT_NEIGHBOUR, LinkKind.RIGHT_NEIGHBOUR),
    (LinkKind.LEFT_BOUNDARY, LinkKind.RIGHT_BOUNDARY),
)
_Plane = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]


@compiled("align")
def recentre(
    scene: Scene, agent: Int[Array, ""] | int | None = None, *, align: bool = True
) -> Scene:
    """The scene as seen from where an agent, by default the ego, was last seen up to now.

    `agent` is a row. With `align` it faces along +x; heights stay. If it has not been seen, the
    scene is not turned, and is centred on the ego, or else on the agents' mean position.

    >>> from jaxfeat.adapters import town
    >>> recentre(town.scene(seed=0, blocks=1), 3).agents.position[3, 10, :2].any().item()
    False
    """
    require_single(scene)
    agents, now = scene.agents, scene.current_step
    (place, seen), heading = (last_seen(agents, now, v) for v in (agents.position, agents.heading))
    chosen = seen & (agents.is_ego if agent is None else arange(len(seen)) == agent)
    pose = ops.masked(ops.as_pose(place, heading[0] if align else 0.0), chosen).sum(0)
    return _seen_from(scene, jnp.where(chosen.any(), pose, ops.as_pose(viewpoint(scene), 0.0)))


@compiled()
def rotate(scene: Scene, angle: Scalar) -> Scene:
    """The scene turned counter-clockwise about its (0, 0), in radians. Headings are wrapped."""
    require_single(scene)
    return _seen_from(scene, jnp.pad(-jnp.asarray(angle, scene.frame.pose.dtype)[None], (2, 0)))


@compiled()
def mirror(scene: Scene, where: bool | Array = True) -> Scene:
    """The scene reflected in its x axis, if `where` is true. Twice is the identity.

    Left and right links swap, and road edges are reversed, so the road stays on their same side.
    """
    require_single(scene)
    points, lines, links = scene.points, scene.polylines, scene.links
    sign, row = (
        jnp.where(where, -1.0, 1.0).astype(points.position.dtype),
        arange(len(points.exists)),
    )
    is_edge = where & lines.exists & (lines.kind == PolylineKind.ROAD_EDGE)
    ends = ops.masked(2 * lines.start + lines.count, is_edge)
    ends = ops.gather(ends, points.polyline, points.exists)
    position = ops.gather(points.position, jnp.where(ends > 0, ends - 1 - row, row), points.exists)

    kind = jnp.asarray(links.kind)
    for left, right in _SIDES:
        sided = where & ((links.kind == left) | (links.kind == right))
        kind = jnp.where(sided, left + right - links.kind, kind)
    scene = scene.replace(
        points=points.replace(position=position),
        links=links.replace(kind=kind),
        frame=scene.frame.replace(mirrored=jnp.logical_xor(scene.frame.mirrored, where)),
    )
    return _mapped(scene, lambda x, y: (x, sign * y), lambda heading: sign * heading, jnp.zeros(2))


def _seen_from(scene: Scene, pose: jax.Array) -> Scene:
    frame, (cos, sin) = scene.frame, kept_cos_sin(pose[2])
    step = jnp.where(frame.mirrored, ops.mirror_pose(pose), pose)
    return _mapped(
        scene.replace(frame=frame.replace(pose=ops.pose_from_frame(step, frame.pose))),
        lambda x, y: (cos * x + sin * y, cos * y - sin * x),
        lambda heading: ops.wrap_angle(heading - pose[2]),
        pose[:2],
    )


def _mapped(
    scene: Scene, linear: _Plane, turned: Callable[[jax.Array], jax.Array], centre: jax.Array
) -> Scene:
    """With each place measured from `centre`, and then each vector passed through `linear`."""
    agents, points, lights = scene.agents, scene.points, scene.lights
    seen = observed(agents)

    def vectors(values: Array, valid: Array, start: Array | tuple[int, int] = centre) -> jax.Array:
        x, y, *height = jnp.unstack(ops.masked(values, valid), axis=-1)
        return ops.masked(columns(*linear(x - start[0], y - start[1]), *height), valid)

    return scene.replace(
        agents=agents.replace(
            position=vectors(agents.position, seen),
            heading=ops.masked(turned(ops.masked(agents.heading, seen)), seen),
            velocity=vectors(agents.velocity, seen, (0, 0)),
            goal=vectors(agents.goal, agents.exists & agents.has_goal),
        ),
        points=points.replace(position=vectors(points.position, points.exists)),
        lights=lights.replace(stop_point=vectors(lights.stop_point, observed(lights))),
    )
