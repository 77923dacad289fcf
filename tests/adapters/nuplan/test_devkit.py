"""Live devkit objects give what the files give: on stand-ins, and on the devkit if present."""

import dataclasses
import enum
import functools
import shutil
from types import SimpleNamespace as Object

import numpy as np
import pytest
import shapely

from jaxfeat.adapters import nuplan
from tests.support.checks import assert_close, assert_same
from tests.support.nuplan import CORNER, token

Layers = enum.Enum(
    "Layers",
    "LANE LANE_CONNECTOR ROADBLOCK ROADBLOCK_CONNECTOR STOP_LINE CROSSWALK INTERSECTION WALKWAYS "
    "CARPARK_AREA",
)


def assert_same_city(actual, expected):
    assert actual.name == expected.name
    for layer in (f.name for f in dataclasses.fields(actual) if f.init and f.name != "name"):
        for field in dataclasses.fields(getattr(actual, layer)):
            mine, theirs = (
                getattr(getattr(city, layer), field.name) for city in (actual, expected)
            )
            if mine.dtype == object:
                assert_close(*map(shapely.get_coordinates, (mine, theirs)), 1e-6)
            else:
                np.testing.assert_array_equal(mine, theirs, f"{layer}.{field.name}")


class StandInMap:
    """`NuPlanMap`'s interface over a map that has been read."""

    def __init__(self, city):
        def objects(layer):
            shapes = zip(layer.id, layer.geometry, strict=True)
            return {id: Object(id=str(id), polygon=shape, linestring=shape) for id, shape in shapes}

        lanes, blocks, sides, stops = map(
            objects, (city.lanes, city.blocks, city.boundaries, city.stop_lines)
        )
        for stop, kind in zip(stops.values(), city.stop_lines.type, strict=True):
            stop.stop_line_type = kind
        table = city.lanes
        for row, (id, lane) in enumerate(lanes.items()):
            lane.baseline_path, lane.polygon = (
                Object(linestring=lane.linestring),
                table.outline[row],
            )
            lane.left_boundary, lane.right_boundary = map(sides.get, table.boundary_ids[row])
            lane.adjacent_edges = tuple(map(lanes.get, table.neighbour_ids[row]))
            lane.speed_limit_mps = np.nan_to_num(table.speed_limit[row]) or None
            lane.stop_lines = [stops[line] for own, line in table.stop_lines if own == id]
            lane.get_roadblock_id = functools.partial(str, table.block_id[row])
            lane.has_traffic_lights = functools.partial(bool, table.has_lights[row])
        layers = []
        for graph, items in ((city.lanes, lanes), (city.blocks, blocks)):
            for id, item in items.items():
                item.outgoing_edges = [items[b] for a, b in graph.links if a == id]
            layers += [[items[id] for id in graph.id[graph.is_connector == c]] for c in (0, 1)]
        areas = city.crosswalks, city.intersections, city.walkways, city.car_parks
        layers += [list(each.values()) for each in (stops, *map(objects, areas))]
        self.map_name, self._layers = city.name, dict(zip(Layers, layers, strict=True))

    def get_available_map_objects(self):
        return list(Layers)

    def get_proximal_map_objects(self, point, radius, layers):
        assert radius > np.hypot(*CORNER - [point.x, point.y])
        return {layer: self._layers[layer][::-1] for layer in layers}


def stand_in_scenario(city, frame):
    """`NuPlanScenario`'s interface over what `write_log` writes."""

    def ego(n):
        return Object(
            rear_axle=Object(x=CORNER[0] + 5, y=CORNER[1] + 0.5 * n, heading=np.pi / 2),
            dynamic_car_state=Object(rear_axle_velocity_2d=Object(x=10, y=0)),
        )

    def box(track, name, *velocity):
        return Object(
            center=Object(x=CORNER[0] + track, y=CORNER[1] + track, heading=0.5),
            velocity=Object(x=velocity[0], y=velocity[1]),
            box=Object(length=2, width=1, height=1.5),
            track_token=token(track).hex(),
            tracked_object_type=Object(name=name),
        )

    def objects(n):
        both = [box(1, "BICYCLE", 3, 4), box(2, "TRAFFIC_CONE", 0, 0)]
        return Object(tracked_objects=both[not 4 <= n < 30 :])

    def lights(n):
        status = Object(name="GREEN" if n < 30 else "RED")
        return Object(traffic_lights=[Object(lane_connector_id=1001, status=status)])

    def sampled(source, way, iteration, seconds, count):
        rows = frame + way * round(seconds * 20 / count) * np.arange(1, count + 1)
        return (source(n) for n in sorted(rows) if 0 <= n < 60)

    methods = {
        "get_ego_{}_trajectory": ego,
        "get_{}_tracked_objects": objects,
        "get_{}_traffic_light_status_history": lights,
    }
    return Object(
        map_api=StandInMap(city),
        get_ego_state_at_iteration=lambda _: ego(frame),
        get_tracked_objects_at_iteration=lambda _: objects(frame),
        get_traffic_light_status_at_iteration=lambda _: iter(lights(frame).traffic_lights),
        get_mission_goal=lambda: ego(59).rear_axle,
        get_scenario_tokens=lambda: [token(frame).hex()],
        get_route_roadblock_ids=lambda: ["100", "101", "102", "103"],
        **{
            name.format(when): functools.partial(sampled, source, way)
            for name, source in methods.items()
            for when, way in (("past", -1), ("future", 1))
        },
    )


def test_a_stand_in_map(road):
    assert_same_city(nuplan.from_map_api(StandInMap(road)), road)


@pytest.mark.parametrize("frame", [0, 7, 25, 59])
def test_a_stand_in_scenario(dataset, road, frame):
    (expected,) = nuplan.read(dataset / "splits/mini/log.db", frames=[frame])
    assert_same(nuplan.from_scenario(stand_in_scenario(road, frame)), expected, 1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:nuplan")
def test_the_real_devkit(request, tmp_path):
    """The devkit is built from source, so this is not among the golden tests that must run."""
    builder = pytest.importorskip("nuplan.planning.scenario_builder.nuplan_db.nuplan_scenario")
    from nuplan.common.actor_state.vehicle_parameters import get_pacifica_parameters

    inputs = request.getfixturevalue("data") / "nuplan/inputs"
    maps = shutil.copytree(inputs / "maps", tmp_path / "maps")
    maps.chmod(0o700)  # the devkit writes lock files there
    log, city = next(inputs.glob("logs/*.db")), nuplan.read_map(maps, "us-nv-las-vegas-strip")
    windows = [{}, {"rate": 20, "history_steps": 1}, {"rate": 2, "future_steps": 0}]
    # The devkit itself fails on a log's first and last row, so no window samples those.
    for frame, window in zip([5, 100, 304, 50, 150], [{}, {}, *windows], strict=True):
        (expected,) = nuplan.read(log, frames=[frame], **window)
        first = bytes(expected.id).rstrip(b"\0").decode()
        place = str(maps), "nuplan-maps-v1.0", city.name
        scenario = builder.NuPlanScenario(
            str(log.parent), str(log), first, 0, "unknown", *place, None, get_pacifica_parameters()
        )
        assert_same(nuplan.from_scenario(scenario, **window), expected, 1e-5)
    assert_same_city(nuplan.from_map_api(scenario.map_api), city)
