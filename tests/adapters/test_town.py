import numpy as np

import jaxfeat as jf
from jaxfeat.adapters import town
from tests.support.checks import assert_close, assert_same


def test_a_seed_fixes_the_scene():
    assert_same(town.scene(4), town.scene(4))
    assert not np.array_equal(town.scene(4).agents.position, town.scene(5).agents.position)


def test_it_has_all_that_a_waymo_scene_has():
    scene = town.scene(0)
    assert set(scene.polylines.kind) == set(range(jf.PolylineKind.DRIVEWAY + 1))
    assert set(scene.agents.type) == {1, 2, 3}
    assert set(scene.lights.state.ravel()) == {4, 5, 6}
    assert (np.diff(scene.agents.valid.astype(int)) == 1).any()


def test_lanes_join_their_successors():
    scene = town.scene(1)
    lines, links, onward = scene.polylines, scene.links, scene.links.kind == jf.LinkKind.SUCCESSOR
    ends = (lines.start + lines.count - 1)[links.source[onward]]
    starts = lines.start[links.target[onward]]
    assert_close(scene.points.position[ends], scene.points.position[starts], 1e-3)


def test_velocities_agree_with_positions():
    agents = town.scene(2).agents
    both = agents.valid[:, 1:] & agents.valid[:, :-1]
    moved = np.diff(agents.position[..., :2], axis=1) / 0.1
    assert_close(moved[both], agents.velocity[:, :-1][both], 1.0)
