"""Waymo records to SMART and VBD features."""

import contextlib
import functools
import statistics
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxfeat as jf
from benchmarks import timing
from jaxfeat.adapters import cli, tfrecord, town, womd
from tests.support import waymo

# The reference script cannot read the last, which has 199 steps.
FILES = {
    "637f20ca": "motion_data_one_scenario.tfrecord",
    "ee519cf5": "womd_scenario_input.tfrecord",
    "2a1e44d4": "rebuilt_2a1e44d405a6833f.tfrecord.gz",
    "eb4b91b1": "rebuilt_eb4b91b10ca94ff2.tfrecord.gz",
}


def to_smart(record):
    return jf.smart_features(jf.pad(womd.decode(record)))


def smart(records, yardstick, folder):
    ours, script = [], {name: [] for name in list(records)[:3] if yardstick}
    for _ in range(timing.ROUNDS):
        ours.append(
            timing.milliseconds({n: functools.partial(to_smart, r) for n, r in records.items()})
        )
        for name, times in script.items():
            (folder / "one").write_bytes(waymo.framed(records[name]))
            times.append(timing.printed_number(yardstick, folder / "one"))
    decode = timing.milliseconds({n: functools.partial(womd.decode, r) for n, r in records.items()})
    for name, record in records.items():
        scene, total = womd.decode(record), statistics.median(each[name] for each in ours)
        size = jf.Capacity.of(scene)
        assert (
            to_smart(record).agent.exists.sum() >= scene.agents.valid[:, scene.current_step].sum()
        )
        theirs = statistics.median(script[name]) if name in script else None
        versus = (theirs, theirs / total) if theirs else ("", "")
        yield name, size.agents, size.points, decode[name], total, *versus


def vbd(scenes):
    top_k = jax.jit(functools.partial(jax.lax.top_k, k=3000))
    for name, scene in scenes.items():
        present = np.flatnonzero(scene.agents.valid[:, scene.current_step])
        agents = scene.agents.position[np.resize(present, 32), scene.current_step, :2]
        scores = -jf.ops.squared_distances(agents, scene.points.position[:, :2])
        padded = jf.pad(scene)
        assert jf.vbd_features(padded).polylines_valid.any()
        ours, theirs = timing.milliseconds(
            {0: functools.partial(jf.vbd_features, padded), 1: functools.partial(top_k, scores)}, 2
        ).values()
        yield name, scores.shape[1], ours, theirs, theirs / ours


def interfaces(scene):
    for function in (jf.smart_features, jf.vbd_features):
        batches = {size: jax.device_put(jf.stack([scene] * size)) for size in (1, 8, 64)}
        batched = jax.jit(jax.vmap(function))
        times = [timing.milliseconds({0: functools.partial(function, jf.pad(scene))})[0]]
        for size, batch in batches.items():
            times.append(timing.milliseconds({0: functools.partial(batched, batch)})[0] / size)
        rates = [1e3 / each for each in times]
        yield function.__name__, *rates, timing.compile_seconds(function, jf.pad(scene))


def read_shard(path):
    start, count = time.perf_counter(), sum(1 for _ in womd.read(path))
    return count, count / (time.perf_counter() - start), timing.peak_megabytes()


def command_line(kind, shard, folder):
    start = time.perf_counter()
    with contextlib.redirect_stdout(None):
        cli.app(["features", kind, str(shard), "-o", str(folder / kind)], standalone_mode=False)
    count = len(list((folder / kind).glob("*.npz")))
    return count, count / (time.perf_counter() - start), timing.peak_megabytes()


def whole_files(records, folder):
    large, small = folder / "2 GB", folder / "shard"
    with large.open("wb") as file:
        while file.tell() < 2 << 30:
            file.write(waymo.framed(*records))
    # A field that is given again replaces the first, so this renames a record.
    renamed = (records[n % 3] + waymo.encode({5: b"%x" % n}) for n in range(1000))
    small.write_bytes(waymo.framed(*renamed))
    jobs = {"womd.read, 2 GB": (read_shard, large)}
    jobs |= {f"jaxfeat features {k}": (command_line, k, small, folder) for k in ("smart", "vbd")}
    for name, (job, *arguments) in jobs.items():
        yield name, *timing.in_new_process(job, *arguments)


def main():
    options = timing.arguments(
        __doc__,
        yardstick="a command that prints the SMART script's CPU milliseconds for a record file",
    )
    inputs = options.data / "womd/inputs"
    records = {name: next(tfrecord.records(inputs / file)) for name, file in FILES.items()}
    scenes = {name: womd.decode(record) for name, record in records.items()}
    scenes["town, 7 blocks"] = town.scene(blocks=7, agents=500)
    with tempfile.TemporaryDirectory() as folder:
        timing.table(
            ["Record", "Tracks", "Map points", "Decode ms", "All ms", "Script ms", "Ratio"],
            smart(records, options.yardstick, Path(folder)),
        )
        timing.table(["Scene", "Map points", "VBD ms", "top_k ms", "Ratio"], vbd(scenes))
        timing.table(
            ["Scenes a second", "Bare call", "Batch 1", "Batch 8", "Batch 64", "Compile s"],
            interfaces(scenes["637f20ca"]),
        )
        timing.table(
            ["Job", "Scenes", "Scenes a second", "Peak MB"],
            whole_files(list(records.values()), Path(folder)),
        )


if __name__ == "__main__":
    main()
