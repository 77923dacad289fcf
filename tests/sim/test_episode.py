import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat import sim
from jaxfeat.adapters import town
from jaxfeat.compat import nnx
from jaxfeat.sim.policy import LateFusion
from tests.support.checks import assert_close, assert_same, assert_transforms_agree
from tests.support.gpudrive import seeker

CONFIG = sim.Config(episode_len=40)


@functools.cache
def worlds():
    scenes = [town.scene(seed, blocks=1, agents=n) for seed, n in enumerate((3, 20, 9))]
    return sim.prepare(scenes, CONFIG)


def test_a_rollout_is_the_plain_loop():
    world = jf.unstack(worlds())[1]
    result = sim.rollout(world, seeker, deterministic=True, trajectories=True)
    state, live, reached = sim.reset(world), world.slots.controlled, False
    for step in range(40):
        actions = jnp.where(live, seeker(sim.observe(world, state)), 0)
        state = sim.step(world, state, actions)
        assert_close(result.actions[step], actions)
        assert_same(jax.tree.map(lambda x, step=step: x[step + 1], result.states), state, 1e-4)
        reached, live = reached | (live & state.reached_goal), live & ~state.done
    assert_close(result.metrics.goal_achieved, reached)
    assert reached.any()
    assert_same(sim.rollout(world, seeker, deterministic=True).metrics, result.metrics)


def test_a_world_does_not_depend_on_its_batch():
    keys = jax.random.split(jax.random.key(0), 3)
    run = functools.partial(sim.rollout, policy=sim.random_policy(), trajectories=True)
    together = run(worlds(), key=keys)
    for world, key, expected in zip(jf.unstack(worlds()), keys, jf.unstack(together), strict=True):
        assert_same(run(world, key=key), expected, 1e-3)
    assert len(np.unique(together.actions)) > 60


def test_transforms_agree():
    first, second, _ = jf.unstack(worlds())
    run = functools.partial(sim.rollout, policy=seeker, deterministic=True)
    assert_transforms_agree(run, (first,), (second,))


def test_sampling_follows_the_logits():
    def policy(observations):
        logits = jnp.full(91, -jnp.inf).at[jnp.array([45, 58])].set(jnp.log(jnp.array([0.2, 0.8])))
        return jnp.tile(logits, (len(observations), 1))

    drawn = sim.rollout(worlds(), policy, jax.random.PRNGKey(1), trajectories=True).actions
    assert abs(np.mean(np.asarray(drawn)[np.asarray(drawn) > 0] == 58) - 0.8) < 0.05
    greedy = sim.rollout(worlds(), policy, deterministic=True, trajectories=True).actions
    assert set(np.unique(greedy)) == {0, 58}


def test_a_policy_that_does_not_fit_is_explained():
    with pytest.raises(ValueError, match="needs a key"):
        sim.rollout(worlds(), sim.random_policy(), deterministic=True)
    with pytest.raises(jf.DataError, match=r"gives \(1, 5\), .* needs \(1, 91\)"):
        sim.rollout(worlds(), lambda seen: seen[:, :5], deterministic=True)
    with pytest.raises(TypeError, match="prepare"):
        sim.rollout(town.scene(0, blocks=1), seeker, deterministic=True)


def test_the_network_equals_plain_numpy():
    rng, blank = np.random.default_rng(0), LateFusion(rngs=nnx.Rngs(0))
    weights = {n: rng.normal(0, 0.3, p.shape[::-1]) for n, p in blank.torch_parameters().items()}
    assert sum(each.size for each in weights.values()) == 51_228

    def layer(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def branch(name, rows):
        x = layer(f"{name}.0", rows)
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        x = np.tanh(x * weights[f"{name}.1.weight"] + weights[f"{name}.1.bias"])
        return layer(f"{name}.4", x).max(0)

    seen = rng.normal(size=2984).astype(np.float32)
    parts = seen[None, :6], seen[6:384].reshape(63, 6), seen[384:].reshape(200, 13)
    joined = np.concatenate(
        list(map(branch, ("ego_embed", "partner_embed", "road_map_embed"), parts))
    )
    hidden = layer("shared_embed.0", joined)
    logits, value = LateFusion.from_torch(weights).logits_and_value(seen)
    assert_close(logits, layer("actor", hidden), 1e-3)
    assert_close(value, layer("critic", hidden)[0], 1e-3)
