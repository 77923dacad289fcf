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
from .trajectron import (
    ETH_UCY,
    NUSCENES,
    NodeType,
    Raster,
    TrajectronConfig,
    TrajectronFeatures,
    place_raster,
    trajectron_features,
    trajectron_rotation,
    trajectron_samples,
)
from .vbd import VbdCodes, VbdFeatures, vbd_features

__all__ = [
    "ETH_UCY",
    "NUSCENES",
    "Centerline",
    "LaneGraph",
    "LaneRoute",
    "NodeType",
    "Raster",
    "RouteStatus",
    "SmartCodes",
    "SmartFeatures",
    "TrajectronConfig",
    "TrajectronFeatures",
    "VbdCodes",
    "VbdFeatures",
    "centerline_features",
    "derive_route",
    "lane_graph",
    "place_raster",
    "route_centerline",
    "scene_route",
    "smart_features",
    "trajectron_features",
    "trajectron_rotation",
    "trajectron_samples",
    "vbd_features",
]
