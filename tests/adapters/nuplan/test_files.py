import json
import pickle
import shutil

import numpy as np
import pytest
import shapely

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import nuplan
from tests.support.checks import assert_close, assert_same
from tests.support.commands import run
from tests.support.nuplan import CITY, CORNER, execute, write_road

LOG, MAP = "splits/mini/log.db", f"maps/{CITY}/1.0/map.gpkg"


def test_map(road):
    lanes, (lane, connector) = road.lanes, road.lanes.rows([1002, 1001])
    assert_close(shapely.bounds(lanes.geometry[lane]) - np.tile(CORNER, 2), [40, 0, 60, 0], 1e-6)
    assert_close(shapely.area(lanes.outline[connector]), 70, 1e-6)
    assert lanes.id[lanes.successors[connector] + lanes.predecessors[connector]].tolist() == [
        1002,
        1000,
    ]
    assert lanes.neighbour_ids[[lane, connector]].tolist() == [[-1, 2002], [-1, -1]]
    assert lanes.boundary_ids[connector].tolist() == [1003, 1004]
    np.testing.assert_array_equal(lanes.speed_limit[[lane, connector]], [11, np.nan])
    assert lanes.id[lanes.has_lights].tolist() == [1001]
    assert lanes.stop_lines.tolist() == [[1001, 2]]
    assert len(pickle.loads(pickle.dumps(road)).blocks) == 7


def test_a_stop_line_that_no_path_touches_is_the_closest_listed(dataset):
    execute(dataset / MAP, "UPDATE lane_connectors SET traffic_light_stop_line_fids = '1,2,77'")
    pairs = nuplan.read_map(dataset / "maps", CITY).lanes.stop_lines
    assert pairs.tolist() == [[lane, 2] for lane in (1001, 1003, 1005, 2001, 2003, 2005)]


def test_reading_writes_nothing(dataset):
    for file in (MAP, LOG):
        execute(dataset / file, "PRAGMA journal_mode = WAL")
    before = {path: path.stat().st_mtime_ns for path in dataset.rglob("*")}
    assert list(adapters.read(dataset))
    assert {path: path.stat().st_mtime_ns for path in dataset.rglob("*")} == before


def test_the_list_of_versions_chooses(dataset):
    shutil.move(dataset / "maps" / CITY / "1.0", dataset / "maps" / CITY / "2.0")
    write_road(dataset / "maps", blocks=3)
    with pytest.raises(jf.DataError, match="does not choose among"):
        nuplan.read_map(dataset / "maps", CITY)
    (dataset / "maps/nuplan-maps-v1.0.json").write_text(json.dumps({CITY: {"version": "1.0"}}))
    assert len(nuplan.read_map(dataset / "maps", CITY).blocks) == 3


def test_the_ego_is_its_box_and_its_velocity_is_the_worlds(dataset):
    scene = next(nuplan.read(dataset / LOG))
    ego = scene.agents
    assert_close(jf.to_world(scene, ego.position[0, 10, :2]) - CORNER, [5, 10 + 1.461], 1e-5)
    assert_close(scene.rear_axle, 1.461, 1e-6)
    assert_close(ego.velocity[0, 10], [0, 10], 1e-6)
    assert_close(jf.ops.rotate(ego.velocity[0, 10], -ego.heading[0, 10]), [10, 0], 1e-6)
    assert_close(jf.to_world(scene, ego.goal[0, :2]) - CORNER, [5, 29.5], 1e-5)


def test_objects_and_lights(dataset):
    scene = next(nuplan.read(dataset / LOG))
    agents = scene.agents
    assert jf.unpack_text(agents.name) == ["ego", "8000000000000002", "8000000000000001"]
    assert agents.type.tolist() == [jf.AgentType.VEHICLE, jf.AgentType.OTHER, jf.AgentType.CYCLIST]
    assert np.flatnonzero(agents.valid[2]).tolist() == list(range(2, 15))
    assert agents.velocity[1:, 10].tolist() == [[0, 0], [3, 4]]
    assert scene.lights.state[0, :31].tolist() == [6] * 15 + [4] * 15 + [0]
    assert jf.unpack_ids(scene.polylines.id[scene.lights.lane]).tolist() == [1001]
    assert_close(jf.to_world(scene, scene.lights.stop_point[0, 0, :2]) - CORNER, [20, 0], 1e-5)


def test_the_map_is_what_is_near_and_all_of_the_route(dataset):
    (scene,) = nuplan.read(dataset / LOG, frames=[0], radius=4)
    lines, links, fid = scene.polylines, scene.links, scene.polylines.id[:, 0]
    assert sorted(fid[lines.kind == 0]) == [*range(1000, 1004), *range(2000, 2004)]
    assert fid[scene.route.polyline].tolist() == [100, 101, 102, 103]
    own = links.source == fid.tolist().index(1000)
    targets = links.target[own]
    assert links.valid[own].all()
    assert list(zip(links.kind[own], lines.kind[targets], fid[targets], strict=True)) == [
        (jf.LinkKind.SUCCESSOR, jf.PolylineKind.LANE, 1001),
        (jf.LinkKind.RIGHT_NEIGHBOUR, jf.PolylineKind.LANE, 2000),
        (jf.LinkKind.LEFT_BOUNDARY, jf.PolylineKind.ROAD_LINE, 1000),
        (jf.LinkKind.RIGHT_BOUNDARY, jf.PolylineKind.ROAD_LINE, 1001),
        (jf.LinkKind.OUTLINE, jf.PolylineKind.LANE_OUTLINE, 1000),
        (jf.LinkKind.ROADBLOCK, jf.PolylineKind.ROADBLOCK, 100),
    ]
    assert set(lines.count[lines.kind == jf.PolylineKind.LANE_OUTLINE]) == {4}


def test_window_rate_and_stride(dataset):
    scenes = list(nuplan.read(dataset / LOG, history_steps=2, future_steps=3, rate=5, stride=5))
    assert [int(jf.unpack_text(scene.id)[1:], 16) for scene in scenes] == [8, 28, 48]
    assert_close(np.diff(scenes[0].agents.position[0, :, 1]), [2.0] * 5, 1e-5)
    assert scenes[0].dt == np.float32(0.2)
    assert scenes[2].agents.valid[0].tolist() == [True] * 5 + [False]
    with pytest.raises(ValueError, match="must divide"):
        next(nuplan.read(dataset / LOG, rate=7))


def test_where_the_maps_are(dataset, road, monkeypatch):
    expected = next(nuplan.read(dataset / LOG))
    moved = shutil.move(dataset / "maps", dataset / "elsewhere")
    assert "NUPLAN_MAPS_ROOT" in run("info", dataset / LOG).error
    assert run("info", dataset / LOG, "--maps", moved).output.startswith("1 scene")
    assert_same(next(nuplan.read(dataset / LOG, maps=road)), expected)
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(moved))
    assert_same(next(nuplan.read(dataset / LOG)), expected)


def test_features_from_the_command_line(dataset):
    assert (
        run("features", "centerline", dataset, "-o", dataset / "out", "--samples", 5).error is None
    )
    (result,) = map(np.load, (dataset / "out").glob("*.npz"))
    assert_close(result["centerline"], [[-10, -n, -np.pi / 2] for n in range(5)], 1e-4)
    assert result["lane_ids"].tolist() == [1000, 1001, 1002, 1003]


@pytest.mark.parametrize(
    ("file", "sql", "cause"),
    [
        (MAP, "DROP TABLE baseline_paths", "no such table: baseline_paths"),
        (MAP, "ALTER TABLE lanes_polygons DROP lane_index", "no such column: lane_index"),
        (MAP, "DELETE FROM meta", "projectedCoordSystem"),
        (MAP, "UPDATE crosswalks SET geom = x'4750000000000000ff'", "crosswalks holds a damaged"),
        (MAP, "UPDATE lane_connectors SET fid = 1000 WHERE fid = 1001", "share the id 1000"),
        (MAP, None, "file is not a database"),
        (LOG, "DROP TABLE lidar_box", "no such table: lidar_box"),
        (LOG, "UPDATE log SET map_version = '../atlantis'", "no map of the city '../atlantis'"),
        (LOG, "DELETE FROM lidar_pc", "no frames"),
        (LOG, "UPDATE lidar_box SET x = NULL", "position is NaN"),
        (LOG, "UPDATE ego_pose SET x = 'far'", "ego_pose holds a value that is not a number"),
        (LOG, "UPDATE lidar_pc SET timestamp = NULL WHERE rowid = 3", "timestamp"),
        (LOG, None, "file is not a database"),
    ],
)
def test_a_bad_file_is_named(dataset, file, sql, cause):
    execute(dataset / file, sql) if sql else (dataset / file).write_text("Not found " * 20)
    error = run("info", dataset / LOG).error
    assert str(dataset / file) in error
    assert cause in error


def test_a_frame_past_the_end(dataset):
    with pytest.raises(jf.DataError, match=r"log\.db: there is no frame 60: .* 0 to 59"):
        next(nuplan.read(dataset / LOG, frames=[0, 60]))
