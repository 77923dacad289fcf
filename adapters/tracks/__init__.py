"""Tables of tracks: pedestrian files, data frames, and Trajectron++'s own environments."""

from .environment import Environment, from_environment
from .reader import from_dataframe, read
from .settings import load_config

__all__ = ["Environment", "from_dataframe", "from_environment", "load_config", "read"]
