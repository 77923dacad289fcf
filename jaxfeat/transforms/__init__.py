"""Functions from a scene to a scene, under `jit` and `vmap`. Random ones take a key first.

`jaxfeat.to_world` undoes those that move the scene.
"""

from ..scene.cropping import crop_padded as crop
from .augmentation import drop_agents, drop_history, random_mirror, random_rotation
from .rigid import mirror, recentre, rotate
from .timing import window

__all__ = [
    "crop",
    "drop_agents",
    "drop_history",
    "mirror",
    "random_mirror",
    "random_rotation",
    "recentre",
    "rotate",
    "window",
]
