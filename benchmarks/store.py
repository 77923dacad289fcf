"""Converting Waymo records, and loading batches from the store."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

import jaxfeat as jf
from benchmarks import timing
from benchmarks.womd import FILES
from jaxfeat.adapters import jobs, loader, store, tfrecord
from jaxfeat.adapters.store import folder, shards
from tests.support import waymo

PER_FILE = 250
RATES = "Scenes", "A second", "A CPU second"


def write_inputs(data, path, files):
    """Shards of the three 9 s records, each under a new id."""
    records = [next(tfrecord.records(data / "womd/inputs" / file)) for file in FILES.values()][:3]
    path.mkdir()
    for file in range(files):
        own = (records[n % 3] + waymo.encode({5: b"%x-%x" % (file, n)}) for n in range(PER_FILE))
        (path / f"{file:02}.tfrecord").write_bytes(waymo.framed(*own))
    return sorted(path.iterdir())


def rates(job):
    """The scenes that it counts: in all, a second, and a CPU second, which leaves out the disk."""
    start, spent = time.perf_counter(), sum(os.times()[:4])
    count = job()
    return count, count / (time.perf_counter() - start), count / (sum(os.times()[:4]) - spent)


def conversion(files, path, cores):
    os.sched_setaffinity(0, cores)
    speed = rates(lambda: jobs.convert(files, path).scenes)
    share = sum(f.stat().st_size for f in path.rglob("*.*")) / sum(f.stat().st_size for f in files)
    return len(cores), *speed, f"{share:.0%}", timing.peak_megabytes() if len(cores) == 1 else ""


def loading(path, batch_size, cores):
    os.sched_setaffinity(0, cores)

    def epoch():
        return sum(int(b.exists.sum()) for b in loader.batches(path, batch_size, shuffle=True))

    first = rates(epoch)[1]
    return batch_size, *rates(epoch), first, timing.peak_megabytes()


def opening(path):
    """A thousand shards of 500 small scenes. Only the index tells them apart."""
    (path / "shards").mkdir(parents=True)
    scene = jf.build_scene(jf.TrackArrays(np.zeros((2, 20, 2))))
    sizes = shards.write(path / "shards/0.arrow", [scene] * 500)[0][1:]
    for number in range(1, 1000):
        (path / f"shards/{number}.arrow").hardlink_to(path / "shards/0.arrow")
    rows = {f"{n}.arrow": [[f"{n:08x}{k:08x}", *sizes] for k in range(500)] for n in range(1000)}
    folder.finish(path, rows)
    opened = store.open(path)
    jobs = {"open": lambda: len(store.open(path)), "id": lambda: opened[f"{999:08x}{7:08x}"]}
    yield len(opened), *timing.milliseconds(jobs).values()


def main():
    options, cores = timing.arguments(__doc__), sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        files = write_inputs(options.data, work / "inputs", 40)
        runs = [(files[:4], work / "small", cores[:1]), (files, work / "large", cores[:1])]
        runs.append((files, work / "parallel", cores))
        header = ["Cores", *RATES, "Of the raw bytes", "Peak MB"]
        timing.table(header, (timing.in_new_process(conversion, *run) for run in runs))
        loads = [(work / "small", 8), (work / "large", 8), (work / "large", 64)]
        rows = (timing.in_new_process(loading, *load, cores[:1]) for load in loads)
        timing.table(["Batch", *RATES, "First epoch", "Peak MB"], rows)
        timing.table(["Scenes", "Open ms", "Look-up by id ms"], opening(work / "many"))


if __name__ == "__main__":
    main()
