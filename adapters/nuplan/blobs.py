"""GeoPackage geometry blobs to projected Shapely geometries."""

from collections.abc import Callable, Sequence

import numpy as np
import shapely

from jaxfeat.errors import DataError

Projection = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_ENVELOPE_BYTES = (0, 32, 48, 48, 64, 0, 0, 0)
# How WKB starts a little-endian flat line, and such a polygon without holes. A count follows.
_LINE, _POLYGON = b"\1\2\0\0\0", b"\1\3\0\0\0\1\0\0\0"


def geometries(blobs: Sequence[bytes | None], project: Projection) -> np.ndarray:
    """One geometry a blob, or None. `project` takes longitudes and latitudes."""

    def projected(degrees: np.ndarray) -> np.ndarray:
        metres = np.stack(project(*degrees.T), axis=1)
        if not np.isfinite(metres).all():
            raise DataError("it holds a point that is not a longitude and latitude")
        return metres

    try:
        wkb = [blob and blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] for blob in blobs]
        shapes = np.full(len(wkb), None, object)
        # GEOS parses a number at a time, which would be half the cost of opening a city.
        for head in (_LINE, _POLYGON):
            rows, points, owner = _plain(wkb, head)
            if rows and head == _LINE:
                shapes[rows] = shapely.linestrings(projected(points), indices=owner)
            elif rows:
                shapes[rows] = shapely.polygons(
                    shapely.linearrings(projected(points), indices=owner)
                )
        rest = shapely.is_missing(shapes)
        shapes[rest] = shapely.transform(shapely.from_wkb(np.array(wkb, object)[rest]), projected)
    except (IndexError, TypeError, AttributeError, shapely.errors.GEOSException) as error:
        raise DataError(f"it holds a damaged geometry ({error})") from None
    return shapes


def _plain(wkb: list[bytes | None], head: bytes) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The rows that are `head`, a count and that many points; those points; and whose each is."""
    bodies, start, fewest = {}, len(head) + 4, 2 if head == _LINE else 4
    for row, data in enumerate(wkb):
        if data and data.startswith(head):
            count = int.from_bytes(data[start - 4 : start], "little")
            if count >= fewest and len(data) == start + 16 * count:
                bodies[row] = data[start:]
    points = np.frombuffer(b"".join(bodies.values()), "<f8").reshape(-1, 2)
    return (
        list(bodies),
        points,
        np.arange(len(bodies)).repeat([len(b) // 16 for b in bodies.values()]),
    )
