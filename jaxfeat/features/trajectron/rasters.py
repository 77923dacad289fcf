"""A map image, placed in a scene's frame."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Float, UInt32
from numpy.typing import ArrayLike

from ... import ops
from ...errors import DataError
from ...ops.tracing import Array
from ...scene import Frame, Scene
from .config import NodeType


class Raster(struct.PyTreeNode):
    """A map image for one scene, from `place_raster`."""

    channels: int = struct.field(pytree_node=False)
    pixels: UInt32[Array, "words x y"]
    to_pixels: Float[Array, "2 3"]
    """From (x, y, 1) measured from the scene's origin, along the source's axes."""


def place_raster(scene: Scene, image: ArrayLike, homography: ArrayLike) -> Raster:
    """An image of bytes [channels, x, y], ready for the scene's patches. It runs on the host.

    The first two rows of `homography` take world (x, y, 1) to pixels. As in Trajectron++, there is
    no division by the third.
    """
    image, matrix = np.asarray(image), np.array(homography, np.float64)
    if image.ndim != 3 or image.dtype != np.uint8:
        raise DataError(f"a raster is uint8 [channels, x, y], not {image.dtype} {image.shape}")
    if matrix.shape not in ((3, 3), (2, 3)) or not np.isfinite(matrix).all():
        raise DataError(f"a homography is a finite 3 by 3 matrix, not {matrix.tolist()}")
    matrix[:, 2] += matrix[:, :2] @ np.asarray(scene.origin)[:2]
    return Raster(len(image), ops.pack_pixels(image), matrix[:2].astype(np.float32))


def patch_at(raster: Raster, frame: Frame, state: jax.Array, node_type: NodeType) -> jax.Array:
    """The patch round an agent in this state. The raster does not move with the scene."""
    turning = [state[column] for column in node_type.patch_heading]
    heading = ops.direction(jnp.stack(turning)) if len(turning) == 2 else sum(turning, 0.0)
    pose = ops.as_pose(state, heading)
    pose = ops.pose_from_frame(jnp.where(frame.mirrored, ops.mirror_pose(pose), pose), frame.pose)
    return ops.patch(
        raster.pixels,
        ops.dot(raster.to_pixels[:, :2], pose[None, :2]) + raster.to_pixels[:, 2],
        pose[2],
        channels=raster.channels,
        size=node_type.patch_size,
        mirrored=frame.mirrored,
    )
