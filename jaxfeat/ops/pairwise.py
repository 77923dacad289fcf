"""How poses lie relative to each other."""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from .geometry import pose_to_frame
from .indexing import gather, masked
from .neighbours import Neighbours, nearest
from .tracing import Array, Scalar, compiled


class Relations(NamedTuple):
    """Entry [i, j] is (x, y, heading) of the other pose as seen from pose i; zero if masked."""

    pose: Float[jax.Array, "poses others 3"]
    valid: Bool[jax.Array, "poses others"]


@compiled()
def relations(poses: Float[Array, "poses 3"], valid: Bool[Array, " poses"]) -> Relations:
    """Every pose in the frame of every pose: x forward, y left, heading difference wrapped.

    >>> poses = jnp.array([[0.0, 0.0, 0.0], [3.0, 1.0, 0.5]])
    >>> relations(poses, jnp.ones(2, bool)).pose[0, 1].tolist()
    [3.0, 1.0, 0.5]
    """
    chex.assert_shape(poses, (*valid.shape, 3))
    poses = masked(poses, valid)
    return _seen_from(poses, poses[None], valid[:, None] & valid[None])


@compiled("k")
def nearest_relations(
    poses: Float[Array, "poses 3"],
    valid: Bool[Array, " poses"],
    *,
    k: int,
    radius: Scalar = math.inf,
) -> tuple[Relations, Neighbours]:
    """`relations` to each pose's `k` nearest others only, nearest first, and which those are."""
    chex.assert_shape(poses, (*valid.shape, 3))
    poses = masked(poses, valid)
    pairs = valid[:, None] & valid[None] & ~jnp.eye(len(valid), dtype=bool)
    others = nearest(poses[:, :2], poses[:, :2], pairs, k=k, radius=radius)
    return _seen_from(poses, gather(poses, others.rows, others.valid), others.valid), others


def _seen_from(frames: Array, others: Array, valid: Array) -> Relations:
    return Relations(masked(pose_to_frame(others, frames[:, None]), valid), jnp.asarray(valid))
