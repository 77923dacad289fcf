"""A city's map, in float64 UTM coordinates, whether from its file or from the devkit."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np
import shapely

from jaxfeat.errors import DataError
from jaxfeat.scene.identifiers import find_rows

ABSENT = -1
"""In place of a row that does not exist."""

_Derived = TypeVar("_Derived")


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """Map objects by ascending id, each with a Shapely geometry."""

    id: np.ndarray
    geometry: np.ndarray

    def __len__(self) -> int:
        return len(self.id)

    def rows(self, ids: Any) -> np.ndarray:
        """The row of each id, or `ABSENT`."""
        rows, found = find_rows(self.id, np.ravel(ids).astype(np.int64))
        return np.where(found, rows, ABSENT).reshape(np.shape(ids))

    @functools.cached_property
    def tree(self) -> shapely.STRtree:
        """A spatial index of `geometry`."""
        return shapely.STRtree(self.geometry)


@dataclass(frozen=True, eq=False, kw_only=True)
class Graph(Layer):
    """A layer followed by its connectors. Each part is by ascending id."""

    is_connector: np.ndarray
    links: np.ndarray
    """[links, 2]: the ids of an object and of its successor."""

    @functools.cached_property
    def successors(self) -> list[list[int]]:
        """Rows, ascending."""
        return grouped(self.rows(self.links), len(self))

    @functools.cached_property
    def predecessors(self) -> list[list[int]]:
        """Rows, ascending."""
        return grouped(self.rows(self.links[:, ::-1]), len(self))


@dataclass(frozen=True, eq=False, kw_only=True)
class Lanes(Graph):
    """Lanes and lane connectors. `geometry` is the baseline path. Ids are `ABSENT` where none."""

    outline: np.ndarray
    block_id: np.ndarray
    neighbour_ids: np.ndarray
    """[lanes, 2]: left and right."""
    boundary_ids: np.ndarray
    """[lanes, 2]: left and right."""
    speed_limit: np.ndarray
    """Metres a second; NaN where unknown."""
    has_lights: np.ndarray
    stop_lines: np.ndarray
    """[pairs, 2]: the ids of a connector and of one of its stop lines."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StopLines(Layer):
    """`type` is a `StopLineType`."""

    type: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class CityMap:
    """One city. `blocks` are roadblocks and roadblock connectors; a route is a list of them."""

    name: str
    lanes: Lanes
    blocks: Graph
    boundaries: Layer
    stop_lines: StopLines
    crosswalks: Layer
    intersections: Layer
    walkways: Layer
    car_parks: Layer
    _derived: dict[object, object] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for name, graph in (("lane", self.lanes), ("roadblock", self.blocks)):
            ids, counts = np.unique(graph.id, return_counts=True)
            if (counts > 1).any():
                raise DataError(f"a {name} and a connector share the id {ids[counts > 1][0]}")

    def __repr__(self) -> str:
        return f"CityMap({self.name!r}, {len(self.lanes):,} lanes, {len(self.blocks):,} blocks)"

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_derived": {}}


def once_per_city(function: Callable[[CityMap], _Derived]) -> Callable[[CityMap], _Derived]:
    """Keep the function's result for as long as the map lives."""

    @functools.wraps(function)
    def remembered(city: CityMap) -> _Derived:
        if function not in city._derived:
            city._derived[function] = function(city)
        return cast(_Derived, city._derived[function])

    return remembered


@once_per_city
def block_lanes(city: CityMap) -> list[list[int]]:
    """The rows of each block's lanes, ascending."""
    pairs = np.stack([city.blocks.rows(city.lanes.block_id), np.arange(len(city.lanes))], axis=1)
    return grouped(pairs, len(city.blocks))


def grouped(pairs: np.ndarray, size: int) -> list[list[int]]:
    """For each row below `size`, the rows that it is paired with, ascending."""
    groups: list[list[int]] = [[] for _ in range(size)]
    for row, other in sorted_pairs(pairs[(pairs != ABSENT).all(1)]).tolist():
        groups[row].append(other)
    return groups


def sorted_pairs(pairs: np.ndarray | Iterable[tuple[int, int]]) -> np.ndarray:
    """Pairs of integers in order, each once."""
    array = np.array(pairs if isinstance(pairs, np.ndarray) else list(pairs), np.int64)
    return np.unique(array.reshape(-1, 2), axis=0)


def vertices(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All points, one geometry after another, and their counts. A polygon gives its corners."""
    shapes = np.array(geometries, object)
    several = shapely.get_num_geometries(shapes) > 1
    shapes[several] = [max(each.geoms, key=lambda part: part.area) for each in shapes[several]]
    closed = shapely.get_dimensions(shapes) == 2
    shapes[closed] = shapely.get_exterior_ring(shapely.get_geometry(shapes[closed], 0))
    points, count = shapely.get_coordinates(shapes), shapely.get_num_coordinates(shapes)
    closed &= count > 0
    return np.delete(points, np.cumsum(count)[closed] - 1, axis=0), count - closed
