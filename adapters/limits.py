"""Sizes far above real data, past which a reader stops before it asks for the memory."""

from pathlib import Path

from jaxfeat.errors import DataError

FILE_BYTES = 1 << 30
"""A file that is read whole."""
SETTINGS_BYTES = 1 << 20
ARRAY_BYTES = 4 << 30
"""The arrays of a checkpoint or a vocabulary, unpacked."""
STATES = 1 << 22
"""Tracks times steps, in a scene that is spread out from rows. A Waymo scene has some 10,000."""
MAP_POINTS = 1 << 20
"""Points that a reader makes for the lanes of one scene."""


def check(amount: int, unit: str, limit: int) -> None:
    """Raise if the input comes to more than the limit."""
    if amount > limit:
        raise DataError(f"it comes to {amount:,} {unit}, above the limit of {limit:,}")


def bounded_file(path: Path, limit: int = FILE_BYTES) -> Path:
    """The path, if its file is small enough to read whole."""
    check(path.stat().st_size, "bytes", limit)
    return path


def check_states(tracks: int, steps: int) -> None:
    """Raise if so many tracks and steps are too many for a scene."""
    check(tracks * steps, f"states ({tracks:,} tracks over {steps:,} steps)", STATES)
