"""Every reader, export and other host function: at three sizes, or on the files at hand."""

import gzip
import json
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jaxfeat as jf
from benchmarks import cases, timing
from jaxfeat import adapters, sim
from jaxfeat.adapters import export, gpudrive, jobs, loader, plots, rasters, store
from tests.support import waymo
from tests.support.gpudrive import scene_json

REAL = {
    "tf.Example": "womd/inputs/motion_data_one_example.tfrecord",
    "nuPlan log": "nuplan/inputs/logs",
    "Argoverse 2": "trajectron/inputs/av2",
}


def write_inputs(scene, folder):
    """The scene in each format that can hold it."""
    folder.mkdir()
    record = waymo.framed(waymo.encode(waymo.scenario(scene)))
    agent, step = np.nonzero(scene.agents.valid)
    table = np.c_[step, agent, scene.agents.position[agent, step, :2]]
    (folder / "Scenario").write_bytes(record)
    (folder / "Scenario.gz").write_bytes(gzip.compress(record))
    (folder / "GPUDrive.json").write_text(json.dumps(scene_json(scene)))
    np.savetxt(folder / "table.txt", table, "%d %d %.3f %.3f")
    return sorted(folder.iterdir())


def read(path):
    return list(adapters.read(path))


def jobs_on(scene, folder):
    files, padded = write_inputs(scene, folder), jf.pad(scene)
    yield from ((f"read {file.name}", partial(read, file)) for file in files)
    jobs.convert(folder / "Scenario", folder / "store")
    opened = store.open(folder / "store")
    yield "store[n]", partial(opened.__getitem__, 0)
    yield "loader.batches, of 1", partial(next, loader.batches(opened, 1, epochs=None, threads=0))
    yield "pad", partial(jf.pad, scene)
    yield "stack, of 8", partial(jf.stack, [scene] * 8)
    yield "unstack, of 8", partial(jf.unstack, jf.stack([scene] * 8))
    yield "crop", partial(jf.crop, scene, cases.CROPPED)
    yield "to_world", partial(jf.to_world, scene, scene.points.position)
    yield "trajectron_samples", partial(jf.trajectron_samples, scene, config=jf.NUSCENES)
    yield "sim.prepare", partial(sim.prepare, scene)
    yield "draw_map", partial(rasters.draw_map, scene)
    yield "plots.as_png", partial(plots.as_png, scene)
    for name in ("smart", "catk", "vbd", "centerline"):
        features = jax.device_get(getattr(jf, f"{name}_features")(padded))
        yield f"export.{name}", partial(getattr(export, name), padded, features)
    samples = jax.device_get(cases.trajectron(*cases.samples(padded)))
    yield ("export.trajectron, of 32", partial(export.trajectron, padded, samples))
    exported = export.smart(padded, jf.smart_features(padded))
    yield "export.as_npz", partial(export.as_npz, exported)
    yield "export.as_pickle", partial(export.as_pickle, exported)


def size_of(result):
    """The bytes of the arrays in a scene or an export."""
    if isinstance(result, dict | list | tuple):
        return sum(map(size_of, result.values() if isinstance(result, dict) else result))
    return sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(result))


def measured(job, copy_rate):
    first, warm = (
        timing.once(lambda: job() is None),
        timing.milliseconds({0: lambda: job() is None}, 0.2)[0],
    )
    tracemalloc.start()
    result, peak = job(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return first, warm, peak / 2**20, warm * copy_rate / (2 * size_of(result))


def rows(data, folder):
    copy_rate = timing.copy_rate()
    for size in cases.SIZES:
        for name, job in jobs_on(cases.scenes(size)[0], folder / size):
            yield name, size, *measured(job, copy_rate)
    for name, path in REAL.items():
        yield f"read {name}", "a test file", *measured(partial(read, data / path), copy_rate)
    tensors = dict(np.load(data / "gpudrive/golden/402/tensors_valid64.npz"))
    yield "from_sim", "a test file", *measured(partial(gpudrive.from_sim, tensors), copy_rate)


def main():
    options = timing.arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        header = ["Job", "Size", "First call ms", "Warm ms", "Peak MB", "Over the floor"]
        timing.table(header, rows(options.data, Path(folder)))


if __name__ == "__main__":
    main()
