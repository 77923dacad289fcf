import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxfeat as jf
from tests.oracles import smart as oracle
from tests.support.checks import assert_close, assert_same
from tests.support.scenes import CAPACITY, random_arrays, random_scene, seeds, with_another_future


def assert_rows(part, rows):
    """The part holds `rows` and then zeros, also along time."""
    assert_close(part.exists, np.arange(len(part.exists)) < len(rows))
    for name, values in vars(part).items():
        values = np.asarray(values.T if name == "edge_index" else values)
        expected = np.zeros_like(values)
        for number, row in enumerate(rows):
            item = np.asarray(True if name == "exists" else row[name])
            expected[(number, *map(slice, item.shape))] = item
        assert_close(values, expected, 2e-5, name)


def features_of(scene, **settings):
    return jf.smart_features(jf.pad(scene, capacity=CAPACITY), **settings)


@pytest.mark.parametrize("present_only", [False, True])
@given(seeds, st.sampled_from([1, 5, 15]))
def test_equals_the_oracle(present_only, seed, min_span):
    scene = random_scene(seed)
    features = features_of(scene, present_only=present_only, min_span=min_span)
    assert_rows(features.agent, oracle.agents(scene, present_only, min_span))
    parts = features.map_polygon, features.map_point, features.map_edge
    for part, rows in zip(parts, oracle.road_map(scene), strict=True):
        assert_rows(part, rows)


@given(seeds)
def test_the_future_changes_no_input(seed):
    def inputs(arrays):
        scene = jf.build_scene(**arrays)
        features, history = features_of(scene, present_only=True), scene.current_step + 1
        agent, seen = features.agent, scene.agents.valid[:, :history].any(1)
        over_time = ("valid_mask", "observed_mask", "position", "heading", "velocity")
        cut = {name: np.asarray(getattr(agent, name))[:, :history] for name in over_time}
        cut["shape"] = np.asarray(agent.shape)[seen[np.asarray(agent.row)]]
        return scene.origin, features.replace(agent=agent.replace(**cut))

    arrays = random_arrays(seed)
    if arrays["tracks"].valid[:, : arrays["current_step"] + 1].any():
        assert_same(inputs(with_another_future(arrays, seed)), inputs(arrays))


def test_headings_stay_as_logged():
    scene = jf.build_scene(jf.TrackArrays(np.zeros((1, 2, 2)), heading=[[7.77, 9.12]]))
    assert_close(scene.agents.heading, [[7.77, 9.12]], 1e-6)
    assert_close(features_of(scene).agent.heading[0, :2], [7.77, 9.12], 1e-6)


def test_a_checkpoints_own_codes():
    scene = jf.build_scene(jf.TrackArrays(np.zeros((2, 1, 2)), type=[1, 3]))
    features = features_of(scene, codes=jf.SmartCodes(agent_type=(0, 7, 8, 9, 0)))
    assert features.agent.type[:3].tolist() == [7, 9, 0]
