import functools
import json
import pickle
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import jobs, loader, store, womd
from jaxfeat.adapters.store import folder, shards
from tests.support.checks import assert_same
from tests.support.commands import run
from tests.support.scenes import CAPACITY, random_scene

FIXTURE = Path(__file__).parent / "store_v1"


@functools.cache
def scenes():
    crowds = (
        jf.build_scene(jf.TrackArrays(np.ones((40, 5, 2))), id=f"crowd-{n}") for n in range(5)
    )
    return [*map(random_scene, range(18)), *crowds]


def write_store(path, parts):
    (path / "shards").mkdir(parents=True)
    names = {f"{number}.arrow": part for number, part in enumerate(parts)}
    folder.finish(
        path, {name: shards.write(path / "shards" / name, part) for name, part in names.items()}
    )
    return path


@pytest.fixture
def path(tmp_path):
    return write_store(tmp_path / "store", [scenes()[:10], scenes()[10:]])


def bits(scene):
    return [(leaf.dtype, leaf.shape, leaf.tobytes()) for leaf in jax.tree.leaves(scene)]


def test_scenes_come_back_bit_for_bit(path):
    opened = pickle.loads(pickle.dumps(store.open(path)))
    assert (
        list(map(bits, opened)) == list(map(bits, scenes())) == list(map(bits, adapters.read(path)))
    )
    assert bits(opened["random-12"]) == bits(opened[np.int64(12)]) == bits(opened[-11])
    assert opened.sizes["agents"].tolist() == [len(scene.agents.exists) for scene in scenes()]
    assert opened.capacity == jf.Capacity.of(scenes())
    assert pd.read_feather(opened.shard_files[0])["id"].tolist() == opened.ids[:10]
    assert run("info", path).output == run("info", path / "shards").output.split("Left out")[0]
    with pytest.raises(KeyError, match="0 scenes with the id 'x'"):
        opened["x"]


def test_real_scenes_come_back_and_take_little_room(data, tmp_path):
    files = sorted((data / "womd/inputs").glob("*scenario*.tfrecord"))
    jobs.convert(files, tmp_path, where=jobs.Where(workers=1))
    assert list(map(bits, store.open(tmp_path))) == [bits(next(womd.read(file))) for file in files]
    stored = sum(file.stat().st_size for file in tmp_path.rglob("*.*"))
    assert stored < 0.35 * sum(file.stat().st_size for file in files)


def test_a_store_of_version_1_opens():
    expected, opened = np.load(FIXTURE.with_suffix(".npz")), store.open(FIXTURE)
    assert opened.ids == ["town-0", "town-1"]
    for key, values in expected.items():
        number, *names = key.split("/")
        np.testing.assert_array_equal(
            functools.reduce(getattr, names, opened[int(number)]), values, strict=True
        )


def cut(file):
    file.write_bytes(file.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("store.json", lambda file: file.write_text(json.dumps({"version": 2})), "version is 2"),
        ("store.json", lambda file: file.write_text("{"), "damaged"),
        ("", lambda path: folder.write_manifest(path, None), "unfinished"),
        ("", shutil.rmtree, "not a store"),
        ("index.arrow", cut, "damaged"),
        ("shards/1.arrow", Path.unlink, "missing"),
        ("shards/1.arrow", cut, "damaged"),
    ],
)
def test_a_bad_store_is_refused_by_name(path, name, damage, cause):
    damage(path / name)
    with pytest.raises(jf.DataError, match=cause) as error:
        list(store.open(path))
    assert str(path / name) in str(error.value)


def test_a_changed_byte_never_gives_another_scene(path):
    file, expected, refused = path / "shards/0.arrow", list(map(bits, scenes())), 0
    content = np.frombuffer(file.read_bytes(), np.uint8)
    for place in np.random.default_rng(0).integers(len(content), size=150):
        file.write_bytes(
            (content ^ (np.arange(len(content)) == place).astype(np.uint8) * 4).tobytes()
        )
        try:
            assert list(map(bits, store.open(path))) == expected
        except jf.DataError:
            refused += 1
    assert refused > 100


def ids_of(batches):
    return [id for batch in batches for id in jf.unpack_text(batch.id[batch.exists])]


@pytest.mark.parametrize("capacity", [None, jf.Capacity(agents=40)])
def test_each_epoch_has_each_scene_once_across_hosts(path, capacity):
    settings = {"shuffle": True, "seed": 3, "epochs": 2, "capacity": capacity}
    first, second = (list(loader.batches(path, 4, host=(n, 2), **settings)) for n in (0, 1))
    assert jax.tree.map(np.shape, first) == jax.tree.map(np.shape, second)
    half = len(first) // 2
    epochs = [ids_of(first[part] + second[part]) for part in (slice(half), slice(half, None))]
    assert sorted(epochs[0]) == sorted(epochs[1]) == sorted(store.open(path).ids)
    assert epochs[0] != epochs[1]
    assert ids_of(first) == ids_of(loader.batches(path, 4, host=(0, 2), threads=3, **settings))
    assert {batch.agents.valid.shape[1] for batch in first} == ({40} if capacity else {16, 32, 64})


def test_resuming_goes_on_where_it_stopped(path):
    def start():
        return loader.batches(store.open(path), 3, shuffle=True, epochs=None)

    whole, stopped, resumed = start(), start(), start()
    before = [next(stopped) for _ in range(4)]
    resumed.set_state(json.loads(json.dumps(stopped.get_state())))
    assert_same(before + [next(resumed) for _ in range(30)], [next(whole) for _ in range(34)])


def test_the_last_batch_is_masked_or_dropped():
    given = scenes()[:7]
    first, last = loader.batches(given, 5, capacity=CAPACITY)
    assert_same(first, jf.stack(given[:5], capacity=CAPACITY))
    assert last.exists.tolist() == [True, True, False, False, False]
    assert not jax.vmap(jf.smart_features)(last).agent.exists[2:].any()
    assert len(list(loader.batches(given, 5, capacity=CAPACITY, drop_last=True))) == 1
    with pytest.raises(jf.CapacityError, match="agents=40"):
        loader.batches(scenes(), 5, capacity=CAPACITY)


def test_batches_arrive_sharded(path):
    mesh = jax.make_mesh((2,), ("batch",), devices=jax.devices("cpu"))
    sharding = jax.NamedSharding(mesh, jax.P("batch"))
    batch = next(loader.batches(path, 4, device=sharding))
    assert batch.agents.position.sharding == sharding
    assert_same(jax.device_get(batch), next(loader.batches(path, 4)))


def test_a_store_is_a_torch_dataset(path):
    torch = pytest.importorskip("torch")
    batches = torch.utils.data.DataLoader(store.open(path), 4, collate_fn=jf.stack)
    assert ids_of(batches) == store.open(path).ids
