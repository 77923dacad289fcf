"""Checks and casts that turn a caller's arrays into a scene's columns."""

import functools
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..errors import DataError
from ..ops.tracing import Array

# Far above any real coordinate, speed or size, and small enough that squares stay finite.
LARGEST_VALUE = 1e9
_VECTORS_AT_ONCE = 128


def column(
    name: str, values: ArrayLike, shape: tuple[int, ...], dtype: DTypeLike | None = None
) -> np.ndarray:
    """`values` with the given shape and type, by default a float. A scalar is repeated.

    With a type it is a copy, since such columns go into a scene as they are.
    """
    array = floats(values) if dtype is None else np.array(values, dtype)
    if array.ndim == 0:
        return np.full(shape, array)
    if array.shape != shape and (array.size or 0 not in shape):
        raise DataError(f"{name} has shape {array.shape}, where {shape} is needed")
    return array.reshape(shape)


def coordinates(name: str, values: ArrayLike, *axes: str) -> np.ndarray:
    """World positions: the named axes, then two or three columns."""
    array = floats(values)
    if array.ndim != len(axes) + 1 or array.shape[-1] not in (2, 3):
        raise DataError(f"{name} has shape {array.shape}, not ({', '.join(axes)}, 2 or 3)")
    return array


def bounded(name: str, values: np.ndarray, low: int, high: int | np.ndarray) -> np.ndarray:
    """Integers from `low` up to but not including `high`, as int32."""
    outside = (values < low) | (values >= high)
    if np.count_nonzero(outside):
        last = np.broadcast_to(high, values.shape)[outside][0] - 1
        raise DataError(f"{name} holds {values[outside][0]}, outside the range {low} to {last}")
    return values.astype(np.int32)


def categories(name: str, values: ArrayLike, rows: int, known: type[IntEnum]) -> np.ndarray:
    """A column of members of `known`."""
    return bounded(name, column(name, values, (rows,), np.int64), *_code_range(known))


@functools.cache
def _code_range(known: type[IntEnum]) -> tuple[int, int]:
    return int(min(known)), int(max(known)) + 1


def floats(values: ArrayLike) -> np.ndarray:
    """`values` in float64, unless they are in float32 already."""
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def narrow(
    values: np.ndarray, valid: np.ndarray | None = None, origin: np.ndarray | None = None
) -> np.ndarray:
    """A copy of vectors in float32, zero where masked. With `origin`: x, y and z, measured from it.

    NumPy is several times slower over an inner axis as short as a vector, so none is looped over.
    """
    if origin is None:
        result = values.astype(np.float32, order="C", copy=valid is None)
    else:
        result = _from_origin(values, origin)
    if valid is None:
        return result
    kept, vector = np.zeros(result.shape, np.float32), f"V{4 * result.shape[-1]}"
    np.copyto(kept.view(vector), result.view(vector), where=valid[..., None])
    return kept


def _from_origin(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    result, width = np.empty(values.shape, np.float32), values.shape[-1]
    offsets = origin[None, :width].astype(np.float64).repeat(_VECTORS_AT_ONCE, axis=0).ravel()
    flat, out, rest = values.ravel(), result.ravel(), values.size % len(offsets)
    np.subtract(flat[:rest], offsets[:rest], out=out[:rest])
    rows = -1, len(offsets)
    np.subtract(flat[rest:].reshape(rows), offsets, out=out[rest:].reshape(rows))
    return result if width == 3 else np.insert(result, 2, 0, axis=-1)


def first_unusable(values: Array) -> list[int] | None:
    """The index of the first value that is NaN, infinite or absurdly large."""
    values = np.asarray(values)
    if values.size == 0 or -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
        return None
    return list(np.argwhere(~(np.abs(values) <= LARGEST_VALUE))[0].tolist())
