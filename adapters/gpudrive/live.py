"""A running simulator's tensors as a batch of scenes."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfeat.errors import CapacityError, DataError
from jaxfeat.scene import Capacity, Scene
from jaxfeat.sim.tensors import TENSOR_SHAPES, road_ends, scene_from_tensors


def from_sim(sim: Any, *, current_step: int = 10, capacity: Capacity | None = None) -> Scene:
    """A batch with one scene for each world, on the device that the tensors are on.

    `sim` is a simulator, an environment that has one, or a mapping of its tensors by name, with or
    without `_tensor`. The result shares no memory with it. Without `capacity`, the roads take the
    smallest bucket that holds them. See `jaxfeat.sim.scene_from_tensors` for the content.
    """
    source = getattr(sim, "sim", sim)
    tensors = {name: as_array(_tensor(source, name)) for name in TENSOR_SHAPES}
    _check_shapes(tensors)
    if not 0 <= current_step < 91:
        raise DataError(f"the current step is {current_step}, but the logs have 91 steps")
    points, polylines = map(
        int, _sizes({name: tensors[name] for name in ("map_observation", "shape")})
    )
    needed = Capacity(points=points, polylines=polylines, agents=tensors["info"].shape[1], steps=91)
    if capacity and not capacity.holds(needed):
        raise CapacityError(f"the worlds do not fit in {capacity}: they need {needed}")
    roads = Capacity(points=points, polylines=polylines).bucket()
    size = Capacity(
        **{"points": roads.points, "polylines": roads.polylines} | (capacity or Capacity()).sizes()
    )
    # The simulator reuses its memory, so all reading must be over before it steps again.
    batch: Scene = jax.block_until_ready(_scenes(tensors, size, current_step))
    return batch


def as_array(tensor: Any) -> Any:
    """A view of a Madrona, torch, JAX or NumPy tensor that JAX can take."""
    if hasattr(tensor, "to_torch") and ("torch" in sys.modules or not hasattr(tensor, "to_jax")):
        tensor = tensor.to_torch()
    elif hasattr(tensor, "to_jax"):
        tensor = tensor.to_jax()
    if isinstance(tensor, np.ndarray | jax.Array):
        return tensor
    return jnp.from_dlpack(tensor.detach().contiguous() if hasattr(tensor, "detach") else tensor)


def _tensor(source: Any, name: str) -> Any:
    if isinstance(source, Mapping):
        for key in (f"{name}_tensor", name):
            if key in source:
                return source[key]
    elif hasattr(source, f"{name}_tensor"):
        return getattr(source, f"{name}_tensor")()
    raise DataError(f"the {type(source).__name__} has no {name}_tensor")


def _check_shapes(tensors: dict[str, Any]) -> None:
    slots = tensors["info"].shape[1:2]
    for name, (rows, *columns) in TENSOR_SHAPES.items():
        shape = tensors[name].shape
        per_agent = columns and name != "map_observation"
        needed = (
            len(tensors["shape"]),
            *(slots if per_agent else (rows,) if rows else shape[1:2]),
            *columns,
        )
        if shape != needed:
            raise DataError(f"{name}_tensor has shape {shape}, where {needed} is needed")


@jax.jit
def _sizes(tensors: dict[str, Any]) -> tuple[jax.Array, jax.Array]:
    roads = jax.vmap(road_ends)(tensors).sum(1, dtype=jnp.int32)
    return (tensors["shape"][:, 1] + roads).max(), roads.max()


@functools.partial(jax.jit, static_argnames="capacity")
def _scenes(tensors: dict[str, Any], capacity: Capacity, current_step: int) -> Scene:
    one = functools.partial(scene_from_tensors, capacity=capacity, current_step=current_step)
    return jax.vmap(one)(tensors)
