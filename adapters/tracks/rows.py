"""A table's cells as checked numbers, and its frames as steps."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxfeat.errors import DataError
from jaxfeat.scene import AgentType
from jaxfeat.scene.columns import LARGEST_VALUE

from .layouts import Layout

_TYPE_WORDS = {
    AgentType.CYCLIST: "bicycle bicyclist biker bike cyclist motorcycle motorcyclist",
    AgentType.PEDESTRIAN: "pedestrian ped person human",
    AgentType.VEHICLE: "vehicle car bus truck van trailer cart ego",
}
_HIDDEN = "?"


class Rows(NamedTuple):
    """A recording, ordered by track and then step."""

    track: np.ndarray
    """The row of the per-track arrays."""
    step: np.ndarray
    valid: np.ndarray
    position: np.ndarray
    heading: np.ndarray | None
    ids: np.ndarray
    names: np.ndarray | None
    types: np.ndarray
    is_ego: np.ndarray
    dt: float


def checked_rows(
    cells: pd.DataFrame, layout: Layout, stride: int | None, dt: float | None, scale: float | None
) -> Rows:
    """The rows in metres, at steps counted from the first."""
    if len(cells) == 0:
        raise DataError("it has no rows")
    if scale is None and not layout.in_metres:
        raise DataError(f"a {layout.name} table is not in metres: pass scale, in metres a unit")
    if dt is None and layout.dt is None:
        raise DataError("the table does not settle its time step: pass dt, in seconds a step")
    for name, value in {"stride": stride, "dt": dt, "scale": scale}.items():
        if value is not None and not (
            0 < value < LARGEST_VALUE and (name != "stride" or value % 1 == 0)
        ):
            raise DataError(f"{name} must be a positive number, and a stride whole, not {value}")
    table = _Cells(cells, layout)
    frame, (track, ids, names) = table.whole("frame"), table.tracks()
    position = np.stack([table.numbers(axis, hideable=True) for axis in "xy"], axis=1)
    valid = ~np.isnan(position).any(1)
    valid &= table.numbers("lost") == 0 if "lost" in layout.columns else True

    order = np.lexsort((frame, track))
    same_track, gaps = np.diff(track[order]) == 0, np.diff(frame[order])
    if len(twice := np.flatnonzero(same_track & (gaps == 0))):
        rows = order[twice[0] : twice[0] + 2]
        track_id = (ids if names is None else names)[track[rows[0]]]
        raise DataError(f"{table.where(*rows)} both have id {track_id} at frame {frame[rows[0]]}")
    native, settled = _native_stride(gaps[same_track], frame)
    if stride is None and not settled:
        common = np.unique(gaps[same_track])[:6].tolist()
        raise DataError(
            f"a track's frames lie {common} apart, so the stride is unclear: pass stride"
        )
    stride = int(stride or native)
    thinned = settled and stride % native == 0
    order = order[frame[order] % stride < native] if thinned else order
    step = frame[order] // stride
    if len(clash := np.flatnonzero((np.diff(track[order]) == 0) & (np.diff(step) == 0))):
        rows = order[clash[0] : clash[0] + 2]
        raise DataError(f"with stride {stride}, {table.where(*rows)} put one track twice in a step")
    if len(step) == 0 or np.ptp(step) > LARGEST_VALUE:
        raise DataError(f"with stride {stride} it has no rows, or over {LARGEST_VALUE:g} steps")

    labels = table.labels(np.lexsort((frame, track)), track)
    is_ego = np.isin(labels, "ego") | (False if names is None else np.isin(names, ("ego", "AV")))
    return Rows(
        track=track[order],
        step=step - step.min(),
        valid=valid[order],
        position=position[order] * (scale or 1.0),
        heading=table.numbers("heading")[order] if "heading" in layout.columns else None,
        ids=ids,
        names=names,
        types=np.array([agent_type(label) for label in labels.tolist()]),
        is_ego=is_ego,
        dt=dt or (layout.dt or 0) * (stride // native if thinned else 1),
    )


def agent_type(label: str) -> AgentType:
    """The type that a label such as "Biker" or "vehicle.car" stands for."""
    words = set(re.findall("[a-z]+", label.lower()))
    found = (type for type, known in _TYPE_WORDS.items() if words.intersection(known.split()))
    return next(found, AgentType.OTHER)


def _native_stride(gaps: np.ndarray, frame: np.ndarray) -> tuple[int, bool]:
    """The largest stride that fits every track, and whether it is also their usual one."""
    if len(gaps) == 0:
        return int(np.gcd.reduce(frame - frame.min())) or 1, True
    sizes, counts = np.unique(gaps, return_counts=True)
    stride = int(np.gcd.reduce(sizes))
    return stride, stride == sizes[counts.argmax()]


class _Cells:
    def __init__(self, cells: pd.DataFrame, layout: Layout) -> None:
        self._cells, self._layout = cells, layout

    def where(self, *rows: int) -> str:
        index = self._cells.index
        return " and ".join(f"{index.name or 'row'} {index[row]}" for row in rows)

    def _column(self, name: str) -> "pd.Series[Any]":
        return self._cells.iloc[:, int(np.ravel(self._layout.columns[name])[0])]

    def _refuse(self, name: str, values: "pd.Series[Any]", bad: np.ndarray, needed: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            shown = str(values.iloc[row])[:60]
            raise DataError(f"{self.where(row)}: its {name} is {shown!r}, which is not {needed}")

    def numbers(self, name: str, hideable: bool = False) -> np.ndarray:
        """NaN where the table hides a value."""
        columns = []
        for place in np.ravel(self._layout.columns[name]):
            values = self._cells.iloc[:, place]
            numbers = pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)
            bad = ~(np.abs(numbers) <= 2.0**53)
            if hideable and bad.any():
                bad &= ~(values.isna() | (values.astype(str).str.strip() == _HIDDEN)).to_numpy()
            self._refuse(name, values, bad, "a finite number")
            columns.append(numbers)
        return np.asarray(np.mean(columns, axis=0))

    def whole(self, name: str) -> np.ndarray:
        values = self._column(name)
        if values.dtype == np.int64:
            return values.to_numpy()
        numbers = self.numbers(name)
        self._refuse(name, values, numbers % 1 != 0, "a whole number")
        return numbers.astype(np.int64)

    def tracks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each row's track, and the tracks' ids and names. Only a named column may hold text."""
        values = self._column("id")
        if (
            self._layout.name != "named columns"
            or pd.to_numeric(values, errors="coerce").notna().all()
        ):
            ids, track = np.unique(self.whole("id"), return_inverse=True)
            return track, ids, None
        text = values.astype(str).str.strip()
        self._refuse("id", values, (values.isna() | (text == "")).to_numpy(), "an id")
        track, names = pd.factorize(text, sort=True)
        return track, np.arange(len(names)), names.to_numpy()

    def labels(self, order: np.ndarray, track: np.ndarray) -> np.ndarray:
        """Each track's first label, in lower case. Without a column, all are pedestrians."""
        firsts = order[np.diff(track[order], prepend=-1) > 0]
        if "type" not in self._layout.columns:
            return np.full(len(firsts), "pedestrian")
        values = self._column("type")
        text = values.iloc[firsts].astype(str).str.strip().str.lower()
        wordless = np.isin(np.arange(len(values)), firsts[~text.str.contains("[a-z]", na=False)])
        self._refuse("type", values, wordless, "a word such as pedestrian or vehicle")
        return np.array(text, str)
