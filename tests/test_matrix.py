"""Every reader with every feature, in one batch: on files written here, and on real ones."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat import adapters, sim
from jaxfeat.adapters import gpudrive, town
from tests.support import argoverse, nuplan, waymo
from tests.support.checks import assert_close, assert_finite
from tests.support.gpudrive import scene_json, tensors
from tests.support.tokens import random_vocabulary

SOURCES = ["scenario", "example", "nuplan", "json", "tensors", "argoverse", "table", "town"]
CAPACITY = jf.Capacity(
    agents=128, steps=133, points=24576, polylines=1152, links=8192, lights=32, route=64
)
ANYONE = dataclasses.replace(jf.ETH_UCY.types[0], agent_types=tuple(jf.AgentType), radii=(30.0,))
VOCABULARY = random_vocabulary()
WORLD = sim.Config(
    init_mode="all_valid", remove_non_vehicles=False, collision_behavior="ignore", episode_len=6
)


def batch_of(paths, raw):
    scenes = {name: next(adapters.read(path)) for name, path in paths.items()}
    scenes |= {"tensors": jf.unstack(gpudrive.from_sim(raw))[0], "town": town.scene(1)}
    return jf.stack([scenes[name] for name in SOURCES], capacity=CAPACITY)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("sources"), town.scene(0, agents=8, blocks=1, steps=20)
    messages = {
        "scenario": waymo.scenario(source),
        "example": waymo.example(waymo.example_lists(True)),
    }
    for name, message in messages.items():
        (folder / name).write_bytes(waymo.framed(waymo.encode(message)))
    (folder / "scene.json").write_text(json.dumps(scene_json(source)))
    (folder / "table.txt").write_text(
        "".join(f"{10 * t} {n} {0.4 * t} {n}\n" for t in range(20) for n in (1, 2))
    )
    nuplan.write_road(folder / "maps")
    paths = {
        "nuplan": nuplan.write_log(folder / "log.db", frames=200),
        "json": folder / "scene.json",
        "argoverse": argoverse.write_scenario(tmp_path_factory.mktemp("argoverse")),
        "table": folder / "table.txt",
    }
    return batch_of(paths | {name: folder / name for name in messages}, tensors())


@pytest.fixture(scope="module")
def real(data):
    paths = {
        "scenario": "womd/inputs/motion_data_one_scenario.tfrecord",
        "example": "womd/inputs/motion_data_one_example.tfrecord",
        "nuplan": "nuplan/inputs/logs",
        "json": "gpudrive/inputs/scenes/tfrecord-00000-of-01000_325.json",
        "argoverse": "trajectron/inputs/av2",
        "table": "trajectron/inputs/eth_ucy/students001.txt",
    }
    raw = dict(np.load(data / "gpudrive/golden/325/tensors_valid64.npz"))
    return batch_of({name: data / path for name, path in paths.items()}, raw)


def focus(scene):
    """The ego, or else the first agent that is present."""
    present = scene.agents.valid[:, scene.current_step]
    return jnp.argmax(present.astype(int) + (present & scene.agents.is_ego).astype(int))


def tokens(scene):
    features = jf.catk_features(scene)
    return features, jf.map_tokens(features, VOCABULARY), jf.agent_tokens(features, VOCABULARY)


def trajectron(scene):
    config = jf.TrajectronConfig(types=(ANYONE,))
    return jf.trajectron_features(scene, scene.current_step, focus(scene), config=config)


def has(scene, *kinds):
    lines = scene.polylines
    return (lines.exists & (lines.count > 1) & np.isin(lines.kind, kinds)).any()


def check_smart(scene, features):
    agents, now = features.agent, scene.current_step
    present = agents.observed_mask[:, now]
    assert present.sum() == scene.agents.valid[:, now].sum() > 0
    assert_close(agents.position[present, now], scene.agents.position[agents.row[present], now])
    assert 0.1 < agents.shape[present, :2].min() <= agents.shape.max() < 30
    assert features.map_point.exists.any() == has(scene, 0, 1, 2, 4)


def check_tokens(scene, result):
    features, map_tokens, agent_tokens = result
    segments, valid = features.segments, agent_tokens.valid
    assert (segments.exists.any(), segments.overflow) == (has(scene, 0, 1, 2, 4), 0)
    assert np.linalg.norm(np.diff(segments.traj_pos, axis=1), axis=-1).max() < 2.51
    assert not map_tokens[~segments.exists].any()
    assert valid[:, 1].sum() == scene.agents.valid[:, scene.current_step].sum()
    misses = np.linalg.norm((agent_tokens.pose - agent_tokens.logged)[valid][:, :2], axis=-1)
    assert np.median(misses) < 1


def check_vbd(scene, features):
    rows, now = features.agents_id[features.agents_valid], scene.current_step
    assert len(rows) == min(scene.agents.valid[:, now].sum(), 32)
    assert_close(features.agents_history[: len(rows), -1, :2], scene.agents.position[rows, now, :2])
    assert features.polylines_valid.any() == has(scene, *range(7))
    assert np.abs(features.relations).max() < 1000


def check_trajectron(scene, sample):
    assert sample.valid
    assert_close(sample.x[-1, :2], scene.agents.position[focus(scene), scene.current_step, :2])
    assert np.abs(sample.x[:, 2:4]).max() < 45


def check_centerline(scene, line):
    assert line.status == (jf.RouteStatus.OK if has(scene, 0) else jf.RouteStatus.NO_ROUTE)
    assert line.valid.any() == has(scene, 0)
    assert line.distance < 11  # the written nuPlan ego has left its road by 10 m
    assert np.linalg.norm(np.diff(line.poses[:, :2], axis=0), axis=-1).max() < 1.01


def check_simulator(scene, result):
    world, (states, metrics) = result[0], (result[1].states, result[1].metrics)
    assert metrics.controlled.any()
    driven = world.slots.controlled & states.present[1]
    assert_close(states.position[0, driven], scene.agents.position[world.slots.row[driven], 0, :2])
    assert np.abs(states.position[1, driven] - states.position[0, driven]).max() < 45 * scene.dt


def simulated(batch):
    worlds = sim.prepare(batch, WORLD, road_rows=16384)
    return worlds, _episodes(worlds)


@jax.jit
@jax.vmap
def _episodes(world):
    return sim.rollout(world, sim.random_policy(), jax.random.key(0), trajectories=True)


def batched(function):
    return jax.jit(jax.vmap(function))


CELLS = {
    "smart": (batched(jf.smart_features), check_smart),
    "tokens": (batched(tokens), check_tokens),
    "vbd": (batched(jf.vbd_features), check_vbd),
    "trajectron": (batched(trajectron), check_trajectron),
    "centerline": (batched(lambda s: jf.centerline_features(s, focus(s))), check_centerline),
    "simulator": (simulated, check_simulator),
}
models = pytest.mark.parametrize("model", CELLS)


def check(batch, model, subtests):
    function, check_cell = CELLS[model]
    for source, scene, result in zip(
        SOURCES, jf.unstack(batch), jf.unstack(function(batch)), strict=True
    ):
        with subtests.test(source):
            assert_finite(result)
            check_cell(scene, result)


@models
def test_written_files(written, model, subtests):
    check(written, model, subtests)


@models
def test_real_files(real, model, subtests):
    check(real, model, subtests)


def test_sources_without_boxes_get_the_default_sizes(written):
    for name in ("argoverse", "table"):
        agents = jf.unstack(written)[SOURCES.index(name)].agents
        types = np.broadcast_to(agents.type[:, None], agents.valid.shape)[agents.valid]
        assert_close(agents.size[agents.valid], np.array(jf.DEFAULT_SIZES)[types], 1e-6)
