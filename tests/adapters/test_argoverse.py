import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import argoverse
from tests.support.argoverse import MAP, TRACKS, write_scenario
from tests.support.checks import assert_close
from tests.support.commands import run


@pytest.fixture
def folder(tmp_path):
    return write_scenario(tmp_path)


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
