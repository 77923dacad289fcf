"""Oriented rectangles."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from .geometry import kept_cos_sin
from .tracing import Array, compiled


@compiled()
def boxes_overlap(
    boxes: Float[Array, "boxes 5"], others: Float[Array, "others 5"]
) -> Bool[jax.Array, "boxes others"]:
    """Whether each box overlaps or touches each other one.

    A box is x, y, heading, half length and half width.

    >>> square = jnp.array([[0.0, 0, 0, 1, 1]])
    >>> boxes_overlap(square, jnp.array([[2.3, 0, 0.8, 1, 1], [2.3, 0, 0, 1, 1]])).tolist()
    [[True, False]]
    """
    x, y, cos, sin, length, width = (column[:, None] for column in _columns(boxes))
    x2, y2, cos2, sin2, length2, width2 = (column[None] for column in _columns(others))
    dx, dy = x2 - x, y2 - y
    along, across = jnp.abs(cos * cos2 + sin * sin2), jnp.abs(cos * sin2 - sin * cos2)
    # Two rectangles are apart exactly if a gap shows along one of their four axes.
    return (
        (jnp.abs(dx * cos + dy * sin) <= length + length2 * along + width2 * across)
        & (jnp.abs(dy * cos - dx * sin) <= width + length2 * across + width2 * along)
        & (jnp.abs(dx * cos2 + dy * sin2) <= length2 + length * along + width * across)
        & (jnp.abs(dy * cos2 - dx * sin2) <= width2 + length * across + width * along)
    )


def _columns(boxes: Array) -> tuple[jax.Array, ...]:
    x, y, heading, length, width = jnp.unstack(jnp.asarray(boxes), axis=1)
    return x, y, *kept_cos_sin(heading), length, width
