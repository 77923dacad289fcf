"""Features in each model's own layout, as NumPy arrays, and as files."""

from .files import OutputFolder, flatten
from .smart import smart
from .vbd import vbd

__all__ = ["OutputFolder", "flatten", "smart", "vbd"]
