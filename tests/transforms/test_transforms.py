import dataclasses
import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxfeat as jf
from jaxfeat import transforms
from jaxfeat.adapters import export, rasters, town
from tests.support import checks
from tests.support.checks import assert_close, assert_same, assert_same_angle
from tests.support.scenes import (
    CAPACITY,
    padded_scene,
    random_arrays,
    random_scene,
    seeds,
    with_another_future,
    with_junk,
)
from tests.support.tokens import random_vocabulary

KEY = np.uint32([0, 1])
SMALL = jf.Capacity(agents=3, points=14, polylines=5, links=4, lights=1, route=1)
TRANSFORMS = {
    "recentre": transforms.recentre,
    "rotation": functools.partial(transforms.random_rotation, KEY),
    "mirror": functools.partial(transforms.random_mirror, KEY, probability=1.0),
    "window": functools.partial(transforms.window, history_steps=4, future_steps=6, dt=0.15),
    "crop": functools.partial(transforms.crop, capacity=SMALL),
    "drop_history": functools.partial(transforms.drop_history, KEY, probability=0.5),
    "drop_agents": functools.partial(transforms.drop_agents, KEY, probability=0.5),
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
TOWN = jf.pad(town.scene(3, blocks=1, offset=(664_000, 4_690_000)))


def meaning(scene):
    """The scene with all that is masked made zero."""
    return with_junk(jax.device_get(scene), 0.0)


@each_transform
def test_rules(transform):
    checks.assert_transforms_agree(transform, (padded_scene(1),), (padded_scene(2),), 2e-5)
    checks.assert_lowers_for_accelerators(transform, padded_scene(1))
    for seed in range(6):
        scene = padded_scene(seed)
        assert_same(meaning(transform(with_junk(scene))), meaning(transform(scene)))
    checks.assert_finite(checks.gradient_of(transform)(padded_scene(1)))
    empty = transform(jf.build_scene(jf.TrackArrays(np.zeros((0, 1, 2)))))
    assert not empty.agents.exists.size


@each_transform
@settings(max_examples=15)
@given(seeds)
def test_the_future_changes_no_history(transform, seed):
    def history(arrays):
        scene = jax.device_get(transform(jf.pad(jf.build_scene(**arrays), capacity=CAPACITY)))
        past = slice(0, scene.current_step + 1)
        tracks = [getattr(scene.agents, name)[:, past] for name in scene.agents.per_step]
        return tracks, scene.points, scene.frame

    arrays = random_arrays(seed)
    if arrays["tracks"].valid[:, : arrays["current_step"] + 1].any():
        assert_same(history(with_another_future(arrays, seed)), history(arrays))


@given(seeds, st.integers(0, 8))
def test_recentring_equals_the_oracle_and_to_world_undoes_any_moves(seed, agent):
    scene = padded_scene(seed, offset=(664_000, 4_690_000))
    agents, moved = scene.agents, jax.device_get(transforms.recentre(scene, agent))
    if len(seen := np.flatnonzero(agents.valid[agent, : scene.current_step + 1])):
        heading = agents.heading[agent, seen[-1]]
        turn = np.array([[np.cos(heading), -np.sin(heading)], [np.sin(heading), np.cos(heading)]])
        expected = (agents.position[agents.valid] - agents.position[agent, seen[-1]])[:, :2] @ turn
        assert_close(moved.agents.position[agents.valid][:, :2], expected, 1e-4)
        assert_close(moved.agents.velocity, agents.velocity @ turn, 1e-4)
        assert_same_angle(
            moved.agents.heading[agents.valid], agents.heading[agents.valid] - heading, 1e-5
        )

    moved = jax.device_get(transforms.recentre(transforms.rotate(transforms.mirror(moved), 1.0), 0))
    for table, field in (("agents", "position"), ("lights", "stop_point")):
        valid = getattr(scene, table).valid
        before, after = (getattr(getattr(each, table), field)[valid] for each in (scene, moved))
        assert_close(jf.to_world(moved, after), jf.to_world(scene, before), 2e-4)
        assert_close(jf.to_local(moved, jf.to_world(scene, before)), after, 2e-4)


@given(seeds)
def test_mirroring_twice_is_the_identity(seed):
    scene = padded_scene(seed)
    once = jax.device_get(transforms.mirror(scene))
    assert_same(transforms.mirror(once), scene)
    assert_same(transforms.mirror(scene, False), scene)
    assert_close(once.links.kind, np.array([0, 1, 2, 4, 3, 6, 5])[scene.links.kind])
    assert_close(once.agents.velocity, scene.agents.velocity * [1, -1])
    for row in np.flatnonzero(scene.polylines.exists):
        own = scene.points.exists & (scene.points.polyline == row)
        order = -1 if scene.polylines.kind[row] == jf.PolylineKind.ROAD_EDGE else 1
        assert_close(once.points.position[own], scene.points.position[own][::order] * [1, -1, 1])


def test_rotating_leaves_relative_features_unchanged():
    def relative(scene):
        vbd, catk = jf.vbd_features(scene), jf.catk_features(scene)
        agents = np.asarray(vbd.relations)[:32, :32]
        return (
            agents[..., :2],
            np.cos(agents[..., 2]),
            np.sort(jf.unpack_ids(vbd.polyline_ids)),
            jf.smart_features(scene).map_point.magnitude,
            jf.centerline_features(scene).poses,
            jf.agent_tokens(catk, random_vocabulary()).index,
        )

    assert_same(relative(transforms.rotate(TOWN, 2.0)), relative(TOWN), 1e-3)


def test_a_patch_and_an_export_follow_a_moved_scene():
    def patch(scene, raster):
        return np.asarray(
            jf.trajectron_features(scene, 10, 0, config=jf.NUSCENES, raster=raster).patch
        )

    moved, raster = (
        jax.device_get(transforms.mirror(transforms.recentre(TOWN))),
        rasters.draw_map(TOWN),
    )
    expected = patch(TOWN, raster)[..., ::-1]
    assert_close(patch(moved, raster), expected, 2e-3)
    assert np.abs(patch(moved, rasters.draw_map(moved)) - expected).mean() < 1e-3
    exported = export.vbd(moved, jf.vbd_features(moved))
    assert not exported["origin"].any()
    assert_close(exported["agents_history"][0, -1, :3], np.zeros(3), 1e-6)


@pytest.mark.parametrize("dt", [None, 0.1, 0.04, 0.3])
@given(seeds, st.integers(-2, 26))
def test_a_window_equals_the_oracle(dt, seed, now):
    scene = random_scene(seed)
    cut = transforms.window(
        jf.pad(scene, capacity=CAPACITY), now, history_steps=4, future_steps=6, dt=dt
    )
    cut, agents, lights = jf.unpad(jax.device_get(cut)), scene.agents, scene.lights
    assert (cut.current_step, cut.num_steps, cut.dt) == (4, 11, np.float32(dt or 0.1))
    for step in range(11):
        time = round(now + (step - 4) * (dt or 0.1) / 0.1, 6)
        early, late = int(np.floor(time)), int(np.ceil(time))
        if early < 0 or late >= scene.num_steps:
            assert not cut.agents.valid[:, step].any()
            assert not cut.lights.valid[:, step].any()
            continue
        valid, share = agents.valid[:, early] & agents.valid[:, late], time - early
        place = agents.position[:, early] * (1 - share) + agents.position[:, late] * share
        turn = np.angle(np.exp(1j * (agents.heading[:, late] - agents.heading[:, early])))
        assert_close(cut.agents.valid[:, step], valid)
        assert_close(cut.agents.position[:, step], place * valid[:, None], 1e-4)
        assert_close(
            cut.agents.heading[:, step], (agents.heading[:, early] + share * turn) * valid, 1e-4
        )
        assert_close(cut.lights.state[:, step], lights.state[:, early])


@given(seeds)
def test_cropping_under_jit_equals_cropping_on_the_host(seed):
    scene = random_scene(seed)
    expected = jf.pad(jf.crop(scene, SMALL), capacity=dataclasses.replace(SMALL, steps=24))
    assert_same(transforms.crop(jf.pad(scene, capacity=CAPACITY), SMALL), expected)


def test_cropping_steps_names_the_remedy():
    with pytest.raises(jf.CapacityError, match=r"transforms\.window"):
        transforms.crop(TOWN, jf.Capacity(steps=20))


def test_dropout_spares_what_it_must_and_counts_the_rest():
    agents, key = TOWN.agents, jax.random.key(0)
    thin = jax.device_get(transforms.drop_agents(key, TOWN, probability=1.0))
    assert_close(thin.agents.exists, agents.is_ego | agents.to_predict)
    assert thin.dropped.agents == agents.exists.sum() - thin.agents.exists.sum() > 0
    assert not thin.agents.valid[~thin.agents.exists].any()

    thin = jax.device_get(transforms.drop_history(key, TOWN, probability=0.3))
    assert_close(thin.agents.position[:, 10:], agents.position[:, 10:])
    assert thin.dropped.states == agents.valid.sum() - thin.agents.valid.sum()
    assert abs(thin.dropped.states / agents.valid[:, :10].sum() - 0.3) < 0.06
    assert not thin.agents.position[~thin.agents.valid].any()
    for drop in (transforms.drop_history, transforms.drop_agents):
        roomy = jf.pad(TOWN, capacity=jf.Capacity(agents=77, steps=100))
        assert_same(jf.unpad(drop(key, roomy)), jf.unpad(drop(key, TOWN)))


def test_random_moves_differ_by_key_and_keep_to_their_settings():
    def frame(key):
        turned = transforms.random_rotation(key, padded_scene(0), max_angle=0.5)
        return transforms.random_mirror(key, turned, probability=0.25).frame

    frames = jax.jit(jax.vmap(frame))(jax.random.split(jax.random.key(0), 400))
    assert_close(np.percentile(frames.pose[:, 2], [0, 50, 100]), [-0.5, 0, 0.5], 0.06)
    assert abs(np.mean(np.asarray(frames.mirrored)) - 0.25) < 0.06
