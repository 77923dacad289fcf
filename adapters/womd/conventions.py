"""What Waymo's two record kinds have in common."""

import numpy as np

from jaxfeat.errors import DataError

STEP_SECONDS = 0.1
"""The nominal step. Logged timestamps are within a few milliseconds of it."""


def known_or(fallback: int, codes: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Enum values, with those that a later release added replaced by `fallback`."""
    return np.where((codes >= 0) & (codes < count), codes, fallback)


def scenario_id(raw: bytes) -> str:
    """The id as text."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise DataError(f"its scenario id, {raw[:40]!r}, is not UTF-8 text") from None
