"""The town's map before it is bent: a square grid of two-way streets, two lanes each way.

Points are complex numbers, so that turning right is multiplying by -1j.
"""

import dataclasses
import itertools
from collections import defaultdict

import numpy as np

from jaxfeat.scene import EdgeType, LaneType, LineType, LinkKind, PolylineKind

BLOCK = 80.0
_SETBACK = 13.0  # from a junction's centre to where its streets end
_LANE_WIDTH = 3.5
_KERB = 2 * _LANE_WIDTH + 0.5
_SPACING = 0.5
_AHEAD, _LEFT, _RIGHT = 1, 1j, -1j
_DIRECTIONS = (1, 1j, -1, -1j)


@dataclasses.dataclass
class Feature:
    """One polyline. Its id is its place in `Streets.features`."""

    kind: PolylineKind
    type: int
    points: np.ndarray


@dataclasses.dataclass(frozen=True)
class Signal:
    """The light at the start of a lane through a junction."""

    junction: int
    east_west: bool


class Streets:
    """The features of a grid with `blocks` blocks a side, and how its lanes connect."""

    def __init__(self, blocks: int) -> None:
        self.features: list[Feature] = []
        self.links: list[tuple[int, int, LinkKind]] = []
        self.successors: dict[int, list[int]] = defaultdict(list)
        self.signals: dict[int, Signal] = {}
        self.kerbsides: list[tuple[complex, complex]] = []
        self.crossings: list[tuple[complex, complex]] = []

        side = range(blocks + 1)
        nodes = [complex(x, y) for x, y in itertools.product(side, side)]
        # The inner and the outer lane of each street, by where it starts and its direction.
        self.lanes = {
            (node, way): self._add_street(node * BLOCK, way)
            for node, way in itertools.product(nodes, _DIRECTIONS)
            if node + way in nodes
        }
        for number, node in enumerate(nodes):
            arms = [way for way in _DIRECTIONS if (node, way) in self.lanes]
            for arm in arms:
                self._add_approach(number, node, -arm, arms)

    def _add(self, kind: PolylineKind, type: int, points: object) -> int:
        self.features.append(Feature(kind, type, np.array(points, complex, ndmin=1)))
        return len(self.features) - 1

    def _add_street(self, start: complex, way: complex) -> tuple[int, int]:
        along = start + way * np.arange(_SETBACK, BLOCK - _SETBACK + _SPACING / 2, _SPACING)

        def beside(kind: PolylineKind, type: int, metres: float) -> int:
            return self._add(kind, type, along + way * _RIGHT * metres)

        inner, outer = (
            beside(PolylineKind.LANE, LaneType.SURFACE_STREET, _LANE_WIDTH * lanes)
            for lanes in (0.5, 1.5)
        )
        divider = beside(PolylineKind.ROAD_LINE, LineType.BROKEN_WHITE, _LANE_WIDTH)
        kerb = beside(PolylineKind.ROAD_EDGE, EdgeType.BOUNDARY, _KERB)
        self.links += [
            (inner, outer, LinkKind.RIGHT_NEIGHBOUR),
            (outer, inner, LinkKind.LEFT_NEIGHBOUR),
            (inner, divider, LinkKind.RIGHT_BOUNDARY),
            (outer, divider, LinkKind.LEFT_BOUNDARY),
            (outer, kerb, LinkKind.RIGHT_BOUNDARY),
        ]
        middle = start + way * BLOCK / 2
        if way in (1, 1j):
            beside(PolylineKind.ROAD_LINE, LineType.DOUBLE_SOLID_YELLOW, 0)
        if way == 1j:
            self._add(PolylineKind.SPEED_BUMP, 0, _rectangle(middle, way, 1, _KERB))
        if way == 1:
            entrance = middle + way * _RIGHT * (_KERB + 3)
            self._add(PolylineKind.DRIVEWAY, 0, _rectangle(entrance, way, 2.5, 3))
        self.kerbsides.append((middle + way * (12 + _RIGHT * (_KERB + 1.8)), way))
        return inner, outer

    def _add_approach(
        self, junction: int, node: complex, way: complex, arms: list[complex]
    ) -> None:
        """What a driver meets who arrives at `node` going `way`."""
        centre, arriving = node * BLOCK, self.lanes[node - way, way]
        turns = [turn for turn in (_RIGHT, _AHEAD, _LEFT) if way * turn in arms]
        signalled = len(arms) == 4 or (len(arms) == 3 and node.real % 2 == 1)
        for turn, (side, lane) in itertools.product(turns, enumerate(arriving)):
            if len(arms) > 2 and turn == (_RIGHT, _LEFT)[side]:
                continue  # only the outer lane turns right, and only the inner one left
            onward = self.lanes[node, way * turn][side]
            ends = self.features[lane].points[-1], self.features[onward].points[0]
            curve = _curve(*ends, way, way * turn)
            connector = self._add(PolylineKind.LANE, LaneType.SURFACE_STREET, curve)
            for source, target in ((lane, connector), (connector, onward)):
                self.successors[source].append(target)
                self.links += [(source, target, LinkKind.SUCCESSOR)]
                self.links += [(target, source, LinkKind.PREDECESSOR)]
            if signalled:
                self.signals[connector] = Signal(junction, east_west=way.imag == 0)

        leaving = way * turns[0]
        kerb_end = centre + way * (_RIGHT * _KERB - _SETBACK)
        kerb_start = centre + leaving * (_RIGHT * _KERB + _SETBACK)
        corner = _curve(kerb_end, kerb_start, way, leaving)
        self._add(PolylineKind.ROAD_EDGE, EdgeType.BOUNDARY, corner)
        if signalled:
            middle = centre - way * (_SETBACK - 2)
            self._add(PolylineKind.CROSSWALK, 0, _rectangle(middle, way, 1.5, _KERB))
            self.crossings.append((middle + way * _RIGHT * _KERB, way * _LEFT))
        elif len(arms) == 3 and _AHEAD not in turns:
            sign = self._add(PolylineKind.STOP_SIGN, 0, kerb_end + way * _RIGHT)
            self.links += [(sign, lane, LinkKind.CONTROLLED_LANE) for lane in arriving]


def _rectangle(centre: complex, way: complex, half_length: float, half_width: float) -> np.ndarray:
    signs = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    return np.asarray(centre + way * (signs.real * half_length + 1j * signs.imag * half_width))


def _curve(start: complex, end: complex, way_in: complex, way_out: complex) -> np.ndarray:
    """A cubic Bézier curve, which is close to a quarter circle for a turn."""
    chord = abs(end - start)
    t = np.linspace(0, 1, round(chord * 1.1 / _SPACING) + 1)
    first, second = start + 0.39 * chord * way_in, end - 0.39 * chord * way_out
    middle = 3 * t * (1 - t) * ((1 - t) * first + t * second)
    return np.asarray((1 - t) ** 3 * start + middle + t**3 * end)
