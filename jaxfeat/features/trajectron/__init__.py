"""The agent-centred samples of Trajectron++."""

from .config import ETH_UCY, NUSCENES, NodeType, TrajectronConfig
from .rasters import Raster, place_raster
from .sample import TrajectronFeatures, trajectron_features, trajectron_rotation
from .selection import trajectron_samples

__all__ = [
    "ETH_UCY",
    "NUSCENES",
    "NodeType",
    "Raster",
    "TrajectronConfig",
    "TrajectronFeatures",
    "place_raster",
    "trajectron_features",
    "trajectron_rotation",
    "trajectron_samples",
]
