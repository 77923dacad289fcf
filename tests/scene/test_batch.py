import itertools

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxfeat as jf
from tests.support.checks import assert_same
from tests.support.scenes import CAPACITY, random_scene, seeds


@given(seeds)
def test_pad_and_stack_lose_nothing(seed):
    scenes = [random_scene(seed + number) for number in range(3)]
    for scene, item in zip(scenes, jf.unstack(jf.stack(scenes, capacity=CAPACITY)), strict=True):
        assert_same(item, jf.pad(scene, capacity=CAPACITY))
        assert_same(jf.unpad(item), scene)
        assert_same(jf.unpad(jf.pad(item)), scene)


def test_a_short_scene_gets_an_invalid_future():
    scenes = [jf.build_scene(jf.TrackArrays(np.ones((1, steps, 2)))) for steps in (11, 91)]
    batch = jf.stack(scenes)
    assert batch.agents.valid.sum((1, 2)).tolist() == batch.num_steps.tolist() == [11, 91]


def test_a_small_capacity_names_the_scene_and_the_size():
    small, large = (jf.build_scene(jf.TrackArrays(np.ones((n, 1, 2))), id=f"s{n}") for n in (2, 9))
    with pytest.raises(jf.CapacityError, match=r"'s9' .* needs agents=9 \(it is 4\)"):
        jf.stack([small, large], capacity=jf.Capacity(agents=4))


def test_buckets_are_few_and_tight():
    points = sorted({jf.Capacity(points=n).bucket().points for n in range(0, 60_000, 50)})
    assert all(b <= 1.25 * a for a, b in itertools.pairwise(points))
    sizes = itertools.product(range(1, 260, 7), range(100, 700, 50))
    needs = [jf.Capacity(agents=a, polylines=p, points=20_000) for a, p in sizes]
    assert all(need.bucket().holds(need) for need in needs)
    assert len({need.bucket() for need in needs}) <= 5


def test_misuse_is_explained():
    with pytest.raises(jf.DataError, match="no scenes"):
        jf.stack([])
    with pytest.raises(jf.DataError, match="not a batch"):
        jf.pad(jf.stack([random_scene(0)]))
    with pytest.raises(ValueError, match="whole number"):
        jf.Capacity(agents=-1)


def test_a_scene_prints_as_one_line():
    scene = jf.build_scene(jf.TrackArrays(np.zeros((2, 5, 2))), id="a", current_step=1)
    text = "Scene('a', step 1 of 5 at 0.1 s, 2 agents, 0 polylines, 0 points, 0 lights)"
    assert repr(scene) == repr(jax.device_put(jf.pad(scene))) == text
    assert repr(jf.stack([scene] * 3)).startswith(
        "Scene(batch of (3,), room for 5 steps, 16 agents"
    )
    traced = []
    shapes = jax.eval_shape(lambda scene: traced.append(repr(scene)) or scene, scene)
    assert (
        traced
        == [repr(shapes)]
        == ["Scene(room for 5 steps, 2 agents, 0 polylines, 0 points, 0 lights)"]
    )
    assert repr(jax.tree.map(lambda _: None, scene)) == "Scene(...)"
