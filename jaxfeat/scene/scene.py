"""`Scene` and its tables. Constructors check nothing; `build_scene` makes a scene from raw arrays.

Units are metres, seconds and radians. Positions are float32 offsets from the scene's `origin`,
along the source's own axes unless a transform has moved them.
"""

from typing import ClassVar

from flax import struct
from jaxtyping import Bool, Float, Int, UInt8, UInt32

from ..ops.tracing import Array
from .summary import describe

ID_BYTES = 128
NAME_BYTES = 40
UNLIMITED = 2**30


class Table(struct.PyTreeNode):
    """Arrays that share their first axis. `exists` is false on padding rows."""

    exists: Bool[Array, " rows"]

    per_step: ClassVar[tuple[str, ...]] = ()
    """The fields whose second axis is time."""


class Agents(Table):
    """One row a track. A state means something only where `valid` is true."""

    id: UInt32[Array, "agents 2"]
    """The source's 64-bit id; see `unpack_ids`."""
    name: UInt8[Array, "agents name_bytes"]
    """The source's id where that is text, else empty; see `unpack_text`."""
    type: Int[Array, " agents"]
    """An `AgentType`."""
    is_ego: Bool[Array, " agents"]
    of_interest: Bool[Array, " agents"]
    to_predict: Bool[Array, " agents"]
    difficulty: Int[Array, " agents"]
    controllable: Bool[Array, " agents"]
    """False if the source says that a simulator is not to hand this agent to a policy."""
    valid: Bool[Array, "agents steps"]
    position: Float[Array, "agents steps 3"]
    """The centre of the box."""
    heading: Float[Array, "agents steps"]
    """As logged, so not always within pi of zero."""
    velocity: Float[Array, "agents steps 2"]
    size: Float[Array, "agents steps 3"]
    """Length, width and height."""
    goal: Float[Array, "agents 3"]
    has_goal: Bool[Array, " agents"]

    per_step = ("valid", "position", "heading", "velocity", "size")


class Points(Table):
    """All map points, one polyline after another."""

    position: Float[Array, "points 3"]
    polyline: Int[Array, " points"]
    """The row of `polylines` that the point belongs to."""


class Polylines(Table):
    """One row a map feature, in the source's order. Its points are `start : start + count`.

    A polygon does not repeat its first corner. `count` can be 0 or 1.
    """

    id: UInt32[Array, "polylines 2"]
    kind: Int[Array, " polylines"]
    """A `PolylineKind`."""
    type: Int[Array, " polylines"]
    """A `LaneType`, `LineType`, `EdgeType` or `StopLineType`, by kind; otherwise 0."""
    start: Int[Array, " polylines"]
    count: Int[Array, " polylines"]
    width: Float[Array, " polylines"]
    """Of an area that is given by the two ends of its axis; otherwise 0."""
    speed_limit: Float[Array, " polylines"]
    has_speed_limit: Bool[Array, " polylines"]


class Links(Table):
    """The lane graph, as rows of `polylines`, ordered by source and with each kind together."""

    source: Int[Array, " links"]
    target: Int[Array, " links"]
    kind: Int[Array, " links"]
    """A `LinkKind`."""
    valid: Bool[Array, " links"]
    """False where the target is not in this scene's map. `target_id` still names it."""
    target_id: UInt32[Array, "links 2"]


class Lights(Table):
    """One row a signalled lane, followed over time, in order of first appearance."""

    lane_id: UInt32[Array, "lights 2"]
    lane: Int[Array, " lights"]
    """The row of `polylines`, where `has_lane` is true."""
    has_lane: Bool[Array, " lights"]
    valid: Bool[Array, "lights steps"]
    state: Int[Array, "lights steps"]
    """A `LightState`."""
    stop_point: Float[Array, "lights steps 3"]

    per_step = ("valid", "state", "stop_point")


class Route(Table):
    """The ego's route in driving order, where the source has one."""

    polyline: Int[Array, " route"]
    """A row of `polylines`: a roadblock or a lane."""


class Dropped(struct.PyTreeNode):
    """Counts of what the source held and this scene does not."""

    agents: Int[Array, ""]
    steps: Int[Array, ""]
    points: Int[Array, ""]
    polylines: Int[Array, ""]
    """Cropped, or of a kind that the reader does not know."""
    links: Int[Array, ""]
    lights: Int[Array, ""]
    route: Int[Array, ""]
    states: Int[Array, ""]
    """Agent states masked for a negative size, and second reports of a light within one step."""


class Window(struct.PyTreeNode):
    """Where a scene lies in a longer recording. A whole recording owns all its steps."""

    first_step: Int[Array, ""]
    """The recording's step that is this scene's step 0."""
    owned_from: Int[Array, ""]
    owned_until: Int[Array, ""]
    """The steps from `owned_from` up to but not including this belong to no other window."""
    margin: Int[Array, ""]
    """How many steps on each side of those are complete; `UNLIMITED` for a whole recording."""


class Frame(struct.PyTreeNode):
    """How transforms have moved a scene's axes, so that `to_world` can undo it. Zero as read."""

    pose: Float[Array, " 3"]
    """Where the axes lie, from `origin` and along the source's axes."""
    mirrored: Bool[Array, ""]
    """Whether y points to the right of x."""


class Scene(struct.PyTreeNode):
    """One recording, or with a leading axis on every leaf, a batch. Every leaf is an array."""

    id: UInt8[Array, " id_bytes"]
    """See `unpack_text`."""
    name: UInt8[Array, " id_bytes"]
    """A second name, where the source has one; otherwise empty."""
    origin: Int[Array, " 3"]
    """World coordinates, in whole metres, of the point that positions are measured from."""
    dt: Float[Array, ""]
    current_step: Int[Array, ""]
    """Steps up to and including this one are inputs; later ones are labels."""
    num_steps: Int[Array, ""]
    """The number of steps before padding."""
    has_height: Bool[Array, ""]
    """Whether both the agents and the map have measured heights."""
    rear_axle: Float[Array, ""]
    """How far behind the ego's `position` its rear axle lies; 0 where the source does not say."""
    agents: Agents
    points: Points
    polylines: Polylines
    links: Links
    lights: Lights
    route: Route
    dropped: Dropped
    window: Window
    frame: Frame

    def __repr__(self) -> str:
        return describe(self)

    @property
    def exists(self) -> Bool[Array, ""]:
        """False for a blank scene that only fills up a batch."""
        return self.num_steps > 0

    def tables(self) -> dict[str, Table]:
        """The tables by field name, which is also their name in `Capacity`."""
        return {name: part for name, part in vars(self).items() if isinstance(part, Table)}
