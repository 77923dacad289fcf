"""A Trajectron++ model's settings, which are static under `jit`."""

import dataclasses
import math

from ...errors import DataError
from ...scene import AgentType

# Columns have Trajectron++'s names. "heading.x" and "heading.y" are the unit velocity.
POSITION, VELOCITY = ("position.x", "position.y"), ("velocity.x", "velocity.y")
ACCELERATION, DIRECTION = ("acceleration.x", "acceleration.y"), ("heading.x", "heading.y")
HEADING, TURN_RATE = "heading.°", "heading.d°"
SPEED, EFFORT = "velocity.norm", "acceleration.norm"
COLUMNS = (*POSITION, *VELOCITY, *ACCELERATION, HEADING, TURN_RATE, SPEED, EFFORT, *DIRECTION)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeType:
    """One of a model's kinds of agent."""

    name: str
    agent_types: tuple[AgentType, ...]
    state: tuple[str, ...] = (*POSITION, *VELOCITY, *ACCELERATION)
    target: tuple[str, ...] = POSITION
    """What is predicted. It is empty for a type that is only a neighbour."""
    scales: tuple[tuple[str, float], ...]
    """Each column's divisor."""
    radii: tuple[float, ...]
    """How far it attends to each of the config's types."""
    patch_size: tuple[int, int, int, int] = (50, 10, 50, 90)
    """Pixels to the right, back, left and front."""
    patch_heading: tuple[int, ...] = (2, 3)
    """The place in `state` of the angle that turns a patch, or of a vector's x and y; or none."""

    def __post_init__(self) -> None:
        scales = dict(self.scales)
        if self.state[:2] != POSITION:
            raise DataError(f"the state of {self.name} must start with {POSITION}")
        for column in (*self.state, *self.target):
            if column not in COLUMNS or not 0 < scales.get(column, 0) < math.inf:
                raise DataError(f"{self.name}'s {column!r} must be in {COLUMNS} and have a scale")
        if not all(0 < radius < math.inf for radius in self.radii):
            raise DataError(f"the radii of {self.name} must be positive, not {self.radii}")
        if len(self.patch_size) != 4 or not all(
            isinstance(n, int) and n >= 0 for n in self.patch_size
        ):
            raise DataError(f"patch_size must be four numbers of pixels, not {self.patch_size}")
        if len(self.patch_heading) > 2 or set(self.patch_heading) - set(range(len(self.state))):
            raise DataError(f"{self.name}'s state has no columns {self.patch_heading} for a patch")

    def divisors(self, columns: tuple[str, ...], radius: float | None = None) -> list[float]:
        """The columns' scales, with `radius` in place of the position's."""
        return [radius if radius and c in POSITION else dict(self.scales)[c] for c in columns]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrajectronConfig:
    """Start from `ETH_UCY` or `NUSCENES` with `dataclasses.replace`, or load a `config.json`."""

    types: tuple[NodeType, ...]
    history: int = 7
    future: int = 12
    min_history: int = 1
    min_future: int | None = None
    """By default a sample needs its whole future."""
    min_track_steps: int = 2
    """A track, or a piece of one between gaps, is dropped if shorter. This looks at the future."""
    addition_filter: tuple[float, ...] = (0.25, 0.5, 0.75, 1.0)
    removal_filter: tuple[float, ...] = (1.0, 0.0)
    edges: bool = True
    dynamic_edges: bool = True
    robot_type: str | None = None
    """If given, the ego, which must be of this type, is the robot: its future is an input."""
    use_map: bool = False
    """Whether the model takes patches."""

    def __post_init__(self) -> None:
        counts = self.history, self.future, self.min_history, self.min_future or 0
        if not all(isinstance(n, int) and n >= 0 for n in (*counts, self.min_track_steps - 1)):
            raise DataError(f"history, future and their minima must be whole numbers: {counts}")
        filters = self.addition_filter, self.removal_filter
        if not all(each and all(map(math.isfinite, each)) for each in filters):
            raise DataError(f"the addition and removal filters each need finite values: {filters}")
        if any(len(each.radii) != len(self.types) for each in self.types):
            raise DataError(f"each type needs {len(self.types)} radii, one for each type")
        if self.robot_type:
            self.node_type(self.robot_type)

    def node_type(self, name: str | None = None) -> NodeType:
        """The type of this name; by default the first that is predicted."""
        for each in self.types:
            if each.name == name or (name is None and each.target):
                return each
        names = [each.name for each in self.types]
        raise DataError(f"there is no node type {name or 'with a target'} among {names}")

    @property
    def reach(self) -> int:
        """How many steps to either side of a sample can change it."""
        filters = len(self.addition_filter) + len(self.removal_filter) - 2
        spans = self.history + 2, filters, self.future, self.min_history, self.min_future or 0
        return max(spans) + self.min_track_steps - 1


def _scales(*divisors: float) -> tuple[tuple[str, float], ...]:
    return tuple(zip(COLUMNS, divisors, strict=False))


_PEDESTRIAN = NodeType(
    name="PEDESTRIAN",
    agent_types=(AgentType.PEDESTRIAN,),
    scales=_scales(1, 1, 2, 2, 1, 1),
    radii=(3.0,),
)
_VEHICLE = NodeType(
    name="VEHICLE",
    agent_types=(AgentType.VEHICLE,),
    state=COLUMNS[:8],
    scales=_scales(80, 80, 15, 15, 4, 4, math.pi, 1, 15, 4, 1, 1),
    radii=(30.0, 20.0),
    patch_heading=(6,),
)
ETH_UCY = TrajectronConfig(types=(_PEDESTRIAN,))
NUSCENES = TrajectronConfig(
    types=(_VEHICLE, dataclasses.replace(_PEDESTRIAN, radii=(20.0, 10.0))), history=8, future=6
)
