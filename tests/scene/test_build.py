import jax
import numpy as np
import pytest

import jaxfeat as jf
from tests.support.checks import assert_close, assert_same

STILL = np.zeros((2, 3, 2))
LANES = {"points": np.arange(10.0).reshape(5, 2), "count": [2, 1, 2], "id": [10, 11, 12]}


def test_utm_precision_and_the_way_back():
    world = np.array([[[664000.5, 4690000.2], [664000.5, 4690000.3]]])
    scene = jax.device_put(jf.build_scene(jf.TrackArrays(world)))
    assert_close(np.diff(scene.agents.position[0, :, 1]), [0.1], 1e-6)
    assert_close(jf.to_world(scene, scene.agents.position[..., :2]), world, 1e-6)
    assert_close(jf.to_local(scene, world), scene.agents.position[..., :2])
    batch = jf.stack([scene, jf.build_scene(jf.TrackArrays(-world))])
    assert_close(jf.to_world(batch, batch.agents.position[:, 0, :, :2]), [*world, *-world], 1e-6)


def test_ids_and_names_survive_the_device():
    tracks = jf.TrackArrays(STILL, id=[2**40 + 5, -1], name=["AV", "Zoë"])
    scene = jax.jit(lambda scene: scene)(jf.build_scene(tracks, id="größe"))
    assert jf.unpack_ids(scene.agents.id).tolist() == [2**40 + 5, -1]
    assert jf.unpack_text(scene.agents.name) == ["AV", "Zoë"]
    assert jf.unpack_text(scene.id) == "größe"


def test_defaults_look_only_backwards():
    position = [[[0, 0], [0, 1], [9, 9], [0, 3], [0, 3], [10, 3]]]
    tracks = jf.TrackArrays(position, valid=[np.arange(6) != 2], type=jf.AgentType.CYCLIST)
    scene = jf.build_scene(tracks, dt=0.5)
    assert_close(scene.agents.velocity[0], [[0, 0], [0, 2], [0, 0], [0, 2], [0, 0], [20, 0]])
    assert_close(scene.agents.heading[0] / np.pi, [0, 0.5, 0, 0.5, 0.5, 0], 1e-6)
    assert_close(scene.agents.size[0, 0], jf.DEFAULT_SIZES[jf.AgentType.CYCLIST], 1e-6)
    assert not scene.has_height


def test_fillers_on_invalid_steps_leave_no_trace():
    def build(filler):
        values = np.array([[[filler] * 3, [1.0, 2.0, 3.0]]])
        rest = {"size": values, "velocity": values[..., :2], "heading": values[..., 0]}
        return jf.build_scene(jf.TrackArrays(values, valid=[[False, True]], **rest))

    for filler in (-1, np.nan, 1e300):
        assert_same(build(filler), build(0))


def test_a_negative_size_is_masked_and_counted():
    size = np.ones((2, 3, 3))
    size[1, 2, 0] = -1.3
    scene = jf.build_scene(jf.TrackArrays(STILL, size=size))
    assert np.argwhere(~scene.agents.valid).tolist() == [[1, 2]]
    assert scene.agents.size.min() == 0
    assert scene.dropped.states == 1


def test_links_become_rows_and_pass_through_a_one_point_lane():
    links = [(1, 12, 2), (0, 11, 2), (2, 99, 2)]
    table = jf.build_scene(jf.TrackArrays(STILL), jf.MapArrays(**LANES, links=links)).links
    assert (table.source.tolist(), table.target.tolist()) == ([0, 1, 2], [1, 2, 0])
    assert table.valid.tolist() == [True, True, False]
    assert jf.unpack_ids(table.target_id).tolist() == [11, 12, 99]


def test_a_light_follows_its_lane_whatever_the_order():
    rng = np.random.default_rng(0)
    lanes = np.concatenate([rng.permutation(20) for _ in range(3)])
    steps = np.arange(3).repeat(20)
    lights = jf.LightArrays(steps, lanes, (lanes + steps) % 9, np.c_[lanes // 2, lanes // 2])
    road_map = jf.MapArrays(np.zeros((19, 2)), [1] * 19)
    scene = jf.build_scene(jf.TrackArrays(STILL), road_map, lights)
    ids = jf.unpack_ids(scene.lights.lane_id)
    assert sorted(ids) == list(range(20))
    assert_close(scene.lights.state, (ids[:, None] + np.arange(3)) % 9)
    assert_close(scene.lights.has_lane, ids != 19)
    assert_close(scene.lights.lane, ids * (ids != 19))
    assert jf.vbd_features(scene).overflow.lights == 4


def test_a_scene_shares_no_memory_with_its_inputs():
    flags, difficulty, valid = np.array([True, False]), np.int32([1, 2]), np.ones((2, 3), bool)
    roles = dict.fromkeys(("is_ego", "of_interest", "to_predict"), flags)
    scene = jf.build_scene(jf.TrackArrays(STILL, valid=valid, difficulty=difficulty, **roles))
    for given in (flags, difficulty, valid):
        assert not any(np.shares_memory(given, leaf) for leaf in jax.tree.leaves(scene))


@pytest.mark.parametrize(
    ("tracks", "road_map", "settings", "message"),
    [
        ({"position": np.zeros((3, 2))}, {}, {}, r"shape \(3, 2\), not \(agents, steps"),
        ({"heading": np.zeros(3)}, {}, {}, r"heading has shape \(3,\), where \(2, 3\)"),
        ({"position": STILL + np.nan, "id": [7, 8]}, {}, {}, "track 7: its position is NaN"),
        ({"heading": np.inf}, {}, {}, "heading is NaN, infinite"),
        ({"type": [1, 9]}, {}, {}, "type holds 9"),
        ({"id": [1.5, 2]}, {}, {}, "ids must be integers"),
        ({"is_ego": True}, {}, {}, "2 agents are marked as the ego"),
        ({}, {"count": [2, 2, 2]}, {}, "add up to 6, but it has 5"),
        ({}, {"points": np.full((5, 2), np.nan)}, {}, "map feature 10: a point is NaN"),
        ({}, {"links": [(3, 10, 1)]}, {}, "source holds 3"),
        ({}, {}, {"current_step": 3}, "current step is 3"),
        ({}, {}, {"dt": 0}, "dt is 0"),
        ({}, {}, {"id": "x" * 200}, "must fit in 128 bytes"),
    ],
)
def test_bad_arrays_are_named(tracks, road_map, settings, message):
    tracks, road_map = {"position": STILL} | tracks, LANES | road_map
    with pytest.raises(jf.DataError, match=message):
        jf.build_scene(jf.TrackArrays(**tracks), jf.MapArrays(**road_map), **settings)
