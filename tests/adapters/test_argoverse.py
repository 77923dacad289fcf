import json

import numpy as np
import pandas as pd
import pytest

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import argoverse
from tests.support.checks import assert_close
from tests.support.commands import run

TRACKS, MAP = "scenario_ab.parquet", "log_map_archive_ab.json"


def line(*xy):
    return [{"x": 1000 + x, "y": y, "z": 20} for x, y in xy]


def lane(id, y, **links):
    sides = {
        "left_lane_boundary": line((0, y + 2), (9, y + 2)),
        "right_lane_boundary": line((0, y - 2), (9, y - 2)),
    }
    marks = {
        "left_lane_mark_type": "DASHED_WHITE",
        "right_lane_mark_type": "DASHED_WHITE" if y else "NONE",
    }
    return (
        {"id": id, "lane_type": "VEHICLE", "predecessors": [], "successors": []}
        | sides
        | marks
        | links
    )


@pytest.fixture
def folder(tmp_path):
    rows = [("AV", "vehicle", 1, step, 1000.0 + step) for step in range(12)]
    rows += [("77", "motorcyclist", 3, step, 1001.0) for step in (2, 9)]
    table = pd.DataFrame(
        rows, columns=["track_id", "object_type", "object_category", "timestep", "position_x"]
    )
    rest = dict.fromkeys(("position_y", "heading", "velocity_x", "velocity_y"), 0.0)
    table.assign(observed=table.timestep < 8, scenario_id="ab", **rest).to_parquet(
        tmp_path / TRACKS
    )
    content = {
        "lane_segments": {"1": lane(1, 0, left_neighbor_id=2, successors=[99]), "2": lane(2, 4)},
        "pedestrian_crossings": {
            "1": {"id": 1, "edge1": line((0, 0), (0, 5)), "edge2": line((2, 0), (2, 5))}
        },
    }
    (tmp_path / MAP).write_text(json.dumps(content))
    return tmp_path


def test_tracks_and_map(folder):
    (scene,) = argoverse.read(folder)
    agents, lines, links = scene.agents, scene.polylines, scene.links
    assert (jf.unpack_text(scene.id), scene.current_step) == ("ab", 7)
    assert (jf.unpack_text(agents.name), agents.type.tolist()) == (["77", "AV"], [3, 1])
    assert (agents.is_ego.tolist(), agents.to_predict.tolist()) == ([False, True], [True, False])
    assert np.flatnonzero(agents.valid[0]).tolist() == [2, 9]
    assert lines.kind.tolist() == [0, 7, 1, 0, 7, 1, 4]
    assert_close(
        jf.to_world(scene, scene.points.position[:19, :2]),
        np.c_[1000 + np.arange(19) / 2, np.zeros(19)],
        1e-5,
    )
    own = np.c_[links.kind, links.target, links.valid][links.source == 0]
    assert own.tolist() == [[2, 0, 0], [3, 3, 1], [5, 2, 1], [8, 1, 1]]


def test_a_stride_keeps_the_last_observed_step(folder):
    (scene,) = argoverse.read(folder, stride=5)
    assert (scene.current_step, scene.dt) == (1, 0.5)
    assert_close(jf.to_world(scene, scene.agents.position[1, :, :2])[:, 0], [1002, 1007])


@pytest.mark.parametrize("pattern", ["", "*", MAP, TRACKS])
def test_a_scenario_is_one_input(folder, pattern, capsys):
    assert adapters.find_inputs([folder / pattern], print) == [folder / TRACKS]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("name", "other"), [(MAP, TRACKS), (TRACKS, MAP)])
def test_a_damaged_or_missing_half_is_named(folder, name, other):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    assert f"{folder / name}: it is not an Argoverse 2" in run("info", folder).error
    (folder / name).unlink()
    assert "an Argoverse scenario needs one" in run("info", folder / other).error
