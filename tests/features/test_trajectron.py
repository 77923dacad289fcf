import dataclasses
import functools

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxfeat as jf
from jaxfeat.adapters import export, rasters, town
from tests.oracles import trajectron as oracle
from tests.support.checks import assert_close, assert_same
from tests.support.scenes import CAPACITY, random_arrays, seeds, with_another_future

SHORT = dataclasses.replace(jf.NUSCENES, history=3, future=2, min_history=0, min_future=0)
SLOW = dataclasses.replace(
    SHORT,
    addition_filter=(0.3, 0.2),
    removal_filter=(1.0, 0.5, 0.25),
    robot_type="VEHICLE",
    min_track_steps=3,
)
INSTANT = dataclasses.replace(
    SHORT, addition_filter=(1.0,), removal_filter=(1.0,), min_track_steps=1
)


def crowded(seed):
    arrays = random_arrays(seed)
    tracks = arrays["tracks"]
    changes = {"position": tracks.position / 3, "type": 1 + tracks.type % 3 * 3 // 2}
    return arrays | {"tracks": dataclasses.replace(tracks, **changes), "dt": 0.5}


@pytest.mark.parametrize(("config", "focal"), [(SLOW, 0), (SLOW, 1), (INSTANT, 0)])
@given(seeds)
def test_equals_the_oracle(config, focal, seed):
    scene, kind = jf.build_scene(**crowded(seed)), config.types[focal]
    settings = {"config": config, "node_type": kind.name}
    samples = list(zip(*jf.trajectron_samples(scene, **settings), strict=True))
    assert samples == oracle.samples(scene, config, kind)
    for step, row in samples[:: len(samples) // 5 + 1]:
        padded, rotation = jf.pad(scene, capacity=CAPACITY), float(step)
        ours = jax.device_get(
            jf.trajectron_features(padded, step, row, rotation=rotation, **settings)
        )
        expected = oracle.sample(scene, step, row, config, rotation)
        for name, listed in expected.pop("neighbours").items():
            mine = ours.neighbours[name]
            assert mine.row[mine.exists].tolist() == list(listed)
            assert not mine.states[~mine.exists].any()
            for n, values in listed.items():
                assert_same((mine.scale[n], mine.states[n], mine.valid[n].tolist()), values, 1e-4)
        for name, values in expected.items():
            assert_close(getattr(ours, name), values, 1e-4, name)


@given(seeds)
def test_the_future_changes_no_input(seed):
    def inputs(arrays):
        scene = jf.pad(jf.build_scene(**arrays), capacity=CAPACITY)
        own = functools.partial(jf.trajectron_features, scene, scene.current_step, config=INSTANT)
        return [own(row).replace(y=None, y_st=None, y_valid=None) for row in range(4)]

    arrays = crowded(seed)
    assert_same(inputs(with_another_future(arrays, seed)), inputs(arrays))


def walkers(*xs):
    return jf.build_scene(
        jf.TrackArrays([[[x, 0.0]] * 20 for x in xs], type=jf.AgentType.PEDESTRIAN)
    )


def test_a_cap_keeps_the_nearest_and_counts_the_rest():
    scene = walkers(0, 2.5, -1, 9, 2)
    every, two = (
        jf.trajectron_features(scene, 5, 0, max_neighbours=n).neighbours["PEDESTRIAN"]
        for n in (None, 2)
    )
    assert (every.exists.sum(), every.overflow) == (3, 0)
    assert (two.row.tolist(), two.overflow) == ([2, 4], 1)
    assert_close(two.states, every.states[two.row])


@pytest.mark.parametrize(("step", "agent"), [(-1, 0), (20, 0), (500, 0), (5, -1), (5, 2)])
def test_a_sample_that_does_not_exist_is_zero(step, agent):
    assert not any(
        leaf.any() for leaf in jax.tree.leaves(jf.trajectron_features(walkers(1, 2), step, agent))
    )


def test_rotations_are_the_24_of_training():
    angles = jax.vmap(jf.trajectron_rotation)(jax.random.split(jax.random.key(0), 500))
    assert_close(np.unique(angles), np.radians(np.arange(0, 360, 15)), 1e-6)


def test_a_patch_of_a_ramp_is_the_ramp_and_zero_off_it():
    x, y = np.mgrid[:40, :50]
    image = np.uint8([x * 5, y * 4, x + y, 0 * x + 255, 200 - 3 * x])
    centre, heading = np.float32([20.3, 44.1]), 0.7
    patch = jf.ops.patch(jf.ops.pack_pixels(image), centre, heading, channels=5, size=(3, 2, 9, 8))
    at = complex(*centre) + (np.arange(-1.5, 8)[:, None] + 1j * np.arange(-2.5, 9)) * np.exp(
        1j * heading
    )
    x, y, patch = at.real, at.imag, np.asarray(patch) * 255
    assert_close(
        patch[:, y < 49], np.array([x * 5, y * 4, x + y, 0 * x + 255, 200 - 3 * x])[:, y < 49], 1e-3
    )
    assert (y > 50).any()
    assert not patch[:, y > 50].any()


def test_a_patch_of_the_vector_map_shows_the_road():
    """The ego is in the inner of two lanes: the centre line is to its left."""
    far = town.scene(0, offset=(664_000, 4_690_000))
    scene = town.scene(0)
    first, second = (
        jf.trajectron_features(s, 2, 0, config=jf.NUSCENES, raster=rasters.draw_map(s)).patch
        for s in (scene, far)
    )
    assert_close(first, second, 1e-3)
    drivable, centre_line, lane_line = np.asarray(first)[:, 10]
    assert (drivable[50], drivable[0], drivable[-1]) == (1, 0, 0)
    assert centre_line.argmax() > 50
    assert abs(centre_line.argmax() - lane_line[:55].argmax() - 10.5) <= 1.5


def test_the_models_tuple():
    scene, config = town.scene(0, agents=24), dataclasses.replace(SLOW, min_history=1)
    steps, agents = (each[:40] for each in jf.trajectron_samples(scene, config=config))
    compute = functools.partial(jf.trajectron_features, scene, config=config)
    features = jax.vmap(compute)(steps, agents)
    first, x, y, x_st, y_st, neighbours, values, robot, patch = export.trajectron(scene, features)
    assert_close(np.isnan(x).all(-1), np.arange(4) < first[:, None])
    assert_close(x[:, -1, :2], jf.to_world(scene, scene.agents.position[agents, steps, :2]), 1e-4)
    assert_close(np.nan_to_num(x_st), features.x_st)
    assert (y.shape, y_st.shape, robot.shape, patch) == ((40, 2, 2), (40, 2, 2), (40, 3, 8), None)
    assert list(neighbours) == list(values) == [("VEHICLE", "PEDESTRIAN"), ("VEHICLE", "VEHICLE")]
    vehicles, edge = jax.device_get(features.neighbours["VEHICLE"]), ("VEHICLE", "VEHICLE")
    assert vehicles.exists.any()
    for n, exists in enumerate(vehicles.exists):
        assert_same(
            (neighbours[edge][n], values[edge][n]),
            (list(vehicles.states[n, exists]), vehicles.scale[n, exists]),
        )


def test_the_models_tuple_as_torch_tensors():
    torch = pytest.importorskip("torch")
    scene = walkers(0, 1)
    features = jax.vmap(jf.trajectron_features, (None, 0, 0))(scene, *jf.trajectron_samples(scene))
    tensors = export.trajectron(scene, features, arrays="torch")
    assert all(isinstance(leaf, torch.Tensor) for leaf in jax.tree.leaves(tensors))
    np.testing.assert_equal(
        jax.tree.map(torch.Tensor.numpy, tensors), export.trajectron(scene, features)
    )
