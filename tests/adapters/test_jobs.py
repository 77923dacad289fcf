import dataclasses
import errno
import functools
import gzip
import json
import os
import pickle
import random
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import export, jobs, loader, store, tfrecord, town, womd
from jaxfeat.adapters.jobs.running import Ledger
from jaxfeat.adapters.store import shards
from tests.support import waymo
from tests.support.checks import assert_same
from tests.support.commands import run

HERE = "--workers", 1


@functools.cache
def _record(seed):
    return waymo.encode(waymo.scenario(town.scene(seed, agents=3, blocks=1, steps=16)))


def record(id, seed=0):
    return _record(seed) + waymo.encode({5: id.encode()})


def write_inputs(folder, files=3, each=2):
    folder.mkdir(parents=True)
    for n in range(files):
        records = (record(f"{n}-{k}", k % 2) for k in range(each))
        (folder / f"{n:02}.tfrecord").write_bytes(waymo.framed(*records))
    return folder


@pytest.fixture
def inputs(tmp_path):
    return write_inputs(tmp_path / "in")


def assert_converted(path, inputs):
    assert_same(list(store.open(path)), list(adapters.read(inputs)))


def test_a_rerun_redoes_only_what_changed(tmp_path, inputs):
    convert = functools.partial(run, "convert", inputs, "-o", tmp_path / "out", *HERE)
    assert "Wrote 6 scenes" in convert().output
    assert "Wrote 0 scenes" in convert().output
    (inputs / "01.tfrecord").write_bytes(waymo.framed(record("new")))
    store.open(tmp_path / "out").shard_files[0].unlink()
    assert "Wrote 3 scenes" in convert().output
    assert_converted(tmp_path / "out", inputs)
    assert "Wrote 5 scenes" in convert("--dt", 1).output
    assert len(list((tmp_path / "out/shards").iterdir())) == 3


def test_an_array_of_tasks_finishes_the_store_together(tmp_path, inputs):
    convert = functools.partial(run, "convert", inputs, "-o", tmp_path / "out", *HERE, "--shard")
    assert "unfinished: 2 of 3 inputs remain" in convert("1/2").output
    assert "unfinished" in run("info", tmp_path / "out").error
    convert("0/2")
    assert_converted(tmp_path / "out", inputs)
    assert "count from 0 to 1" in convert("2/2").error


def test_two_runs_into_one_folder(tmp_path, inputs):
    convert = functools.partial(run, "convert", "-o", tmp_path / "out", *HERE)
    convert(inputs / "00*")
    with Ledger(None, tmp_path / "out").locked(jobs.Where()):
        assert "another run is writing here" in convert(inputs).error
    assert "also holds 1 inputs of earlier runs" in convert(inputs / "0[12]*").output
    assert_converted(tmp_path / "out", inputs)
    (tmp_path / "copy.tfrecord").write_bytes((inputs / "00.tfrecord").read_bytes())
    assert "2 scenes repeat another's id" in convert(tmp_path / "copy.tfrecord").output
    assert (
        "neither empty nor a store"
        in run("convert", tmp_path / "copy.tfrecord", "-o", inputs).error
    )
    assert "input of itself" in convert(tmp_path / "out").error


def test_bad_records_are_listed_and_the_rest_goes_on(tmp_path, inputs):
    corrupt = waymo.framed(record("bad")).replace(b"bad", b"BAD")
    (inputs / "01.tfrecord").write_bytes(corrupt + waymo.framed(b"\xff", record("good")) + b"cut")
    for _ in range(2):
        error = run("convert", inputs, "-o", tmp_path / "out", *HERE).error
        listing = Path(error.split("3 failures listed in ")[1].rstrip(")"))
        causes = [json.loads(line)["cause"] for line in listing.read_text().splitlines()]
        assert [cause.split(": ")[0][-8:] for cause in causes] == [
            "record 0",
            "record 1",
            "record 3",
        ]
        assert store.open(tmp_path / "out").ids == ["0-0", "0-1", "good", "2-0", "2-1"]


def test_an_input_that_has_gone_bad_costs_no_stored_scene(tmp_path, inputs):
    run("convert", inputs, "-o", tmp_path / "out", *HERE)
    (inputs / "01.tfrecord").write_bytes(b"")
    assert "the file is empty" in run("convert", inputs, "-o", tmp_path / "out", *HERE).error
    assert len(list(store.open(tmp_path / "out"))) == 6


def test_a_full_disk_stops_the_run_and_a_rerun_finishes(tmp_path, inputs, monkeypatch):
    def filling(path, scenes, write=shards.write, room=[True]):  # noqa: B006
        rows = write(path, scenes)
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return room.pop() and rows

    with monkeypatch.context() as patch:
        patch.setattr(shards, "write", filling)
        assert (
            ".arrow: No space left" in run("convert", inputs, "-o", tmp_path / "out", *HERE).error
        )
    assert "unfinished" in run("info", tmp_path / "out").error
    assert "Wrote 4 scenes" in run("convert", inputs, "-o", tmp_path / "out", *HERE).output
    assert_converted(tmp_path / "out", inputs)


@dataclasses.dataclass
class Dying:
    kind = "dying"

    def run(self, unit, receipt, overwrite_before):
        if unit.source.name == "01.tfrecord":
            os.kill(os.getpid(), signal.SIGKILL)
        receipt.scenes.append([unit.source.name])
        yield


def test_a_worker_that_dies_is_named_and_the_rest_goes_on(tmp_path, inputs):
    ledger, where = Ledger(Dying(), tmp_path / "out"), jobs.Where(workers=2)
    with ledger.locked(where):
        units = ledger.units(sorted(inputs.iterdir()))
        (failure,) = ledger.run(units, where).failures
    assert failure.startswith(f"{inputs / '01.tfrecord'}: its worker died")
    assert [unit.is_done() for unit in units] == [True, False, True]


def test_kills_and_ctrl_c_then_a_rerun_give_a_clean_result(tmp_path):
    inputs, out, rng = write_inputs(tmp_path / "in", 30, 15), tmp_path / "out", random.Random(0)
    program = "from jaxfeat.adapters.cli import main; main()"
    command = [sys.executable, "-c", program, "convert", inputs, "-o", out, "--workers", "2"]
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        done = len(list(out.glob("shards/*.arrow")))
        with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE) as process:
            while len(list(out.glob("shards/*.arrow"))) == done and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.02))
            os.killpg(process.pid, stop)
            assert b"Traceback" not in process.communicate(timeout=60)[1]
    subprocess.run(command, check=True, capture_output=True)
    assert_converted(out, inputs)
    assert not list(out.rglob("*.partial"))


def test_ray_gives_the_same_scenes(tmp_path, inputs):
    """Ray probes for cloud providers as it starts, so it gets a network of loopback alone."""
    pytest.importorskip("ray")
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "ip", "link"]).returncode:
        pytest.skip("there are no network namespaces here")
    script = """
        ip link set lo up
        ray start --head --num-cpus=2 --node-ip-address=127.0.0.1 --include-dashboard=false \\
            --disable-usage-stats --object-store-memory=100000000 --temp-dir="$1"
        jaxfeat convert "$2" -o "$3" --ray
    """
    (inputs / "broken.tfrecord").write_bytes(b"")
    with tempfile.TemporaryDirectory() as short_path:  # for sockets
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback
            "RAY_TMPDIR": short_path,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        command = [*isolated, "sh", "-ec", script, "sh", short_path, inputs, tmp_path / "out"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Wrote 6 scenes" in result.stdout, result.stderr
    assert "broken.tfrecord, record 0: the file is empty" in result.stderr
    (inputs / "broken.tfrecord").unlink()
    assert_converted(tmp_path / "out", inputs)


def test_addresses_are_inputs(tmp_path, inputs):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.put(f"{inputs}/", root, recursive=True)
    memory.pipe(f"{root}/README.txt", b"Not data")
    assert run("convert", root, "-o", tmp_path / "out", *HERE).error is None
    assert_converted(tmp_path / "out", inputs)
    assert "Wrote 0 scenes" in run("convert", f"{root}/*.tfrecord", "-o", tmp_path / "out").output
    memory.pipe(f"{root}/00.tfrecord", b"")
    assert f"{tmp_path.name}/00.tfrecord, record 0: the file is empty" in run("info", root).error
    assert "no such file" in run("info", f"{root}/none").error


def test_the_loader_reads_dataset_files(inputs):
    (inputs / "02.tfrecord").write_bytes(gzip.compress((inputs / "02.tfrecord").read_bytes()))
    direct, listed = (
        loader.batches(each, 4, shuffle=True) for each in (inputs, list(adapters.read(inputs)))
    )
    assert_same(list(direct), list(listed))


def test_features_resume_and_follow_their_settings(tmp_path, inputs):
    run("convert", inputs, "-o", tmp_path / "store", *HERE)
    out = tmp_path / "out"
    smart = functools.partial(run, "features", "smart", tmp_path / "store", "-o", out, *HERE)
    smart()
    (out / "1-0.npz").write_bytes(b"")
    assert "Wrote 2 scenes" in smart().output
    assert np.load(out / "1-0.npz")["scenario_id"] == "1-0"
    assert smart("--min-span", 1) == (f"Wrote 6 scenes to {out}\n", None)
    assert "holds other features" in run("features", "centerline", inputs, "-o", out, *HERE).error


def test_smarts_dataset(tmp_path, monkeypatch):
    out = tmp_path / "out"
    for split in ("validation", "testing"):
        write_inputs(tmp_path / "waymo" / split, 1)
    assert run("smart-dataset", tmp_path / "waymo", "-o", out).error is None
    assert sorted(os.listdir(out / "validation")) == ["0-0.pkl", "0-1.pkl"]  # noqa: PTH208
    assert list(tfrecord.records(out / "validation_tfrecords_splitted/0-1.tfrecords")) == [
        record("0-1", 1)
    ]

    scene = womd.decode(record("0-0"))
    expected = export.flatten(export.smart(scene, jf.smart_features(scene)))
    tensors = SimpleNamespace(from_numpy=lambda array: array)
    monkeypatch.setitem(sys.modules, "torch", tensors)
    content = export.flatten(pickle.loads((out / "testing/0-0.pkl").read_bytes()))
    assert_same(content, {key: expected[key] for key in content}, 1e-5)
    infos = json.loads((out / "meta_infos.json").read_text())
    assert infos["testing"] == infos["validation"]
    assert infos["testing"]["0-0"] == {"num_agents": expected["agent/num_nodes"]}


def test_pickles_hold_the_scripts_keys_as_tensors(request, tmp_path):
    torch, data = pytest.importorskip("torch"), request.getfixturevalue("data")
    shard = data / "womd/inputs/motion_data_one_scenario.tfrecord"
    run("features", "smart", shard, "-o", tmp_path / "out", "--format", "pickle")
    (file,) = (tmp_path / "out").iterdir()
    content, script = (
        pickle.loads(file.read_bytes()),
        np.load(data / f"womd/golden/{file.stem}.reference.npz"),
    )
    assert isinstance(content["agent"]["position"], torch.Tensor)
    assert isinstance(content["agent"]["av_idx"], int)
    types = {key: values.dtype for key, values in export.flatten(content).items()}
    assert types == {key: values.dtype for key, values in script.items() if "disable" not in key}
