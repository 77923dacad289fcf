"""Ids and names as array leaves that survive a trip to a device unchanged.

JAX narrows int64 to int32 without a word, and a string in a pytree would recompile for each scene.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int, Int64, UInt8, UInt32
from numpy.typing import ArrayLike

from ..errors import DataError
from ..ops.tracing import Array


def pack_ids(ids: ArrayLike) -> UInt32[np.ndarray, "*ids 2"]:
    """64-bit integers as pairs of words, low word first."""
    ids = np.asarray(ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise DataError(f"ids must be integers, not {ids.dtype}")
    return ids.astype("<i8", order="C")[..., None].view("<u4")


def unpack_ids(words: UInt32[Array, "*ids 2"]) -> Int64[np.ndarray, "*ids"]:
    """The integers behind an `id` field.

    >>> unpack_ids(pack_ids([7, 2**40 + 5, -1])).tolist()
    [7, 1099511627781, -1]
    """
    return np.ascontiguousarray(words, "<u4").view("<i8")[..., 0]


def with_kind(kind: ArrayLike, ids: ArrayLike) -> Int64[np.ndarray, "*ids"]:
    """Polyline ids for a source that numbers each kind apart: the high word is the kind.

    A lane's id stays as it is, and so does a negative one, which stands for none.
    """
    numbers = np.asarray(ids, np.int64)
    return np.where(numbers < 0, numbers, numbers + (np.asarray(kind, np.int64) << 32))


def pack_text(text: str | Sequence[str], width: int) -> UInt8[np.ndarray, "*texts width"]:
    """UTF-8, padded with zeros to `width` bytes."""
    texts = [text] if isinstance(text, str) else text
    for item in texts:
        if len(item.encode()) > width or "\0" in item:
            raise DataError(f"{item[:200]!r} must fit in {width} bytes and hold no NUL character")
    packed = np.array([item.encode() for item in texts], f"S{width}")[:, None].view(np.uint8)
    return packed[0] if isinstance(text, str) else packed


def unpack_text(packed: UInt8[Array, "*texts width"]) -> Any:
    """The string behind a scene's `id`; a list of strings for a batch, or for agents' names.

    >>> unpack_text(pack_text("637f20ca", 16))
    '637f20ca'
    """
    raw = np.ascontiguousarray(packed).view(f"S{packed.shape[-1]}")[..., 0]
    return np.strings.decode(raw, "utf-8").tolist()


def find_rows(
    ids: Int[np.ndarray, " rows"], wanted: Int[np.ndarray, " wanted"]
) -> tuple[Int[np.ndarray, " wanted"], np.ndarray]:
    """The first row of `ids` that holds each wanted id (0 if none), and whether there is one."""
    if len(ids) == 0 or len(wanted) == 0:
        return np.zeros(len(wanted), np.int32), np.zeros(len(wanted), bool)
    order = ids.argsort(kind="stable").astype(np.int32)
    rows = order.take(ids[order].searchsorted(wanted), mode="clip")
    found = ids[rows] == wanted
    return rows * found, found
