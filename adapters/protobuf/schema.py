"""A schema says which fields of a message to keep, and in which table and column.

Nested messages come out as flat tables of NumPy columns, with no Python object per message.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxfeat.errors import DataError

from . import walker
from .walker import Action, Wire

MAX_CELLS = 1 << 26
"""Values decoded from one record. A Waymo record has under a million."""


@dataclass(frozen=True)
class Value:
    """A singular field, stored in a column of the current row. An absent field reads as 0."""

    column: str
    wire: Wire


@dataclass(frozen=True)
class Inline:
    """A singular message, whose fields go to the current row. `mark` gets its field number."""

    fields: "Fields"
    mark: str | None = None


@dataclass(frozen=True)
class Rows:
    """A repeated field, each occurrence a row of `table`. Numbers may be packed or not.

    Every row has the columns `parent`, the row that it lies within, and `field`, its number.
    """

    table: str
    content: "Fields | Value"


Fields = Mapping[int, Value | Inline | Rows]


def integer(column: str) -> Value:
    """An int32, int64, enum or bool."""
    return Value(column, Wire.VARINT)


def double(column: str) -> Value:
    """A double."""
    return Value(column, Wire.FIXED64)


def single(column: str) -> Value:
    """A float, widened to float64."""
    return Value(column, Wire.FIXED32)


def span(column: str) -> Value:
    """A string, bytes or unread message: `column` is where it starts, `column_end` where it ends."""
    return Value(column, Wire.DELIMITED)


class Columns:
    """One decoded table."""

    def __init__(self, cells: np.ndarray, layout: dict[str, tuple[int, type]]) -> None:
        self._cells, self._layout = cells, layout

    def __len__(self) -> int:
        return int(self._cells.shape[1])

    def __getitem__(self, column: str) -> np.ndarray:
        index, dtype = self._layout[column]
        return self._cells[index].view(dtype)

    def vectors(self, first: str, size: int) -> np.ndarray:
        """`size` float columns that were declared one after another, as [rows, size]."""
        index = self._layout[first][0]
        return self._cells[index : index + size].view(np.float64).T

    def content(self, column: str, row: int, record: bytes) -> bytes:
        """The content of a `span`."""
        return record[self[column][row] : self[f"{column}_end"][row]]


class Schema:
    """A message's kept fields, compiled for the walker. Its own values form the table "root"."""

    def __init__(self, fields: Fields) -> None:
        self._tables: dict[str, dict[str, tuple[int, type]]] = {}
        self._messages: list[np.ndarray] = []
        self._add_message(fields, "root")
        self._rules = np.stack(self._messages)
        self._widths = np.array([len(columns) for columns in self._tables.values()])

    def decode(self, record: bytes) -> dict[str, Columns]:
        """The record's tables. Other fields are skipped, and the order of fields is free."""
        rows = np.zeros(len(self._tables), np.int64)
        self._walk(record, rows, np.zeros_like(rows), np.zeros(0, np.int64), np.zeros_like(rows))
        sizes = rows * self._widths
        if sizes.sum() > MAX_CELLS:
            raise DataError(f"it holds {sizes.sum():,} values, above the limit of {MAX_CELLS:,}")
        cells, starts = np.zeros(sizes.sum(), np.int64), np.cumsum(sizes) - sizes
        self._walk(record, np.zeros_like(rows), starts, cells, rows)
        return {
            name: Columns(cells[start : start + size].reshape(len(layout), count), layout)
            for (name, layout), start, size, count in zip(
                self._tables.items(), starts.tolist(), sizes.tolist(), rows.tolist(), strict=True
            )
        }

    def _walk(self, record: bytes, *arrays: np.ndarray) -> None:
        fault = walker.walk(*walker.views(record), self._rules, *arrays)
        if fault >= 0:
            raise DataError(f"it is not a valid protobuf message (at byte {fault:,})")

    def _add_message(self, fields: Fields, table: str) -> int:
        number = len(self._messages)
        rules = np.zeros((walker.TAGS, walker.RULE_SIZE), np.int64)
        self._messages.append(rules)
        self._columns(table)
        for field, kept in fields.items():
            delimited = field << 3 | Wire.DELIMITED
            if isinstance(kept, Value):
                rules[field << 3 | kept.wire] = (Action.STORE, 0, self._value(table, kept), 0)
            elif isinstance(kept, Inline):
                mark = self._column(table, kept.mark, np.int64) if kept.mark else -1
                rules[delimited] = (Action.ENTER, 0, mark, self._add_message(kept.fields, table))
            elif isinstance(kept.content, Value):
                column = self._value(kept.table, kept.content)
                tag = field << 3 | kept.content.wire
                rules[delimited] = (Action.UNPACK, 0, 0, tag)
                rules[tag] = (Action.APPEND, self._index(kept.table), column, 0)
            else:
                child = self._add_message(kept.content, kept.table)
                leaf = all(isinstance(each, Value) for each in kept.content.values())
                action = Action.OPEN_LEAF if leaf else Action.OPEN
                rules[delimited] = (action, self._index(kept.table), 0, child)
        return number

    def _value(self, table: str, value: Value) -> int:
        floating = value.wire in (Wire.FIXED32, Wire.FIXED64)
        column = self._column(table, value.column, np.float64 if floating else np.int64)
        if value.wire == Wire.DELIMITED:
            self._column(table, f"{value.column}_end", np.int64)
        return column

    def _column(self, table: str, name: str, dtype: type) -> int:
        columns = self._columns(table)
        return columns.setdefault(name, (len(columns), dtype))[0]

    def _columns(self, table: str) -> dict[str, tuple[int, type]]:
        return self._tables.setdefault(table, {"parent": (0, np.int64), "field": (1, np.int64)})

    def _index(self, table: str) -> int:
        return list(self._tables).index(table)
