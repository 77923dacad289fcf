"""Files and data frames to scenes."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from jaxfeat.errors import located
from jaxfeat.scene import Scene

from . import layouts
from .rows import checked_rows
from .text import read_cells
from .windows import windows

MARGIN, MAX_TRACKS = 16, 128


def read(
    path: str | os.PathLike[str],
    *,
    stride: int | None = None,
    dt: float | None = None,
    scale: float | None = None,
    margin: int = MARGIN,
    max_tracks: int = MAX_TRACKS,
) -> Iterator[Scene]:
    """The recording in a table: one scene if it is short, otherwise overlapping windows.

    `stride` is the frames a step, `dt` the seconds a step and `scale` the metres a unit. Each is
    taken from the file or its layout where those settle it. A stride that is a multiple of the
    file's own thins the rows. A window holds `margin` steps on each side of those that it owns,
    and at most `max_tracks` tracks unless more are within that reach of one step.
    """
    file = Path(path).expanduser()
    with located(str(path)):
        rows = checked_rows(*read_cells(file), stride, dt, scale)
        yield from windows(rows, file.stem, margin, max_tracks)


def from_dataframe(
    table: pd.DataFrame,
    *,
    id: str = "tracks",
    stride: int | None = None,
    dt: float | None = None,
    scale: float | None = None,
    margin: int = MARGIN,
    max_tracks: int = MAX_TRACKS,
) -> Iterator[Scene]:
    """`read` for the columns frame, id, x and y, and perhaps type and heading. NaN is `?`.

    >>> table = pd.DataFrame({"frame": [0, 10], "id": [7, 7], "x": [0.0, 0.4], "y": [1.0, 1.0]})
    >>> next(from_dataframe(table)).agents.velocity[0, 1].tolist()
    [1.0, 0.0]
    """
    rows = checked_rows(table, layouts.by_names(table.columns), stride, dt, scale)
    return windows(rows, id, margin, max_tracks)
