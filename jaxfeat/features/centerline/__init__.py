"""PDM's route centerline: the lanes ahead of a vehicle, as poses in its own frame."""

from .follow import Centerline, RouteStatus, route_centerline
from .graph import LaneGraph, LaneRoute, lane_graph
from .routes import centerline_features, derive_route, scene_route

__all__ = [
    "Centerline",
    "LaneGraph",
    "LaneRoute",
    "RouteStatus",
    "centerline_features",
    "derive_route",
    "lane_graph",
    "route_centerline",
    "scene_route",
]
