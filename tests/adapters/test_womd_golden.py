"""Real Waymo records against the official parser and the reference script."""

import functools

import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat.adapters import export, womd
from jaxfeat.scene.codes import FIRST_WAYMO_CODE
from tests.support.checks import assert_close
from tests.support.womd_goldens import FILES, golden, read

SCRIPT_RUNS = [
    *FILES,
    *("plain", "type_other", "double_solid_white", "undefined_lane", "duplicate_light"),
    *("short_timestamps", "packed_and_sensors"),
]
SCRIPT_RAISES = [
    *("eleven_steps", "no_map", "never_valid_track", "type_unset", "empty_polyline", "short_sdc")
]
CASES = SCRIPT_RUNS + SCRIPT_RAISES
METRES, SPEED, ANGLE, ORIENTATION = 3e-3, 1e-4, 1e-4, 3e-3


@functools.cache
def smart(data, case, **settings):
    scene = jf.pad(read(data, case))
    return export.flatten(export.smart(scene, jf.smart_features(scene, **settings)))


def rows_of(ids, wanted):
    return [ids.tolist().index(each) for each in wanted]


@pytest.mark.parametrize("case", CASES)
def test_scene_is_what_the_official_parser_reads(data, case):
    scene, official = read(data, case), golden(data, case, "decoded")
    agents, lines, links, lights = scene.agents, scene.polylines, scene.links, scene.lights
    ids, line_ids = jf.unpack_ids(agents.id), jf.unpack_ids(lines.id)
    assert scene.current_step == official["current_time_index"]
    assert np.flatnonzero(agents.is_ego) == official["sdc_track_index"]
    assert_close(ids, official["track_id"])
    assert_close(agents.type, official["track_type"])
    assert_close(agents.valid, official["valid"])
    assert set(ids[agents.of_interest]) == set(official["objects_of_interest"]) & set(ids)
    targets = {(row, agents.difficulty[row]) for row in np.flatnonzero(agents.to_predict)}
    assert targets == set(map(tuple, official["tracks_to_predict"]))

    table = np.stack([line_ids, lines.kind, lines.type, lines.count], axis=1)
    assert_close(table, official["features"].reshape(-1, 4))
    assert_close(lines.speed_limit[lines.kind == 0], official["speed_limit_mph"] * 0.44704, 1e-5)
    graph = np.stack([line_ids[links.source], jf.unpack_ids(links.target_id), links.kind], axis=1)
    assert_close(graph[links.kind <= 4], official["lane_links"].reshape(-1, 3))

    reports = {}
    for report, stop in zip(official["lights"], official["light_stop_point"], strict=True):
        reports.setdefault((report[0], report[1]), (report[2], stop))
    assert lights.valid.sum() == len(reports)
    lanes, stops = jf.unpack_ids(lights.lane_id).tolist(), jf.to_world(scene, lights.stop_point)
    for (step, lane), (state, stop) in reports.items():
        assert lights.state[lanes.index(lane), step] == state
        assert np.abs(stops[lanes.index(lane), step] - stop).max() < 1e-4


@pytest.mark.parametrize("case", CASES)
def test_smart_has_the_corrected_values(data, case):
    ours, right = smart(data, case), golden(data, case, "corrected")
    for key, expected in right.items():
        if not key.startswith("track/"):
            tolerance = ORIENTATION if key.endswith("orientation") else METRES
            assert_close(ours[key], expected, tolerance, key)
    track = rows_of(golden(data, case, "decoded")["track_id"], ours["agent/id"])
    assert_close(ours["agent/observed_mask"], right["track/observed"][track])
    assert_close(ours["agent/valid_mask"], right["track/causal_valid"][track])
    early = right["track/causal_shape"][track].any(1)
    assert_close(ours["agent/shape"][early, 0], right["track/causal_shape"][track][early], METRES)
    present = right["track/observed"][:, int(read(data, case).current_step)]
    assert set(np.flatnonzero(present)) <= set(track)


@pytest.mark.parametrize("case", SCRIPT_RUNS)
def test_smart_equals_the_script_where_it_has_no_defect(data, case):
    ours, script = smart(data, case), golden(data, case, "reference")
    corrected, now = golden(data, case, "corrected"), int(read(data, case).current_step)
    for key, expected in script.items():
        if not key.startswith("disable_invalid"):
            assert ours[key].dtype == expected.dtype, key
        if key.startswith(("map_", "scenario_id")) and key not in corrected:
            assert_close(ours[key], expected, 3e-3, key)

    rows = rows_of(ours["agent/id"], script["agent/id"])
    assert rows == sorted(rows)
    assert ours["agent/av_idx"] == rows[script["agent/av_idx"]]
    assert np.delete(ours["agent/observed_mask"][:, now], rows).all()
    for key in ("type", "role", "category"):
        assert_close(ours[f"agent/{key}"][rows], script[f"agent/{key}"], name=key)
    valid = ours["agent/valid_mask"][rows]
    filled_from_the_future = script["agent/valid_mask"] & ~valid
    assert not filled_from_the_future[:, now + 1 :].any()
    for key, tolerance in (("position", METRES), ("velocity", SPEED), ("heading", ANGLE)):
        expected = script[f"agent/{key}"].copy()
        expected[filled_from_the_future] = 0
        assert_close(ours[f"agent/{key}"][rows], expected, tolerance, key)
    late = ~valid[:, : now + 1].any(1)
    assert_close(ours["agent/shape"][rows][late], script["agent/shape"][late], METRES)


@pytest.mark.parametrize("case", list(FILES)[:2])
def test_present_only_is_the_scripts_disable_invalid(data, case):
    ours, script = smart(data, case, present_only=True), golden(data, case, "reference")
    assert ours["agent/observed_mask"][:, 10].all()
    common = ours["agent/id"][np.isin(ours["agent/id"], script["agent/id"])]
    assert_close(common, script["agent/id"][script["disable_invalid/rows"]])


def test_example_is_what_tensorflow_reads(data):
    (scene,) = womd.read(data / "womd/inputs/motion_data_one_example.tfrecord")
    lists = np.load(data / "womd/golden/example_features.npz")
    periods = {"past": 10, "current": 1, "future": 80}

    def states(*names):
        rows = [[lists[f"state/{p}/{name}"].reshape(128, -1) for p in periods] for name in names]
        return np.stack([np.hstack(parts) for parts in rows], axis=-1)

    agents, valid = scene.agents, states("valid")[..., 0] > 0
    assert jf.unpack_text(scene.id) == "a3bb37c25ce56418"
    assert scene.current_step == 10
    assert_close(agents.valid, valid)
    assert_close(jf.unpack_ids(agents.id), lists["state/id"])
    assert_close(agents.type, lists["state/type"])
    assert_close(agents.is_ego, lists["state/is_sdc"] > 0)
    assert_close(agents.to_predict, lists["state/tracks_to_predict"] > 0)
    assert_close(agents.of_interest, lists["state/objects_of_interest"] > 0)
    assert_close(jf.to_world(scene, agents.position)[valid], states(*"xyz")[valid], 1e-4)
    assert_close(agents.heading[valid], states("bbox_yaw")[valid][:, 0])
    assert_close(agents.velocity[valid], states("velocity_x", "velocity_y")[valid])
    assert_close(agents.size[valid], states("length", "width", "height")[valid])

    lines, owner = scene.polylines, scene.points.polyline
    xyz = lists["roadgraph_samples/xyz"].reshape(-1, 3)
    assert_close(jf.to_world(scene, scene.points.position), xyz, 1e-4)
    assert_close(jf.unpack_ids(lines.id)[owner], lists["roadgraph_samples/id"])
    codes = np.take(FIRST_WAYMO_CODE, lines.kind) + lines.type
    assert_close(codes[owner], lists["roadgraph_samples/type"])

    lane, state, x, lit = (
        np.concatenate([lists[f"traffic_light_state/{p}/{name}"] for p in periods]).reshape(91, 16)
        for name in ("id", "state", "x", "valid")
    )
    slots = rows_of(jf.unpack_ids(scene.lights.lane_id), lane[lit > 0]), np.nonzero(lit > 0)[0]
    assert scene.lights.valid.sum() == (lit > 0).sum()
    assert_close(scene.lights.state[slots], state[lit > 0])
    assert_close(jf.to_world(scene, scene.lights.stop_point)[slots][:, 0], x[lit > 0], 1e-4)
    assert (len(scene.lights.exists), scene.lights.has_lane.sum()) == (21, 7)
