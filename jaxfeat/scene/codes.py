"""The categories in a scene. Where Waymo has a numbering, it is Waymo's."""

from enum import IntEnum

import numpy as np


class AgentType(IntEnum):
    """What an agent is."""

    UNSET = 0
    VEHICLE = 1
    PEDESTRIAN = 2
    CYCLIST = 3
    OTHER = 4


class PolylineKind(IntEnum):
    """What a run of map points is. From `CROSSWALK` on, the points are a polygon's corners."""

    LANE = 0
    ROAD_LINE = 1
    ROAD_EDGE = 2
    STOP_SIGN = 3
    CROSSWALK = 4
    SPEED_BUMP = 5
    DRIVEWAY = 6
    LANE_OUTLINE = 7
    ROADBLOCK = 8
    STOP_LINE = 9
    DRIVABLE_AREA = 10
    INTERSECTION = 11
    WALKWAY = 12
    CAR_PARK = 13


class LaneType(IntEnum):
    """The `type` of a lane."""

    UNDEFINED = 0
    FREEWAY = 1
    SURFACE_STREET = 2
    BIKE = 3


class LineType(IntEnum):
    """The `type` of a road line."""

    UNKNOWN = 0
    BROKEN_WHITE = 1
    SOLID_WHITE = 2
    DOUBLE_SOLID_WHITE = 3
    BROKEN_YELLOW = 4
    DOUBLE_BROKEN_YELLOW = 5
    SOLID_YELLOW = 6
    DOUBLE_SOLID_YELLOW = 7
    PASSING_DOUBLE_YELLOW = 8


class EdgeType(IntEnum):
    """The `type` of a road edge."""

    UNKNOWN = 0
    BOUNDARY = 1
    MEDIAN = 2


class StopLineType(IntEnum):
    """The `type` of a stop line, numbered as in nuPlan."""

    PEDESTRIAN_CROSSING = 0
    STOP_SIGN = 1
    TRAFFIC_LIGHT = 2
    TURN_STOP = 3
    YIELD = 4
    UNKNOWN = 5


class LinkKind(IntEnum):
    """What a link's target is to its source. The source is a lane unless stated."""

    PREDECESSOR = 1
    SUCCESSOR = 2
    LEFT_NEIGHBOUR = 3
    RIGHT_NEIGHBOUR = 4
    LEFT_BOUNDARY = 5
    RIGHT_BOUNDARY = 6
    CONTROLLED_LANE = 7  # the source is a stop sign or a stop line
    OUTLINE = 8
    ROADBLOCK = 9


class LightState(IntEnum):
    """What a traffic light shows."""

    UNKNOWN = 0
    ARROW_STOP = 1
    ARROW_CAUTION = 2
    ARROW_GO = 3
    STOP = 4
    CAUTION = 5
    GO = 6
    FLASHING_STOP = 7
    FLASHING_CAUTION = 8


_TYPES = {
    PolylineKind.LANE: LaneType,
    PolylineKind.ROAD_LINE: LineType,
    PolylineKind.ROAD_EDGE: EdgeType,
    PolylineKind.STOP_LINE: StopLineType,
}

TYPES_PER_KIND = tuple(len(_TYPES[kind]) if kind in _TYPES else 1 for kind in PolylineKind)
"""How many values a polyline's `type` can take, by kind."""

FIRST_WAYMO_CODE = (0, 5, 14, 17, 18, 19, 20)
"""By kind, what to add to `type` to get the one code that tf.Example, GPUDrive and VBD use.

Later kinds have no such code.
"""


def split_waymo_codes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kind and type behind each code, and whether the code is a known one."""
    kind = np.maximum(np.searchsorted(FIRST_WAYMO_CODE, codes, side="right") - 1, 0)
    types = codes - np.take(FIRST_WAYMO_CODE, kind)
    return kind, types, (types >= 0) & (types < np.take(TYPES_PER_KIND, kind))
