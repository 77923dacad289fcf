"""One world's episode, a step at a time."""

import jax
import jax.numpy as jnp
from jaxtyping import Float, Shaped

from .. import ops
from ..errors import DataError
from ..ops.tracing import Array, compiled
from .config import BOX_SCALE
from .dynamics import move
from .world import Entity, State, World


@compiled()
def reset(world: World) -> State:
    """Everyone at log step 0. Contact flags can be set already.

    >>> from jaxfeat import sim
    >>> from jaxfeat.adapters import town
    >>> world = sim.prepare(town.scene(seed=0, blocks=1))
    >>> int(step(world, reset(world), jnp.full(64, 45)).step)
    1
    """
    _require_single(world)
    log, no = jnp.asarray(world.log[0]), jnp.zeros_like(world.slots.exists)
    state = State(
        step=jnp.int32(0),
        present=jnp.asarray(world.log_valid[0]),
        position=log[:, :2],
        heading=ops.wrap_angle(log[:, 2]),
        velocity=ops.masked(log[:, 3:], ~world.slots.static),
        done=jnp.logical_not(world.slots.exists),
        **dict.fromkeys(("reached_goal", "hit_road", "hit_vehicle", "hit_other"), no),
    )
    return _with_contacts(world, state, world.log_valid[0])


@compiled()
def step(world: World, state: State, actions: Shaped[Array, "slots *values"]) -> State:
    """The next state. `actions` holds an index of `action_table`, or its values, for each slot.

    Only those of controlled agents that are not done are read. For the "state" model an action is
    x, y, z, heading, three velocities and three angular velocities. A crash shows as done one step
    later, a goal at once, and an agent that is done is sent away at the next step, unless static.
    """
    _require_single(world)
    slots, behaviour, crashed = world.slots, world.config.collision_behavior, state.in_contact
    if behaviour == "ignore":
        no = jnp.zeros_like(crashed)
        state = state.replace(hit_road=no, hit_vehicle=no, hit_other=no)
    else:
        state = state.replace(done=state.done | crashed)

    # Experts take log step k, not k + 1: they lag one step, as the policies have learnt.
    within = state.step < len(world.log)
    log, logged = (ops.gather(each, state.step, within) for each in (world.log, world.log_valid))
    stays = state.present & ~(crashed & (behaviour == "remove"))
    present = jnp.where(slots.static, stays, ~state.done & (slots.controlled | logged))

    driven = jnp.column_stack(move(world, state, actions))
    replayed = jnp.column_stack([log[:, :2], ops.wrap_angle(log[:, 2]), log[:, 3:]])
    parked = jnp.column_stack([state.position, state.heading, state.velocity])
    moved = jnp.where(slots.controlled[:, None], driven, replayed)
    moved = ops.masked(jnp.where(slots.static[:, None], parked, moved), present)
    state = state.replace(
        present=present, position=moved[:, :2], heading=moved[:, 2], velocity=moved[:, 3:]
    )
    state = _with_contacts(world, state, logged)
    arrived, over = _at_goal(world, state), state.step + 1 >= world.config.episode_len
    return state.replace(
        step=state.step + 1,
        reached_goal=state.reached_goal | arrived,
        done=state.done | arrived | over,
    )


@compiled()
def reward(world: World, state: State) -> Float[jax.Array, " slots"]:
    """Each agent's reward for the step that led to `state`."""
    dtype = state.position.dtype
    if world.config.reward_type == "sparse_on_goal_achieved":
        return _at_goal(world, state).astype(dtype)
    collided = state.hit_vehicle.astype(dtype) + state.hit_other.astype(dtype)
    events = [collided, state.reached_goal.astype(dtype), state.hit_road.astype(dtype)]
    return ops.dot(jnp.stack(events, axis=-1), world.slots.reward_weights)


def _at_goal(world: World, state: State) -> jax.Array:
    distance = ops.norm(state.position - world.slots.goal)
    return state.present & (distance < world.config.dist_to_goal_threshold)


def _with_contacts(world: World, state: State, logged: Array) -> State:
    slots, fixed = world.slots, world.obstacles
    solid, moving = state.present & (slots.controlled | logged), ~slots.static
    boxes = jnp.column_stack([state.position, state.heading, slots.size * (BOX_SCALE / 2)])
    pairs = solid[:, None] & solid[None] & (moving[:, None] | moving[None])
    touching = ops.boxes_overlap(boxes, boxes) & pairs & ~jnp.eye(len(solid), dtype=bool)

    obstacles = jnp.stack([fixed.x, fixed.y, fixed.heading, fixed.half_length, fixed.half_width], 1)
    edges = slots.is_vehicle[:, None] & (fixed.entity == Entity.ROAD_EDGE)[None]
    blocking = edges | (fixed.entity == Entity.STOP_SIGN)[None]
    off_road = (ops.boxes_overlap(boxes, obstacles) & blocking).any(1) & solid & moving
    return state.replace(
        hit_road=state.hit_road | off_road,
        hit_vehicle=state.hit_vehicle | (touching & slots.is_vehicle[None]).any(1),
        hit_other=state.hit_other | (touching & ~slots.is_vehicle[None]).any(1),
    )


def _require_single(world: World) -> None:
    if not isinstance(world, World):
        raise TypeError(f"expected a World from jaxfeat.sim.prepare, not {type(world).__name__}")
    if world.dt.ndim:
        raise DataError(f"expected one world, not a batch of shape {world.dt.shape}: use jax.vmap")
