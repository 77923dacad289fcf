"""A scene as one run of bytes that compresses well and decodes fast.

Its arrays lie end to end, each padded to whole words of four bytes. The words' first bytes are
stored together, then their second bytes and so on, which puts the floats' exponents side by side.
"""

import math
from typing import Any

import jax
import numba
import numpy as np

from jaxfeat.errors import DataError
from jaxfeat.scene import Capacity, Scene, TrackArrays, build_scene

AXES = tuple(Capacity.__dataclass_fields__)

_BLANK = build_scene(TrackArrays(np.zeros((0, 1, 2))))
_STRUCTURE = jax.tree.structure(_BLANK)


def _describe(path: Any, leaf: np.ndarray) -> tuple[str, str, list[str | int]]:
    names, shape = [key.name for key in path], list[str | int](leaf.shape)
    if table := _BLANK.tables().get(names[0]):
        axes = [names[0], "steps"] if names[1] in table.per_step else names[:1]
        shape[: len(axes)] = axes
    return "/".join(names), leaf.dtype.str, shape


LAYOUT = [_describe(*each) for each in jax.tree.leaves_with_path(_BLANK)]
"""Each array's name, type and shape, in which an axis of `AXES` goes by its name."""

_PLAN = [
    (
        np.dtype(dtype),
        [n for n in shape if isinstance(n, str)],
        tuple(n for n in shape if isinstance(n, int)),
    )
    for _, dtype, shape in LAYOUT
]


def encode(scene: Scene) -> tuple[np.ndarray, int]:
    """An unpadded scene's bytes, and their checksum."""
    parts = []
    for leaf, (dtype, _, _) in zip(jax.tree.leaves(scene), _PLAN, strict=True):
        raw = np.ascontiguousarray(leaf, dtype).reshape(-1).view(np.uint8)
        parts += [raw, np.zeros(-len(raw) % 4, np.uint8)]
    words = np.concatenate(parts).view(np.uint32)
    planes = np.empty((4, len(words)), np.uint8)
    checksum = _split(words, planes)
    return planes.reshape(-1), int(checksum)


def decode(data: np.ndarray, sizes: dict[str, int], checksum: int) -> Scene:
    """The inverse of `encode`."""
    words = np.empty(len(data) // 4, np.uint32)
    if len(data) % 4 or _join(data.reshape(4, -1), words) != checksum:
        raise DataError("it fails its checksum")
    leaves, start = [], 0
    for dtype, axes, fixed in _PLAN:
        shape = (*map(sizes.__getitem__, axes), *fixed)
        leaves.append(np.ndarray(shape, dtype, words, start))
        start += (math.prod(shape) * dtype.itemsize + 3) & -4
    if start != len(data):
        raise DataError("its sizes do not fit its bytes")
    scene: Scene = jax.tree.unflatten(_STRUCTURE, leaves)
    return scene


@numba.njit(cache=True, nogil=True)
def _split(words: np.ndarray, planes: np.ndarray) -> Any:
    for byte in range(4):
        plane = planes[byte]
        for n in range(len(words)):
            plane[n] = words[n] >> 8 * byte
    return _checksum(words)


@numba.njit(cache=True, nogil=True)
def _join(planes: np.ndarray, words: np.ndarray) -> Any:
    a, b, c, d = planes[0], planes[1], planes[2], planes[3]
    for n in range(len(words)):
        words[n] = (
            np.uint32(a[n]) | np.uint32(b[n]) << 8 | np.uint32(c[n]) << 16 | np.uint32(d[n]) << 24
        )
    return _checksum(words)


@numba.njit(cache=True, nogil=True)
def _checksum(words: np.ndarray) -> Any:
    """The sum of word n times 2n + 1, modulo 2**64."""
    total = np.uint64(0)
    for n in range(len(words)):
        total += np.uint64(words[n]) * np.uint64(np.uint32(2 * n + 1))
    return total
