"""A map prepared for following routes: done once, so that a query reads only its route's lanes."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Bool, Float, Int

from ... import ops
from ...ops.indexing import arange, running_sum
from ...ops.polylines import headings_in_runs
from ...ops.runs import WINDOW, Runs, sums_within_runs
from ...ops.tracing import Array, compiled
from ...scene import LinkKind, PolylineKind, Scene
from ...scene.capacity import require_single


class LaneGraph(struct.PyTreeNode):
    """Lanes and their outlines as polylines, each measured from an anchor of its own.

    That keeps a whole city precise in float32. Make one with `lane_graph` or `nuplan.lane_graph`.
    """

    planes: Float[jax.Array, "2 points"]
    """The x and the y of all points."""
    heading: Float[jax.Array, " points"]
    arc_length: Float[jax.Array, " points"]
    start: Int[jax.Array, " polylines"]
    count: Int[jax.Array, " polylines"]
    anchor: Int[jax.Array, "polylines 2"]
    """Whole metres."""
    ends: Float[jax.Array, "polylines 2 2"]
    """The first and the last point."""
    bounds: Float[jax.Array, "polylines 2 2"]
    """The least and the greatest x and y."""
    length: Float[jax.Array, " polylines"]
    is_lane: Bool[jax.Array, " polylines"]
    outline: Int[jax.Array, " polylines"]
    """A lane's own row if it has none."""
    successors: Int[jax.Array, "polylines fan"]
    """Spare slots hold the lane's own row."""
    overflow: Int[jax.Array, ""]
    """How many successors found no slot."""

    def place(self, rows: Array, viewer: Array, origin: Array) -> tuple[Runs, jax.Array]:
        """These polylines, open-ended, and their bounds, measured from `origin + viewer`."""
        shift = (self.anchor[rows] - origin[None]).astype(viewer.dtype) - viewer[None]
        runs = Runs(self.start[rows], self.count[rows], shift, self.ends[rows, 1] + shift)
        return runs, self.bounds[rows] + shift[:, None]


class LaneRoute(struct.PyTreeNode):
    """The lanes that a vehicle may use, in route order and with the real ones first."""

    lanes: Int[Array, " lanes"]
    """Rows of a `LaneGraph`, each at most once."""
    block: Int[Array, " lanes"]
    """The place on the route of the lane's roadblock, which its neighbours share."""
    valid: Bool[Array, " lanes"]


@compiled("max_successors")
def lane_graph(scene: Scene, *, max_successors: int = 16) -> LaneGraph:
    """The graph of a scene's lanes, in the scene's frame. Its rows are the scene's polylines."""
    require_single(scene)
    # One spare row, so that a scene without a map has something to index.
    lines, points = jax.tree.map(_with_spare_row, (scene.polylines, scene.points))
    row, links = arange(len(lines.exists)), scene.links
    count = ops.masked(lines.count, lines.exists)

    onward = links.exists & links.valid & (links.kind == LinkKind.SUCCESSOR)
    source = jnp.where(onward, links.source, len(row))
    number = running_sum(onward)
    first = jnp.full_like(row, len(onward)).at[source].min(number, mode="drop")
    slot = number - ops.gather(first, source, onward)
    successors = jnp.repeat(row[:, None], max_successors, axis=1)
    return build_graph(
        ops.masked(points.position[:, :2], points.exists),
        count,
        anchor=jnp.zeros((len(row), 2), jnp.int32),
        is_lane=(lines.kind == PolylineKind.LANE) & (count > 0),
        outline=linked_rows(scene, LinkKind.OUTLINE, row),
        successors=successors.at[source, slot].set(links.target, mode="drop"),
    ).replace(overflow=jnp.sum(onward & (slot >= max_successors), dtype=jnp.int32))


def linked_rows(scene: Scene, kind: LinkKind, otherwise: jax.Array) -> jax.Array:
    """For each polyline, the target of its link of this kind."""
    links = scene.links
    chosen = links.exists & links.valid & (links.kind == kind)
    source = jnp.where(chosen, links.source, len(otherwise))
    return otherwise.at[source].set(links.target, mode="drop")


@compiled()
def build_graph(
    points: Float[Array, "points 2"],
    count: Int[Array, " polylines"],
    *,
    anchor: Int[Array, "polylines 2"],
    is_lane: Bool[Array, " polylines"],
    outline: Int[Array, " polylines"],
    successors: Int[Array, "polylines fan"],
) -> LaneGraph:
    """The graph of polylines that lie end to end in `points`."""
    points = jnp.pad(points, ((0, WINDOW + 1), (0, 0)))
    start, owner = running_sum(count) - count, ops.run_numbers(count, size=len(points))
    first, size = (ops.gather(each, owner, owner < len(count)) for each in (start, count))
    steps = ops.norm(jnp.diff(points, axis=0, append=points[-1:]))
    arc_length = sums_within_runs(steps, first)
    low = jax.ops.segment_min(jax.lax.stop_gradient(points), owner, len(count))
    high = jax.ops.segment_max(jax.lax.stop_gradient(points), owner, len(count))
    return LaneGraph(
        planes=points.T,
        heading=headings_in_runs(points, arange(len(points)), first, size),
        arc_length=arc_length,
        start=start,
        count=jnp.asarray(count),
        anchor=jnp.asarray(anchor),
        ends=ops.gather(points, jnp.stack([start, start + count - 1], axis=1), count > 0),
        bounds=ops.masked(jnp.stack([low, high], axis=1), count > 0),
        length=ops.gather(arc_length, start + count - 1, count > 0),
        is_lane=jnp.asarray(is_lane),
        outline=jnp.where(count[outline] > 0, outline, arange(len(count))),
        successors=jnp.asarray(successors),
        overflow=jnp.int32(0),
    )


def _with_spare_row(values: Array) -> jax.Array:
    return jnp.pad(values, [(0, 1)] + [(0, 0)] * (values.ndim - 1))
