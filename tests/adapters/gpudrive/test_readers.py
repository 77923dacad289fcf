import json
import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat import adapters, sim
from jaxfeat.adapters import gpudrive, town
from tests.support.checks import assert_close, assert_same, assert_transforms_agree
from tests.support.commands import run
from tests.support.gpudrive import scene_json, tensors

SOURCE = town.scene(0, agents=8, blocks=2, steps=15)


def read(tmp_path, content, encoding="utf-8"):
    (tmp_path / "scene.json").write_text(json.dumps(content), encoding)
    return next(gpudrive.read(tmp_path / "scene.json"))


def test_a_file_gives_back_its_scene(tmp_path):
    scene = read(tmp_path, scene_json(SOURCE), "utf-8-sig")
    assert jf.unpack_text(scene.name) == "scene.json"
    assert_same(
        (scene.id, scene.points, scene.lights), (SOURCE.id, SOURCE.points, SOURCE.lights), 1e-4
    )
    unlogged = dict.fromkeys(("size", "goal", "has_goal"))
    assert_same(scene.agents.replace(**unlogged), SOURCE.agents.replace(**unlogged), 1e-4)
    assert_close(
        [scene.polylines.kind, scene.polylines.type], [SOURCE.polylines.kind, SOURCE.polylines.type]
    )
    assert_same(sim.prepare(scene).slots, sim.prepare(SOURCE).slots, 1e-4)
    assert jf.vbd_features(scene).traffic_light_points.any()


def test_what_is_optional_or_unknown(tmp_path):
    content = scene_json(SOURCE)
    del content["tl_states"], content["roads"][0]["map_element_id"]
    content["roads"][1]["map_element_id"] = 4
    content["roads"][2]["type"], content["objects"][1]["type"] = "tram_line", "horse"
    content["objects"][2]["mark_as_expert"] = True
    del content["roads"][0]["geometry"][0]["z"]
    scene = read(tmp_path, content)
    assert scene.polylines.type[:2].tolist() == [0, 0]
    assert (scene.dropped.polylines, scene.agents.type[1]) == (1, jf.AgentType.OTHER)
    assert np.flatnonzero(~scene.agents.controllable).tolist() == [2]
    assert not scene.has_height
    assert jf.Capacity.of(read(tmp_path, content | {"objects": [], "roads": []})).agents == 0


def test_a_folders_other_json_is_passed_over(tmp_path):
    read(tmp_path, scene_json(SOURCE))
    (tmp_path / "notes.json").write_text('{"count": 1}')
    assert len(list(adapters.read(tmp_path))) == 1


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-9], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: '{"count": 1}', "missing required field `name`"),
        (
            lambda text: text.replace('"goalPosition"', '"goal"'),
            "`goalPosition` - at `$.objects[0]`",
        ),
        (
            lambda text: text.replace('"valid": [true, ', '"valid": [', 1),
            "15 values of position, not 14",
        ),
        (lambda text: text.replace('"x": ', '"x": "far", "_": ', 1), "Expected `float`"),
        (lambda text: text.replace('"length": ', '"length": 1e300, "_": ', 1), "its size is NaN"),
        (lambda text: text.replace('"id": 100', f'"id": {2**70}'), "not a GPUDrive scene"),
        (lambda text: text.replace('"time_index": [0', '"time_index": [99'), "step holds 99"),
        (lambda text: '{"_": ' + "[" * 100_000, "not a GPUDrive scene"),
    ],
)
def test_a_bad_file_is_named(tmp_path, damage, cause):
    (tmp_path / "bad.json").write_text(damage(json.dumps(scene_json(SOURCE))))
    error = run("info", tmp_path / "bad.json").error
    assert f"{tmp_path / 'bad.json'}: " in error
    assert cause in error


def test_tensors_become_a_scene():
    scene = jf.unpad(jf.unstack(gpudrive.from_sim(tensors()))[0])
    agents, lines, mean = scene.agents, scene.polylines, [1000.25, -0.5]
    assert (jf.unpack_text(scene.id), jf.unpack_text(scene.name)) == ("f" * 32, "a.json")
    assert jf.unpack_ids(agents.id).tolist() == [0, 7]
    assert agents.valid.sum(1).tolist() == [91, 90]
    assert_close(jf.to_world(scene, agents.position[:, 10, :2]) - mean, [[0, 0], [3, 1]], 1e-6)
    assert_close(jf.to_world(scene, agents.goal[:, :2]) - mean, [[9, 0], [3, 9]], 1e-6)
    assert (agents.type.tolist(), agents.size[0, 0].tolist()) == ([1, 2], [4, 2, 1.5])
    assert [agents.is_ego.tolist(), agents.controllable.tolist()] == [[True, False]] * 2
    ends = [[0, 5], [2, 5], [2, 9], [7, 0], [13, 0], [19.8, 0], [20.2, 0]]
    assert_close(jf.to_world(scene, scene.points.position[:, :2]) - mean, ends, 1e-5)
    table = np.c_[
        jf.unpack_ids(lines.id), lines.kind, lines.type, lines.start, lines.count, lines.width
    ]
    assert_close(table, [[0, 2, 1, 0, 3, 0], [5, 4, 0, 3, 2, 2], [6, 3, 0, 5, 2, 0.4]], 1e-6)


@pytest.mark.parametrize("junk", [np.nan, 7.0])
def test_padding_may_hold_anything(junk):
    assert_same(gpudrive.from_sim(tensors(junk)), gpudrive.from_sim(tensors()))


def test_a_live_simulator_is_copied():
    memory, expected = tensors(), jax.device_get(gpudrive.from_sim(tensors()))

    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    methods = {
        n: lambda v=v: SimpleNamespace(to_torch=lambda: Foreign(v)) for n, v in memory.items()
    }
    batch = gpudrive.from_sim(SimpleNamespace(sim=SimpleNamespace(**methods)))
    for values in memory.values():
        values[...] = 3
    assert_same(batch, expected)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    mapping = {name.removesuffix("_tensor"): torch.from_numpy(x) for name, x in tensors().items()}
    assert_same(gpudrive.from_sim(mapping), gpudrive.from_sim(tensors()))


def test_the_arithmetic_is_pure_and_counts_what_does_not_fit():
    world = {name.removesuffix("_tensor"): values[0] for name, values in tensors(np.nan).items()}
    small = jf.Capacity(agents=70, steps=95, points=6, polylines=9)
    assert_transforms_agree(lambda x: sim.scene_from_tensors(x, capacity=small), (world,), (world,))
    scene = sim.scene_from_tensors(world, capacity=small)
    assert (scene.dropped.points, scene.dropped.polylines) == (2, 1)
    assert scene.agents.position.shape == (70, 95, 3)


def test_bad_tensors_are_named():
    with pytest.raises(jf.DataError, match="has no map_observation_tensor"):
        gpudrive.from_sim({})
    with pytest.raises(jf.DataError, match=r"metadata_tensor has shape \(64, 4\)"):
        gpudrive.from_sim(tensors() | {"metadata_tensor": np.zeros((64, 4), np.int32)})
    with pytest.raises(jf.CapacityError, match="points=7"):
        gpudrive.from_sim(tensors(), capacity=jf.Capacity(points=6))


def test_labels_in_any_letter_case(tmp_path):
    text = json.dumps(scene_json(town.scene(agents=4, blocks=2, steps=12)))
    shouted = re.sub(r'"(vehicle|lane|go|stop)"', lambda found: f'" {found[1].upper()}"', text)
    assert all(f'" {word}"' in shouted for word in ("VEHICLE", "LANE", "GO"))
    (tmp_path / "a.json").write_text(text)
    (tmp_path / "b.json").write_text(shouted)
    assert_same(*(next(gpudrive.read(tmp_path / name)) for name in ("b.json", "a.json")))
