import numpy as np
import pytest
from hypothesis import given

import jaxfeat as jf
from jaxfeat.adapters import town, womd
from tests.oracles import vbd as oracle
from tests.support.checks import assert_close, assert_same, assert_same_angle
from tests.support.scenes import CAPACITY, random_arrays, random_scene, seeds, with_another_future

TIGHT = {"num_agents": 3, "num_polylines": 4, "num_lights": 2, "nearest_points": 5}
ROOMY = {"num_agents": 12, "num_polylines": 16, "num_lights": 8, "nearest_points": 3000}
DEFAULTS = {"num_agents": 32, "num_polylines": 256, "num_lights": 16, "nearest_points": 3000}
ANCHORS = {
    name: np.full((4, 2), number, np.float32)
    for number, name in enumerate(("vehicle", "pedestrian", "cyclist"), 1)
}


def assert_equals_oracle(features, scene, sizes, atol, mask=None):
    expected, overflow = oracle.features(scene, ANCHORS, **sizes, mask=mask)
    relations = expected.pop("relations")
    for name, values in expected.items():
        assert_close(getattr(features, name), values, 1e-5, name)
    assert_close(features.relations[..., :2], relations[..., :2], atol)
    assert_same_angle(features.relations[..., 2], relations[..., 2], 1e-5)
    assert tuple(vars(features.overflow).values()) == overflow


@pytest.mark.parametrize("sizes", [TIGHT, ROOMY], ids=["tight", "roomy"])
@given(seeds)
def test_equals_the_oracle(sizes, seed):
    scene, mask = random_scene(seed), np.random.default_rng(seed).random(CAPACITY.agents) < 0.8
    padded = jf.pad(scene, capacity=CAPACITY)
    features = jf.vbd_features(padded, agent_mask=mask, anchors=ANCHORS, **sizes)
    assert_equals_oracle(features, scene, sizes, 1e-4, mask[: len(scene.agents.exists)])


def test_a_real_scene_equals_the_oracle(data):
    (scene,) = womd.read(data / "womd/inputs/motion_data_one_scenario.tfrecord")
    features = jf.vbd_features(jf.pad(scene), anchors=ANCHORS)
    assert features.polylines[..., 3].any()
    assert_equals_oracle(features, scene, DEFAULTS, 2e-4)


@given(seeds)
def test_the_future_changes_no_input(seed):
    def inputs(arrays):
        features = jf.vbd_features(jf.pad(jf.build_scene(**arrays), capacity=CAPACITY), **ROOMY)
        return features.replace(agents_future=None, agents_future_valid=None)

    arrays = random_arrays(seed)
    assert_same(inputs(with_another_future(arrays, seed)), inputs(arrays))


def test_default_layout():
    features = jf.vbd_features(town.scene(seed=0))
    assert features.agents_history.shape == (32, 11, 8)
    assert features.agents_future.shape == (32, 81, 5)
    assert features.polylines.shape == (256, 30, 5)
    assert features.traffic_light_points.shape == (16, 3)
    assert_close(features.anchors, np.zeros((32, 64, 2)))


def test_an_element_at_zero_with_id_zero_is_ordinary():
    tracks = jf.TrackArrays([[[0.0, 0.0]], [[3.0, 4.0]]], heading=0.0)
    scene = jf.build_scene(tracks, jf.MapArrays([[0.0, 1.0], [0.0, 2.0]], [2], id=[0]))
    features = jf.vbd_features(jf.pad(scene, capacity=CAPACITY), **ROOMY)
    assert features.relations[0, 1].tolist() == [-3, -4, 0]
    assert_close(features.relations[0, 12], [0, -1, -np.pi / 2], 1e-6)


def test_anchors_need_every_type():
    with pytest.raises(jf.DataError, match="cyclist"):
        jf.vbd_features(random_scene(0), anchors={"vehicle": ANCHORS["vehicle"]})
