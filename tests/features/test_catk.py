import dataclasses
import functools
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxfeat as jf
from jaxfeat.adapters import export, town, vocabularies
from tests.oracles import catk as oracle
from tests.support import waymo
from tests.support.checks import assert_close, assert_same, assert_same_angle
from tests.support.commands import run
from tests.support.scenes import CAPACITY, random_arrays, seeds, with_another_future
from tests.support.tokens import plane, random_vocabulary

VOCABULARY = random_vocabulary()
NOBODY = jf.TrackArrays(np.zeros((0, 1, 2)))


def features_of(scene):
    padded = jf.pad(scene, capacity=CAPACITY)
    return jax.device_get(jf.catk_features(padded, future_steps=15, max_segments=1500))


def with_short_steps(seed):
    """Lines sampled as Waymo's are, some with gaps, beside lines of corners; and small areas."""
    arrays, rng = random_arrays(seed), np.random.default_rng(seed)
    count = arrays["road_map"].count
    scale = np.repeat(rng.choice([0.3, 0.3, 3], len(count)), count)[:, None]
    steps = rng.normal(0, scale, (count.sum(), 3)) + 3 * (rng.random(scale.shape) < 0.1)
    road_map = dataclasses.replace(arrays["road_map"], points=steps.cumsum(0))
    return jf.build_scene(**arrays | {"road_map": road_map})


@given(seeds)
def test_segments_and_map_tokens_equal_the_oracle(seed):
    scene = with_short_steps(seed)
    features, expected = features_of(scene), oracle.segments(scene)
    segments, tokens = features.segments, np.asarray(jf.map_tokens(features, VOCABULARY))
    assert (segments.exists.sum(), segments.overflow) == (len(expected), 0)
    for n, (row, places, first_step) in enumerate(expected):
        assert segments.polyline[n] == row
        assert_close(segments.traj_pos[n], plane(places), 1e-4)
        assert_same_angle(segments.traj_theta[n], np.angle(first_step), 1e-4 / abs(first_step))
        costs = oracle.map_costs(segments.traj_pos[n], segments.traj_theta[n], VOCABULARY.map)
        assert costs[tokens[n]] <= costs.min() + 1e-4


@pytest.mark.parametrize("k", [1, 4])
@given(seeds)
def test_agent_tokens_equal_the_oracle(k, seed):
    features = features_of(jf.build_scene(**random_arrays(seed)))
    tokens = jax.device_get(jf.agent_tokens(features, VOCABULARY, jax.random.key(seed), k=k))
    agents = features.agent
    assert not tokens.valid[~agents.exists].any()
    for row in np.flatnonzero(agents.exists):
        pose, *targets = oracle.logged_poses(agents, row, 10)
        for n, target in enumerate(targets):
            assert tokens.valid[row, n] == bool(pose and target)
            if not tokens.valid[row, n]:
                pose = target
                continue
            costs, places, headings = oracle.agent_costs(
                pose, target, agents.type[row], VOCABULARY.agent
            )
            chosen = tokens.index[row, n]
            assert costs[chosen] <= np.sort(costs)[k - 1] + 1e-3
            pose = places[chosen], headings[chosen]
            assert_close(tokens.pose[row, n, :2], plane(pose[0]), 1e-3)
            assert_same_angle(tokens.pose[row, n, 2], pose[1], 1e-4)


@functools.cache
def town_features():
    return jax.device_get(jf.catk_features(jf.pad(town.scene(0, blocks=1))))


def test_tokens_decode_to_the_poses_that_they_were_chosen_for():
    features = town_features()
    tokens, types = jax.device_get(jf.agent_tokens(features, VOCABULARY)), features.agent.type
    poses = np.asarray(
        jf.token_trajectories(tokens.index[:, 2:], tokens.pose[:, 1], types, VOCABULARY)
    )
    whole = tokens.valid.all(1)
    assert poses.shape[1:] == (80, 3)
    assert whole.sum() > 10
    assert_close(poses[whole, 4::5, :2], tokens.pose[whole, 2:, :2], 1e-3)
    assert_close(poses[whole, 1, :2], (poses[whole, 0, :2] + poses[whole, 2, :2]) / 2, 1e-3)
    assert np.median(np.abs(poses[..., :2] - features.agent.position[:, 11:, :2])[whole]) < 0.3


def test_draws_follow_the_softmax_of_the_k_best():
    features = town_features()
    same = jax.tree.map(
        lambda v: np.broadcast_to(v[:1], v.shape) if v.ndim else v, features.segments
    )
    drawn = jf.map_tokens(
        features.replace(segments=same), VOCABULARY, jax.random.key(0), k=3, temperature=0.02
    )
    costs = oracle.map_costs(same.traj_pos[0], same.traj_theta[0], VOCABULARY.map)
    weights = np.exp(-costs / 0.02) * (costs <= np.sort(costs)[2])
    assert 0.3 < weights.max() / weights.sum() < 0.9
    assert_close(
        np.bincount(drawn, minlength=len(costs)) / len(drawn), weights / weights.sum(), 0.03
    )
    with pytest.raises(ValueError, match="needs a key"):
        jf.map_tokens(features, VOCABULARY, k=3)
    with pytest.raises(jf.DataError, match="no agent tokens"):
        jf.agent_tokens(features, jf.Vocabulary(map=VOCABULARY.map))


@given(seeds)
def test_the_future_changes_no_token_of_the_history(seed):
    def inputs(arrays):
        features = features_of(jf.build_scene(**arrays))
        tokens = jax.tree.map(lambda leaf: leaf[:, :2], jf.agent_tokens(features, VOCABULARY))
        return features.segments, features.agent.shape, tokens

    arrays = random_arrays(seed)
    if arrays["tracks"].valid[:, : arrays["current_step"] + 1].any():
        assert_same(inputs(with_another_future(arrays, seed)), inputs(arrays))


def test_types_lights_and_an_area_given_by_its_axis():
    kinds = jf.PolylineKind
    road_map = jf.MapArrays(
        [[0, 0], [5, 0]] * 4 + [[9, 9]],
        [2, 2, 2, 2, 1],
        kind=[kinds.CROSSWALK, kinds.ROAD_LINE, kinds.LANE, kinds.LANE, kinds.STOP_SIGN],
        type=[0, jf.LineType.SOLID_WHITE, 0, jf.LaneType.FREEWAY, 0],
        links=[(4, 2, jf.LinkKind.CONTROLLED_LANE)],
    )
    scene = jf.build_scene(NOBODY, road_map, jf.LightArrays([0], [3], [jf.LightState.GO], [[0, 0]]))
    scene = scene.replace(polylines=scene.polylines.replace(width=np.float32([4, 0, 0, 0, 0])))
    segments = features_of(scene).segments
    assert segments.type[:8].tolist() == [2, 0, 7, 9, 9, 9, 9, 0]
    assert segments.light_type[:3].tolist() == [0, 3, 0]
    assert_close(segments.traj_pos[3:7, 0], [[0, 2], [5, 2], [5, -2], [0, -2]], 1e-5)


def test_a_pedestrian_table_is_resampled_to_ten_hertz():
    walk = jf.TrackArrays(np.c_[np.arange(9) * 0.4, np.zeros(9)][None])
    agent = features_of(jf.build_scene(walk, dt=0.4, current_step=4)).agent
    assert agent.valid_mask[0].all()
    assert_close(np.diff(agent.position[0, :, 0]), np.full(25, 0.1), 1e-5)


def test_a_map_that_does_not_fit_is_counted_and_the_command_makes_room(tmp_path):
    scene = jf.build_scene(
        jf.TrackArrays(np.zeros((1, 11, 2)), is_ego=True),
        jf.MapArrays([[0, 0], [25e3, 0]], [2]),
        current_step=10,
    )
    features = features_of(scene)
    assert features.segments.overflow == 3500
    with pytest.raises(jf.CapacityError, match="max_segments=5000"):
        export.catk(scene, features)
    (tmp_path / "in").write_bytes(waymo.framed(waymo.encode(waymo.scenario(scene))))
    run("features", "catk", tmp_path / "in", "-o", tmp_path / "out")
    written = np.load(tmp_path / "out/scene.npz")
    assert_close(written["map_save/traj_pos"][:, 0, 0], np.arange(5000) * 5.0, 5e-3)
    assert written["agent/valid_mask"].shape == (1, 91)


def test_vocabulary_files(tmp_path):
    agents = dict(zip(("veh", "ped", "cyc"), VOCABULARY.agent, strict=True))
    np.savez(tmp_path / "map.npz", traj_src=VOCABULARY.map.astype(float))
    (tmp_path / "agent.pkl").write_bytes(pickle.dumps({"token_all": agents}))
    assert_same(vocabularies.load(tmp_path / "agent.pkl", tmp_path / "map.npz"), VOCABULARY)
    for content, cause in [
        ({"traj_src": print}, "names builtins.print"),
        ([1], "no vocabulary"),
        ({"traj_src": VOCABULARY.map[:, :3]}, r"\(11, 2\) for each token"),
        (agents | {"ped": agents["ped"][:5]}, "equally many"),
        ({"traj_src": VOCABULARY.map}, "second map vocabulary"),
    ]:
        (tmp_path / "bad.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(jf.DataError, match=f"bad.pkl: .*{cause}"):
            vocabularies.load(tmp_path / "map.npz", tmp_path / "bad.pkl")
