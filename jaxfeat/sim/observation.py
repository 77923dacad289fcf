"""What an agent sees: itself, other agents and road rows, in its own frame."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from .. import ops
from ..ops.geometry import seen_from
from ..ops.indexing import arange
from ..ops.tracing import Array, compiled
from .config import BOX_SCALE, ROAD_ROWS_SEEN, SLOTS
from .roads import HALF_THICKNESS
from .world import Entity, State, World

# What `norm_obs` divides by.
_SPEED, _DISTANCE, _TURN, _LENGTH, _WIDTH, _ROAD_SIZE = 100, 1000, 2 * math.pi, 30, 15, 100


@compiled()
def observe(
    world: World, state: State, slots: Int[Array, " agents"] | None = None
) -> Float[jax.Array, "agents observation"]:
    """GPUDrive's observation for these slots, by default all 64. The cost is per slot.

    Its 2,984 values are 6 of the agent, 6 for each of 63 others and 13 for each of 200 road rows.
    An agent that is not present sees nothing, and its own values are zero.

    >>> from jaxfeat import sim
    >>> from jaxfeat.adapters import town
    >>> world = sim.prepare(town.scene(seed=0, blocks=1))
    >>> observe(world, sim.reset(world), jnp.array([0, 1])).shape
    (2, 2984)
    """
    slots = arange(SLOTS) if slots is None else slots
    worlds, states = jax.tree.map(lambda leaf: leaf[None], (world, state))
    return observe_agents(worlds, states, jnp.zeros_like(slots), slots)


@compiled()
def observe_agents(
    worlds: World, states: State, world: Int[Array, " agents"], slot: Int[Array, " agents"]
) -> Float[jax.Array, "agents observation"]:
    """`observe` for agents picked from a batch, such as the live ones, by world and slot."""
    config, at = worlds.config, (world, slot)
    pose, present = ops.as_pose(states.position[at], states.heading[at]), states.present[at]
    blocks = {_ego: config.ego_state, _partners: config.partner_obs, _roads: config.road_map_obs}
    parts = [block(worlds, states, at, pose, present) for block, on in blocks.items() if on]
    return jnp.concatenate(
        [part.reshape(len(slot), math.prod(part.shape[1:])) for part in parts], 1
    )


def _scaled(worlds: World, values: Array, scale: float) -> jax.Array:
    return jnp.asarray(values) * (1 / scale if worlds.config.norm_obs else 1.0)


def _ego(
    worlds: World, states: State, at: tuple[Array, Array], pose: Array, present: Array
) -> jax.Array:
    scaled, size = functools.partial(_scaled, worlds), worlds.slots.size[at] * BOX_SCALE
    parts = [
        scaled(ops.norm(states.velocity[at]), _SPEED),
        scaled(size[:, 0], _LENGTH),
        scaled(size[:, 1], _WIDTH),
        scaled(ops.to_frame(worlds.slots.goal[at], pose), _DISTANCE),
        states.in_contact[at].astype(pose.dtype),
    ]
    if worlds.config.reward_type == "reward_conditioned":
        parts.append(jnp.asarray(worlds.slots.reward_weights[at]))
    return ops.masked(jnp.column_stack(parts), present)


def _partners(
    worlds: World, states: State, at: tuple[Array, Array], pose: Array, present: Array
) -> jax.Array:
    """The others in range, in slot order."""
    world, slot = at
    gap = states.position[world] - pose[:, None, :2]
    others = states.present[world] & (arange(SLOTS)[None] != slot[:, None]) & present[:, None]
    near = others & (ops.dot(gap, gap) <= worlds.config.obs_radius**2)
    rows, found = jax.vmap(functools.partial(ops.compact, size=SLOTS - 1))(near)

    scaled, size = functools.partial(_scaled, worlds), worlds.slots.size * BOX_SCALE
    own = scaled(ops.norm(states.velocity), _SPEED), scaled(size[..., 0], _LENGTH)
    table = jnp.dstack([states.position, states.heading, *own, scaled(size[..., 1], _WIDTH)])
    seen = table[world[:, None], rows]
    place = _relative(worlds, pose, seen[..., 0], seen[..., 1], seen[..., 2])
    return ops.masked(jnp.stack([seen[..., 3], *place, seen[..., 4], seen[..., 5]], axis=-1), found)


def _roads(
    worlds: World, states: State, at: tuple[Array, Array], pose: Array, present: Array
) -> jax.Array:
    """The first rows in range, however near the others are; or else the nearest. In map order."""
    config, roads, world = worlds.config, worlds.roads, at[0]
    gap = jnp.square(roads.x[world] - pose[:, :1]) + jnp.square(roads.y[world] - pose[:, 1:2])
    near = (roads.entity[world] != Entity.NONE) & (gap <= config.obs_radius**2) & present[:, None]
    if config.road_obs_algorithm == "k_nearest_roadpoints":
        near = ops.smallest_mask(jax.lax.stop_gradient(gap), near, k=ROAD_ROWS_SEEN)
    rows, found = jax.vmap(functools.partial(ops.compact, size=ROAD_ROWS_SEEN))(near)

    def seen(field: Array) -> jax.Array:
        return ops.masked(field[world[:, None], rows], found)

    entity = seen(roads.entity)
    height = jnp.where(entity == Entity.STOP_SIGN, 1.0, HALF_THICKNESS).astype(pose.dtype)
    sizes = seen(roads.half_length), seen(roads.half_width), ops.masked(height, found)
    place = _relative(worlds, pose, seen(roads.x), seen(roads.y), seen(roads.heading))
    x, y, heading = (ops.masked(each, found) for each in place)
    kinds = [(entity == kind).astype(pose.dtype) for kind in range(Entity.VEHICLE)]
    sized = [_scaled(worlds, size, _ROAD_SIZE) for size in sizes]
    return jnp.stack([x, y, *sized, heading, *kinds], axis=-1)


def _relative(worlds: World, pose: Array, x: Array, y: Array, heading: Array) -> list[jax.Array]:
    ahead, left = seen_from(pose[:, None], x, y)
    turn = ops.wrap_angle(heading - pose[:, 2:])
    return [
        _scaled(worlds, *each) for each in ((ahead, _DISTANCE), (left, _DISTANCE), (turn, _TURN))
    ]
