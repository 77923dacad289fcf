"""A scene in one line."""

from typing import TYPE_CHECKING

import jax
import numpy as np

from .identifiers import unpack_text

if TYPE_CHECKING:
    from .scene import Scene

_SHOWN = ("agents", "polylines", "points", "lights")


def describe(scene: "Scene") -> str:
    """Its id and sizes. A batch or a traced scene shows its capacity, which needs no values."""
    if not all(hasattr(leaf, "shape") for leaf in (scene.origin, scene.agents.valid)):
        return "Scene(...)"  # a tree of something else, such as shardings
    batch, steps = scene.origin.shape[:-1], scene.agents.valid.shape[-1]
    flags = {name: getattr(scene, name).exists for name in _SHOWN}
    known = (isinstance(leaf, np.ndarray | np.generic | jax.Array) for leaf in flags.values())
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(scene))
    if batch or traced or not all(known):
        sizes = ", ".join(f"{each.shape[-1]:,} {name}" for name, each in flags.items())
        return f"Scene({f'batch of {batch}, ' * bool(batch)}room for {steps} steps, {sizes})"
    sizes = ", ".join(f"{np.count_nonzero(each):,} {name}" for name, each in flags.items())
    time = f"step {scene.current_step} of {scene.num_steps} at {float(scene.dt):.3g} s"
    return f"Scene({unpack_text(scene.id)!r}, {time}, {sizes})"
