"""Each reader on damaged files: it gives finite values, or an error of ours that names the file.

`JAXFEAT_MUTATIONS` sets the number of rounds, for a longer run.
"""

import gzip
import json
import os
import pickle
import random

import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from flax import nnx
from PIL import Image

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import gpudrive, jobs, nuplan, rasters, store, town, tracks, vocabularies
from jaxfeat.adapters.nuplan.index_files import read_table
from jaxfeat.adapters.nuplan.statetransformer import with_centerlines
from jaxfeat.sim.policy import LateFusion
from tests.support import argoverse, waymo
from tests.support.gpudrive import save_as_torch, scene_json
from tests.support.mutations import parquet_cell, raw, record, sqlite_cell, token
from tests.support.nuplan import CITY, CORNER, write_log, write_road

ROUNDS = int(os.environ.get("JAXFEAT_MUTATIONS", 40))
MAP, POSES = f"maps/{CITY}/1.0/map.gpkg", f"{CITY}/a.pkl"
STATE = {"PEDESTRIAN": {"position": ["x", "y"]}}
TRAJECTRON = {
    **dict.fromkeys(("state", "pred_state"), STATE),
    **dict.fromkeys(("maximum_history_length", "minimum_history_length", "prediction_horizon"), 2),
    "override_attention_radius": ["PEDESTRIAN PEDESTRIAN 2"],
    "edge_addition_filter": [0.5, 1],
    "use_map_encoding": True,
    "map_encoder": {"PEDESTRIAN": {"patch_size": [5, 1, 5, 9], "heading_state_index": [0, 1]}},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    scene = jf.crop(town.scene(agents=3, blocks=2, steps=12), jf.Capacity(points=150, route=0))
    scenario = waymo.framed(waymo.encode(waymo.scenario(scene)))
    rows = [(10 * n, id, n + 0.5, id) for n in range(9) for id in (1, 2)]
    tokens = {"traj_src": np.zeros((2, 11, 2), np.float32)}
    poses = np.tile([*CORNER + 0.5, 0, 0], (4, 1))
    index = [{"file_name": "a", "map": CITY, "frame_id": n, "route_ids": [100]} for n in (0, 2)]
    contents = {
        "scenario": scenario,
        "scenario.gz": gzip.compress(scenario, mtime=0),
        "example": waymo.framed(waymo.encode(waymo.example(waymo.example_lists(True)))),
        "scene.json": json.dumps(scene_json(scene)),
        "table.txt": "".join("{} {} {} {}\n".format(*row) for row in rows),
        "table.csv": "frame,track_id,x,y,category,heading\n"
        + "".join("{},a{},{},{},car,0.5\n".format(*row) for row in rows),
        "table.ndjson": '{"scene": {"fps": 2.5}}\n'
        + "".join(json.dumps({"track": dict(zip("fpxy", r, strict=True))}) + "\n" for r in rows),
        "settings.yaml": "obs_radius: 50.0\nlidar_obs: false\ninit_mode: all_valid\nepisode_len: 9",
        "config.json": json.dumps(TRAJECTRON),
        "tokens.pkl": pickle.dumps(tokens, 2),
        "meta_raster.txt": "1.5 2.5 3",
        "index.json": json.dumps(index),
        POSES: pickle.dumps({"agent": {"ego": {"pose": poses}}}, 5),
    }
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    parameters = LateFusion(width=2, hidden=2, actions=2, rngs=nnx.Rngs(0)).torch_parameters()
    weights = {name: np.array(each[...].T, order="C") for name, each in parameters.items()}
    safetensors.numpy.save_file(weights, folder / "policy.safetensors")
    save_as_torch(folder / "policy.pt", weights)
    np.savez_compressed(folder / "tokens.npz", **tokens)
    Image.linear_gradient("L").resize((9, 9)).save(folder / "raster.png")
    pq.write_table(table := pa.Table.from_pylist(index), folder / "index.parquet")
    with pa.ipc.new_stream(folder / "index.arrow", table.schema) as file:
        file.write_table(table)
    argoverse.write_scenario(folder)
    write_road(folder / "maps", blocks=3, spacing=10)
    write_log(folder / "log.db", frames=8)
    jobs.convert(folder / "scenario", folder / "store")
    return folder


def scenes(path):
    return list(adapters.read(path))


def log(path):
    root = next(each for each in path.parents if (each / "log.db").exists())
    return list(nuplan.read(root / "log.db", maps=nuplan.read_map(root / "maps", CITY)))


def stored(path):
    return list(store.open(next(each for each in path.parents if each.name == "store")))


def policy(path):
    return nnx.state(gpudrive.load_policy(path))


def raster(path):
    return rasters.read_png(path.with_name("raster.png"))


def indexed(path):
    path = path if path.stem == "index" else path.parent.with_name("index.json")
    pieces = with_centerlines(read_table(path), path.parent, path.parent / "maps")
    return [np.array(piece["centerline"].to_pylist()) for piece in pieces]


CASES = {
    "scenario": (scenes, raw, record),
    "scenario.gz": (scenes, raw),
    "example": (scenes, record),
    **dict.fromkeys(("scene.json", "table.txt", "table.csv", "table.ndjson"), (scenes, raw, token)),
    argoverse.TRACKS: (scenes, raw, parquet_cell),
    argoverse.MAP: (scenes, raw, token),
    **dict.fromkeys(("log.db", MAP), (log, raw, sqlite_cell)),
    **dict.fromkeys(("store/store.json", "store/index.arrow", "store/shards/*"), (stored, raw)),
    "settings.yaml": (gpudrive.load_config, raw, token),
    "config.json": (tracks.load_config, raw, token),
    **dict.fromkeys(("policy.pt", "policy.safetensors"), (policy, raw)),
    **dict.fromkeys(("tokens.pkl", "tokens.npz"), (vocabularies.load, raw)),
    "raster.png": (raster, raw),
    "meta_raster.txt": (raster, token),
    "index.json": (indexed, raw, token),
    "index.parquet": (indexed, raw, parquet_cell),
    **dict.fromkeys(("index.arrow", POSES), (indexed, raw)),
}


@pytest.mark.parametrize("name", CASES)
def test_damage(folder, name):
    (path,), (read, *mutations) = folder.glob(name), CASES[name]
    whole, expected, refusals = path.read_bytes(), read(path), 0
    for seed in range(ROUNDS * len(mutations)):
        try:
            mutations[seed % len(mutations)](path, random.Random(seed))
            result = read(path)
        except (jf.DataError, FileNotFoundError) as error:
            assert str(folder) in str(error) or "the index" in str(error), seed
            refusals += 1
        else:
            arrays = [each for each in jax.tree.leaves(result) if hasattr(each, "dtype")]
            assert all(np.isfinite(each).all() for each in arrays), seed
            if read is stored:  # it has checksums throughout
                jax.tree.map(np.testing.assert_array_equal, result, expected)
        finally:
            path.write_bytes(whole)
    assert refusals
