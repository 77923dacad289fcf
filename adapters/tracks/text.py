"""A text file as a table of cells, with its layout. The table's index says where each row is."""

import csv
import dataclasses
import io
import re
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from jaxfeat.errors import DataError

from .. import limits
from . import layouts
from .layouts import Layout

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_MOST_TITLE_LINES = 30


class _Row(msgspec.Struct):
    f: float
    p: float
    x: float | None
    y: float | None


class _Recording(msgspec.Struct):
    fps: float | None = None


class _Line(msgspec.Struct):
    track: _Row | None = None
    scene: _Recording | None = None


def read_cells(path: Path) -> tuple[pd.DataFrame, Layout]:
    """Blank lines, comments that start with `#`, and titles above the table are passed over."""
    try:
        text = limits.bounded_file(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"it is not UTF-8 text ({error.reason} at byte {error.start})") from None
    stripped = enumerate((line.rstrip(" \t,;|") for line in text.split("\n")), 1)
    lines = {number: line for number, line in stripped if line.strip()}
    if not lines:
        raise DataError("the file is empty")
    return _json_lines(lines) if next(iter(lines.values())).lstrip()[0] == "{" else _table(lines)


def _json_lines(lines: dict[int, str]) -> tuple[pd.DataFrame, Layout]:
    rows, rates, decoder = {}, set(), msgspec.json.Decoder(_Line, strict=False)
    for number, text in lines.items():
        try:
            line = decoder.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise DataError(f"line {number} is not a TrajNet++ line: {error}") from None
        if line.track:
            rows[number] = ["?" if v is None else v for v in msgspec.structs.astuple(line.track)]
        elif not line.scene:
            raise DataError(f"line {number} holds neither a track nor a scene")
        elif line.scene.fps:
            rates.add(line.scene.fps)
    dt = None if len(rates) > 1 else 1 / rates.pop() if rates else layouts.PLAIN.dt
    cells = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="line"), range(4))
    return cells, dataclasses.replace(layouts.PLAIN, name="TrajNet++", dt=dt)


def _table(lines: dict[int, str]) -> tuple[pd.DataFrame, Layout]:
    body = {number: line for number, line in lines.items() if line.lstrip()[0] != "#"}
    middle = list(body.values())[len(body) // 2] if body else ""
    separator = next((each for each in "\t;|," if each in middle.strip()), None)
    first, header = _find_start(lines, separator)
    body = {number: line for number, line in body.items() if number >= first}
    if not body:
        raise DataError("it has a header but no rows")
    numbers, width = list(body), len(header or _split(body[min(body)], separator))
    if width < len(leading := _split(body[numbers[0]], separator)):
        raise DataError(f"line {numbers[0]} has {len(leading)} cells, not {width}")
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(body.values())),
            sep=separator or r"\s+",
            names=range(width),
            na_filter=False,
            skipinitialspace=True,
            low_memory=False,
        )
        cells.index = pd.Index(numbers, name="line")
    except ValueError as error:
        if ragged := re.search(r"in line (\d+), saw (\d+)", str(error)):
            number = numbers[int(ragged[1]) - 1]
            raise DataError(f"line {number} has {ragged[2]} cells, not {width}") from None
        raise DataError(f"its quotes do not pair up ({error})") from None
    if header:
        return cells, layouts.by_names(header)
    cells = cells.loc[:, (cells != "").any()]
    if len(cells) == 4 and cells.shape[1] > 4 and _lies_on_its_side(cells):
        return _transposed(cells)
    return cells, layouts.by_width(cells.shape[1])


def _split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error as error:
        raise DataError(f"it is not a table ({error})") from None


def _find_start(lines: dict[int, str], separator: str | None) -> tuple[int, list[str] | None]:
    """The number of the first line that can hold a row, and the header if there is one."""
    partial = None
    for number, line in list(lines.items())[:_MOST_TITLE_LINES]:
        cells = _split(line.lstrip("# "), separator)
        named = {layouts.meaning(cell) for cell in cells[:100]} - {None}
        if named >= set(layouts.REQUIRED):
            return number + 1, cells
        numeric = sum(bool(_NUMBER.fullmatch(cell.replace(",", "."))) for cell in cells)
        if line.lstrip()[0] != "#" and numeric >= max(2, len(cells) / 2):
            # A header that names only some columns must not be taken for a title.
            return number, partial if partial and len(partial) == len(cells) else None
        partial = cells if named else None
    raise DataError(f"it has no header that names {', '.join(layouts.REQUIRED)}, and no numbers")


def _lies_on_its_side(cells: pd.DataFrame) -> bool:
    """Four lines could also be four rows. On its side, the first two hold whole numbers only."""
    top = pd.to_numeric(cells.iloc[:2].to_numpy().ravel(), errors="coerce")
    return cells.shape[1] > 20 or bool((top == np.floor(top)).all())


def _transposed(cells: pd.DataFrame) -> tuple[pd.DataFrame, Layout]:
    places = pd.RangeIndex(1, cells.shape[1] + 1, name="column")
    turned = pd.DataFrame(cells.to_numpy().T, places)
    coordinates = pd.to_numeric(turned.iloc[:, 2:].to_numpy().ravel(), errors="coerce")
    fractions = not (np.abs(coordinates) > 1.5).any()
    return turned, layouts.IMAGE_FRACTIONS if fractions else layouts.PLAIN
