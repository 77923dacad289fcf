"""Map segments and half seconds of motion as rows of a vocabulary, and back."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int

from ... import ops
from ...errors import DataError
from ...ops.geometry import seen_from
from ...ops.indexing import arange
from ...ops.tracing import Array, Scalar, compiled, map_leading
from ..smart import SmartAgents
from .features import STEP_SECONDS, CatkFeatures

TOKEN_STEPS = 5
_LARGEST_TURN = 1.5  # radians a step; more is a flipped box
# By SMART's agent type. Anything else moves as a pedestrian does.
_TABLE_BY_TYPE = np.array([0, 1, 2, 1], np.int32)
_HALF_BOXES = np.array([[2.4, 1.0], [0.5, 0.5], [1.0, 0.5]], np.float32)
_CORNERS = _HALF_BOXES[:, None] * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]], np.float32)


class Vocabulary(struct.PyTreeNode):
    """A model's tokens. Either part may be None. `adapters.vocabularies.load` reads them."""

    map: Float[Array, "map_tokens 11 2"] | None = None
    """Points half a metre apart, in the frame of a segment's start."""
    agent: Float[Array, "3 agent_tokens 6 4 2"] | None = None
    """For vehicles, pedestrians and cyclists, a box's corners at six steps, in the frame of the
    first: front left, front right, rear right, rear left."""


class AgentTokens(struct.PyTreeNode):
    """Token j covers the steps from 5j to 5j + 5. Whatever is masked is zero."""

    valid: Bool[jax.Array, "agents tokens"]
    index: Int[jax.Array, "agents tokens"]
    pose: Float[jax.Array, "agents tokens 3"]
    """Where the token ends, and the next one starts."""
    logged: Float[jax.Array, "agents tokens 3"]
    """The pose that it was matched to."""
    logged_valid: Bool[jax.Array, "agents tokens"]


@compiled("k")
def map_tokens(
    features: CatkFeatures,
    vocabulary: Vocabulary,
    key: jax.Array | None = None,
    *,
    k: int = 1,
    temperature: Scalar = 1.0,
) -> Int[jax.Array, " segments"]:
    """Each segment's token, by the squared distances of its three points; zero on padding.

    With `key` and `k`, it is drawn from the `k` best, with logits of -cost / `temperature`.
    """
    segments, table = features.segments, _part(vocabulary.map, "map")
    frame = ops.as_pose(segments.traj_pos[:, 0], segments.traj_theta)
    local = ops.to_frame(segments.traj_pos, frame[:, None]).reshape(-1, 6)

    def match(rows: tuple[Array, Array | None], shared: tuple[Array, Scalar]) -> jax.Array:
        (places, noise), (planes, temperature) = rows, shared
        gaps = (jnp.square(places[:, n, None] - planes[None, n]) for n in range(len(planes)))
        return _choose(functools.reduce(jnp.add, gaps), noise, temperature)

    planes = table[:, ::TOKEN_STEPS].reshape(-1, 6).T
    rows = local, _noise(key, len(local), (), k, len(table))
    chosen = map_leading(match, rows, (planes, temperature), segments.exists, block=64)
    return ops.masked(chosen, segments.exists)


@compiled("k")
def agent_tokens(
    features: CatkFeatures,
    vocabulary: Vocabulary,
    key: jax.Array | None = None,
    *,
    k: int = 1,
    temperature: Scalar = 1.0,
) -> AgentTokens:
    """Each agent's track as tokens, each starting where the one before ends.

    The cost is the mean distance of the four corners. `key`, `k` and `temperature` are as for
    `map_tokens`, and a drawn token's successor corrects for it. No gradient flows through.
    """
    agents, table = features.agent, _part(vocabulary.agent, "agent")
    if features.current_step % TOKEN_STEPS:
        raise ValueError(f"tokens need history_steps to be a multiple of {TOKEN_STEPS}")
    logged, seen = jax.lax.stop_gradient(_token_poses(agents, features.current_step))
    valid, kind = seen[:, :-1] & seen[:, 1:], jnp.asarray(_TABLE_BY_TYPE)[agents.type]
    # Measured from each agent's own place, rounding flips no token.
    anchor = jnp.pad(agents.position[:, None, features.current_step, :2], ((0, 0), (0, 0), (0, 1)))
    anchor, ends = jax.lax.stop_gradient(anchor), table[:, :, -1]
    rows = logged - anchor, valid, kind, _noise(key, len(kind), valid.shape[1:], k, ends.shape[1])
    shared = ends.transpose(0, 2, 3, 1), _box_poses(ends), temperature
    index, pose = map_leading(_follow, rows, shared, agents.exists, block=4)
    return AgentTokens(
        valid=valid,
        index=ops.masked(index, valid),
        pose=ops.masked(pose + anchor, valid),
        logged=ops.masked(logged, seen)[:, 1:],
        logged_valid=seen[:, 1:],
    )


@compiled()
def token_trajectories(
    index: Int[Array, "agents tokens"],
    start: Float[Array, "agents 3"],
    types: Int[Array, " agents"],
    vocabulary: Vocabulary,
) -> Float[jax.Array, "agents steps 3"]:
    """The poses at the five steps of each token, going on from the poses `start`.

    `types` is `CatkFeatures.agent.type`. Every token is read, so mask the result as they are.
    """
    kind = jnp.asarray(_TABLE_BY_TYPE)[types]
    moves = _box_poses(_part(vocabulary.agent, "agent")[kind[None], index.T, 1:])

    def advance(pose: Array, move: Array) -> tuple[Array, Array]:
        steps = ops.pose_from_frame(move, pose[:, None])
        return steps[:, -1], steps

    steps = jnp.swapaxes(jax.lax.scan(advance, start, moves)[1], 0, 1)
    return steps.reshape(len(index), index.shape[1] * TOKEN_STEPS, 3)


def _follow(
    rows: tuple[Array, Array, Array, Array | None], shared: tuple[Array, Array, Scalar]
) -> tuple[jax.Array, jax.Array]:
    """Some agents' tokens, one after another, and the poses that they lead to."""
    (logged, valid, kind, noise), (planes, moves, temperature) = rows, shared
    boxes = ops.from_frame(jnp.asarray(_CORNERS)[kind][:, None], logged[:, 1:, None])
    own = planes[kind]

    def advance(pose: Array, now: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        box, target, valid, noise = now
        x, y = seen_from(pose[:, None], box[..., 0], box[..., 1])
        x, y = jax.lax.optimization_barrier((x, y))
        gaps = (
            jnp.sqrt(
                jnp.square(own[:, n, 0] - x[:, n, None]) + jnp.square(own[:, n, 1] - y[:, n, None])
            )
            for n in range(4)
        )
        index = _choose(functools.reduce(jnp.add, gaps), noise, 4 * temperature)
        pose = jnp.where(valid[:, None], ops.pose_from_frame(moves[kind, index], pose), target)
        return pose, (index, pose)

    by_time = jax.tree.map(lambda each: each.swapaxes(0, 1), (boxes, logged[:, 1:], valid, noise))
    index, pose = jax.lax.scan(advance, logged[:, 0], by_time)[1]
    return jnp.swapaxes(index, 0, 1), jnp.swapaxes(pose, 0, 1)


def _token_poses(agents: SmartAgents, now: int) -> tuple[jax.Array, jax.Array]:
    """Each track at every fifth step, without flips, and led back to the last such step."""
    valid = agents.valid_mask

    def steady(before: jax.Array, now: tuple[Array, Array]) -> tuple[jax.Array, jax.Array]:
        flipped = now[1] & (jnp.abs(ops.wrap_angle(now[0] - before)) > _LARGEST_TURN)
        return (jnp.where(flipped, before, now[0]),) * 2

    follows = valid & jnp.pad(valid, ((0, 0), (1, 0)))[:, :-1]
    heading = jax.lax.scan(steady, agents.heading[:, 0], (agents.heading.T, follows.T))[1].T
    poses, step = ops.as_pose(agents.position, heading), arange(valid.shape[1])[None, ::TOKEN_STEPS]

    rows, first = arange(len(valid)), jnp.argmax(valid, axis=1).astype(jnp.int32)
    # An agent first seen now gets one token of history.
    earliest = jnp.minimum(first, now - 1) // TOKEN_STEPS * TOKEN_STEPS
    added = agents.exists[:, None] & (step == earliest[:, None])
    seconds = (first - earliest).astype(poses.dtype)[:, None] * STEP_SECONDS
    earlier = poses[rows, first] - jnp.pad(agents.velocity[rows, first] * seconds, ((0, 0), (0, 1)))
    led_back = jnp.where(added[..., None], earlier[:, None], poses[:, ::TOKEN_STEPS])
    return led_back, valid[:, ::TOKEN_STEPS] | added


def _box_poses(corners: Array) -> jax.Array:
    return ops.as_pose(
        jnp.mean(corners, -2), ops.direction(corners[..., 0, :] - corners[..., 3, :])
    )


def _noise(
    key: jax.Array | None, rows: int, shape: tuple[int, ...], k: int, tokens: int
) -> jax.Array | None:
    """Gumbel noise for a draw among the `k` best. A row's does not depend on the padding."""
    if not 1 <= k <= tokens or (k > 1 and key is None):
        raise ValueError(f"k must be from 1 to {tokens}, and above 1 needs a key; it is {k}")
    if key is None or k == 1:
        return None
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, arange(rows))
    return jax.vmap(lambda own: jax.random.gumbel(own, (*shape, k), jnp.float32))(keys)


def _choose(cost: Array, noise: Array | None, temperature: Scalar) -> jax.Array:
    best = ops.smallest(cost, jnp.bool(True), k=1 if noise is None else noise.shape[1]).rows
    if noise is None:
        return best[:, 0]
    drawn = jnp.argmin(jnp.take_along_axis(cost, best, axis=1) - temperature * noise, axis=1)
    return jnp.take_along_axis(best, drawn[:, None], axis=1)[:, 0]


def _part(table: Array | None, name: str) -> jax.Array:
    if table is None:
        raise DataError(f"the vocabulary has no {name} tokens")
    return jnp.asarray(table, jnp.float32)
