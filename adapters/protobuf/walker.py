"""The compiled loop that follows the protobuf wire format and fills a schema's tables.

It is the only code here that reads untrusted bytes without Python's checks, so every read is tested
against the end of the enclosing message and every row against its table's size. Indices are
unsigned, which spares each access Numba's test for a negative index.
"""

from enum import IntEnum
from typing import Literal

import numba
import numpy as np
from numpy import uint64 as index


class Wire(IntEnum):
    """The low three bits of a tag."""

    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    GROUP_START = 3
    GROUP_END = 4
    FIXED32 = 5


class Action(IntEnum):
    """What to do with a field."""

    SKIP = 0
    STORE = 1  # into the current row
    APPEND = 2  # into a new row
    OPEN_LEAF = 3  # a message with a new row, and only values inside
    OPEN = 4  # any other message with a new row
    ENTER = 5  # a message that shares the current row
    UNPACK = 6  # a run of values without tags


RULE = np.dtype(
    [(name, np.int32) for name in ("action", "table", "column", "component", "counter", "next")]
)
"""`column` takes a value, or an entered message's field number. `counter` is the enclosing row's
column that counts new rows. `next` is the inner message, or the tag of a packed run's values."""

COLUMN = np.dtype([("start", np.int64), ("width", np.int64)])
"""Where a column lies, in units of its own items: 4 bytes for floats, otherwise 8."""

TAGS = 128  # kept fields have numbers below 16
NO_COLUMN = -1
_MAX_DEPTH = 16  # only a schema's own messages are entered, so input cannot go deeper

# Numba compiles plain integers faster than enum members.
_VARINT, _FIXED64, _DELIMITED, _GROUP_START, _GROUP_END, _FIXED32 = map(int, Wire)
_SKIP, _STORE, _APPEND, _OPEN_LEAF, _OPEN, _ENTER, _UNPACK = map(int, Action)


Views = tuple[np.ndarray, np.ndarray, np.ndarray]


def views(record: bytes) -> Views:
    """The record as bytes, and as words of 32 and 64 bits that start at every byte."""
    data, words32, words64 = (
        np.ndarray(max(len(record) - size + 1, 0), dtype, record, strides=(1,))
        for dtype, size in (("u1", 1), ("<i4", 4), ("<i8", 8))
    )
    return data, words32, words64


@numba.njit(forceinline=True)
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The value and the position after it, which is past `end` if the value is malformed."""
    value, shift, byte = 0, 0, 0x80
    while byte >= 0x80 and at < end and shift < 70:
        byte = np.int64(data[index(at)])  # type: ignore[assignment]
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value, at if byte < 0x80 else end + 1


def _read_only(dtype: numba.types.Type, layout: Literal["C", "A"]) -> numba.types.Array:
    return numba.types.Array(dtype, 1, layout, readonly=True, aligned=False)


# One signature for all records: a short one would otherwise count as aligned, and compile again.
_SIGNATURE = numba.int64(
    _read_only(numba.uint8, "C"),
    _read_only(numba.int32, "A"),
    _read_only(numba.int64, "A"),
    numba.from_dtype(RULE)[:, ::1],
    numba.from_dtype(COLUMN)[::1],
    *[numba.int64[::1]] * 3,
)


@numba.njit(_SIGNATURE, cache=True, nogil=True)
def walk(
    data: np.ndarray,
    words32: np.ndarray,
    words64: np.ndarray,
    rules: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    cells: np.ndarray,
) -> int:
    """Count each table's `rows`, and unless `cells` is empty, fill tables of the given `sizes`.

    The result is the position of the first malformed field, or -1.
    """
    filling, cells32 = len(cells) > 0, cells.view(np.int32)
    # For each stored field, its cell in row 0 and the distance between rows.
    first, stride = np.full((len(rules), 256), -1), np.zeros((len(rules), 256), np.int64)
    for message in range(len(rules) if filling else 0):
        for tag in range(TAGS):
            rule = rules[message, tag]
            if rule.action == _STORE or rule.action == _APPEND:
                first[message, tag] = columns[rule.column].start + rule.component
                stride[message, tag] = columns[rule.column].width

    stack = np.empty((_MAX_DEPTH, 3), np.int64)
    at, end, depth, message, row, packed_tag, groups = 0, len(data), 0, 0, 0, 0, 0
    rows[0] = 1
    while True:
        if at == end:
            if groups or depth == 0:
                return at if groups else -1
            depth -= 1
            end, message, row, packed_tag = stack[depth, 0], stack[depth, 1], stack[depth, 2], 0
            continue

        field_start, tag, value = at, packed_tag, 0
        if not packed_tag:
            tag, at = _varint(data, at, end)
        wire = tag & 7
        if tag < 8 or tag >> 32 or wire > _FIXED32:
            return field_start
        if wire == _FIXED64:
            at += 8
        elif wire == _FIXED32:
            at += 4
        elif wire == _VARINT:
            value, at = _varint(data, at, end)
        elif wire == _DELIMITED:
            length, value = _varint(data, at, end)
            at = value + length if 0 <= length <= end else end + 1
        else:
            groups += 1 if wire == _GROUP_START else -1
        if at > end or groups < 0:
            return field_start
        if groups or tag >= TAGS:
            continue

        rule = rules[index(message), index(tag)]
        action, into = rule.action, row
        if _APPEND <= action <= _OPEN:
            into = new_row = rows[index(rule.table)]
            room = sizes[index(rule.table)] if filling else end
            if into >= room and filling:
                return field_start

            # Nearly all of a record is runs of short leaves with one-byte tags: states and map
            # points. This reads them at once, and leaves any other leaf to the general loop.
            leaf, inner = field_start, index(rule.next)
            while action == _OPEN_LEAF and leaf + 2 <= end:
                here, stop = leaf + 2, leaf + 2 + data[index(leaf + 1)]
                if data[index(leaf)] != tag or stop > min(end, here + 0x7F) or into >= room:
                    break
                while filling and here < stop:
                    code = data[index(here)]
                    if first[inner, code] < 0:
                        break
                    cell = index(first[inner, code] + into * stride[inner, code])
                    if code & 7 == _FIXED64 and here + 9 <= stop:
                        cells[cell], here = words64[index(here + 1)], here + 9
                    elif code & 7 == _FIXED32 and here + 5 <= stop:
                        cells32[cell], here = words32[index(here + 1)], here + 5
                    elif code & 7 == _VARINT and here + 2 <= stop and data[index(here + 1)] < 0x80:
                        cells[cell], here = data[index(here + 1)], here + 2
                    else:
                        break
                if filling and here < stop:
                    break
                leaf, into = stop, into + 1

            added = max(into - new_row, 1)
            rows[index(rule.table)] += added
            if filling:
                cells[index(columns[index(rule.counter)].start + row)] += added
            if into > new_row:
                at = leaf
                continue

        if filling and _STORE <= action <= _APPEND:
            place = index(message), index(tag)
            cell = index(first[place] + into * stride[place])
            if wire == _FIXED32:
                cells32[cell] = words32[index(at - 4)]
            else:
                cells[cell] = words64[index(at - 8)] if wire == _FIXED64 else value
            if wire == _DELIMITED:
                cells[cell + index(1)] = at
        if filling and action == _ENTER and rule.column != NO_COLUMN:
            cells[index(columns[index(rule.column)].start + into)] = tag >> 3
        if action > _OPEN_LEAF or (filling and action == _OPEN_LEAF):
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = end, message, row
            at, end, row, depth = value, at, into, depth + 1
            if action == _UNPACK:
                packed_tag = rule.next
            else:
                message = rule.next
