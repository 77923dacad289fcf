"""Random transforms. What a key draws does not depend on the scene's padding."""

import math

import jax
import jax.numpy as jnp

from .. import ops
from ..ops.indexing import arange
from ..ops.tracing import Scalar, compiled
from ..scene import Scene
from ..scene.capacity import require_single
from ..scene.readings import observed
from .rigid import mirror, rotate


@compiled()
def random_rotation(key: jax.Array, scene: Scene, *, max_angle: Scalar = math.pi) -> Scene:
    """`rotate` by an angle drawn uniformly within `max_angle` radians of zero."""
    return rotate(scene, jax.random.uniform(key, (), jnp.float32, -1, 1) * max_angle)


@compiled()
def random_mirror(key: jax.Array, scene: Scene, *, probability: Scalar = 0.5) -> Scene:
    """`mirror`, with this probability. Mirrored traffic keeps to the other side of the road."""
    return mirror(scene, jax.random.bernoulli(key, probability))


@compiled()
def drop_history(key: jax.Array, scene: Scene, *, probability: Scalar = 0.1) -> Scene:
    """Mask and zero each agent's state at each step before the current one, with this probability.

    They count in `dropped.states`.
    """
    require_single(scene)
    agents, (rows, steps) = scene.agents, scene.agents.valid.shape
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, arange(rows))
    unlucky = jax.vmap(lambda own: jax.random.bernoulli(own, probability, (steps,)))(keys)
    lost = unlucky & observed(agents) & (arange(steps) < scene.current_step)[None]
    return scene.replace(
        agents=agents.replace(
            **{n: ops.masked(getattr(agents, n), ~lost) for n in agents.per_step}
        ),
        dropped=scene.dropped.replace(states=scene.dropped.states + lost.sum(dtype=jnp.int32)),
    )


@compiled()
def drop_agents(key: jax.Array, scene: Scene, *, probability: Scalar = 0.1) -> Scene:
    """Turn each agent into padding with this probability, except the ego and those to predict.

    The others keep their rows. Those that go count in `dropped.agents`.
    """
    require_single(scene)
    agents = scene.agents
    unlucky = jax.random.bernoulli(key, probability, agents.exists.shape)
    lost = unlucky & agents.exists & ~agents.is_ego & ~agents.to_predict
    return scene.replace(
        agents=jax.tree.map(lambda field: ops.masked(field, ~lost), agents),
        dropped=scene.dropped.replace(agents=scene.dropped.agents + lost.sum(dtype=jnp.int32)),
    )
