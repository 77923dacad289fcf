"""Pictures with matplotlib, in the scene's frame. Each function draws on `ax`, or on a new figure.

Importing this module makes a scene show as a picture in Jupyter.
"""

from jaxfeat.scene import Scene

from .animations import playback, rollout
from .features import catk, centerline, observation, smart, trajectron, vbd
from .scenes import as_png, scene

__all__ = [
    "as_png",
    "catk",
    "centerline",
    "observation",
    "playback",
    "rollout",
    "scene",
    "smart",
    "trajectron",
    "vbd",
]

Scene._repr_png_ = as_png  # type: ignore[attr-defined]
