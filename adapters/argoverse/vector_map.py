"""A scenario's map JSON. Heights are left out, since its tracks have none."""

import codecs
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from jaxfeat.errors import DataError
from jaxfeat.scene import LaneType, LineType, LinkKind, MapArrays, PolylineKind
from jaxfeat.scene.identifiers import with_kind

from .. import limits

_SPACING, _LONGEST_LANE = 0.5, 10_000
_LINE_TYPES = {
    "DASHED_WHITE": LineType.BROKEN_WHITE,
    "SOLID_WHITE": LineType.SOLID_WHITE,
    "DOUBLE_SOLID_WHITE": LineType.DOUBLE_SOLID_WHITE,
    "DASHED_YELLOW": LineType.BROKEN_YELLOW,
    "DOUBLE_DASH_YELLOW": LineType.DOUBLE_BROKEN_YELLOW,
    "SOLID_YELLOW": LineType.SOLID_YELLOW,
    "DOUBLE_SOLID_YELLOW": LineType.DOUBLE_SOLID_YELLOW,
    "DASH_SOLID_YELLOW": LineType.PASSING_DOUBLE_YELLOW,
    "SOLID_DASH_YELLOW": LineType.PASSING_DOUBLE_YELLOW,
}


class _Point(msgspec.Struct, frozen=True, gc=False):
    x: float
    y: float
    z: float = 0.0


_Line = tuple[_Point, ...]


class _Lane(msgspec.Struct):
    id: int
    lane_type: str
    left_lane_boundary: _Line
    right_lane_boundary: _Line
    left_lane_mark_type: str
    right_lane_mark_type: str
    predecessors: list[int]
    successors: list[int]
    left_neighbor_id: int | None = None
    right_neighbor_id: int | None = None


class _Area(msgspec.Struct):
    id: int
    area_boundary: _Line


class _Crossing(msgspec.Struct):
    id: int
    edge1: _Line
    edge2: _Line


class _Map(msgspec.Struct):
    lane_segments: dict[str, _Lane]
    drivable_areas: dict[str, _Area] = {}
    pedestrian_crossings: dict[str, _Crossing] = {}


def read_map(path: Path) -> MapArrays:
    """Lanes with their outlines and links, painted lines, crossings and drivable areas."""
    try:
        content = limits.bounded_file(path).read_bytes().removeprefix(codecs.BOM_UTF8)
        return _arrays(msgspec.json.decode(content, type=_Map, strict=False))
    except (
        DataError,
        msgspec.DecodeError,
        UnicodeDecodeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise DataError(f"{path}: it is not an Argoverse 2 map: {error}") from None


@np.errstate(over="ignore", invalid="ignore")  # such a lane is refused as too long
def _centerline(lane: _Lane) -> _Line:
    """Midway between the boundaries, as the official loader has it, and through its ten points."""
    sides = [
        np.reshape([msgspec.structs.astuple(point) for point in side], (-1, 3))
        for side in (lane.left_lane_boundary, lane.right_lane_boundary)
    ]
    along = [np.append(0, np.linalg.norm(np.diff(s, axis=0), axis=1).cumsum()) for s in sides]
    longest = np.max([each[-1] for each in along])
    if min(map(len, sides)) == 0 or not longest < _LONGEST_LANE:
        raise DataError(f"lane {lane.id} has an empty boundary, or one over {_LONGEST_LANE} m long")
    share = np.linspace(0, 1, 9 * max(round(longest / 9 / _SPACING), 1) + 1)
    x, y = (
        np.mean(
            [
                np.interp(share * s[-1], s, side[:, axis])
                for s, side in zip(along, sides, strict=True)
            ],
            0,
        )
        for axis in (0, 1)
    )
    return tuple(map(_Point, x.tolist(), y.tolist()))


def _arrays(file: _Map) -> MapArrays:
    features: list[tuple[PolylineKind, int, int, _Line]] = []
    links: list[tuple[int, int, LinkKind]] = []
    painted: dict[tuple[int, _Line], int] = {}

    def add(kind: PolylineKind, number: int, points: _Line, type: int = 0) -> int:
        features.append((kind, type, int(with_kind(kind, number)), points))
        return features[-1][2]

    made = 0
    for lane in file.lane_segments.values():
        row, bike, middle = len(features), lane.lane_type == "BIKE", _centerline(lane)
        limits.check(made := made + len(middle), "lane points", limits.MAP_POINTS)
        add(PolylineKind.LANE, lane.id, middle, LaneType.BIKE if bike else LaneType.SURFACE_STREET)
        outline = lane.left_lane_boundary + lane.right_lane_boundary[::-1]
        targets: dict[LinkKind, Sequence[int | None]] = {
            LinkKind.PREDECESSOR: lane.predecessors,
            LinkKind.SUCCESSOR: lane.successors,
            LinkKind.LEFT_NEIGHBOUR: [lane.left_neighbor_id],
            LinkKind.RIGHT_NEIGHBOUR: [lane.right_neighbor_id],
            LinkKind.OUTLINE: [add(PolylineKind.LANE_OUTLINE, lane.id, outline)],
        }
        links += [(row, n, kind) for kind, ids in targets.items() for n in ids if n is not None]
        for kind, points, mark in (
            (LinkKind.LEFT_BOUNDARY, lane.left_lane_boundary, lane.left_lane_mark_type),
            (LinkKind.RIGHT_BOUNDARY, lane.right_lane_boundary, lane.right_lane_mark_type),
        ):
            if mark != "NONE":  # neighbouring lanes each list the line between them
                type = _LINE_TYPES.get(mark, LineType.UNKNOWN)
                line = painted.get((type, points)) or painted.get((type, points[::-1]))
                painted[type, points] = line or add(
                    PolylineKind.ROAD_LINE, len(painted), points, type
                )
                links.append((row, painted[type, points], kind))
    for crossing in file.pedestrian_crossings.values():
        add(PolylineKind.CROSSWALK, crossing.id, crossing.edge1 + crossing.edge2[::-1])
    for area in file.drivable_areas.values():
        corners = area.area_boundary
        add(
            PolylineKind.DRIVABLE_AREA,
            area.id,
            corners[:-1] if corners[:1] == corners[-1:] else corners,
        )

    kinds, types, ids = np.array([each[:3] for each in features], np.int64).reshape(-1, 3).T
    xy = np.array([(point.x, point.y) for *_, line in features for point in line]).reshape(-1, 2)
    counts = [len(each[3]) for each in features]
    return MapArrays(xy, counts, kind=kinds, type=types, id=ids, links=np.array(links, np.int64))
