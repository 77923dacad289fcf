"""One module for each model: pure functions from a `Scene` to its inputs."""

from .smart import SmartCodes, SmartFeatures, smart_features
from .vbd import VbdCodes, VbdFeatures, vbd_features

__all__ = [
    "SmartCodes",
    "SmartFeatures",
    "VbdCodes",
    "VbdFeatures",
    "smart_features",
    "vbd_features",
]
