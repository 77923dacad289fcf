"""The compiled loop that follows the protobuf wire format and fills a schema's tables.

It is the only code here that reads untrusted bytes without Python's checks, so every read is tested
against the end of the enclosing message and every row against its table's size.
"""

from enum import IntEnum

import numba
import numpy as np


class Wire(IntEnum):
    """The low three bits of a tag."""

    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    GROUP_START = 3
    GROUP_END = 4
    FIXED32 = 5


class Action(IntEnum):
    """What to do with a field. A rule is (action, table, column, next message or tag)."""

    SKIP = 0
    STORE = 1  # into the current row
    APPEND = 2  # into a new row
    ENTER = 3  # a message that shares the current row
    OPEN = 4  # a message with a new row
    OPEN_LEAF = 5  # the same with no rows inside, so that counting can jump over it
    UNPACK = 6  # a run of values without tags


TAGS = 128  # kept fields have numbers below 16
RULE_SIZE = 4
_MAX_DEPTH = 16  # only a schema's own messages are entered, so input cannot go deeper

# Numba compiles plain integers faster than enum members.
_VARINT, _FIXED64, _DELIMITED, _GROUP_START, _GROUP_END, _FIXED32 = map(int, Wire)
_SKIP, _STORE, _APPEND, _ENTER, _OPEN, _OPEN_LEAF, _UNPACK = map(int, Action)


def views(record: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The record as bytes, and as a 64-bit word and a float that start at every byte."""

    def at_every_byte(dtype: str, size: int) -> np.ndarray:
        return np.ndarray(max(len(record) - size + 1, 0), dtype, record, strides=(1,))

    return at_every_byte("u1", 1), at_every_byte("<i8", 8), at_every_byte("<f4", 4)


@numba.njit(inline="always")
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The value and the position after it, which is past `end` if the value is malformed."""
    value, shift = 0, 0
    while at < end and shift < 70:
        byte = int(data[np.uint64(at)])
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
        shift += 7
    return 0, end + 1


def _read_only(dtype: numba.types.Type, layout: str) -> numba.types.Array:
    return numba.types.Array(dtype, 1, layout, readonly=True, aligned=False)


_INTEGERS = numba.int64[::1]


# One signature for all records: a short one would otherwise count as aligned, and compile again.
@numba.njit(
    numba.int64(
        _read_only(numba.uint8, "C"),
        _read_only(numba.int64, "A"),
        _read_only(numba.float32, "A"),
        numba.int64[:, :, ::1],
        *[_INTEGERS] * 4,
    ),
    cache=True,
    nogil=True,
)
def walk(
    data: np.ndarray,
    words: np.ndarray,
    floats: np.ndarray,
    rules: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Count each table's `rows`, and fill `cells` unless that is empty.

    Table t lies column by column from `starts[t]`, with `sizes[t]` rows. The result is the
    position of the first malformed field, or -1.
    """
    filling = len(cells) > 0
    stack = np.empty((_MAX_DEPTH, 4), np.int64)
    at, end, depth = 0, len(data), 0
    message, table, row = 0, 0, 0
    packed_tag, groups = 0, 0
    rows[0] = 1
    while True:
        if at == end:
            if groups:
                return at
            if depth == 0:
                return -1
            depth -= 1
            end, message = stack[depth, 0], stack[depth, 1]
            table, row, packed_tag = stack[depth, 2], stack[depth, 3], 0
            continue

        field_start, tag, value = at, packed_tag, 0
        if not packed_tag:
            tag, at = _varint(data, at, end)
        wire = tag & 7
        if tag < 8 or tag >> 32 or wire > _FIXED32:
            return field_start
        if wire == _FIXED64:
            at += 8
            if at <= end:
                value = words[np.uint64(at - 8)]
        elif wire == _FIXED32:
            at += 4
            if at <= end:
                value = np.float64(floats[np.uint64(at - 4)]).view(np.int64)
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

        rule = rules[np.uint64(message), np.uint64(tag)]
        action, into, into_row = rule[0], table, row
        if action == _SKIP:
            continue
        if action == _APPEND or action == _OPEN or action == _OPEN_LEAF:  # noqa: SIM109
            into = rule[1]
            into_row = rows[np.uint64(into)]
            rows[np.uint64(into)] += 1
        if filling:
            size = sizes[np.uint64(into)]
            if into_row >= size:
                return field_start
            first = starts[np.uint64(into)] + into_row
            cell = np.uint64(first + rule[2] * size)
            if into != table:
                cells[np.uint64(first)], cells[np.uint64(first + size)] = row, tag >> 3
            if action <= _APPEND:
                cells[cell] = value
                if wire == _DELIMITED:
                    cells[cell + np.uint64(size)] = at
            elif action == _ENTER and rule[2] >= 0:
                cells[cell] = tag >> 3
        if action >= _ENTER and (filling or action != _OPEN_LEAF):
            stack[depth, 0], stack[depth, 1] = end, message
            stack[depth, 2], stack[depth, 3] = table, row
            depth += 1
            at, end, table, row = value, at, into, into_row
            if action == _UNPACK:
                packed_tag = rule[3]
            else:
                message = rule[3]
