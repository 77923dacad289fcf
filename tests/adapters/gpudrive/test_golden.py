"""Real scenes against GPUDrive's C++ simulator and its scripts."""

import functools

import jax
import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat import sim
from jaxfeat.adapters import export, gpudrive
from tests.support.checks import assert_close, assert_same, assert_same_angle

CONFIGS = {
    "default": {},
    "mixed32": {"remove_non_vehicles": False, "max_controlled_agents": 32},
    "valid64": {"remove_non_vehicles": False, "init_mode": "all_valid"},
    "bicycle": {"dynamics_model": "bicycle"},
    "delta_local": {"dynamics_model": "delta_local"},
}
NUMBERS = [222, 325, 402]
RUNS = [
    f"{policy}_{rule}" for policy in ("seeker", "table") for rule in ("ignore", "remove", "stop")
]
RUNS = [(n, run) for n in NUMBERS for run in [*RUNS, "net_ignore", "mixed32_table_remove"]]
RUNS += [(325, "bicycle_table_ignore"), (325, "delta_local_table_ignore")]
scenes = pytest.mark.parametrize("number", NUMBERS)


def path_of(data, number):
    return data / f"gpudrive/inputs/scenes/tfrecord-00000-of-01000_{number}.json"


@functools.cache
def read(data, number):
    return next(gpudrive.read(path_of(data, number)))


def golden(data, number, name):
    return dict(np.load(data / f"gpudrive/golden/{number}/{name}.npz"))


@functools.cache
def network(data):
    return gpudrive.load_policy(data / "gpudrive/inputs/late_fusion.safetensors")


def centred(data, number, positions):
    mean = golden(data, number, "tensors_default")["world_means_tensor"][0, :2]
    return jf.to_world(read(data, number), positions) - mean


@jax.jit
def replay(world, actions):
    def advance(state, action):
        return sim.step(world, state, action), state

    return jax.lax.scan(advance, sim.reset(world), actions)[1]


def test_no_golden_rollout_is_left_out(data):
    files = (data / "gpudrive/golden").glob("*/rollout_*.npz")
    assert {(int(file.parent.name), file.stem.removeprefix("rollout_")) for file in files} == {
        *RUNS
    }


@pytest.mark.parametrize(("number", "run"), RUNS)
def test_rollouts(data, number, run):
    theirs, (*variant, _, rule) = golden(data, number, f"rollout_{run}"), run.split("_")
    config = sim.Config(collision_behavior=rule, **CONFIGS["_".join(variant) or "default"])
    world = sim.prepare(read(data, number), config, road_rows=2048)
    steps, count = theirs["actions"].shape
    states = replay(world, np.pad(np.int32(theirs["actions"]), ((0, 92 - steps), (0, 64 - count))))
    ours = jax.tree.map(lambda x: np.asarray(x)[: steps + 1, :count], states.replace(step=None))

    assert_close(world.slots.controlled, np.pad(theirs["controlled"], (0, 64 - count)))
    flags = ours.hit_road, ours.hit_vehicle, ours.hit_other, ours.reached_goal
    assert_close(np.stack(flags, axis=-1), theirs["info"])
    assert_close(ours.done, theirs["done"])
    here = theirs["state"][..., 0] > -5000
    assert_close(ours.present, here)
    assert_close(centred(data, number, ours.position)[here], theirs["state"][here, :2], 5e-3)
    assert_same_angle(ours.heading[here], theirs["state"][here, 2], 1e-4)
    assert_close(np.linalg.norm(ours.velocity[here], axis=-1), theirs["state"][here, 3], 1e-4)

    metrics = sim.Metrics.start(theirs["controlled"])
    for road, vehicle, other, goal, done in zip(*(x[1:] for x in (*flags, ours.done)), strict=True):
        metrics = metrics.after_step(goal, vehicle | other, road, done)
    for outcome in ("goal_achieved", "collided", "off_road", "other"):
        assert int(getattr(metrics, outcome).sum()) == theirs[f"{outcome}_count"]
    assert int(metrics.episode_length) == theirs["episode_lengths"] + 1

    for row, step in enumerate(theirs.get("obs_steps", [])):
        state, agents = jax.tree.map(lambda x, step=step: x[step], states), theirs["obs_agents"]
        seen, kept = sim.observe(world, state)[agents], here[step, agents]
        assert_close(seen[kept], theirs["obs"][row, kept], 1e-4)
        if "logits" in theirs:
            logits, value = network(data).logits_and_value(seen)
            assert_close(logits[kept], theirs["logits"][row, kept], 1e-3)
            assert_close(value[kept], theirs["value"][row, kept], 1e-3)


def test_the_networks_closed_loop_actions(data):
    worlds = sim.prepare([read(data, n) for n in NUMBERS], sim.Config(collision_behavior="ignore"))
    actions = sim.rollout(worlds, network(data), deterministic=True, trajectories=True).actions
    for ours, number in zip(actions, NUMBERS, strict=True):
        theirs = golden(data, number, "rollout_net_ignore")["actions"]
        assert_close(ours[: len(theirs), : theirs.shape[1]], theirs)


@pytest.mark.parametrize("checkpoint", ["late_fusion.pt", "late_fusion.safetensors"])
def test_the_scripts_table(data, checkpoint):
    inputs, order = data / "gpudrive/inputs", [402, 222, 325]
    files = [path_of(data, number) for number in order]
    table = gpudrive.evaluate(
        inputs / checkpoint, files, deterministic=True, config=inputs / "eval_config.yaml"
    )
    assert table["scene"].tolist() == [file.name for file in files]
    for column in table.columns[1:-1]:
        theirs = [golden(data, number, "rollout_net_ignore")[column] for number in order]
        assert_close(table[column] - (column == "episode_lengths"), theirs, 1e-6)


def assert_roads(data, number, world, theirs):
    roads = jax.tree.map(lambda field: field[world.roads.entity > 0], world.roads)
    assert_close(roads.entity, theirs[:, 6])
    assert_close(jf.unpack_ids(read(data, number).polylines.id)[roads.polyline], theirs[:, 7])
    assert_close(centred(data, number, np.c_[roads.x, roads.y]), theirs[:, :2], 1e-3)
    assert_close(np.c_[roads.half_length, roads.half_width], theirs[:, 2:4], 1e-4)
    assert_same_angle(roads.heading, theirs[:, 5], 1e-4)


@scenes
def test_roads_modes_and_actions(data, number):
    scene, variants = read(data, number), golden(data, number, "variants")
    tensors = golden(data, number, "tensors_default")
    rows = tensors["map_observation_tensor"][0, : tensors["shape_tensor"][0, 1]]
    assert_roads(data, number, sim.prepare(scene), rows)
    coarse, whole = (sim.prepare(scene, sim.Config(polyline_reduction_threshold=t)) for t in (1, 0))
    assert_roads(data, number, coarse, variants["map_threshold_1"])
    assert (whole.roads.entity > 0).sum() == variants["shape_threshold_0"][1]
    assert_close(sim.action_table(), variants["action_table"])

    for mode in ("all_objects", "womd_tracks_to_predict"):
        slots = sim.prepare(scene, sim.Config(init_mode=mode)).slots
        ids = np.where(slots.exists, jf.unpack_ids(scene.agents.id)[slots.row], -1)
        assert_close(ids, variants[f"{mode}_ids"])
        assert not slots.static.any()
        targets = slots.exists & (scene.agents.to_predict & scene.agents.valid[:, 0])[slots.row]
        expected = variants[f"{mode}_controlled"] if mode == "all_objects" else targets
        assert_close(slots.controlled, expected)


@scenes
@pytest.mark.parametrize("name", ["default", "mixed32", "valid64"])
def test_read_and_from_sim_agree(data, number, name):
    scene, config = read(data, number), sim.Config(**CONFIGS[name])
    (live,) = jf.unstack(gpudrive.from_sim(golden(data, number, f"tensors_{name}")))
    ours, theirs = sim.prepare(scene, config), sim.prepare(live, config)
    assert_same((live.id, live.name), (scene.id, scene.name))
    shift = live.origin - scene.origin

    def flat(agents, rows, shift):
        agents = jax.tree.map(lambda field: field[rows], agents)
        position = (agents.position + shift)[..., :2] * agents.valid[..., None]
        return agents.replace(
            position=position, goal=(agents.goal + shift)[:, :2], controllable=None
        )

    used = ours.slots.exists
    assert_close(live.agents.exists, used)
    assert_close(live.agents.controllable, ours.slots.controlled)
    assert_same(flat(live.agents, used, shift), flat(scene.agents, ours.slots.row[used], 0), 1e-3)
    assert_close(theirs.slots.controlled, ours.slots.controlled)
    assert_close(theirs.roads.entity, ours.roads.entity)
    real = ours.roads.entity > 0
    for field, offset in (("x", shift[0]), ("y", shift[1]), ("half_length", 0), ("half_width", 0)):
        assert_close(
            getattr(theirs.roads, field)[real] + offset, getattr(ours.roads, field)[real], 1e-3
        )


@scenes
@pytest.mark.parametrize(("name", "size"), [("mixed32", 32), ("valid64", 64)])
def test_vbd(data, number, name, size):
    (scene,) = jf.unstack(gpudrive.from_sim(golden(data, number, f"tensors_{name}")))
    features = jf.vbd_features(scene, agent_mask=scene.agents.controllable, num_agents=size)
    ours, script = export.vbd(scene, features), golden(data, number, f"vbd_{name}_stable")
    listed, script = script.pop("relations_rows"), {key: x[0] for key, x in script.items()}

    agents = np.flatnonzero(script["agents_interested"] > 0)
    assert ours["agents_valid"].sum() == len(agents)
    script["agents_history"][..., 5:7] /= 0.7
    for key in ("id", "interested", "type", "history", "future"):
        assert_close(
            ours[f"agents_{key}"][: len(agents)], script[f"agents_{key}"][agents], 1e-3, key
        )

    ids = ours["polyline_ids"].tolist()
    lines = np.flatnonzero(script["polylines_valid"])
    assert set(ids) - {-1, 0} == set(script["polyline_ids"][lines])
    matched = [ids.index(each) for each in script["polyline_ids"][lines]]
    mine, theirs = ours["polylines"][matched], script["polylines"][lines]
    assert_close(mine[..., :2], theirs[..., :2], 2e-3)
    assert_same_angle(mine[:, :-1, 2], theirs[:, :-1, 2], 1e-3)
    assert_close(mine[..., 4], np.repeat(script["polyline_true_type"][lines, None], 30, axis=1))

    place = dict(
        zip([*agents, *size + lines], [*range(len(agents)), *size + np.array(matched)], strict=True)
    )
    rows = [n for n, element in enumerate(listed) if element in place]
    mine = ours["relations"][np.ix_([place[n] for n in listed[rows]], list(place.values()))]
    theirs = script["relations"][np.ix_(rows, list(place))]
    assert_close(mine[..., :2], theirs[..., :2], 5e-3)
    assert_same_angle(mine[..., 2], theirs[..., 2], 1e-3)
