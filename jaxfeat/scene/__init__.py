"""The `Scene` pytree, and the host functions that build, size and batch it."""

from .batch import pad, stack, unpad, unstack
from .build import DEFAULT_SIZES, build_scene
from .capacity import Capacity
from .codes import (
    AgentType,
    EdgeType,
    LaneType,
    LightState,
    LineType,
    LinkKind,
    PolylineKind,
    StopLineType,
)
from .cropping import crop
from .frames import to_local, to_world
from .identifiers import unpack_ids, unpack_text
from .inputs import LightArrays, MapArrays, TrackArrays
from .scene import Agents, Dropped, Frame, Lights, Links, Points, Polylines, Route, Scene, Window

__all__ = [
    "DEFAULT_SIZES",
    "AgentType",
    "Agents",
    "Capacity",
    "Dropped",
    "EdgeType",
    "Frame",
    "LaneType",
    "LightArrays",
    "LightState",
    "Lights",
    "LineType",
    "LinkKind",
    "Links",
    "MapArrays",
    "Points",
    "PolylineKind",
    "Polylines",
    "Route",
    "Scene",
    "StopLineType",
    "TrackArrays",
    "Window",
    "build_scene",
    "crop",
    "pad",
    "stack",
    "to_local",
    "to_world",
    "unpack_ids",
    "unpack_text",
    "unpad",
    "unstack",
]
