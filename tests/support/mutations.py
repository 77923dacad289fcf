"""Seeded damage to a file: to its bytes, or to its values while its format stays whole."""

import contextlib
import re
import sqlite3

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import waymo

_WORDS = b"\0", b"\xff", b"\x7f", b"\x80", b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f"
_TOKENS = [
    *b'0 -1 0.5 1e308 -1e39 1e999 1e-320 99999999999 NaN inf null true [] {} "" "x" ? ,'.split(),
    *(b"", b"\n", b'"\\ud800"', b'"\\u0000"', b"9" * 30, b"9" * 5000, b"%d" % (2**63 - 1)),
    *(b"[" * 3000, b"[[1]]", b'{"x": 1}', b"!!int x", b"2020-13-45"),
]
_CELLS = None, "", "text", b"", b"\1" * 9, -1, 0, 2**63 - 1, -(2**63), 1e308, float("inf"), 0.5


def changed(content, rng):
    """One to three overwrites, cuts, repeats or truncations."""
    data = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        # Formats keep their structure at the ends.
        places = rng.randint(0, len(data)), rng.randint(0, 300), len(data) - rng.randint(0, 900)
        start, size = max(rng.choice(places), 0), rng.choice([1, 2, 8, 100])
        new = rng.choice([*_WORDS, rng.randbytes(1), rng.randbytes(1), rng.randbytes(size)])
        edits = (new, len(new)), (b"", size), (data[start : start + size], 0), (b"", len(data))
        new, replaced = rng.choices(edits, [14, 2, 2, 1])[0]
        data[start : start + replaced] = new
    return bytes(data)


def raw(path, rng):
    path.write_bytes(changed(path.read_bytes(), rng))


def record(path, rng):
    """With the checksums made right, so that the damage reaches the decoder."""
    path.write_bytes(waymo.framed(changed(path.read_bytes()[12:-4], rng)))


def token(path, rng):
    """A number, word or innermost list is replaced: once, or wherever it stands."""
    text, new = path.read_bytes(), rng.choice(_TOKENS)
    found = list(re.finditer(rb'"[^"]*"|[-+.\w]+|\[[^][]*\]' + rng.choice([b"", b"x"]), text))
    old = rng.choice(found)
    once = text[: old.start()] + new + text[old.end() :]
    path.write_bytes(once if rng.random() < 0.8 else text.replace(old[0], new))


def sqlite_cell(path, rng):
    with contextlib.closing(sqlite3.connect(path)) as file, file:
        (table,) = rng.choice(file.execute("SELECT name FROM sqlite_master").fetchall())
        rows = file.execute(f"SELECT * FROM {table}")
        number = rng.randrange(len(rows.description))
        own = [row[number] for row in rows]
        blobs = [changed(each, rng) for each in own[:4] if isinstance(each, bytes)]
        others = [row[1] for row in file.execute(f"SELECT * FROM {table}") if len(row) > 1]
        value = rng.choice([*_CELLS, *own[:2], *others[:1], *blobs])
        which = rng.choice(["1", f"rowid = {rng.randint(0, len(own))}", "rowid % 2"])
        file.execute(f"UPDATE {table} SET {rows.description[number][0]} = ? WHERE {which}", [value])


def parquet_cell(path, rng):
    columns, value = pq.read_table(path).to_pydict(), rng.choice([*_CELLS, [1], [[0.5]]])
    name = rng.choice(list(columns))
    columns[name][rng.randrange(len(columns[name]))] = value
    try:
        table = pa.table(columns)
    except pa.ArrowException:
        table = pa.table(columns | {name: [value] * len(columns[name])})
    pq.write_table(table, path)
