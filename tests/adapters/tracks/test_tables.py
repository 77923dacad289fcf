import dataclasses
import json
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import tracks
from tests.support.checks import assert_close, assert_same
from tests.support.commands import run

ROWS = [(780 + 10 * n, id, id + n / 4, -2.5 * n) for id in (1, 2) for n in range(id - 1, 4)]


def lines(template, rows=ROWS, end="\n"):
    return "".join(template.format(*row) + end for row in rows)


def read(tmp_path, text, **settings):
    (tmp_path / "walk.txt").write_bytes(text.encode())
    return list(tracks.read(tmp_path / "walk.txt", **settings))


PLAIN = "{}\t{}\t{}\t{}"
SAVED = {
    "spaces": lines("  {}   {} {} {} "),
    "commas": lines("{}, {}, {}, {},"),
    "semicolons": lines("{};{};{};{}") + ";;;\n",
    "quotes": lines('"{}","{}","{}","{}"'),
    "page breaks": "\f\n" + lines(PLAIN, end="\n\xa0\n"),
    "windows": "\ufeff" + lines(PLAIN, end="\r\n\r\n"),
    "decimal ids": lines("{}.0\t{:e}\t{}\t{}"),
    "shuffled": lines(PLAIN, ROWS[3::-1] + ROWS[:3:-1]),
    "title": "Walkers, 2009\n\n" + lines(PLAIN) + "# the end",
    "header": "Export of 3 May\nY,Track ID, x ,FRAME\n" + lines("{3},{1},{2},{0}"),
    "commented header": "# id frame x y\n" + lines("{1} {0} {2} {3}"),
    "obsmat": lines("  {:e}  {:e}  {:e}  0  {:e}  9  0  9"),
    "agentformer": lines("{} {} Pedestrian" + " -1" * 10 + " {} -1 {} -1"),
    "transposed": "\n".join(",".join(map(str, column)) for column in zip(*ROWS, strict=True)),
    "ndjson": '{"scene": {"fps": 2.5}}\n'
    + lines('{{"track": {{"f": {}, "p": {}, "x": {}, "y": {}}}}}'),
}


def test_a_plain_table(tmp_path):
    (scene,) = read(tmp_path, lines(PLAIN))
    assert (jf.unpack_text(scene.id), scene.dt) == ("walk", np.float32(0.4))
    assert scene.agents.valid.tolist() == [[True] * 4, [False] + [True] * 3]
    assert_close(
        jf.to_world(scene, scene.agents.position[scene.agents.valid, :2]), np.array(ROWS)[:, 2:]
    )
    assert_same(
        list(
            tracks.from_dataframe(pd.DataFrame(ROWS, columns=["frame", "id", "x", "y"]), id="walk")
        ),
        [scene],
    )


@pytest.mark.parametrize("form", SAVED)
def test_saved_another_way(tmp_path, form):
    expected = read(tmp_path, lines(PLAIN))
    assert_same(read(tmp_path, SAVED[form]), expected)
    (tmp_path / "README.txt").write_text("Recorded in 2009.")
    assert_same(list(adapters.read(tmp_path)), expected)


def test_gaps_hidden_rows_single_rows_and_phases_lose_nothing(tmp_path):
    rows = [
        (0, 1, 1, 1),
        (6, 1, 2, 2),
        (12, 1, 3, 3),
        (24, 1, 4, 4),
        (3, 2, 5, 5),
        (9, 2, "?", "?"),
        (20, 3, 6, 6),
    ]
    (scene,) = read(tmp_path, lines(PLAIN, rows))
    assert np.argwhere(scene.agents.valid).tolist() == [
        [0, 0],
        [0, 1],
        [0, 2],
        [0, 4],
        [1, 0],
        [2, 3],
    ]


def test_boxes_in_pixels_can_be_scaled_and_thinned(tmp_path):
    text = lines('7 {0} 0 {0} 20 {0} {1} 0 0 "Biker"', [(n, int(n == 12)) for n in range(30)])
    (scene,) = read(tmp_path, text, scale=0.5, stride=12)
    assert (scene.agents.type, scene.dt) == (jf.AgentType.CYCLIST, np.float32(0.4))
    assert scene.agents.valid.tolist() == [[True, False, True]]
    assert_close(jf.to_world(scene, scene.agents.position[0, 2, :2]), [12, 5])


def test_text_ids_types_and_headings(tmp_path):
    text = (
        "frame,track_id,category,x,y,heading\n0,ego,ego,0,0,4\n0,NA,human.pedestrian.adult,1,1,0\n"
    )
    (scene,) = read(tmp_path, text + "0,b,vehicle.bicycle,2,2,0\n")
    assert jf.unpack_text(scene.agents.name) == ["NA", "b", "ego"]
    assert (scene.agents.type.tolist(), scene.agents.is_ego.argmax()) == ([2, 3, 1], 2)
    assert (scene.dt, scene.agents.heading[2, 0]) == (0.5, 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines(PLAIN) + "\n790\t2\t0\t0", "line 5 and line 9 both have id 2 at frame 790"),
        (lines(PLAIN) + "820\t2\tn/a\t0", "line 8: its x is 'n/a'"),
        (lines(PLAIN) + "820\t2\tnan\t0", "line 8: its x is 'nan'"),
        (lines(PLAIN) + "820\t2\t1", "line 8: its y is ''"),
        (lines(PLAIN) + "820\t2\t1\t1\t1", "line 8 has 5 cells, not 4"),
        ("770\t2\t1\t1\t1\n" + lines(PLAIN), "it has 5 columns and no header"),
        ("frame\tid\tx\ty\n0\t770\t2\t1\t1\n" + lines(PLAIN), "line 2 has 5 cells, not 4"),
        ("x\t2\t1\t1\n" + lines(PLAIN), "line 1: its frame is 'x'"),
        (lines(PLAIN) + "820\t2.5\t1\t1", "line 8: its id is '2.5', which is not a whole number"),
        (lines("{};{};{};{}").replace(".", ","), "line 1: its x is '1,0'"),
        ("time,id,y,x\n" + lines("{},{},{},{}"), "names no column frame"),
        ("frame,id,x,y,pos_x\n" + lines("{},{},{},{},0"), "both 'x' and 'pos_x' could be the x"),
        ("frame,id,x,y,z\n" + lines("{},{},{},{},0"), "pass dt"),
        (lines(PLAIN) + "813\t2\t1\t1", "frames lie [3, 10] apart, so the stride is unclear"),
        (lines('{1} 0 0 9 9 {0} 0 0 0 "Car"'), "not in metres: pass scale"),
        ('{"track": {"f": 1}}', "line 1 is not a TrajNet++ line"),
        ("frame,id,x,y\n", "a header but no rows"),
        ("Nothing here", "no header that names"),
        ("\n", "the file is empty"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, cause):
    (tmp_path / "walk.txt").write_text(text)
    error = run("info", tmp_path / "walk.txt").error
    assert f"{tmp_path / 'walk.txt'}: " in error
    assert cause in error


def long_recording():
    """Three hundred walkers come and go, with a pause of a million steps half-way."""
    rng, rows = np.random.default_rng(0), []
    for id, start in enumerate(rng.integers(0, 600, 300)):
        steps = start + np.arange(rng.integers(1, 40)) + 10**6 * (start > 300)
        path = rng.uniform(0, 8, 2) + rng.normal(0, 0.3, (len(steps), 2)).cumsum(0)
        rows += [
            (step, id, *xy)
            for step, xy in zip(steps, path.round(2), strict=True)
            if rng.random() < 0.98
        ]
    return pd.DataFrame(rows, columns=["frame", "id", "x", "y"])


def test_windows_give_each_sample_once_and_unchanged():
    table = long_recording().query("frame < 10**6")

    def results(**settings):
        found = []
        for scene in tracks.from_dataframe(table, **settings):
            steps, agents = jf.trajectron_samples(scene)
            features = jax.vmap(jf.trajectron_features, (None, 0, 0))(
                jf.pad(scene, capacity=jf.Capacity(agents=160)),
                np.resize(steps, 2048),
                np.resize(agents, 2048),
            )
            sums = np.asarray(features.neighbours["PEDESTRIAN"].states).sum(1).reshape(2048, -1)
            own = np.c_[
                sums, np.reshape(features.x_st, (2048, -1)), np.reshape(features.y_st, (2048, -1))
            ]
            found += np.c_[
                steps + scene.window.first_step, scene.agents.id[agents, 0], own[: len(steps)]
            ].tolist()
        return np.array(sorted(found))

    assert_close(results(max_tracks=45), results(max_tracks=999, margin=999), 1e-3)


def test_memory_follows_the_rows():
    table = long_recording()
    scenes = list(tracks.from_dataframe(table))
    assert max(len(scene.agents.exists) for scene in scenes) <= 128
    assert len({int(scene.num_steps) for scene in scenes}) == 1
    assert sum(scene.num_steps for scene in scenes) < 3 * table["frame"].nunique()
    owned = (s.agents.valid[:, s.window.owned_from : s.window.owned_until].sum() for s in scenes)
    assert sum(owned) == len(table)


def test_a_horizon_beyond_the_margin_raises():
    scene, far = (
        next(tracks.from_dataframe(long_recording())),
        dataclasses.replace(jf.ETH_UCY, future=20),
    )
    for ask in (
        jf.trajectron_samples,
        lambda scene, config: jf.trajectron_features(scene, 9, 0, config=config),
    ):
        with pytest.raises(jf.DataError, match=r"margin of 16 steps, .* margin=21"):
            ask(scene, config=far)


MODEL = {
    "prediction_horizon": 20,
    "minimum_history_length": 2,
    "maximum_history_length": 3,
    "state": {"PEDESTRIAN": {"position": ["x", "y"], "velocity": ["x", "y"]}},
    "pred_state": {"PEDESTRIAN": {"velocity": ["x", "y"]}},
    "override_attention_radius": ["PEDESTRIAN PEDESTRIAN 2.5"],
}


def test_the_command_takes_a_models_config(tmp_path):
    long_recording().to_csv(tmp_path / "walk.csv", index=False)
    (tmp_path / "model.json").write_text(json.dumps(MODEL))
    command = "features", "trajectron", tmp_path / "walk.csv", "--config", tmp_path / "model.json"
    assert run(*command, "-o", tmp_path / "out").error is None
    file = np.load(sorted((tmp_path / "out").glob("*.npz"))[-1])
    assert (file["x_st"].shape[1:], file["y"].shape[1:]) == ((4, 4), (20, 2))
    assert_close(file["x_st"][:, -2, :2] * 2.5, file["x"][:, -2, :2] - file["x"][:, -1, :2], 1e-5)
    assert_close(file["y_st"] * 2, file["y"], 1e-6)
    assert file["t"].min() > 10**6

    for change, cause in (
        ({"state": {"HORSE": {}}}, "HORSE"),
        ({"pred_state": 3}, "not a Trajectron"),
    ):
        (tmp_path / "model.json").write_text(json.dumps(MODEL | change))
        assert cause in run(*command, "-o", tmp_path / "other").error


def test_an_environment_brings_its_radii_scales_and_maps():
    header = [("velocity", "x"), ("position", "x"), ("position", "y")]

    def node(id, first, y):
        data = SimpleNamespace(
            header=header, data=np.c_[np.zeros(20), 5 + np.arange(20) / 2, np.full(20, y)]
        )
        return SimpleNamespace(id=id, type="PEDESTRIAN", first_timestep=first, data=data)

    ramp = np.uint8(np.broadcast_to(np.arange(100)[:, None], (1, 100, 100)))
    maps = {
        "PEDESTRIAN": SimpleNamespace(data=ramp, homography=3 * np.eye(3)),
        "VISUALIZATION": None,
    }
    nodes = [node("a", 0, 10.0), node("b", 2, 14.0)]
    scales = {axis: {"mean": 0, "std": 5} for axis in "xy"}
    environment = SimpleNamespace(
        NodeType=["PEDESTRIAN"],
        attention_radius={("PEDESTRIAN", "PEDESTRIAN"): 8.0},
        standardization={
            "PEDESTRIAN": dict.fromkeys(("position", "velocity", "acceleration"), scales)
        },
        robot_type=None,
        scenes=[SimpleNamespace(name="yard", dt=0.5, nodes=nodes, robot=None, map=maps)],
    )
    (scene,), config, (maps,) = tracks.from_environment(environment)
    sample = jf.trajectron_features(scene, 4, 0, config=config, raster=maps["PEDESTRIAN"])
    assert jf.unpack_text(scene.agents.name) == ["a", "b"]
    assert_close(sample.x_st[-1], [0, 0, 0.2, 0, 0, 0], 1e-6)
    assert_close(sample.neighbours["PEDESTRIAN"].states[1, -1, :2], [-1 / 8, 4 / 8], 1e-6)
    assert_close(sample.patch[0, 10, 50] * 255, 21.5, 1e-3)
