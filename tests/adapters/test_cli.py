import functools
import gzip
import struct
import subprocess
import sys

import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import town
from tests.support import waymo
from tests.support.checks import assert_close
from tests.support.commands import run


@functools.cache
def source(seed=0, offset=(700, -300)):
    return town.scene(seed, agents=4, blocks=1, steps=16, offset=offset)


@functools.cache
def record(id="a", **settings):
    return waymo.encode(waymo.scenario(source(**settings)) | {5: id.encode()})


def shard(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(waymo.framed(*records))
    return path


def names(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_files_folders_and_globs(tmp_path):
    shard(tmp_path / "in/deep/one", record("a"), record("b"))
    shard(tmp_path / "x[1].tfrecord", record("c"))
    shard(tmp_path / "y.tfrecord-00000-of-00001", record("d"))
    (tmp_path / "in/README.md").write_text("Not a shard")
    inputs = tmp_path / "in", tmp_path / "x[1].tfrecord", tmp_path / "y*", tmp_path / "in/deep/one"
    assert "Wrote 4 scenes" in run("features", "smart", *inputs, "-o", tmp_path / "out").output
    assert names(tmp_path / "out") == ["a.npz", "b.npz", "c.npz", "d.npz"]
    assert [jf.unpack_text(scene.id) for scene in adapters.read(tmp_path / "in")] == ["a", "b"]


@pytest.mark.parametrize(("offset", "shifted"), [((700, -300), False), ((6e5, 4e6), True)])
def test_positions_plus_origin_are_world_coordinates(tmp_path, offset, shifted):
    scene, path = source(offset=offset), shard(tmp_path / "in", record(offset=offset))
    ego = jf.to_world(scene, scene.agents.position[0])
    anchors = {name: np.ones((3, 2)) for name in ("vehicle", "pedestrian", "cyclist")}
    np.savez(tmp_path / "anchors.npz", **anchors)
    run("features", "smart", path, "-o", tmp_path / "smart")
    run("features", "vbd", path, "-o", tmp_path / "vbd", "--anchors", tmp_path / "anchors.npz")
    smart, vbd = (np.load(tmp_path / kind / "a.npz") for kind in ("smart", "vbd"))
    assert smart["origin"].any() == vbd["origin"].any() == shifted
    assert_close(smart["agent/position"][smart["agent/av_idx"]] + smart["origin"], ego, 1e-3)
    assert_close(vbd["agents_history"][0, :, :2] + vbd["origin"][:2], ego[:11, :2], 1e-3)
    assert not vbd["agents_history"][4:].any()
    assert not vbd["polylines"][vbd["polylines_valid"] == 0].any()
    assert vbd["anchors"][0].tolist() == [[1, 1]] * 3


def test_an_id_never_leaves_the_folder(tmp_path):
    ids = ["../up", str(tmp_path / "absolute"), "..", "a\\b", "a/b", "a%2Fb", ".hidden"]
    path, out = shard(tmp_path / "in", *map(record, ids)), tmp_path / "out"
    assert run("features", "smart", path, "-o", out).error is None
    assert names(tmp_path) == ["in", "out"]
    assert sorted(np.load(file)["scenario_id"] for file in out.glob("*.npz")) == sorted(ids)


def test_one_id_never_replaces_another_scene(tmp_path):
    first, second = (shard(tmp_path / str(seed), record(seed=seed)) for seed in (0, 1))
    command = functools.partial(run, "features", "smart", "--workers", 1, "-o", tmp_path / "out")
    assert "two different scenes have the id 'a'" in command(first, second, "--overwrite").error
    kept = (tmp_path / "out/a.npz").read_bytes()
    assert command(first).error is None
    assert "--overwrite" in command(second).error
    assert (tmp_path / "out/a.npz").read_bytes() == kept
    assert command(second, "--overwrite").error is None
    assert (tmp_path / "out/a.npz").read_bytes() != kept


def with_nan():
    message = waymo.scenario(source())
    message[2][0][3][5][2] = float("nan")
    return waymo.framed(waymo.encode(message))


GIGABYTES = struct.pack("<Q", 8 << 30)
BAD_RECORDS = {
    "truncated, 96 bytes short": lambda: waymo.framed(record())[:-96],
    "5 bytes into a header": lambda: waymo.framed(record())[:5],
    "data fails its CRC": lambda: waymo.framed(record()).replace(b"\x2a\x01a", b"\x2a\x01z"),
    "(8,589,934,592) fails its CRC": lambda: GIGABYTES + bytes(50),
    "8,589,934,592 bytes, above the limit": lambda: GIGABYTES + waymo.checksum(GIGABYTES),
    "neither a Waymo Scenario nor a Waymo motion tf.Example": lambda: waymo.framed(
        waymo.encode(waymo.example({"image/encoded": b"..."}))
    ),
    "track 100: its position is NaN, infinite or beyond 1e+09 at step 5": with_nan,
}


@pytest.mark.parametrize("cause", BAD_RECORDS)
def test_a_bad_record_is_named_in_one_line(tmp_path, cause):
    (tmp_path / "shard").write_bytes(waymo.framed(record("good")) + BAD_RECORDS[cause]())
    error = run("features", "smart", tmp_path / "shard", "-o", tmp_path / "out").error
    assert error.startswith(f"jaxfeat: error: {tmp_path / 'shard'}, record 1: ")
    assert cause in error
    assert "\n" not in error
    assert names(tmp_path / "out") == ["good.npz"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"<html>Please sign in</html>", "not a TFRecord file"),
        (gzip.compress(waymo.framed(bytes(range(256))))[:-20], "gzip stream is truncated"),
    ],
    ids=["empty", "text", "gzip"],
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    (tmp_path / "shard").write_bytes(content)
    error = run("info", tmp_path / "shard").error
    assert f"{tmp_path / 'shard'}, record 0" in error
    assert cause in error


def test_bad_paths_are_named(tmp_path):
    assert "no dataset file" in run("info", tmp_path).error
    path = shard(tmp_path / "in", record())
    assert str(path) in run("features", "smart", path, "-o", path).error
    error = run("features", "vbd", path, "-o", tmp_path, "--anchors", path).error
    assert f"{path}: it is not a whole .npz" in error


def process(*arguments):
    command = [sys.executable, "-c", "from jaxfeat.adapters.cli import main; main()", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_one_compilation_a_bucket_and_none_on_the_next_run(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    path = shard(tmp_path / "in", record("a"), record("b", seed=1))
    logs = [process("features", "vbd", path, "-o", tmp_path / name).stderr for name in "12"]
    assert [log.count("Finished XLA compilation") for log in logs] == [1, 1]
    assert [log.count("compilation cache hit") for log in logs] == [0, 1]


def test_a_real_process_prints_one_line(tmp_path):
    done = process("features", "vbd", tmp_path / "missing", "-o", tmp_path / "out")
    assert (done.returncode, done.stdout, names(tmp_path)) == (1, "", [])
    assert done.stderr == f"jaxfeat: error: {tmp_path / 'missing'}: no such file or folder\n"


def test_info(tmp_path):
    lines = run("info", shard(tmp_path / "in", record("a"), record("b"))).output.splitlines()
    assert lines[0] == "2 scenes: 'a', 'b'"
    assert lines[2].split() == ["agents", "4", "4", "4", "4"]
    assert lines[-1] == f"Fits in {jf.Capacity.of(source()).bucket()}"


def test_demo():
    outcome = run("demo", "--batch-size", 2)
    assert outcome.error is None
    assert "(2, 304, 304, 3)" in outcome.output
    assert outcome.output.count("scenes a second") == 2
