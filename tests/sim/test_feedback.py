import jax
import numpy as np

import jaxfeat as jf
from jaxfeat import sim
from jaxfeat.adapters import town
from jaxfeat.compat import nnx
from jaxfeat.sim.policy import LateFusion
from tests.support import checks
from tests.support.checks import assert_close, assert_same
from tests.support.gpudrive import tensors

SCENE = jf.pad(town.scene(0, blocks=1, agents=12, steps=14))
WORLD = sim.prepare(SCENE, sim.Config(collision_behavior="ignore", dist_to_goal_threshold=0.0))
SPEED_UP = np.full(64, 6 * 13 + 6, np.int32)


def test_features_follow_the_simulator_in_one_scan_and_past_the_logs_end():
    goal = SCENE.agents.position[0, -1, :2]

    def advance(carry, _):
        state = sim.step(WORLD, carry[1], SPEED_UP)
        scene = sim.write_state(carry[0], WORLD, state)
        seen = jf.vbd_features(scene, num_agents=16), jf.centerline_features(scene, goal=goal)
        return (scene, state), (state, *seen)

    start = sim.reset(WORLD)
    carry = sim.write_state(SCENE, WORLD, start), start
    (scene, _), (states, vbd, line) = jax.device_get(jax.lax.scan(advance, carry, length=17))
    assert np.hypot(*(states.position[12, 0] - goal)) > 1
    for step in (10, 13, 16):
        history = vbd.agents_history[step, 0]
        assert_close(history[:, :2], states.position[step - 10 : step + 1, 0])
        assert_close(history[:, 3:5], states.velocity[step - 10 : step + 1, 0])
        assert_close(history[-1, 5:7], WORLD.slots.size[0])
        assert history[-1, 7] == SCENE.agents.size[0, min(step + 1, 13), 2]
    assert (line.status == jf.RouteStatus.OK).all()
    assert_same(
        jax.tree.map(lambda leaf: leaf[-1], line), jf.centerline_features(scene, goal=goal), 1e-4
    )
    assert (scene.current_step, scene.dropped.steps, scene.window.first_step) == (13, 4, 4)
    assert_close(scene.lights.state[:, -1], SCENE.lights.state[:, -1])

    others = SCENE.agents.exists & ~np.isin(np.arange(len(SCENE.agents.id)), WORLD.slots.row)
    assert others.any()
    assert_close(scene.agents.position[others, :10], SCENE.agents.position[others, 4:])
    assert not scene.agents.valid[others, 10:].any()


def test_writing_transforms():
    state = jax.device_get(sim.step(WORLD, sim.reset(WORLD), SPEED_UP))
    later = state.replace(step=np.array(30, np.int32))
    checks.assert_transforms_agree(sim.write_state, (SCENE, WORLD, state), (SCENE, WORLD, later))


def test_the_simulator_lowers_for_accelerators():
    policy = LateFusion(rngs=nnx.Rngs(0))

    def everything(scene, world, key, raw):
        state = sim.step(world, sim.reset(world), SPEED_UP)
        looks = sim.observe(world, state), sim.reward(world, state)
        episode = sim.rollout(world, policy, key)
        return looks, episode, sim.write_state(scene, world, state), sim.scene_from_tensors(raw)

    raw = {name.removesuffix("_tensor"): values[0] for name, values in tensors().items()}
    checks.assert_lowers_for_accelerators(everything, SCENE, WORLD, np.uint32([0, 1]), raw)
