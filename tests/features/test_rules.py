"""What every feature function promises."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxfeat as jf
from jaxfeat.adapters import town
from tests.support.checks import (
    assert_finite,
    assert_lowers_for_accelerators,
    assert_same,
    assert_transforms_agree,
    gradient_of,
)
from tests.support.scenes import CAPACITY, padded_scene, random_scene, seeds, with_junk
from tests.support.tokens import random_vocabulary

ANY_TYPE = dataclasses.replace(jf.NUSCENES.types[0], agent_types=tuple(jf.AgentType), radii=(60.0,))
EVERYONE = jf.TrajectronConfig(types=(ANY_TYPE,), robot_type="VEHICLE")
VOCABULARY = random_vocabulary()


def tokenised(scene):
    features = jf.catk_features(scene, history_steps=5, future_steps=10, max_segments=40)
    return features, jf.map_tokens(features, VOCABULARY), jf.agent_tokens(features, VOCABULARY)


FEATURES = {
    "smart": jf.smart_features,
    "vbd": functools.partial(jf.vbd_features, num_agents=4, num_polylines=6, nearest_points=9),
    "catk": tokenised,
    "centerline": lambda scene: jf.centerline_features(scene, 0, samples=9),
    "trajectron": lambda scene: jf.trajectron_features(
        scene.replace(dt=np.float32(1)), 3, 0, config=EVERYONE, max_neighbours=3, rotation=0.5
    ),
}
features = pytest.mark.parametrize("function", FEATURES.values(), ids=FEATURES)
gradient = functools.cache(gradient_of)


@features
def test_transforms_agree(function):
    assert_transforms_agree(function, (padded_scene(1),), (padded_scene(2),))


@features
def test_it_lowers_for_accelerators(function):
    assert_lowers_for_accelerators(function, padded_scene(0))


@features
@settings(max_examples=15)
@given(seeds)
def test_junk_reaches_no_output_and_no_gradient(function, seed):
    scene = padded_scene(seed)
    assert_finite((function(scene), gradient(function)(scene)))
    for junk in (np.nan, -1e30):
        assert_same(function(with_junk(scene, junk)), function(scene))
        assert_same(gradient(function)(with_junk(scene, junk)), gradient(function)(scene))


@features
@settings(max_examples=15)
@given(seeds)
def test_a_larger_capacity_only_adds_zeros(function, seed):
    larger = jf.Capacity(**{axis: 2 * size + 111 for axis, size in CAPACITY.sizes().items()})
    roomy = jax.device_get(function(jf.pad(random_scene(seed), capacity=larger)))

    def grown(small, large):
        widths = [(0, b - a) for a, b in zip(small.shape, large.shape, strict=True)]
        return np.pad(small, widths) if widths else small

    assert_same(roomy, jax.tree.map(grown, function(padded_scene(seed)), roomy), 1e-5)


@features
def test_another_scene_does_not_compile_again(function):
    traces = []
    counted = jax.jit(lambda scene: traces.append(scene) or function(scene))
    for seed in range(3):
        counted(padded_scene(seed, offset=(1e5 * seed, 0)))
    assert len(traces) == 1


@features
def test_utm_coordinates_give_the_same_features(function):
    near, far = (town.scene(3, blocks=1, offset=at) for at in ((0, 0), (664_000, 4_690_000)))
    assert (far.origin - near.origin).tolist() == [664_000, 4_690_000, 0]
    assert_same(function(far), function(near), 1e-3)


@features
@pytest.mark.parametrize("kind", [None, jf.PolylineKind.ROAD_EDGE])
def test_a_scene_without_lanes_or_lights(function, kind):
    road_map = kind and jf.MapArrays([[0.0, 0.0], [1.0, 0.0]], [2], kind=kind)
    scene = jf.build_scene(jf.TrackArrays(np.ones((2, 11, 2))), road_map, current_step=10)
    usual = jax.tree.map(np.shape, function(padded_scene(0)))
    assert jax.tree.map(np.shape, function(jf.pad(scene, capacity=CAPACITY))) == usual
    assert_finite(function(scene))


@features
def test_an_empty_scene(function):
    result = function(jf.build_scene(jf.TrackArrays(np.zeros((0, 1, 2)))))
    assert not any(leaf.any() for leaf in jax.tree.leaves(result) if leaf.dtype in ("?", "f4"))


@features
def test_a_batch_without_vmap_is_explained(function):
    with pytest.raises(jf.DataError, match=r"jax\.vmap"):
        function(jf.stack([random_scene(0)], capacity=CAPACITY))
