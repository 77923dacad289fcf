"""A city's `map.gpkg`. It reads only tables and columns that the devkit reads."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from jaxfeat.errors import DataError

from ..bulk import collector_paused
from . import database
from .city import ABSENT, CityMap, Graph, Lanes, Layer, StopLines, sorted_pairs

_VERSIONS = "nuplan-maps-v1.0.json"
_ENVELOPE_BYTES = (0, 32, 48, 48, 64, 0, 0, 0)
_AREAS = {
    "crosswalks": "crosswalks",
    "intersections": "intersections",
    "walkways": "walkways",
    "car_parks": "carpark_areas",
}


def read_map(root: str | os.PathLike[str], city: str) -> CityMap:
    """The map at `<root>/<city>/<version>/map.gpkg`, such as that of "us-ma-boston".

    Nothing is written, and the other cities need not be there.
    """
    with (
        collector_paused(),
        database.opened(map_file(Path(root).expanduser(), city), "map") as query,
    ):
        package = _Package(query)
        stop_lines, (types,) = package.layer("stop_polygons", "stop_polygon_type_fid")
        lanes, boundaries = _lanes(package, stop_lines), package.layer("boundaries")[0]
        used = np.isin(boundaries.id, lanes.boundary_ids)
        return CityMap(
            name=city,
            lanes=lanes,
            blocks=_blocks(package),
            boundaries=Layer(id=boundaries.id[used], geometry=boundaries.geometry[used]),
            stop_lines=StopLines(id=stop_lines.id, geometry=stop_lines.geometry, type=types),
            **{name: package.layer(table)[0] for name, table in _AREAS.items()},
        )


def map_file(root: Path, city: str) -> Path:
    """Where a city's map is. If it has several versions, the root's list of versions decides."""
    every = sorted(root.glob("*/*/map.gpkg"))
    versions = {file.parent.name: file for file in every if file.parent.parent.name == city}
    if not versions:
        cities = ", ".join(sorted({file.parent.parent.name for file in every})) or "none"
        raise DataError(f"{root}: there is no map of the city {city!r}; the cities here: {cities}")
    if len(versions) == 1:
        return versions.popitem()[1]
    try:
        return versions[json.loads((root / _VERSIONS).read_bytes())[city]["version"]]
    except (OSError, ValueError, LookupError, TypeError):
        raise DataError(
            f"{root / _VERSIONS}: it does not choose among {city}'s versions {list(versions)}"
        ) from None


class _Package:
    def __init__(self, query: database.Query) -> None:
        self.query = query
        (system,) = query("SELECT value FROM meta WHERE key = 'projectedCoordSystem'")
        try:
            self._project = pyproj.Transformer.from_crs(4326, system[0], always_xy=True).transform
        except (IndexError, pyproj.exceptions.ProjError):
            raise DataError(f"table meta has no usable projectedCoordSystem: {system}") from None

    def layer(self, table: str, *integers: str) -> tuple[Layer, list[np.ndarray]]:
        """A table's projected geometries, and columns of integers with NULL as `ABSENT`."""
        (blobs,) = self.query(f"SELECT geom FROM {table} ORDER BY fid")
        try:
            wkb = [blob and blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] for blob in blobs]
            with np.errstate(invalid="ignore"):  # a NaN is refused below
                geometry = shapely.from_wkb(np.array(wkb, object))
        except (IndexError, TypeError, shapely.errors.GEOSException) as error:
            raise DataError(f"layer {table} holds a damaged geometry ({error})") from None
        projected = np.stack(self._project(*shapely.get_coordinates(geometry).T), axis=1)
        if not np.isfinite(projected).all():
            raise DataError(f"layer {table} holds a point that is not a longitude and latitude")
        ids, *columns = self.integers(table, "fid", *integers)
        return Layer(id=ids, geometry=shapely.set_coordinates(geometry, projected)), columns

    def integers(self, table: str, *names: str) -> np.ndarray:
        """Columns of integers, however they are stored, with NULL as `ABSENT`."""
        columns = ", ".join(f"IFNULL(CAST({name} AS INTEGER), {ABSENT})" for name in names)
        return np.array(self.query(f"SELECT {columns} FROM {table} ORDER BY fid"), np.int64)


def _blocks(package: _Package) -> Graph:
    blocks = package.layer("lane_groups_polygons")[0]
    connectors, (source, target) = package.layer(
        "lane_group_connectors", "from_lane_group_fid", "to_lane_group_fid"
    )
    return Graph(
        geometry=np.concatenate([blocks.geometry, connectors.geometry]),
        **_graph(blocks.id, connectors.id, source, target),
    )


def _graph(
    ids: np.ndarray, connectors: np.ndarray, source: np.ndarray, target: np.ndarray
) -> dict[str, Any]:
    into = np.stack([source, connectors], axis=1)[np.isin(source, ids)]
    onward = np.stack([connectors, target], axis=1)[np.isin(target, ids)]
    return {
        "id": np.concatenate([ids, connectors]),
        "is_connector": np.repeat([False, True], [len(ids), len(connectors)]),
        "links": sorted_pairs(np.concatenate([into, onward])),
    }


def _lanes(package: _Package, stop_lines: Layer) -> Lanes:
    sides = "left_boundary_fid", "right_boundary_fid"
    lanes, (group, index, *lane_sides) = package.layer(
        "lanes_polygons", "lane_group_fid", "lane_index", *sides
    )
    connectors, source, target, connector_group = package.integers(
        "lane_connectors", "fid", "exit_lane_fid", "entry_lane_fid", "lane_group_connector_fid"
    )
    outlines, (outlined, *connector_sides) = package.layer(
        "gen_lane_connectors_scaled_width_polygons", "lane_connector_fid", *sides
    )
    paths, (of_lane, of_connector) = package.layer(
        "baseline_paths", "lane_fid", "lane_connector_fid"
    )
    limits = "SELECT CAST(speed_limit_mps AS REAL) FROM {} ORDER BY fid".format
    (listed,) = package.query(
        "SELECT CAST(traffic_light_stop_line_fids AS TEXT) FROM lane_connectors ORDER BY fid"
    )

    connector_paths = _joined(paths.geometry, of_connector, connectors, None)
    place = dict(zip(zip(group.tolist(), index.tolist(), strict=True), lanes.id, strict=True))
    neighbours = [
        [place.get((block, number + side), ABSENT) for side in (-1, 1)]
        for block, number in zip(group.tolist(), index.tolist(), strict=True)
    ]
    boundaries = [
        np.concatenate([own, _joined(other, outlined, connectors, ABSENT)])
        for own, other in zip(lane_sides, connector_sides, strict=True)
    ]
    return Lanes(
        **_graph(lanes.id, connectors, source, target),
        geometry=np.concatenate(
            [_joined(paths.geometry, of_lane, lanes.id, None), connector_paths]
        ),
        outline=np.concatenate(
            [lanes.geometry, _joined(outlines.geometry, outlined, connectors, None)]
        ),
        block_id=np.concatenate([group, connector_group]),
        neighbour_ids=np.array(neighbours + [[ABSENT] * 2] * len(connectors), np.int64).reshape(
            -1, 2
        ),
        boundary_ids=np.stack(boundaries, axis=1),
        speed_limit=np.array(
            package.query(limits("lanes_polygons"))[0]
            + package.query(limits("lane_connectors"))[0],
            np.float64,
        ),
        has_lights=np.array([False] * len(lanes) + [bool(text) for text in listed], bool),
        stop_lines=_stop_lines(Layer(id=connectors, geometry=connector_paths), listed, stop_lines),
    )


def _joined(values: np.ndarray, keys: np.ndarray, wanted: np.ndarray, otherwise: Any) -> np.ndarray:
    return np.take(np.append(values, otherwise), Layer(id=keys, geometry=values).rows(wanted))


def _stop_lines(connectors: Layer, listed: tuple[str | None, ...], lines: Layer) -> np.ndarray:
    """Of a connector's listed stop lines, those that touch it, or else the closest to its start."""
    pairs = [
        (row, int(word))
        for row, text in enumerate(listed)
        for word in (text or "").replace(",", " ").split()
        if word.isdecimal()
    ]
    row, line = np.array(pairs, np.int64).reshape(-1, 2).T
    line = lines.rows(line)
    row, line = row[line != ABSENT], line[line != ABSENT]
    paths, polygons = connectors.geometry[row], lines.geometry[line]
    kept = shapely.intersects(paths, polygons)
    order = np.lexsort((shapely.distance(shapely.get_point(paths, 0), polygons), row))
    closest = order[np.unique(row[order], return_index=True)[1]]
    kept[closest[~np.isin(row[closest], row[kept])]] = True
    return sorted_pairs(np.stack([connectors.id[row[kept]], lines.id[line[kept]]], axis=1))
