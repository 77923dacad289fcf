import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

import jaxfeat as jf
from jaxfeat import sim
from jaxfeat.adapters import town
from tests.oracles import sim as oracle
from tests.support.checks import (
    assert_close,
    assert_finite,
    assert_same,
    assert_same_angle,
    assert_transforms_agree,
    gradient_of,
)
from tests.support.scenes import padded_scene, random_scene, seeds, with_junk

MIXED = functools.partial(sim.Config, remove_non_vehicles=False, episode_len=12)


def crowd(seed):
    """Twenty agents in a small yard, so that contacts, goals and gaps all occur."""
    rng = np.random.default_rng(seed)
    velocity = rng.normal(0, 4, (20, 1, 2)) * (rng.random((20, 1, 1)) < 0.8)
    tracks = jf.TrackArrays(
        rng.uniform(-10, 10, (20, 1, 2)) + velocity * np.arange(12)[:, None] / 10,
        valid=rng.random((20, 12)) < 0.9,
        velocity=np.repeat(velocity, 12, axis=1),
        heading=rng.uniform(-4, 4, (20, 12)),
        type=rng.choice([1, 1, 2, 3], 20),
        controllable=rng.random(20) < 0.6,
    )
    kind, count = np.array([2, 3, 3, 4, 1, *[0] * 30]), [3, 1, 1, 4, 2, *[10] * 30]
    points = rng.uniform(-12, 12, (sum(count), 2))
    return jf.build_scene(tracks, jf.MapArrays(points, count, kind=kind))


@pytest.mark.parametrize(
    "config",
    [
        MIXED(collision_behavior="ignore", obs_radius=9.0),
        MIXED(collision_behavior="remove", dynamics_model="bicycle"),
        MIXED(
            collision_behavior="stop",
            dynamics_model="delta_local",
            road_obs_algorithm="k_nearest_roadpoints",
        ),
    ],
    ids=lambda config: config.dynamics_model,
)
@settings(max_examples=8)
@given(seeds)
def test_equals_the_oracle(config, seed):
    world, rng = sim.prepare(crowd(seed), config), np.random.default_rng(seed)
    state, expected = sim.reset(world), oracle.Simulator(world)
    for step in range(12):
        actions = np.float32(rng.uniform(-1, 1, (64, 3)) * [7, 1.2, 1] / (1 + 5 * (step % 2)))
        state = jax.device_get(sim.step(world, state, actions))
        expected.step(actions)
        reward, seen = np.asarray(sim.reward(world, state)), np.asarray(sim.observe(world, state))
        for n, agent in enumerate(expected.agents):
            hits = {hit for hit in ("road", "vehicle", "other") if getattr(state, f"hit_{hit}")[n]}
            flags = state.present[n], state.done[n], state.reached_goal[n], hits
            assert flags == (agent.present, agent.done, agent.goal, agent.hits)
            assert reward[n] == agent.goal - 0.5 * len(hits)
            if agent.present and n % 4 == step % 4:
                assert abs(complex(*state.position[n]) - agent.place) < 1e-4
                assert_same_angle(state.heading[n], agent.heading, 1e-4)
                assert_close(seen[n], expected.observe(n), 1e-4)
    assert state.done.all()


@given(seeds)
def test_roads_are_reduced_as_by_walking_them(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 60, 6)
    lines = [np.float32(rng.normal([0.5, 0], 0.1, (n, 2)).cumsum(0) + 5000) for n in count]
    road_map = jf.MapArrays(np.concatenate(lines), count)
    scene = jf.build_scene(jf.TrackArrays([[[5000.0, 5000.0]]]), road_map)
    roads = sim.prepare(scene).roads
    kept = [oracle.reduce_line(line, np.float32(0.1)) for line in lines]
    middles = np.concatenate([(np.float64(line[1:]) + line[:-1]) / 2 for line in kept])
    assert_close(np.c_[roads.x, roads.y][roads.entity > 0] + 5000, middles, 1e-3)


def test_areas_become_one_rectangle_each():
    crossing = [[0, 0], [2, 0], [2, 6], [0, 6], [-1, 3]]
    kinds = [jf.PolylineKind.DRIVEWAY, jf.PolylineKind.CROSSWALK, jf.PolylineKind.STOP_SIGN]
    road_map = jf.MapArrays([*crossing, *crossing, [7, 8]], [5, 5, 1], kind=kinds)
    roads = sim.prepare(jf.build_scene(jf.TrackArrays([[[0.0, 0.0]]]), road_map)).roads
    rows = np.c_[roads.entity, roads.x, roads.y, roads.heading, roads.half_length, roads.half_width]
    assert_close(rows[:3], [[4, 1, 3, np.pi / 2, 3, 1], [6, 7, 8, 0, 0.2, 0.2], [0] * 6], 1e-6)


@pytest.mark.parametrize(
    ("settings", "rows", "controlled", "static"),
    [
        ({}, [5, 4, 0, 1], [5, 4], [1]),
        ({"max_controlled_agents": 1}, [5, 4, 0, 1], [5], [1]),
        ({"remove_non_vehicles": False}, [5, 4, 3, 0, 1], [5, 4, 3], [1]),
        ({"init_mode": "all_valid"}, [5, 4, 0, 1], [5, 4, 1], []),
        ({"init_mode": "all_objects"}, [5, 4, 3, 0, 1, 2], [5, 4, 3, 1], []),
        ({"init_mode": "womd_tracks_to_predict"}, [5, 4, 3, 0, 1, 2], [4], []),
    ],
)
def test_who_takes_part(settings, rows, controlled, static):
    """Row 0 is an expert, 1 is parked, 2 comes late, 3 walks, 4 is to predict and 5 is the ego."""
    row = np.arange(6)
    tracks = jf.TrackArrays(
        np.arange(2)[None, :, None] * np.where(row == 1, 0.1, 9)[:, None, None] * [1, 0],
        valid=np.c_[row != 2, row >= 0],
        type=1 + (row == 3),
        controllable=row != 0,
        of_interest=row == 3,
        to_predict=row == 4,
        is_ego=row == 5,
    )
    slots = sim.prepare(jf.build_scene(tracks), sim.Config(**settings)).slots
    found = [slots.row[mask].tolist() for mask in (slots.exists, slots.controlled, slots.static)]
    assert found == [rows, controlled, static]


def test_what_finds_no_room_is_counted():
    zigzag = np.c_[np.arange(10_050), np.arange(10_050) % 2]
    scene = jf.build_scene(jf.TrackArrays(np.zeros((70, 1, 2))), jf.MapArrays(zigzag, [10_050]))
    world = sim.prepare(scene)
    assert (world.dropped_agents, world.dropped_road_rows) == (6, 49)
    with pytest.raises(jf.CapacityError, match="road_rows must be 10000, not 512"):
        sim.prepare(scene, road_rows=512)


def lone_car(**settings):
    tracks = jf.TrackArrays([[[0.0, 0.0], [50.0, 0.0]]], velocity=[[[0.2, 0], [0, 0]]], heading=0.0)
    world = sim.prepare(jf.build_scene(tracks), sim.Config(**settings))
    return world, sim.reset(world)


def test_the_quirks_that_policies_have_learnt():
    world, state = lone_car()
    braking = [state := sim.step(world, state, np.full(64, 6)) for _ in range(2)]
    assert_close([each.velocity[0, 0] for each in braking], [-0.2, -0.2], 1e-3)
    assert sim.action_table()[48, 1] == np.float32(1.571)
    assert sim.step(*lone_car(), np.full(64, 48)).heading[0] < 0


def test_the_state_model_and_the_sparse_reward():
    world, state = lone_car(dynamics_model="state", reward_type="sparse_on_goal_achieved")
    state = sim.step(world, state, np.tile(np.float32([49, 1, 1, 4, 2, 3, 0, 0, 0, 0]), (64, 1)))
    assert_close(
        np.r_[state.position[0], state.heading[:1], state.velocity[0]],
        [49, 1, 4 - 2 * np.pi, 2, 3],
        1e-6,
    )
    assert np.flatnonzero(sim.reward(world, state)).tolist() == [0]
    with pytest.raises(jf.DataError, match="no action table"):
        sim.step(world, state, np.zeros(64, np.int32))


def test_observation_switches():
    def seen(**settings):
        world = sim.prepare(crowd(0), MIXED(**settings))
        observation = np.asarray(sim.observe(world, sim.reset(world))[0])
        assert len(observation) == world.config.observation_size
        return observation

    whole = seen()  # each setting is another program, which may round the last bit differently
    assert_close(seen(ego_state=False, road_map_obs=False), whole[6:384], 1e-7)
    assert_close(seen(partner_obs=False), np.delete(whole, range(6, 384)), 1e-7)
    assert_close(seen(reward_type="reward_conditioned"), np.insert(whole, 6, [-0.5, 1, -0.5]), 1e-7)
    turn = 2 * np.pi
    scales = [100, 30, 15, 1e3, 1e3, 1, *[100, 1e3, 1e3, turn, 30, 15] * 63]
    scales += [1e3, 1e3, 100, 100, 100, turn, *[1] * 7] * 200
    assert_close(seen(norm_obs=False), whole * scales, 1e-4)


def two_steps(world):
    state = sim.reset(world)
    for _ in range(2):
        state = sim.step(world, state, jnp.full((64, 2), 0.3))
    return sim.observe(world, state, jnp.arange(4)), state, sim.reward(world, state)


def test_transforms_agree_and_gradients_are_finite():
    first, second = jf.unstack(sim.prepare([crowd(0), crowd(1)], MIXED()))
    assert_transforms_agree(two_steps, (first,), (second,))
    assert_finite(gradient_of(two_steps)(first))


@given(seeds)
def test_a_scenes_padding_changes_nothing(seed):
    config = MIXED(init_mode="all_objects")
    world = sim.prepare(with_junk(padded_scene(seed)), config)
    assert_same(world, sim.prepare(random_scene(seed), config))
    assert_finite(two_steps(world))


def test_a_scene_in_utm_has_the_roads_of_its_own_frame():
    scene = town.scene(1, blocks=1, offset=(664_000, 4_690_000))
    assert_same(sim.prepare(scene), sim.prepare(scene.replace(origin=scene.origin * 0)))


@pytest.mark.parametrize(
    "setting",
    [{"collision_behavior": "Stop"}, {"obs_radius": -1}, {"norm_obs": "no"}, {"episode_len": 0.5}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(jf.DataError, match=f"{next(iter(setting))} is .*, but must be"):
        sim.Config(**setting)
