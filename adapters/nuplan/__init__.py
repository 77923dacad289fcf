"""nuPlan maps, logs and route centerlines, without the devkit."""

from .city import CityMap
from .devkit import from_map_api, from_scenario
from .geopackage import read_map
from .lines import Centerlines, centerlines, lane_graph, lane_routes
from .logs import read
from .routes import plan_routes

__all__ = [
    "Centerlines",
    "CityMap",
    "centerlines",
    "from_map_api",
    "from_scenario",
    "lane_graph",
    "lane_routes",
    "plan_routes",
    "read",
    "read_map",
]
