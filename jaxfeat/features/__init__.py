"""One module for each model: pure functions from a `Scene` to its inputs."""

from .centerline import (
    Centerline,
    LaneGraph,
    LaneRoute,
    RouteStatus,
    centerline_features,
    derive_route,
    lane_graph,
    route_centerline,
    scene_route,
)
from .smart import SmartCodes, SmartFeatures, smart_features
from .vbd import VbdCodes, VbdFeatures, vbd_features

__all__ = [
    "Centerline",
    "LaneGraph",
    "LaneRoute",
    "RouteStatus",
    "SmartCodes",
    "SmartFeatures",
    "VbdCodes",
    "VbdFeatures",
    "centerline_features",
    "derive_route",
    "lane_graph",
    "route_centerline",
    "scene_route",
    "smart_features",
    "vbd_features",
]
