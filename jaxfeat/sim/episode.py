"""A policy in closed loop, and how it fared."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Bool, Int

from .. import ops
from ..errors import DataError
from ..ops.indexing import arange
from ..ops.tracing import Array, compiled
from .config import SLOTS, Config
from .dynamics import action_table
from .observation import observe_agents
from .stepping import reset, step
from .world import State, World

Policy = Callable[[jax.Array], Any]
"""From observations [agents, size] to logits [agents, actions], or to action indices [agents].

For the "state" model, which has no table, it returns the actions' values.
"""


class Metrics(struct.PyTreeNode):
    """What has happened to each controlled agent while it was live. The outcomes overlap."""

    controlled: Bool[jax.Array, "*worlds slots"]
    live: Bool[jax.Array, "*worlds slots"]
    goal_achieved: Bool[jax.Array, "*worlds slots"]
    collided: Bool[jax.Array, "*worlds slots"]
    off_road: Bool[jax.Array, "*worlds slots"]
    episode_length: Int[jax.Array, "*worlds"]
    """The number of steps taken until no agent was live."""

    @classmethod
    def start(cls, controlled: Array) -> Self:
        """Before the first step."""
        live, no = jnp.asarray(controlled), jnp.zeros_like(controlled)
        return cls(live, live, no, no, no, jnp.zeros(live.shape[:-1], jnp.int32))

    def after_step(self, goal: Array, collided: Array, off_road: Array, done: Array) -> Self:
        """With one more step's flags."""
        return self.replace(
            live=self.live & ~done,
            goal_achieved=self.goal_achieved | (self.live & goal),
            collided=self.collided | (self.live & collided),
            off_road=self.off_road | (self.live & off_road),
            episode_length=self.episode_length + self.live.any(-1).astype(jnp.int32),
        )

    @property
    def other(self) -> jax.Array:
        """Controlled agents with none of the three outcomes."""
        return self.controlled & ~(self.goal_achieved | self.collided | self.off_road)


class Rollout(struct.PyTreeNode):
    """With trajectories, `states` has a row for the reset and one after each step."""

    metrics: Metrics
    states: State | None = None
    actions: jax.Array | None = None
    """One row a step. It is zero for agents that were not live."""


class _RandomPolicy(struct.PyTreeNode):
    actions: int = struct.field(pytree_node=False)

    def __call__(self, observations: jax.Array) -> jax.Array:
        return jnp.zeros((len(observations), self.actions), observations.dtype)


def random_policy(config: Config = Config()) -> Policy:
    """The baseline that draws every action uniformly, even in a deterministic rollout."""
    return _RandomPolicy(len(action_table(config)))


def rollout(
    world: World,
    policy: Policy,
    key: jax.Array | None = None,
    *,
    deterministic: bool = False,
    trajectories: bool = False,
) -> Rollout:
    """Run a world, or a batch of worlds, until all controlled agents are done.

    Actions are sampled from the logits with `key`, or with `deterministic` are the most likely. A
    batch takes one key, or one for each world. With `trajectories` every step is run and recorded.
    Prefer a batch to `vmap`: the policy then runs on the batch's live agents only.

    >>> from jaxfeat import sim
    >>> from jaxfeat.adapters import town
    >>> world = sim.prepare(town.scene(seed=0, blocks=1))
    >>> rollout(world, random_policy(), jax.random.key(0)).metrics.goal_achieved.shape
    (64,)
    """
    if not isinstance(world, World):
        raise TypeError(f"expected a World from jaxfeat.sim.prepare, not {type(world).__name__}")
    greedy = is_greedy(policy, deterministic)
    if key is None and not greedy:
        raise ValueError("sampling actions needs a key; or pass deterministic=True")
    return _rollout(world, as_pytree(policy), None if greedy else key, trajectories=trajectories)


def is_greedy(policy: Policy, deterministic: bool) -> bool:
    """Whether to take the most likely action."""
    return deterministic and not isinstance(policy, _RandomPolicy)


def as_pytree(policy: Policy) -> Policy:
    """The policy as an argument of a jitted function: a module's weights are then not constants."""
    return jax.tree_util.Partial(policy) if jax.tree_util.all_leaves([policy]) else policy


def choose(policy: Policy, observations: jax.Array, keys: jax.Array | None) -> jax.Array:
    """An action index for each observation: sampled with its key, or without keys the likeliest."""
    output = jnp.asarray(policy(observations))
    if output.ndim == 2:
        output = (
            output.argmax(1) if keys is None else jax.vmap(jax.random.categorical)(keys, output)
        )
    return output.astype(jnp.int32)


def action_keys(world_keys: jax.Array, step: Array | int, slot: Array) -> jax.Array:
    """One key for each agent and step, so that its draw does not depend on who else is live."""
    return jax.vmap(jax.random.fold_in)(world_keys, step * SLOTS + slot)


@compiled("trajectories")
def _rollout(world: World, policy: Policy, key: jax.Array | None, *, trajectories: bool) -> Rollout:
    single = world.dt.ndim == 0
    worlds: World = jax.tree.map(lambda leaf: leaf[None], world) if single else world
    if key is not None:
        key = (
            key if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else jax.random.wrap_key_data(key)
        )
        key = key[None] if single else key if key.ndim else jax.random.split(key, len(worlds.dt))

    def advance(carry: tuple[State, Metrics]) -> tuple[tuple[State, Metrics], jax.Array]:
        state, metrics = carry
        actions = _live_actions(worlds, state, metrics.live, policy, key)
        state = jax.vmap(step)(worlds, state, actions)
        collided = state.hit_vehicle | state.hit_other
        return (
            state,
            metrics.after_step(state.reached_goal, collided, state.hit_road, state.done),
        ), actions

    def record(carry: tuple[State, Metrics], _: None) -> tuple[Any, tuple[State, jax.Array]]:
        carry, actions = advance(carry)
        return carry, (carry[0], actions)

    start = jax.vmap(reset)(worlds), Metrics.start(worlds.slots.controlled)
    if trajectories:
        (_, metrics), (later, actions) = jax.lax.scan(
            record, start, length=world.config.episode_len
        )
        states = jax.tree.map(
            lambda first, rest: jnp.concatenate([first[None], rest]), start[0], later
        )
        result = Rollout(
            metrics, *jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), (states, actions))
        )
    else:
        result = Rollout(
            jax.lax.while_loop(lambda c: c[1].live.any(), lambda c: advance(c)[0], start)[1]
        )
    return jax.tree.map(lambda leaf: leaf[0], result) if single else result


def _live_actions(
    worlds: World, states: State, live: jax.Array, policy: Policy, keys: jax.Array | None
) -> jax.Array:
    """Run the policy on the live agents only, packed into as many blocks as they fill."""
    # A CPU wants a block that stays in its cache; an accelerator wants few launches.
    block = min(4 if jax.default_backend() == "cpu" else 4096, live.size)
    packed = ops.compact(live.ravel(), size=-(-live.size // block) * block)
    continuous = check_policy(policy, worlds.config)

    def run_block(number: Array | int, actions: jax.Array) -> jax.Array:
        rows, valid = (jax.lax.dynamic_slice_in_dim(each, number * block, block) for each in packed)
        world, slot = jnp.divmod(rows, SLOTS)
        seen = observe_agents(worlds, states, world, slot)
        own = None if keys is None else action_keys(keys[world], states.step[world], slot)
        chosen = policy(seen) if continuous else choose(policy, seen, own)
        return actions.at[jnp.where(valid, rows, live.size)].set(chosen, mode="drop")

    blank = jnp.zeros((live.size, 10), worlds.dt.dtype) if continuous else arange(live.size) * 0
    blocks = (live.sum(dtype=jnp.int32) + block - 1) // block
    actions: jax.Array = jax.lax.fori_loop(0, blocks, run_block, blank)
    return actions.reshape(*live.shape, *blank.shape[1:])


def check_policy(policy: Policy, config: Config) -> bool:
    """Raise unless the policy fits the world. The result is whether its actions are values."""
    one = jax.ShapeDtypeStruct((1, config.observation_size), jnp.float32)
    output, continuous = jax.eval_shape(lambda x: policy(x), one), config.dynamics_model == "state"
    width = 10 if continuous else len(action_table(config))
    shape = getattr(output, "shape", type(output).__name__)
    indices = shape == (1,) and not continuous and jnp.issubdtype(output.dtype, jnp.integer)
    if shape != (1, width) and not indices:
        raise DataError(
            f"for one agent the policy gives {shape}, but the {config.dynamics_model} model with "
            f"these settings needs {(1, width)}"
        )
    return continuous
