"""Scenes to fixed shapes and batches, and back. NumPy only."""

from collections.abc import Iterable
from typing import Any, TypeVar

import jax
import numpy as np

from ..errors import CapacityError, DataError
from .capacity import Capacity
from .identifiers import unpack_text
from .scene import Scene, Table

_Tree = TypeVar("_Tree")


def pad(scene: Scene, *, capacity: Capacity | None = None) -> Scene:
    """The scene at fixed sizes: `capacity`, or the smallest bucket that loses nothing.

    A capacity that is too small raises `CapacityError`; to lose rows on purpose, `crop` first.
    """
    sizes = _sizes_for([scene], capacity)
    tables: dict[str, Any] = {
        name: _filled([table], sizes[name], sizes["steps"], batch=())
        for name, table in scene.tables().items()
    }
    return scene.replace(**tables)


def unpad(scene: Scene) -> Scene:
    """The scene without its padding."""
    return pad(scene, capacity=Capacity.of(scene))


def stack(scenes: Iterable[Scene], *, capacity: Capacity | None = None) -> Scene:
    """One batch, with a leading axis on every leaf. Sizes and step counts may differ.

    `capacity` is as for `pad`. Steps that a shorter scene lacks are invalid.
    """
    scenes = list(scenes)
    if not scenes:
        raise DataError("there are no scenes to stack")
    sizes = _sizes_for(scenes, capacity)
    fields: dict[str, Any] = {}
    for name in vars(scenes[0]):
        parts = [getattr(scene, name) for scene in scenes]
        if isinstance(parts[0], Table):
            fields[name] = _filled(parts, sizes[name], sizes["steps"], batch=(len(scenes),))
        else:
            fields[name] = jax.tree.map(lambda *leaves: np.array(leaves), *parts)
    return Scene(**fields)


def unstack(batch: _Tree) -> list[_Tree]:
    """The items of a batch of scenes or of features, still padded, as NumPy arrays."""
    leaves, structure = jax.tree.flatten(jax.device_get(batch))
    return [
        jax.tree.unflatten(structure, [leaf[item, ...] for leaf in leaves])
        for item in range(len(leaves[0]))
    ]


def _sizes_for(scenes: list[Scene], capacity: Capacity | None) -> dict[str, int]:
    """The sizes that `capacity` sets, and a bucket's for the rest."""
    needed = Capacity.of(scenes).sizes()
    given = capacity.sizes() if capacity else {}
    if short := [axis for axis, size in given.items() if size < needed[axis]]:
        largest = max(scenes, key=lambda scene: Capacity.of(scene).sizes()[short[0]])
        sizes = " and ".join(f"{axis}={needed[axis]} (it is {given[axis]})" for axis in short)
        raise CapacityError(
            f"scene {unpack_text(largest.id)!r} does not fit: the capacity needs {sizes}. "
            "Raise it, or use jaxfeat.crop"
        )
    unset = {axis: size for axis, size in needed.items() if axis not in given}
    return Capacity(**unset).bucket().sizes() | given


def _filled(tables: list[Table], rows: int, steps: int, batch: tuple[int, ...]) -> Table:
    """The tables, copied into zeros of the given size."""
    fields = {}
    for name, first in vars(tables[0]).items():
        timed = name in tables[0].per_step
        shape = (rows, steps, *first.shape[2:]) if timed else (rows, *first.shape[1:])
        fields[name] = filled = np.zeros(batch + shape, first.dtype)
        for number, table in enumerate(tables):
            slot, values = filled[number] if batch else filled, np.asarray(getattr(table, name))
            if timed:
                slot[: len(values), : values.shape[1]] = values[:rows, :steps]
            else:
                slot[: len(values)] = values[:rows]
    return type(tables[0])(**fields)
