"""One world of GPUDrive's own tensors as a scene, without leaving the device."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from .. import ops
from ..features.common import look_up
from ..ops.indexing import arange
from ..ops.tracing import Array, Scalar, compiled
from ..scene import (
    Agents,
    Capacity,
    Dropped,
    Points,
    Polylines,
    Scene,
    TrackArrays,
    build_scene,
    pad,
)
from ..scene.codes import FIRST_WAYMO_CODE, TYPES_PER_KIND
from ..scene.scene import ID_BYTES
from .roads import MAX_ROAD_ROWS, MAX_ROADS
from .world import ROAD_KINDS, Entity

STEPS = 91
TENSOR_SHAPES = {
    "map_observation": (None, 9),
    "absolute_self_observation": (None, 14),
    "expert_trajectory": (None, 16 * STEPS),
    "metadata": (None, 4),
    "info": (None, 5),
    "controlled_state": (None, 1),
    "world_means": (3,),
    "shape": (2,),
    "map_name": (None,),
    "scenario_id": (None,),
}
"""The tensors that are read, without `_tensor`, and one world's shape."""

_EVERYTHING = Capacity(points=MAX_ROAD_ROWS + MAX_ROADS, polylines=MAX_ROADS)
_KIND_BY_ENTITY = tuple(int(ROAD_KINDS.get(entity, 0)) for entity in Entity)


@compiled("capacity")
def scene_from_tensors(
    tensors: Mapping[str, Array], *, capacity: Capacity = _EVERYTHING, current_step: Scalar = 10
) -> Scene:
    """A padded scene, whose agents are the simulator's slots and whose roads are its reduced ones.

    `tensors` has the keys of `TENSOR_SHAPES`. What their padding holds has no effect. An agent is
    `controllable` if the simulator controls it. A crosswalk, speed bump or stop sign becomes the
    two ends of its axis. Roads beyond the capacity's points and polylines count in `dropped`.
    """
    fewest = Capacity(agents=len(tensors["info"]), steps=STEPS, links=0, lights=0, route=0)
    size = Capacity(**_EVERYTHING.sizes() | capacity.sizes()) | fewest
    blank = pad(build_scene(TrackArrays(np.zeros((0, STEPS, 2)))), capacity=size)
    agents = _agents(tensors, blank.agents)
    mean = tensors["world_means"][:2]
    origin = jnp.round(mean + agents.position[0, 0, :2])
    shift = jnp.pad(mean - origin, (0, 1))
    points, polylines, dropped = _roads(tensors, blank, shift)
    return blank.replace(
        id=_text(tensors["scenario_id"]),
        name=_text(tensors["map_name"]),
        origin=jnp.pad(origin.astype(jnp.int32), (0, 1)),
        current_step=jnp.asarray(current_step, jnp.int32),
        agents=agents.replace(
            position=ops.masked(agents.position + shift[None, None], agents.valid),
            goal=ops.masked(agents.goal + shift[None], agents.exists),
        ),
        points=points,
        polylines=polylines,
        dropped=dropped,
    )


def road_ends(tensors: Mapping[str, Array]) -> Bool[jax.Array, " rows"]:
    """Which rows are the last of their road."""
    rows = tensors["map_observation"]
    row, count = arange(len(rows)), tensors["shape"][1]
    entity, road = rows[:, 6], rows[:, 7]
    changes = (road != jnp.roll(road, -1)) | (entity != jnp.roll(entity, -1))
    return (row < count) & (changes | (entity > Entity.LANE.value) | (row == count - 1))


def _agents(tensors: Mapping[str, Array], blank: Agents) -> Agents:
    exists = arange(len(tensors["info"])) < tensors["shape"][0]
    own, log, roles = (
        ops.masked(tensors[name], exists)
        for name in ("absolute_self_observation", "expert_trajectory", "metadata")
    )
    position, velocity, heading, seen = jnp.split(log, [n * STEPS for n in (2, 4, 5, 6)], axis=1)[
        :4
    ]
    valid = seen > 0
    types = tensors["info"][:, 4].astype(jnp.int32) - (Entity.VEHICLE.value - 1)
    slots = blank.replace(
        exists=exists,
        id=_ids(own[:, 13]),
        type=ops.masked(types, exists),
        is_ego=roles[:, 0] == 1,
        of_interest=roles[:, 1] == 1,
        to_predict=roles[:, 2] == 1,
        difficulty=jnp.maximum(roles[:, 3], 0).astype(jnp.int32),
        controllable=exists & (tensors["controlled_state"][:, 0] == 1),
        valid=valid,
        position=_with_height(ops.masked(position.reshape(-1, STEPS, 2), valid)),
        heading=ops.masked(heading, valid),
        velocity=ops.masked(velocity.reshape(-1, STEPS, 2), valid),
        size=ops.masked(jnp.repeat(own[:, None, 10:13], STEPS, axis=1), valid),
        goal=_with_height(own[:, 8:10]),
        has_goal=exists,
    )

    def grown(field: Array, like: Array) -> jax.Array:
        return jnp.pad(field, [(0, b - a) for a, b in zip(field.shape, like.shape, strict=True)])

    padded: Agents = jax.tree.map(grown, slots, blank)
    return padded


def _roads(
    tensors: Mapping[str, Array], blank: Scene, shift: Array
) -> tuple[Points, Polylines, Dropped]:
    """Each row gives its start, and a road's last row its end too."""
    room, slot = len(blank.points.exists), arange(len(blank.points.exists))
    rows, ends = tensors["map_observation"], road_ends(tensors)
    last, found = ops.compact(ends[:room], size=len(blank.polylines.exists))
    passed = last + 2 + arange(len(last))
    exists = found & (passed <= room)
    count = ops.masked(jnp.diff(passed, prepend=0), exists)
    final = ops.gather(rows, last, exists)

    owner, real = ops.run_numbers(count, size=room), slot < count.sum()
    is_end = slot == ops.gather(passed, owner, real) - 1
    box = ops.gather(rows, slot - owner - is_end.astype(jnp.int32), real)
    reach = jnp.where(is_end, box[:, 2], -box[:, 2])
    place = ops.from_frame(jnp.stack([reach, 0 * reach], 1), ops.as_pose(box, box[:, 5]))
    points = Points(
        real, ops.masked(_with_height(place) + shift[None], real), ops.masked(owner, real)
    )

    kind = look_up(_KIND_BY_ENTITY, final[:, 6].astype(jnp.int32), exists)
    types = final[:, 8].astype(jnp.int32) - look_up(FIRST_WAYMO_CODE, kind, exists)
    known = (types >= 0) & (types < look_up(TYPES_PER_KIND, kind, exists))
    polylines = blank.polylines.replace(
        exists=exists,
        id=_ids(final[:, 7]),
        kind=kind,
        type=ops.masked(types, known),
        start=ops.masked(passed - count, exists),
        count=count,
        width=ops.masked(2 * final[:, 3], final[:, 6] > Entity.LANE.value),
    )
    roads = ends.sum(dtype=jnp.int32)
    dropped = blank.dropped.replace(
        points=tensors["shape"][1].astype(jnp.int32) + roads - count.sum(),
        polylines=roads - exists.sum(dtype=jnp.int32),
    )
    return points, polylines, dropped


def _with_height(xy: Array) -> jax.Array:
    return jnp.pad(xy, [(0, 0)] * (xy.ndim - 1) + [(0, 1)])


def _ids(values: Array) -> jax.Array:
    low = values.astype(jnp.int32)
    return jnp.stack([low, low >> 31], axis=-1).astype(jnp.uint32)


def _text(codes: Array) -> jax.Array:
    """The simulator cuts a name at 32 bytes, perhaps inside a character, so only ASCII is kept."""
    letters = jnp.where((codes >= 0) & (codes < 128), codes, ord("?")).astype(jnp.uint8)
    return jnp.pad(letters[:ID_BYTES], (0, max(ID_BYTES - len(codes), 0)))
