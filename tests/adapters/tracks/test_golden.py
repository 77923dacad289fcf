"""Real recordings against Trajectron++'s batches and other tools' parsers."""

import dataclasses
import functools
import json

import jax
import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat.adapters import argoverse, export, rasters, tracks
from tests.support.checks import assert_close, assert_same_angle
from tests.support.commands import run

INPUTS = {
    "biwi_eth": "eth_ucy/biwi_eth.txt",
    "students001": "eth_ucy/students001.txt",
    "scene-0103": "nuscenes/scene-0103_tracks.csv",
    "av2_0a1e6f0a": "av2/0a1e6f0a-1817-4a98-b02e-db8c9327d151",
}
ROBOT = dataclasses.replace(jf.NUSCENES, robot_type="VEHICLE")


def walkers(**changes):
    return dataclasses.replace(
        jf.ETH_UCY, types=(dataclasses.replace(jf.ETH_UCY.types[0], **changes),)
    )


@functools.cache
def scenes(data, name):
    path = data / "trajectron/inputs" / INPUTS[name]
    return list(argoverse.read(path, stride=5) if name.startswith("av2") else tracks.read(path))


def golden(data, name, file):
    return dict(np.load(data / f"trajectron/golden/{name}/{file}.npz"))


def tables(data, name, config, node_type=None, **settings):
    compute = functools.partial(
        jf.trajectron_features, config=config, node_type=node_type, **settings
    )
    batched = jax.jit(jax.vmap(compute, (None, 0, 0)))
    samples = [
        jf.trajectron_samples(s, config=config, node_type=node_type) for s in scenes(data, name)
    ]
    most = max(len(steps) for steps, _ in samples)
    for scene, (steps, agents) in zip(scenes(data, name), samples, strict=True):
        padded = jf.pad(scene, capacity=jf.Capacity(agents=128))
        features = batched(padded, np.resize(steps, most), np.resize(agents, most))
        features = jax.tree.map(lambda leaf, steps=steps: np.asarray(leaf)[: len(steps)], features)
        yield export.trajectron_table(scene, steps, agents, features)


def by_sample(tables):
    found = [
        ((t, id), (each, n))
        for each in tables
        for n, (t, id) in enumerate(zip(each["t"], each["node_id"], strict=True))
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def assert_near(actual, expected, atol, name):
    np.testing.assert_allclose(actual, expected, 0, atol, equal_nan=True, err_msg=name)


def assert_batch(ours, batch, scene, types, raw=True):
    """The golden's best form of each field, with D6 mended in the focal agent's last row too."""

    def best(key, row):
        return batch.get(f"{key}_fixed", batch[key])[row].copy()

    shift = scene.get("centre", scene.get("origin", 0))
    assert {key for key in ours if key[0] in batch["t"]} == {
        *zip(batch["t"], batch["node_id"], strict=True)
    }
    for row, key in enumerate(zip(batch["t"], batch["node_id"], strict=True)):
        (table, n), is_new = ours[key], scene["first"][batch["node"][row]] == key[0]
        assert table["first_history_index"][n] == batch["first_history_index"][row]
        x, x_st = batch["x"][row].astype(float), best("x_st", row)
        if is_new:
            x[-1, 2:6] = x_st[-1, 2:6] = 0
        x[:, :2] += shift
        assert_near(table["x_st"][n], x_st, 2e-4, "x_st")
        assert_near(table["y_st"][n], batch["y_st"][row], 2e-4, "y_st")
        if raw:
            assert_near(table["x"][n], x, 1e-3, "x")
            assert_near(table["y"][n], batch["y"][row] + shift, 1e-3, "y")
        if "robot_st_fixed" in batch:
            assert_near(table["robot_st"][n], batch["robot_st_fixed"][row], 2e-4, "robot")
        for kind in (f"nb_{each}" for each in types):
            listed, mine = (
                each[each >= 0] for each in (batch[f"{kind}_index"][row], table[f"{kind}_index"][n])
            )
            assert sorted(table["node_ids"][mine]) == sorted(scene["node_id"][listed])
            order = [table["node_ids"][mine].tolist().index(id) for id in scene["node_id"][listed]]
            count, states = len(listed), table[f"{kind}_st"][n, order]
            assert_close(table[f"{kind}_valid"][n, order], batch[f"{kind}_valid"][row, :count])
            assert_close(table[f"{kind}_scale"][n, order], best(f"{kind}_scale", row)[:count], 1e-6)
            assert_close(table[f"{kind}_weight"][n], best(f"{kind}_weight", row), 1e-6)
            if f"{kind}_st_fixed" in batch:
                expected = best(f"{kind}_st", row)[:count]
                new = scene["first"][listed] == key[0]
                causal = batch.get(f"{kind}_now_causal")
                expected[new, -1] = states[new, -1] if causal is None else causal[row, :count][new]
                if states.shape[-1] == 8:  # a difference of exactly pi may take either sign
                    assert_same_angle(states[..., 6] * np.pi, expected[..., 6] * np.pi, 2e-4)
                    expected[..., 6] = states[..., 6]
                assert_close(states, expected, 2e-4)


@pytest.mark.parametrize(
    ("name", "file", "config", "settings"),
    [
        ("biwi_eth", "batch", jf.ETH_UCY, {}),
        (
            "biwi_eth",
            "batch_h0_f1",
            dataclasses.replace(jf.ETH_UCY, min_history=0, min_future=1),
            {},
        ),
        ("biwi_eth", "batch_radius2p5", walkers(radii=(2.5,)), {}),
        ("biwi_eth", "batch_velocity_target", walkers(target=("velocity.x", "velocity.y")), {}),
        ("biwi_eth", "batch_rot75", jf.ETH_UCY, {"rotation": np.radians(75).item()}),
        ("students001", "batch", jf.ETH_UCY, {"max_neighbours": 32}),
        ("scene-0103", "batch_VEHICLE", ROBOT, {}),
        ("scene-0103", "batch_PEDESTRIAN", ROBOT, {"node_type": "PEDESTRIAN"}),
        ("scene-0103", "batch_VEHICLE_rot75", ROBOT, {"rotation": np.radians(75).item()}),
        ("av2_0a1e6f0a", "batch_VEHICLE", ROBOT, {}),
    ],
)
def test_batches(data, name, file, config, settings):
    ours, types = by_sample(tables(data, name, config, **settings)), [t.name for t in config.types]
    raw = "rot" not in file and "velocity" not in file
    assert_batch(ours, golden(data, name, file), golden(data, name, "scene"), types, raw)


@pytest.mark.parametrize("name", list(INPUTS)[:3])
def test_sample_sets(data, name):
    theirs, preset = golden(data, name, "scene"), ROBOT if "scene" in name else jf.ETH_UCY
    for key in (key for key in theirs if key.startswith("samples_")):
        _, kind, history, future = key.split("_")
        config = dataclasses.replace(
            preset, min_history=int(history[1:]), min_future=int(future[1:])
        )
        ours = []
        for scene in scenes(data, name):
            steps, agents = jf.trajectron_samples(scene, config=config, node_type=kind)
            names, ids = jf.unpack_text(scene.agents.name), jf.unpack_ids(scene.agents.id)
            ours += [
                (t, names[n] or str(ids[n]))
                for t, n in zip(steps + scene.window.first_step, agents, strict=True)
            ]
        assert sorted(ours) == sorted((t, theirs["node_id"][n]) for t, n in theirs[key].tolist())
        assert max(len(scene.agents.exists) for scene in scenes(data, name)) <= 128


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("biwi_eth", "default"),
        ("biwi_eth", "slow"),
        ("students001", "default"),
        ("scene-0103", "slow_fixed"),
    ],
)
def test_graphs(data, name, key):
    config = dataclasses.replace(
        jf.NUSCENES if "scene" in name else jf.ETH_UCY, min_history=0, min_future=0
    )
    if key.startswith("slow"):
        slow = {"addition_filter": (0.1, 0.2, 0.3, 0.4), "removal_filter": (1, 0.5, 0.25, 0)}
        config = dataclasses.replace(config, **slow)
    ours, ids, graph = {}, golden(data, name, "scene")["node_id"], golden(data, name, "graph")
    for focal in config.types:
        for table in tables(data, name, config, focal.name):
            for index, scale in (
                (table[f"nb_{t.name}_index"], table[f"nb_{t.name}_scale"]) for t in config.types
            ):
                n, slot = np.nonzero(index >= 0)
                edges = table["t"][n], table["node_id"][n], table["node_ids"][index[n, slot]]
                ours.update(
                    zip(
                        zip(*(each.tolist() for each in edges), strict=True),
                        scale[n, slot],
                        strict=True,
                    )
                )
    t, i, j = graph[f"{key}_tij"].T
    theirs = dict(
        zip(
            zip(t.tolist(), ids[i].tolist(), ids[j].tolist(), strict=True),
            graph[f"{key}_scale"],
            strict=True,
        )
    )
    differing = [
        e for e in ours.keys() | theirs.keys() if abs(ours.get(e, 0) - theirs.get(e, 0)) > 1e-6
    ]
    source = golden(data, name, "scene")
    for pair in {edge[1:] for edge in differing}:  # only a pair right at the radius may flip
        rows = [ids.tolist().index(id) for id in pair]
        steps = np.arange(source["first"][rows].max(), source["last"][rows].min() + 1)
        a, b = (source["state"][source["offset"][n] + steps - source["first"][n], :2] for n in rows)
        assert np.abs(np.linalg.norm(a - b, axis=1) - 3).min() < 1e-5


def test_the_optional_vehicle_columns(data):
    theirs, vehicle = golden(data, "scene-0103", "scene"), jf.NUSCENES.types[0]
    extra = dataclasses.replace(vehicle, state=tuple(dict(vehicle.scales)))
    config = dataclasses.replace(jf.NUSCENES, types=(extra, jf.NUSCENES.types[1]))
    (table,) = tables(data, "scene-0103", config)
    node = np.array([theirs["node_id"].tolist().index(id) for id in table["node_id"]])
    rows = theirs["offset"][node] + table["t"] - theirs["first"][node]
    assert_close(table["x"][:, -1, 8:], theirs["vehicle_extra"][rows], 2e-4)


@pytest.mark.parametrize("kind", ["std", "asym", "north", "ped", "narrow", "border"])
def test_patches(data, kind):
    theirs, source = golden(data, "scene-0103", "map"), golden(data, "scene-0103", "scene")
    image, homography = rasters.read_png(data / "trajectron/inputs/nuscenes/scene-0103.png")
    assert_close(image, source["raster"])
    size = tuple(theirs[f"{kind}_patch_size"].tolist())
    if kind == "border":
        cut = functools.partial(
            jf.ops.patch, jf.ops.pack_pixels(255 - image), channels=3, size=size
        )
        ours = jax.vmap(cut)(
            np.float32(theirs["border_xy"] * 3), np.float32(theirs["border_heading"])
        )
    else:
        (scene,), changes = (
            scenes(data, "scene-0103"),
            {"patch_heading": ()} if kind == "north" else {},
        )
        types = tuple(dataclasses.replace(t, patch_size=size, **changes) for t in jf.NUSCENES.types)
        settings = {"config": dataclasses.replace(jf.NUSCENES, types=types), "rotation": 1.0}
        settings |= {"raster": jf.place_raster(scene, image, homography)}
        cut = functools.partial(
            jf.trajectron_features, scene, node_type=types[kind == "ped"].name, **settings
        )
        agents = [
            jf.unpack_text(scene.agents.name).index(id)
            for id in source["node_id"][theirs[f"{kind}_node"]]
        ]
        ours = jax.vmap(cut)(theirs[f"{kind}_t"], np.int32(agents)).patch
    assert_close(ours, theirs[f"{kind}_patch_fixed"], 2e-3)


@pytest.mark.parametrize(
    ("name", "file", "options"),
    [
        ("biwi_eth", "batch", ["--config", "configs/eth_attention_radius_3.json"]),
        (
            "scene-0103",
            "batch_VEHICLE",
            ["--config", "configs/nuscenes_robot.json", "--raster", "nuscenes/scene-0103.png"],
        ),
        (
            "av2_0a1e6f0a",
            "batch_VEHICLE",
            ["--config", "configs/nuscenes_robot.json", "--stride", 5],
        ),
    ],
)
def test_the_command(data, tmp_path, monkeypatch, name, file, options):
    monkeypatch.chdir(data / "trajectron/inputs")
    assert run("features", "trajectron", INPUTS[name], "-o", tmp_path, *options).error is None
    files = [dict(np.load(path)) for path in tmp_path.glob("*.npz")]
    types = ["PEDESTRIAN"] + ["VEHICLE"] * (file != "batch")
    assert_batch(by_sample(files), golden(data, name, file), golden(data, name, "scene"), types)
    assert file == "batch" or np.median(files[0]["map"][:, 0, 10, 50]) == 1


def test_formats(data):
    for name, theirs in json.loads((data / "trajectron/golden/formats.json").read_text()).items():
        path = data / "trajectron/inputs" / name
        if "pixel_pos" in name or "sdd" in name:
            with pytest.raises(jf.DataError, match="not in metres: pass scale"):
                next(tracks.read(path))
        if "pixel_pos" in name:
            with pytest.raises(jf.DataError, match="the stride is unclear"):
                next(tracks.read(path, scale=10))
        rows, stride = [], 1 if "pixel_pos" in name else None
        for scene in tracks.read(path, scale=theirs.get("metres_per_pixel", 1), stride=stride):
            agent, step = np.nonzero(scene.agents.valid)
            world = jf.to_world(scene, scene.agents.position[agent, step, :2])
            table = np.c_[
                jf.unpack_ids(scene.agents.id)[agent], step + scene.window.first_step, world
            ]
            rows += table[
                (step >= scene.window.owned_from) & (step < scene.window.owned_until)
            ].tolist()
        rows = np.array(sorted(rows))
        assert (len(rows), len(set(rows[:, 0]))) == (theirs["rows"], theirs["tracks"]), name
        spread = [*rows[:, 2:].mean(0), *rows[:, 2:].std(0)]
        assert_close(
            spread, [theirs[key] for key in ("mean_x", "mean_y", "std_x", "std_y")], 1e-4, name
        )
        assert_close(rows[-1, [0, 2, 3]], theirs["last_row_frame_id_x_y"][1:], 1e-4, name)
        gaps = (np.diff(rows[:, 0]) == 0) & (np.diff(rows[:, 1]) > 1)
        assert stride or gaps.sum() == theirs["gaps"], name


def test_argoverse(data):
    (scene,) = argoverse.read(data / "trajectron/inputs" / INPUTS["av2_0a1e6f0a"])
    theirs, lines = golden(data, "av2_0a1e6f0a", "official"), scene.polylines
    rows = [jf.unpack_text(scene.agents.name).index(id) for id in theirs["track_id"]]
    agents, valid = jax.tree.map(lambda field: field[rows], scene.agents), theirs["valid"]
    assert (scene.current_step, len(scene.agents.exists)) == (49, len(rows))
    assert_close(agents.valid, valid)
    states = np.dstack(
        [jf.to_world(scene, agents.position)[..., :2], agents.heading, agents.velocity]
    )
    assert_close(states[valid], theirs["state"][valid], 1e-4)
    assert_close(
        agents.to_predict.astype(int) + agents.of_interest, np.maximum(theirs["category"] - 1, 0)
    )

    lanes = np.flatnonzero(lines.kind == jf.PolylineKind.LANE)
    assert_close(jf.unpack_ids(lines.id[lanes]), theirs["lane_id"])
    for row, official in zip(lanes, theirs["lane_centerline"][..., :2], strict=True):
        ours = jf.to_world(scene, scene.points.position[scene.points.polyline == row, :2])
        assert_close(ours[:: len(ours) // 9], official, 1e-4)
    onward = scene.links.kind == jf.LinkKind.SUCCESSOR
    assert (onward & ~scene.links.valid).sum() == 8
    assert jf.centerline_features(scene).distance < 1
