"""Features in each model's own layout, as NumPy arrays, and as files."""

from .catk import catk
from .centerline import centerline
from .files import as_npz, as_pickle, flatten
from .smart import smart
from .trajectron import trajectron, trajectron_table
from .vbd import vbd

__all__ = [
    "as_npz",
    "as_pickle",
    "catk",
    "centerline",
    "flatten",
    "smart",
    "trajectron",
    "trajectron_table",
    "vbd",
]
