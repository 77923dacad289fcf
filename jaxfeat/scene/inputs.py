"""What `build_scene` takes: plain arrays in world coordinates, at any precision.

Positions have two or three columns. A scalar stands for a whole column.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike

from .codes import AgentType, PolylineKind


@dataclass(frozen=True)
class TrackArrays:
    """Agents over time. The fields are those of `Agents`."""

    position: ArrayLike
    """[agents, steps, 2 or 3]"""
    _: KW_ONLY
    valid: ArrayLike = True
    velocity: ArrayLike | None = None
    """By default, the change of position since the valid step before; zero at the first."""
    heading: ArrayLike | None = None
    """By default, the direction of the latest velocity that is not zero."""
    size: ArrayLike | None = None
    """[agents, steps, 3] or [agents, 3]. By default `DEFAULT_SIZES`, by type."""
    type: ArrayLike = AgentType.VEHICLE
    id: ArrayLike | None = None
    """By default, the row number."""
    name: Sequence[str] | None = None
    is_ego: ArrayLike = False
    of_interest: ArrayLike = False
    to_predict: ArrayLike = False
    difficulty: ArrayLike = 0
    controllable: ArrayLike = True
    goal: ArrayLike | None = None
    has_goal: ArrayLike = True
    """Which rows of `goal` count, if it is given."""


@dataclass(frozen=True)
class MapArrays:
    """Map features. The fields are those of `Polylines` and `Links`."""

    points: ArrayLike
    """[points, 2 or 3], one polyline after another."""
    count: ArrayLike
    """[polylines], the number of points in each."""
    _: KW_ONLY
    kind: ArrayLike = PolylineKind.LANE
    type: ArrayLike = 0
    id: ArrayLike | None = None
    """By default, the row number."""
    speed_limit: ArrayLike = 0.0
    """Metres a second; 0 where unknown."""
    links: ArrayLike = ()
    """[links, 3]: the source's row, the target's id and a `LinkKind`."""
    route: ArrayLike = ()
    """Rows, in driving order."""


@dataclass(frozen=True)
class LightArrays:
    """Reports of traffic lights, one row for each light at each step, in any order."""

    step: ArrayLike
    lane_id: ArrayLike
    state: ArrayLike
    stop_point: ArrayLike
    """[reports, 2 or 3]"""
