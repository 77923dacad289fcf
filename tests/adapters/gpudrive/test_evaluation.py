import functools
import json
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import jaxfeat as jf
from jaxfeat import sim
from jaxfeat.adapters import gpudrive, town
from jaxfeat.compat import nnx
from jaxfeat.sim.policy import LateFusion
from tests.support import waymo
from tests.support.checks import assert_close
from tests.support.commands import run
from tests.support.gpudrive import save_as_torch, scene_json, seeker

PARKED = jf.build_scene(jf.TrackArrays(np.zeros((1, 91, 2))), id="parked")


@functools.cache
def scenes():
    return [town.scene(seed, blocks=1, agents=2 + 3 * seed) for seed in range(4)]


@functools.cache
def weights():
    parameters = LateFusion(width=8, hidden=4, rngs=nnx.Rngs(0)).torch_parameters()
    return {name: np.array(each[...].T, order="C") for name, each in parameters.items()}


def test_results_do_not_depend_on_order_or_batch():
    given = [*scenes()[:2], PARKED, town.scene(9, blocks=4, agents=3), *scenes()[2:]]
    table = gpudrive.evaluate(sim.random_policy(), given, "remove", True)
    assert table["scene"].tolist() == [jf.unpack_text(scene.id) for scene in given]
    again = gpudrive.evaluate(sim.random_policy(), jf.stack(given[::-1]), "remove", batch_size=4)
    pd.testing.assert_frame_equal(again[::-1].reset_index(drop=True), table)
    assert not table.equals(gpudrive.evaluate(sim.random_policy(), given, "remove", seed=1))


def test_the_table_counts_what_a_rollout_shows():
    table = gpudrive.evaluate(seeker, [scenes()[3], PARKED], deterministic=True, dataset="val")
    world = sim.prepare(scenes()[3], sim.Config(collision_behavior="ignore"))
    metrics = sim.rollout(world, seeker, deterministic=True).metrics
    size = int(metrics.controlled.sum())
    counts = [
        int(each.sum())
        for each in (metrics.goal_achieved, metrics.collided, metrics.off_road, metrics.other)
    ]
    cells = [cell for count in counts for cell in (count, count / size)]
    assert table.iloc[0].tolist() == ["town-3", *cells, size, metrics.episode_length, "val"]
    assert table.iloc[1].tolist() == ["parked", *[0] * 10, "val"]
    assert gpudrive.summarise(table)["mean"].tolist() == cells[1::2]
    assert list(gpudrive.evaluate(seeker, []).columns) == list(table.columns)


def test_both_kinds_of_checkpoint(tmp_path):
    safetensors.numpy.save_file(weights(), tmp_path / "a.safetensors")
    save_as_torch(tmp_path / "b.pt", {"parameters": weights(), "action_dim": np.int64(91)})
    save_as_torch(tmp_path / "c.pt", weights())
    for path in tmp_path.iterdir():
        for name, loaded in gpudrive.load_policy(path).torch_parameters().items():
            assert_close(loaded[...].T, weights()[name])


@pytest.fixture
def command(tmp_path):
    (tmp_path / "in").mkdir()
    for number, name in enumerate(["=1+1", "1234567890123e45", "plain"]):
        content = scene_json(scenes()[number], name)
        (tmp_path / f"in/{number}.json").write_text(json.dumps(content))
    record = waymo.encode(waymo.scenario(scenes()[0]))
    (tmp_path / "in/3.tfrecord").write_bytes(waymo.framed(record))
    return functools.partial(run, "evaluate", tmp_path / "in", "-o", tmp_path / "out/results.csv")


def test_the_command(tmp_path, command):
    checkpoint = save_as_torch(tmp_path / "p.pt", weights())
    outcome = command("--policy", checkpoint, "--deterministic")
    assert "Wrote 4 scenes" in outcome.output
    assert "goal_achieved" in outcome.output
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert table["scene"].tolist() == ["'=1+1", "'1234567890123e45", "plain", "town-0"]
    assert table.iloc[0, 1:].tolist() == table.iloc[3, 1:].tolist()
    assert "--overwrite" in command("--policy", "random").error
    assert command("--policy", "random", "--overwrite").error is None


def test_settings_are_honoured(tmp_path, command):
    lines = [
        "device: cuda",
        "test_dataset_size: 10_000",
        "lidar_obs: false",
        "init_mode: all_valid",
    ]
    lines += ["collision_behavior: stop", "partner_obs: false", "action_space_steer_disc: 5"]
    (tmp_path / "c.yaml").write_text("\r\n".join(lines), "utf-8-sig")
    changes = {"collision_behavior": "stop", "partner_obs": False, "action_space_steer_disc": 5}
    assert gpudrive.load_config(tmp_path / "c.yaml") == sim.Config(init_mode="all_valid", **changes)
    command("--policy", "random", "--config", tmp_path / "c.yaml")
    vehicles = (scenes()[2].agents.type == 1) & scenes()[2].agents.valid[:, 0]
    assert (
        pd.read_csv(tmp_path / "out/results.csv")["controlled_agents_in_scene"][2] == vehicles.sum()
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lidar_obs: true", "c.yaml: lidar_obs: true is not supported"),
        ("obs_radios: 5", "c.yaml: 'obs_radios' is not a setting"),
        ("dynamics_model: tank", "c.yaml: dynamics_model is 'tank'"),
        ("a: [", "c.yaml: it is not plain YAML"),
        ("", "c.yaml: it must hold settings"),
        ("partner_obs: false", "p.pt: the network takes observations of 2984 values, but"),
        ("action_space_steer_disc: 5", "p.pt: for one agent the policy gives (1, 91)"),
    ],
)
def test_bad_settings_are_named(tmp_path, command, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    checkpoint = save_as_torch(tmp_path / "p.pt", weights())
    assert cause in command("--policy", checkpoint, "--config", tmp_path / "c.yaml").error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: {"parameters": weights(), "hook": print}, "print, and only plain data"),
        (lambda: weights() | {"critic.bias": np.zeros(2, "f4")}, "(2,) at 'critic.bias', where"),
        (lambda: weights() | {"vbd.bias": np.zeros(2, "f4")}, "where the network has nothing"),
        (lambda: weights() | {"critic.bias": np.float32([np.nan])}, "holds NaN"),
        (lambda: {"layer.weight": np.zeros((2, 2), "f4")}, "not a late-fusion network"),
        (lambda: [1], "neither a state dict"),
    ],
)
def test_a_bad_checkpoint_is_named(tmp_path, content, cause):
    with pytest.raises(jf.DataError, match=r"p\.pt: ") as error:
        gpudrive.load_policy(save_as_torch(tmp_path / "p.pt", content()))
    assert cause in str(error.value)


@pytest.mark.parametrize("name", ["p.pt", "p.safetensors"])
def test_a_file_that_is_no_checkpoint(tmp_path, name):
    (tmp_path / name).write_text("version 1\noid sha256:0")
    with pytest.raises(jf.DataError, match=f"{name}: it is not a"):
        gpudrive.load_policy(tmp_path / name)


class Tensor(np.ndarray):
    def cpu(self):
        return self

    def to(self, device):
        return self


class ReplayingEnv:
    """`GPUDriveTorchEnv`'s interface over recorded rollouts, by name."""

    num_worlds, config = 2, SimpleNamespace(episode_len=91)

    def __init__(self, recordings):
        self.recordings, self.actions = recordings, []

    def swap_data_batch(self, names):
        assert len(names) == self.num_worlds
        self.names, self.time = names, 0
        self.cont_agent_mask = self._now("controlled", timed=False)

    def _now(self, key, timed=True):
        rows = [self.recordings[name][key] for name in self.names]
        rows = [each[min(self.time, len(each) - 1)] if timed else each for each in rows]
        padded = [np.pad(x, [(0, 64 - len(x))] + [(0, 0)] * (x.ndim - 1)) for x in rows]
        return np.stack(padded).view(Tensor)

    def get_env_filenames(self):
        return dict(enumerate(self.names))

    def reset(self):
        return self.get_obs()

    def get_obs(self):
        return np.zeros((2, 64, 2984), np.float32).view(Tensor)

    def step_dynamics(self, actions):
        self.actions.append(np.asarray(actions))
        self.time += 1

    def get_dones(self):
        return self._now("done").astype(np.float32)

    def get_infos(self):
        road, vehicle, other, goal = np.moveaxis(self._now("info"), -1, 0)
        return SimpleNamespace(off_road=road, collided=vehicle + other, goal_achieved=goal)


@pytest.fixture
def stand_in_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(from_numpy=lambda x: x.view(Tensor)))


def test_an_environment_gives_the_same_table(stand_in_torch):
    worlds = sim.prepare(scenes()[:3])
    states = sim.rollout(worlds, seeker, deterministic=True, trajectories=True).states
    info = np.stack(
        [states.hit_road, states.hit_vehicle, states.hit_other, states.reached_goal], -1
    )
    recorded = zip(worlds.slots.controlled, info.astype(int), np.asarray(states.done), strict=True)
    keys, names = ("controlled", "info", "done"), ["town-0", "town-1", "town-2"]
    env = ReplayingEnv(
        {n: dict(zip(keys, x, strict=True)) for n, x in zip(names, recorded, strict=True)}
    )
    table = gpudrive.evaluate_env(seeker, env, [names[:2], names[2:]], deterministic=True)
    pd.testing.assert_frame_equal(table, gpudrive.evaluate(seeker, scenes()[:3], "remove", True))
    assert_close(env.actions[0], worlds.slots.controlled[:2] * (13 * 5 + 6))


@pytest.mark.parametrize("rollout", ["net_ignore", "table_remove"])
def test_an_environment_that_replays_the_real_simulator(data, stand_in_torch, rollout):
    names = ["222", "402", "325"]
    theirs = {n: dict(np.load(data / f"gpudrive/golden/{n}/rollout_{rollout}.npz")) for n in names}
    table = gpudrive.evaluate_env(sim.random_policy(), ReplayingEnv(theirs), [names[:2], names[2:]])
    for column in table.columns[1:-1]:
        expected = [theirs[name][column] + (column == "episode_lengths") for name in names]
        assert_close(table[column] * 1.0, expected, 1e-6)
