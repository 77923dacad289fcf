"""Kernels on plain arrays, usable without a `Scene`.

Each works on one example under `jit`, `vmap` and `grad`. What sits in a masked slot, NaN included,
changes no valid output and no gradient, and masked outputs are zero.
"""

from .boxes import boxes_overlap
from .geometry import (
    as_pose,
    direction,
    dot,
    from_frame,
    invert_pose,
    mirror_pose,
    norm,
    pose_from_frame,
    pose_to_frame,
    rotate,
    to_frame,
    wrap_angle,
)
from .indexing import Selection, compact, gather, masked, next_valid, previous_valid, run_numbers
from .neighbours import (
    Neighbours,
    nearest,
    nearest_mask,
    squared_distances,
)
from .pairwise import Relations, nearest_relations, relations
from .polygons import in_polygon
from .polylines import (
    PathSamples,
    Projection,
    Segments,
    arc_lengths,
    interpolate_polyline,
    polyline_length,
    project_to_polyline,
    resample_by_index,
    resample_polyline,
    sample_runs,
    segments,
)
from .raster import pack_pixels, patch
from .routing import PathTree, shortest_paths, trace_path
from .selection import smallest, smallest_mask
from .tracks import Track, derivative, fill_gaps, resample_track, unwrap_angles

__all__ = [
    "Neighbours",
    "PathSamples",
    "PathTree",
    "Projection",
    "Relations",
    "Segments",
    "Selection",
    "Track",
    "arc_lengths",
    "as_pose",
    "boxes_overlap",
    "compact",
    "derivative",
    "direction",
    "dot",
    "fill_gaps",
    "from_frame",
    "gather",
    "in_polygon",
    "interpolate_polyline",
    "invert_pose",
    "masked",
    "mirror_pose",
    "nearest",
    "nearest_mask",
    "nearest_relations",
    "next_valid",
    "norm",
    "pack_pixels",
    "patch",
    "polyline_length",
    "pose_from_frame",
    "pose_to_frame",
    "previous_valid",
    "project_to_polyline",
    "relations",
    "resample_by_index",
    "resample_polyline",
    "resample_track",
    "rotate",
    "run_numbers",
    "sample_runs",
    "segments",
    "shortest_paths",
    "smallest",
    "smallest_mask",
    "squared_distances",
    "to_frame",
    "trace_path",
    "unwrap_angles",
    "wrap_angle",
]
