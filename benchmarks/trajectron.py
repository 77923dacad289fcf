"""Trajectron++ samples, and the table reader."""

import contextlib
import functools
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxfeat as jf
from benchmarks import timing
from jaxfeat.adapters import cli, rasters, tracks

FILES = ("eth_ucy/biwi_eth.txt", "eth_ucy/students001.txt", "nuscenes/scene-0103_tracks.csv")


def sampler(scenes, chunk, raster=None, **settings):
    """A job that finds every sample and computes it, a chunk at a time."""
    one = functools.partial(jf.trajectron_features, **settings)
    batched = jax.jit(
        jax.vmap(lambda s, r, step, agent: one(s, step, agent, raster=r), (None, None, 0, 0))
    )
    most = jf.Capacity.of(scenes).bucket().agents
    size = jf.Capacity(agents=most, points=0, polylines=0, links=0, lights=0, route=0)

    padded = [jax.device_put((jf.pad(scene, capacity=size), raster)) for scene in scenes]

    def job():
        count = 0
        for scene, arguments in zip(scenes, padded, strict=True):
            samples = np.array(jf.trajectron_samples(scene, config=settings["config"]))
            count += samples.shape[1]
            for first in range(0, samples.shape[1], chunk):
                own = samples[:, first : first + chunk]
                own = own.take(np.arange(own.shape[1] + -own.shape[1] % 32), axis=1, mode="clip")
                assert np.asarray(batched(*arguments, *own).valid).all()
        return count

    return job


def samples(inputs, reference):
    for file in FILES:
        scenes, name = list(tracks.read(inputs / file)), Path(file).stem.removesuffix("_tracks")
        jobs = {name: sampler(scenes, 256, config=jf.ETH_UCY)}
        if "scene" in name:
            raster = jf.place_raster(scenes[0], *rasters.read_png(inputs / f"nuscenes/{name}.png"))
            jobs = {f"{name}, with patches": sampler(scenes, 32, raster, config=jf.NUSCENES)}
        elif "students" in name:
            jobs[f"{name}, `max_neighbours=32`"] = sampler(
                scenes, 256, config=jf.ETH_UCY, max_neighbours=32
            )
        theirs = timing.printed_number(reference, name) if reference else np.nan
        for label, job in jobs.items():
            rate = job() / timing.milliseconds({0: job}, 2)[0] * 1e3
            yield label, len(scenes), job(), rate, theirs, rate / theirs


def command_line(file, output):
    start = time.perf_counter()
    with contextlib.redirect_stdout(None):
        cli.app(["features", "trajectron", str(file), "-o", str(output)], standalone_mode=False)
    return time.perf_counter() - start, timing.peak_megabytes()


def growth(inputs, folder):
    table = pd.read_csv(inputs / FILES[1], sep="\t", names=["frame", "id", "x", "y"])
    for copies in (1, 10, 100):
        later = [table.add([4440 * n, 1000 * n, 0, 0]) for n in range(copies)]
        pd.concat(later).to_csv(
            file := folder / f"{copies}.txt", sep="\t", header=False, index=False
        )
        reading = timing.milliseconds({0: lambda file=file: sum(1 for _ in tracks.read(file))})[0]
        whole = (
            timing.in_new_process(command_line, file, folder / str(copies))
            if copies < 100
            else ("", "")
        )
        yield len(table) * copies, reading, *whole


def main():
    options = timing.arguments(
        __doc__,
        reference="a command that prints the script's samples a second for a recording's name",
    )
    inputs = options.data / "trajectron/inputs"
    header = ["Recording", "Windows", "Samples", "Samples a second", "Script", "Ratio"]
    timing.table(header, samples(inputs, options.reference))
    with tempfile.TemporaryDirectory() as folder:
        timing.table(["Rows", "Read ms", "Command s", "Peak MB"], growth(inputs, Path(folder)))


if __name__ == "__main__":
    main()
