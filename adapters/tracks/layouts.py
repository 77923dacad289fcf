"""Where the known kinds of table keep their columns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from jaxfeat.errors import DataError

REQUIRED = ("frame", "id", "x", "y")
_NAMES = {
    "frame": "frame frameid framenumber step timestep f",
    "id": "id trackid agentid nodeid pedid pedestrianid personid objectid track agent pedestrian p",
    "x": "x posx positionx xm",
    "y": "y posy positiony ym",
    "type": "type category class label agenttype objecttype nodetype",
    "heading": "heading yaw",
}
_MEANINGS = {name: column for column, names in _NAMES.items() for name in names.split()}


@dataclass(frozen=True)
class Layout:
    """`columns` gives each column's place, or the places whose mean it is."""

    name: str
    columns: Mapping[str, int | tuple[int, int]]
    dt: float | None = 0.4
    """Seconds between a track's rows."""
    in_metres: bool = True


PLAIN = Layout("frame, id, x, y", {"frame": 0, "id": 1, "x": 2, "y": 3})
IMAGE_FRACTIONS = Layout("pixel_pos.csv", {"frame": 0, "id": 1, "y": 2, "x": 3}, in_metres=False)
_AGENTFORMER = {"frame": 0, "id": 1, "type": 2, "x": 13, "y": 15}
_BY_WIDTH = {
    4: PLAIN,
    8: Layout("obsmat", {"frame": 0, "id": 1, "x": 2, "y": 4}),
    10: Layout(
        "Stanford Drone",
        {"id": 0, "x": (1, 3), "y": (2, 4), "frame": 5, "lost": 6, "type": 9},
        dt=1 / 30,
        in_metres=False,
    ),
    17: Layout("AgentFormer", _AGENTFORMER),
    18: Layout("AgentFormer's nuScenes", _AGENTFORMER | {"heading": 16}, dt=0.5),
}


def meaning(name: object) -> str | None:
    """Which column a header's name stands for, whatever its letter case and punctuation."""
    return _MEANINGS.get(re.sub(r"[\W_]", "", str(name).lower()))


def by_width(width: int) -> Layout:
    """The layout of a table without a header."""
    if (layout := _BY_WIDTH.get(min(width, 18))) is None:
        known = ", ".join(f"{n} ({each.name})" for n, each in _BY_WIDTH.items())
        raise DataError(
            f"it has {width} columns and no header, but the known layouts have {known}; "
            f"add a header that names {', '.join(REQUIRED)}"
        )
    return layout


def by_names(header: Iterable[object]) -> Layout:
    """The layout that a header describes. Columns of other names are passed over."""
    names, columns = list(header), dict[str, int]()
    for place, name in enumerate(names):
        if (column := meaning(name)) in columns:
            raise DataError(f"both {names[columns[column]]!r} and {name!r} could be the {column}")
        if column:
            columns[column] = place
    if missing := [column for column in REQUIRED if column not in columns]:
        raise DataError(f"its header, {names[:12]}, names no column {' or '.join(missing)}")
    is_nuscenes = {str(n).strip().lower() for n in names} >= {"track_id", "category", "heading"}
    return Layout(
        "named columns", columns, 0.5 if is_nuscenes else 0.4 if len(names) == 4 else None
    )
