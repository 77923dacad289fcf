"""What stays fixed in an episode, and what changes. Positions are in the scene's frame."""

from enum import IntEnum

import jax
from flax import struct
from jaxtyping import Bool, Float, Int

from ..ops.tracing import Array
from ..scene import PolylineKind
from .config import Config


class Entity(IntEnum):
    """GPUDrive's entity types."""

    NONE = 0
    ROAD_EDGE = 1
    ROAD_LINE = 2
    LANE = 3
    CROSSWALK = 4
    SPEED_BUMP = 5
    STOP_SIGN = 6
    VEHICLE = 7
    PEDESTRIAN = 8
    CYCLIST = 9


ROAD_KINDS = {entity: PolylineKind[entity.name] for entity in list(Entity)[1 : Entity.VEHICLE]}


class Slots(struct.PyTreeNode):
    """The agents: the ego, those to predict, those of interest, then the rest."""

    exists: Bool[Array, " slots"]
    row: Int[Array, " slots"]
    """The agent's row in the scene."""
    controlled: Bool[Array, " slots"]
    static: Bool[Array, " slots"]
    """An agent that is neither static nor controlled is an expert, and replays its log."""
    is_vehicle: Bool[Array, " slots"]
    size: Float[Array, "slots 2"]
    """The logged length and width."""
    goal: Float[Array, "slots 2"]
    reward_weights: Float[Array, "slots 3"]
    """For a collision, the goal and leaving the road."""


class Roads(struct.PyTreeNode):
    """Rectangles: one for each segment of a reduced line, and one for each area or stop sign."""

    entity: Int[Array, " rows"]
    """An `Entity`, which is `NONE` on padding."""
    polyline: Int[Array, " rows"]
    """The row in the scene."""
    x: Float[Array, " rows"]
    y: Float[Array, " rows"]
    heading: Float[Array, " rows"]
    half_length: Float[Array, " rows"]
    half_width: Float[Array, " rows"]


class World(struct.PyTreeNode):
    """A scene as the simulator sees it, or with a leading axis on every leaf, a batch of them."""

    config: Config = struct.field(pytree_node=False)
    dt: Float[Array, ""]
    slots: Slots
    log: Float[Array, "steps slots 5"]
    """x, y, heading, vx and vy."""
    log_valid: Bool[Array, "steps slots"]
    roads: Roads
    obstacles: Roads
    """The road edges and stop signs among `roads`."""
    dropped_agents: Int[Array, ""]
    """How many qualified but found no slot."""
    dropped_road_rows: Int[Array, ""]


class State(struct.PyTreeNode):
    """The agents after `step` steps. Position, heading and velocity are zero unless `present`."""

    step: Int[jax.Array, ""]
    present: Bool[jax.Array, " slots"]
    """False for an agent that was sent away, or an expert whose log has a gap."""
    position: Float[jax.Array, "slots 2"]
    heading: Float[jax.Array, " slots"]
    velocity: Float[jax.Array, "slots 2"]
    done: Bool[jax.Array, " slots"]
    reached_goal: Bool[jax.Array, " slots"]
    hit_road: Bool[jax.Array, " slots"]
    hit_vehicle: Bool[jax.Array, " slots"]
    hit_other: Bool[jax.Array, " slots"]
    """A pedestrian or a cyclist."""

    @property
    def in_contact(self) -> jax.Array:
        """Any of the three contact flags."""
        return self.hit_road | self.hit_vehicle | self.hit_other
