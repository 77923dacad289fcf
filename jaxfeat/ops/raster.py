"""Turned patches of an image."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, UInt8, UInt32

from .geometry import kept_cos_sin
from .tracing import Array, Scalar, compiled


def pack_pixels(image: UInt8[np.ndarray, "channels x y"]) -> UInt32[np.ndarray, "words X Y"]:
    """An image as `patch` reads it: four channels a word, inside a black border. NumPy only."""
    channels, rows, columns = image.shape
    packed = np.zeros((-(-channels // 4), rows + 2, columns + 2, 4), np.uint8)
    for channel, layer in enumerate(image):
        packed[channel // 4, 1:-1, 1:-1, channel % 4] = layer
    return packed.view("<u4")[..., 0]


@compiled("channels", "size")
def patch(
    pixels: UInt32[Array, "words x y"],
    centre: Float[Array, " 2"],
    heading: Scalar,
    *,
    channels: int,
    size: tuple[int, int, int, int],
    mirrored: bool | Array = False,
) -> Float[jax.Array, "channels length width"]:
    """Bilinear samples from 0 to 1, a pixel apart, round `centre`; zero off the image.

    `pixels` comes from `pack_pixels`, and pixel centres lie at whole numbers. `size` is the pixels
    to the right, back, left and front. Rows run forwards, along `heading`, and columns to the left.
    `mirrored` swaps left and right.

    >>> white = pack_pixels(np.full((1, 2, 2), 255, np.uint8))
    >>> patch(white, jnp.array([0.5, 0.5]), 0.0, channels=1, size=(1, 1, 1, 2)).tolist()
    [[[1.0, 1.0], [1.0, 1.0], [0.0, 0.0]]]
    """
    right, back, left, front = size
    ahead = (jnp.arange(-back, front, dtype=centre.dtype) + 0.5)[:, None]
    aside = (jnp.arange(-right, left, dtype=centre.dtype) + 0.5)[None]
    aside = jnp.where(mirrored, -aside, aside)
    (cos, sin), (_, rows, columns) = kept_cos_sin(heading), pixels.shape
    x = jnp.clip(centre[0] + 1 + ahead * cos - aside * sin, 0, rows - 1)
    y = jnp.clip(centre[1] + 1 + ahead * sin + aside * cos, 0, columns - 1)
    row, column = jnp.minimum(jnp.floor(x), rows - 2), jnp.minimum(jnp.floor(y), columns - 2)
    at = row.astype(jnp.int32), column.astype(jnp.int32)
    down, across = (x - row)[None], (y - column)[None]

    def layers(word: jax.Array, count: int) -> jax.Array:
        shifts = 8 * jnp.arange(count, dtype=jnp.uint32)[:, None, None]

        def corner(i: int, j: int) -> jax.Array:
            packed = word[i:, j:].at[at].get(mode="clip", wrap_negative_indices=False)
            return ((packed[None] >> shifts) & 255).astype(jnp.int32).astype(centre.dtype)

        near, far = (corner(i, 0) + across * (corner(i, 1) - corner(i, 0)) for i in (0, 1))
        return (near + down * (far - near)) * (1 / 255)

    words = enumerate(jnp.unstack(jnp.asarray(pixels)))
    return jnp.concatenate([layers(word, min(channels - 4 * n, 4)) for n, word in words])
