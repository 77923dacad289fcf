"""A schema says which fields of a message to keep, and in which table and column.

Nested messages come out as flat tables of NumPy columns, with no Python object per message.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxfeat.errors import DataError

from . import walker
from .walker import NO_COLUMN, Action, Wire

MAX_DECODED_BYTES = 512 << 20
"""What one record may decode to. A Waymo record comes to about 2 MB."""

_DTYPES: dict[Wire, np.dtype] = {Wire.FIXED32: np.dtype("<f4"), Wire.FIXED64: np.dtype("<f8")}
_INTEGER = np.dtype("<i8")


@dataclass(frozen=True)
class Value:
    """A singular field, stored in the current row. An absent field reads as 0.

    Fields that give a `component` share their column, which then has a second axis.
    """

    column: str
    wire: Wire
    component: int = 0


@dataclass(frozen=True)
class Inline:
    """A singular message, whose fields go to the current row. `mark` gets its field number."""

    fields: "Fields"
    mark: str | None = None


@dataclass(frozen=True)
class Rows:
    """A repeated field, each occurrence a row of `table`. Numbers may be packed or not.

    The enclosing row counts them, in a column that has the table's name.
    """

    table: str
    content: "Fields | Value"


Fields = Mapping[int, Value | Inline | Rows]
Tables = dict[str, dict[str, np.ndarray]]


def integer(column: str) -> Value:
    """An int32, int64, enum or bool."""
    return Value(column, Wire.VARINT)


def double(column: str, component: int = 0) -> Value:
    """A float64."""
    return Value(column, Wire.FIXED64, component)


def single(column: str, component: int = 0) -> Value:
    """A float32."""
    return Value(column, Wire.FIXED32, component)


def span(column: str) -> Value:
    """A string or bytes, as the positions in the record where it starts and ends."""
    return Value(column, Wire.DELIMITED)


@dataclass
class _Column:
    number: int
    table: int
    dtype: np.dtype
    width: int = 1


class Schema:
    """A message's kept fields, compiled for the walker. Its own values form the table "root"."""

    def __init__(self, fields: Fields) -> None:
        self._tables = {"root": 0}
        self._columns: dict[tuple[str, str], _Column] = {}
        self._messages: list[np.ndarray] = []
        self._add_message(fields, "root")
        self._rules = np.stack(self._messages)
        columns = self._columns.values()
        self._table_of = np.array([column.table for column in columns])
        self._widths = np.array([column.width for column in columns])
        self._item_bytes = np.array([column.dtype.itemsize for column in columns])

    def decode(self, record: bytes) -> Tables:
        """The record's columns by table. Other fields are skipped, and their order is free."""
        views, places = walker.views(record), np.zeros(len(self._columns), walker.COLUMN)
        sizes = self._walk(views, places, np.zeros(0, np.int64), np.zeros(0, np.int64))
        rows = sizes[self._table_of]
        lengths = (rows * self._widths * self._item_bytes + 7) // 8 * 8
        ends = np.cumsum(lengths)
        if ends[-1] > MAX_DECODED_BYTES:
            raise DataError(f"it decodes to {ends[-1]:,} bytes; the limit is {MAX_DECODED_BYTES:,}")
        starts, cells = ends - lengths, np.zeros(ends[-1] // 8 + 1, np.int64)
        places["start"], places["width"] = starts // self._item_bytes, self._widths
        self._walk(views, places, sizes, cells)

        tables: Tables = {name: {} for name in self._tables}
        layout = zip(self._columns.items(), starts.tolist(), rows.tolist(), strict=True)
        for ((table, name), column), start, count in layout:
            shape = (count, column.width) if column.width > 1 else (count,)
            tables[table][name] = np.ndarray(shape, column.dtype, cells, start)
        return tables

    def _walk(
        self,
        views: walker.Views,
        places: np.ndarray,
        sizes: np.ndarray,
        cells: np.ndarray,
    ) -> np.ndarray:
        rows = np.zeros(len(self._tables), np.int64)
        fault = walker.walk(*views, self._rules, places, rows, sizes, cells)
        if fault >= 0:
            raise DataError(f"it is not a valid protobuf message (at byte {fault:,})")
        return rows

    def _add_message(self, fields: Fields, table: str) -> int:
        number, rules = len(self._messages), np.zeros(walker.TAGS, walker.RULE)
        self._messages.append(rules)
        for field, kept in fields.items():
            delimited = field << 3 | Wire.DELIMITED
            if isinstance(kept, Value):
                column = self._column(table, kept)
                rules[field << 3 | kept.wire] = (Action.STORE, 0, column, kept.component, 0, 0)
            elif isinstance(kept, Inline):
                mark = self._column(table, integer(kept.mark)) if kept.mark else NO_COLUMN
                inner = self._add_message(kept.fields, table)
                rules[delimited] = (Action.ENTER, 0, mark, 0, 0, inner)
            else:
                rows = self._tables.setdefault(kept.table, len(self._tables))
                counter = self._column(table, integer(kept.table))
                if isinstance(kept.content, Value):
                    column, tag = (
                        self._column(kept.table, kept.content),
                        field << 3 | kept.content.wire,
                    )
                    rules[delimited] = (Action.UNPACK, 0, NO_COLUMN, 0, 0, tag)
                    rules[tag] = (Action.APPEND, rows, column, 0, counter, 0)
                else:
                    leaf = all(isinstance(each, Value) for each in kept.content.values())
                    action = Action.OPEN_LEAF if leaf else Action.OPEN
                    inner = self._add_message(kept.content, kept.table)
                    rules[delimited] = (action, rows, NO_COLUMN, 0, counter, inner)
        return number

    def _column(self, table: str, value: Value) -> int:
        new = _Column(len(self._columns), self._tables[table], _DTYPES.get(value.wire, _INTEGER))
        column = self._columns.setdefault((table, value.column), new)
        column.width = max(column.width, value.component + 1, 1 + (value.wire == Wire.DELIMITED))
        return column.number
