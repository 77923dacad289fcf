"""Constructed nuPlan files against what the devkit and PDM computed from them."""

import dataclasses
import functools
import json

import jax
import numpy as np
import pytest
import shapely

import jaxfeat as jf
from jaxfeat.adapters import nuplan
from jaxfeat.adapters.nuplan.city import block_lanes
from tests.support.checks import assert_close, assert_same_angle

maps = pytest.mark.parametrize("name", ["vegas", "grid"])


@functools.cache
def load(data, name):
    file = json.loads((data / f"nuplan/inputs/queries_{name}.json").read_text())
    poses = np.array([query["pose"] for query in file["queries"]])
    routes = [query["route_ids"] for query in file["queries"]]
    return nuplan.read_map(data / "nuplan/inputs/maps", file["map"]), poses, routes


def golden(data, name, variant):
    file = np.load(data / f"nuplan/golden/centerline_{name}.npz")
    columns = ("row", "route", "lanes", "found", "progress", "length", "heading_margin")
    result = {column: file[f"{variant}_{column}"] for column in columns}
    return result | {"poses": file["centerlines"][result["row"]]}


def unpadded(rows):
    return [row[row >= 0].tolist() for row in rows]


def assert_lines(lines, expected):
    usable = expected["row"] >= 0
    clear = usable & ~(expected["heading_margin"] < 1e-4)
    assert_close(lines.status, np.where(usable, jf.RouteStatus.OK, jf.RouteStatus.NO_ROUTE))
    assert not np.asarray(lines.poses)[~usable].any()
    assert not np.asarray(lines.valid)[~usable].any()
    assert_close(lines.found[clear], expected["found"][clear])
    assert_close(lines.poses[clear, :, :2], expected["poses"][clear, :, :2], 5e-3)
    assert_same_angle(lines.poses[clear, :, 2], expected["poses"][clear, :, 2], 2e-3)
    left = (expected["length"] - expected["progress"])[:, None] - np.arange(120)
    decided = clear[:, None] & ((np.abs(left) > 5e-3) | (np.abs(left) < 1e-9))
    assert_close(lines.valid[decided], left[decided] > -1e-9)
    return clear


@maps
@pytest.mark.parametrize("variant", ["pdm", "pdm_corr"])
def test_centerlines(data, name, variant):
    (city, poses, routes), expected = load(data, name), golden(data, name, variant)
    correct = variant == "pdm_corr"
    assert nuplan.plan_routes(city, poses, routes, correct) == unpadded(expected["route"])
    assert_lines(nuplan.centerlines(city, poses, routes, correct), expected)


@maps
@pytest.mark.parametrize("variant", ["pdm", "pdm_corr"])
def test_the_pure_function_takes_the_same_lanes(data, name, variant):
    (city, poses, routes), expected = load(data, name), golden(data, name, variant)
    planned = nuplan.lane_routes(city, poses, routes, variant == "pdm_corr")
    origin = np.round(poses) * [1, 1, 0]
    follow = jax.vmap(functools.partial(jf.route_centerline, nuplan.lane_graph(city)))
    local = (poses - origin).astype(np.float32)
    lines = jax.device_get(follow(planned, local, origin=origin[:, :2].astype(np.int32)))
    clear = assert_lines(lines, expected)
    lanes = np.where(lines.lanes_valid, city.lanes.id[lines.lanes], -1)
    assert unpadded(lanes[clear]) == unpadded(expected["lanes"][clear])
    assert_close(lines.progress[clear], expected["progress"][clear], 5e-3)
    assert_close(lines.length[clear], expected["length"][clear], 5e-3)


@maps
def test_seven_kilometres_further(data, name):
    city, poses, routes = load(data, name)
    shift = np.array([6400.37, -2900.81])

    def moved(layer, *fields):
        changed = {f: shapely.transform(getattr(layer, f), lambda xy: xy + shift) for f in fields}
        return dataclasses.replace(layer, **changed)

    lanes, blocks = moved(city.lanes, "geometry", "outline"), moved(city.blocks, "geometry")
    far = dataclasses.replace(city, lanes=lanes, blocks=blocks)
    lines = nuplan.centerlines(far, poses + np.append(shift, 0), routes)
    assert_lines(lines, golden(data, name, "pdm_corr"))


@maps
def test_map(data, name):
    city, devkit = load(data, name)[0], np.load(data / f"nuplan/golden/map_{name}.npz")
    lanes, blocks = city.lanes, city.blocks

    for prefix, graph, outline in (
        ("edge", lanes, lanes.outline),
        ("block", blocks, blocks.geometry),
    ):
        rows = graph.rows(devkit[f"{prefix}_id"])
        assert sorted(rows) == list(range(len(graph)))
        assert_close(graph.is_connector[rows], devkit[f"{prefix}_is_connector"])
        assert_close(shapely.area(outline[rows]), devkit[f"{prefix}_area"], 1e-5)
        for key, lists in (("out", graph.successors), ("in", graph.predecessors)):
            assert [graph.id[lists[n]].tolist() for n in rows] == unpadded(
                devkit[f"{prefix}_{key}"]
            )
    inside = [lanes.id[block_lanes(city)[n]].tolist() for n in blocks.rows(devkit["block_id"])]
    assert inside == unpadded(devkit["block_edges"])

    rows = lanes.rows(devkit["edge_id"])
    assert_close(lanes.block_id[rows], devkit["edge_block"])
    assert_close(lanes.neighbour_ids[rows], devkit["edge_left_right"])
    assert_close(lanes.boundary_ids[rows], devkit["edge_boundary_id"])
    sides = city.boundaries.geometry[city.boundaries.rows(lanes.boundary_ids[rows])]
    assert_close(shapely.length(sides), devkit["edge_boundary_length"], 1e-6)
    np.testing.assert_array_equal(lanes.speed_limit[rows], devkit["edge_speed_limit"])
    assert_close(lanes.has_lights[rows], devkit["edge_has_lights"])
    stops = [lanes.stop_lines[lanes.stop_lines[:, 0] == n, 1].tolist() for n in lanes.id[rows]]
    assert stops == unpadded(devkit["edge_stop_lines"])
    assert_close(shapely.get_num_points(lanes.geometry[rows]), devkit["edge_points"])
    assert_close(shapely.length(lanes.geometry[rows]), devkit["edge_length"], 1e-6)
    samples = lanes.geometry[lanes.rows(devkit["sample_edge_id"])]
    assert_close(shapely.get_coordinates(samples), devkit["sample_paths"][:, :2], 1e-6)

    assert_close(city.stop_lines.type, devkit["stop_line_type"])
    for key in ("crosswalk", "stop_line", "intersection", "carpark", "walkway"):
        layer = getattr(city, f"{key}s".replace("carpark", "car_park"))
        assert_close(layer.id, devkit[f"{key}_id"])
        assert_close(shapely.bounds(layer.geometry), devkit[f"{key}_bounds"], 1e-6)


def log_file(data):
    return next((data / "nuplan/inputs/logs").glob("*.db"))


def test_log(data):
    devkit = np.load(data / "nuplan/golden/log.npz")
    (scene,) = nuplan.read(log_file(data), history_steps=0, future_steps=309, rate=20, frames=[0])
    agents, world = scene.agents, jf.to_world(scene, scene.agents.position[..., :2])
    assert_close(world[0], devkit["ego_center"][:, :2], 1e-4)
    assert_close(agents.heading[0], devkit["ego_center"][:, 2], 1e-6)
    own_frame = jf.ops.rotate(agents.velocity[0], -agents.heading[0])
    assert_close(own_frame, devkit["ego_velocity"], 1e-5)

    names = jf.unpack_text(agents.name)
    at = [names.index(track) for track in devkit["object_track"]], devkit["object_frame"]
    assert agents.valid[at].all()
    assert agents.valid[1:, np.unique(at[1])].sum() == len(at[1])
    assert_close(agents.type[at[0]], np.minimum(devkit["object_type"] + 1, 4))
    assert_close(world[at], devkit["object_pose"][:, :2], 1e-4)
    assert_close(agents.heading[at], devkit["object_pose"][:, 2], 1e-6)
    assert_close(agents.size[at], devkit["object_lwh"], 1e-6)
    assert_close(agents.velocity[at], devkit["object_velocity"], 1e-5)

    lanes, (row, step) = jf.unpack_ids(scene.lights.lane_id), np.nonzero(scene.lights.valid)
    codes = [{6: 0, 5: 1, 4: 2, 0: 3}[state] for state in scene.lights.state[row, step]]
    assert sorted(zip(step, lanes[row], codes, strict=True)) == sorted(map(tuple, devkit["lights"]))


def test_routes_goals_and_centerlines_of_the_logs_scenes(data):
    devkit, city = np.load(data / "nuplan/golden/log.npz"), load(data, "vegas")[0]
    frames = [0, 100, 200, 309]
    scenes = list(nuplan.read(log_file(data), frames=frames))
    expected = nuplan.centerlines(
        city, devkit["ego_rear_axle"][frames], devkit["route"][frames], False
    )
    lines = jax.vmap(jf.centerline_features)(jf.stack(scenes))
    for frame, scene in zip(frames, scenes, strict=True):
        assert jf.unpack_text(scene.id) == devkit["token"][frame]
        route = scene.polylines.id[scene.route.polyline, 0]
        assert " ".join(map(str, route)) == devkit["route"][frame]
        goal = jf.to_world(scene, scene.agents.goal[0, :2]) if scene.agents.has_goal[0] else np.nan
        np.testing.assert_allclose(goal, devkit["mission_goal"][frame, :2], 0, 1e-4)
    assert expected.status.tolist() == [0, 0, 0, 1]
    assert_close(lines.poses[:3], expected.poses[:3], 2e-3)
    assert_close(lines.valid[:3], expected.valid[:3])
