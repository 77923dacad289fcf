"""nuPlan maps and route centerlines."""

import functools
import json
import shutil
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import jax
import numpy as np
import shapely

import jaxfeat as jf
from benchmarks import timing
from jaxfeat import adapters
from jaxfeat.adapters import nuplan

VEGAS, BOSTON, COPIES = "us-nv-las-vegas-strip", "us-ma-boston", 12


def tile(path):
    """Repeat a map eastwards, with new ids, until it has about the lanes of the real Las Vegas."""

    def moved(blob, copy):
        start = 8 + (0, 32, 48, 48, 64)[blob[3] >> 1 & 7]
        shape = shapely.transform(
            shapely.from_wkb(blob[start:]), lambda xy: np.add(xy, [copy / 150, 0])
        )
        return blob[:3] + b"\1" + blob[4:8] + shape.wkb

    with closing(sqlite3.connect(path)) as file, file:
        file.create_function("moved", 2, moved)
        for (table,) in file.execute("SELECT table_name FROM gpkg_geometry_columns").fetchall():
            names = [row[1] for row in file.execute(f"PRAGMA table_info({table})")]
            is_id = [n.endswith("fid") and "type" not in n for n in names]
            columns = [
                f"{n} + :n * 100000" if id else n for n, id in zip(names, is_id, strict=True)
            ]
            columns[names.index("geom")] = "moved(geom, :n)"
            copy = (
                f"INSERT INTO {table} SELECT {', '.join(columns)} FROM {table} WHERE fid < 100000"
            )
            file.executemany(copy, [{"n": n} for n in range(1, COPIES)])


def random_queries(city, count, seed=0):
    """Distinct poses near the first lane of random walks of up to 30 blocks."""
    rng = np.random.default_rng(seed)
    lanes, routes = rng.integers(len(city.lanes), size=count), []
    for block in city.blocks.rows(city.lanes.block_id[lanes]).tolist():
        walk = [block]
        for choice in rng.integers(60, size=29).tolist():
            onward = city.blocks.successors[walk[-1]]
            walk += [onward[choice % len(onward)]] if onward else []
        routes.append(city.blocks.id[walk].tolist())
    ends = [
        shapely.get_coordinates(shapely.get_point(city.lanes.geometry[lanes], n)) for n in (0, 1)
    ]
    poses = np.c_[ends[0], np.arctan2(*(ends[1] - ends[0]).T[::-1])]
    return poses + rng.normal(0, [1, 1, 0.1], poses.shape), routes


def queries(roots, file, reference):
    listed = json.loads(file.read_text())["queries"]
    public = np.array([q["pose"] for q in listed]), [q["route_ids"] for q in listed]
    cities = {name: nuplan.read_map(root, VEGAS) for name, root in roots.items()}
    boston = nuplan.read_map(roots["small"], BOSTON)
    jobs = [(name, "400 test queries", city, public) for name, city in cities.items()]
    for name, city in (("tiled", cities["tiled"]), ("Boston", boston)):
        jobs.append((name, "20,000 random", city, random_queries(city, 20_000)))
    for name, label, city, (poses, routes) in jobs:
        row = [f"{name}, {len(city.lanes):,} lanes", label]
        for correct in (False, True):

            def job(city=city, poses=poses, routes=routes, correct=correct):
                assert (
                    nuplan.centerlines(city, poses, routes, correct).count.astype(bool).mean()
                    > 0.98
                )

            ours = timing.milliseconds({0: job}, 2)[0] * 1e3 / len(poses)
            if reference and routes is public[1]:
                kind = "correct" if correct else "query"
                theirs = timing.printed_number(reference, roots[name], kind, file) * 1e3
                row += [ours, theirs, theirs / ours]
            else:
                row += [ours, "", ""]
        yield row


def opening(root, reference):
    ours, theirs = [], []
    for _ in range(3):
        ours.append(timing.milliseconds({0: lambda: len(nuplan.read_map(root, VEGAS).lanes)})[0])
        theirs.append(
            timing.printed_number(reference, root, "open", VEGAS) if reference else np.nan
        )
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    yield len(nuplan.read_map(root, VEGAS).lanes), ours, theirs, theirs / ours


def a_million(root):
    city = nuplan.read_map(root, VEGAS)
    poses, routes = random_queries(city, 10_000)
    first, start = (
        timing.once(lambda: nuplan.centerlines(city, poses[:1], routes[:1]).found),
        time.perf_counter(),
    )
    assert nuplan.centerlines(city, np.tile(poses, (100, 1)), routes * 100).found.mean() > 0.7
    return first / 1e3, time.perf_counter() - start, timing.peak_megabytes()


def scenes(data):
    log = next((data / "nuplan/inputs/logs").glob("*.db"))
    count = len(list(nuplan.read(log, stride=5)))
    yield (
        "nuplan.read",
        timing.milliseconds({0: lambda: list(nuplan.read(log, stride=5))})[0] / count,
    )
    waymo = next(adapters.read(data / "womd/inputs/motion_data_one_scenario.tfrecord"))
    for name, scene in (("nuPlan", next(nuplan.read(log))), ("Waymo", waymo)):
        job = functools.partial(jf.centerline_features, jf.pad(scene))
        yield f"centerline_features, {name}", timing.milliseconds({0: job})[0]
    job = functools.partial(jax.jit(jax.vmap(jf.centerline_features)), jf.stack([waymo] * 8))
    yield "centerline_features, Waymo, batch 8", timing.milliseconds({0: job})[0] / 8


def main():
    options = timing.arguments(
        __doc__,
        reference="a command that takes MAPS_ROOT and 'open CITY', 'query FILE' or 'correct FILE', "
        "and prints the CPU milliseconds of the devkit's opening or of the script's mean query",
    )
    inputs = options.data / "nuplan/inputs"
    with tempfile.TemporaryDirectory() as folder:
        roots = {name: Path(folder, name) for name in ("small", "tiled")}
        for root in roots.values():
            shutil.copytree(inputs / "maps", root, copy_function=shutil.copyfile)
            root.chmod(0o700)
        tile(next(roots["tiled"].glob(f"{VEGAS}/*/map.gpkg")))
        timing.table(
            ["Lanes", "Open ms", "Devkit ms", "Ratio"], opening(roots["tiled"], options.reference)
        )
        header = [
            "Map",
            "Queries",
            "µs",
            "Script µs",
            "Ratio",
            "Corrected µs",
            "Script µs",
            "Ratio",
        ]
        timing.table(header, queries(roots, inputs / "queries_vegas.json", options.reference))
        million = timing.in_new_process(a_million, roots["tiled"])
        timing.table(["First call s", "A million queries s", "Peak MB"], [million])
    timing.table(["Job", "ms a scene"], scenes(options.data))


if __name__ == "__main__":
    main()
