"""Small files that stand for huge ones are refused by name."""

import gzip
import json
import pickle
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import jaxfeat as jf
from jaxfeat import adapters
from jaxfeat.adapters import gpudrive, limits, tracks, unpickle
from jaxfeat.adapters.nuplan.index_files import read_table
from tests.support import argoverse, waymo
from tests.support.nuplan import execute, write_log


def scenes(path):
    return list(adapters.read(path))


def refused(read, path, cause):
    with pytest.raises(jf.DataError, match=cause) as error:
        read(path)
    assert path.name in str(error.value)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.json", scenes),
        ("a.txt", scenes),
        (argoverse.MAP, scenes),
        ("a.safetensors", gpudrive.load_policy),
        ("a.yaml", gpudrive.load_config),
        ("config.json", tracks.load_config),
    ],
)
def test_a_huge_file(tmp_path, name, read):
    with (argoverse.write_scenario(tmp_path) / name).open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)  # a hole, which takes no disk space
    refused(read, tmp_path / name, "above the limit")


@pytest.mark.parametrize(("length", "cause"), [(1 << 40, "above the limit"), (1 << 20, "CRC")])
def test_a_gzip_bomb(tmp_path, length, cause):
    header = struct.pack("<Q", length)
    zeros = gzip.compress(bytes(1 << 24)) * 200
    (tmp_path / "a").write_bytes(gzip.compress(header + waymo.checksum(header)) + zeros)
    refused(scenes, tmp_path / "a", cause)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.json", scenes),
        ("a.ndjson", scenes),
        (argoverse.MAP, scenes),
        ("a.yaml", gpudrive.load_config),
        ("config.json", tracks.load_config),
        ("index.json", read_table),
    ],
)
def test_deep_nesting(tmp_path, name, read):
    path = argoverse.write_scenario(tmp_path) / name
    path.write_text('{"a": ' + "[" * 200_000 + "]" * 200_000 + "}")
    refused(read, path, "recursion")


def test_deeply_nested_groups_in_a_record(tmp_path):
    (tmp_path / "a").write_bytes(waymo.framed(b"\x7b" * 1_000_000))
    refused(scenes, tmp_path / "a", "not a valid protobuf")


def test_yaml_aliases_that_unfold(tmp_path):
    lines = [f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(60)]
    (tmp_path / "a.yaml").write_text("\n".join(["a0: &a0 {x: 1}", *lines]))
    refused(gpudrive.load_config, tmp_path / "a.yaml", "must hold settings")


def test_a_query_without_end(tmp_path):
    endless = "WITH RECURSIVE n(map_version) AS (SELECT 1 UNION ALL SELECT 1 FROM n)"
    log = write_log(tmp_path / "log.db")
    execute(log, f"DROP TABLE log; CREATE VIEW log AS {endless} SELECT * FROM n")
    refused(scenes, log, "far more rows")


def test_few_rows_that_spread_over_many_states(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"{n % 2 * 2000} {n} 0 0\n" for n in range(9000)))
    refused(
        lambda path: list(tracks.read(path, stride=1, margin=2000)), tmp_path / "a.txt", "states"
    )
    path = argoverse.write_scenario(tmp_path) / argoverse.TRACKS
    table = pd.read_parquet(path)
    table.assign(timestep=table.timestep * 10**9).to_parquet(path)
    refused(scenes, path, "states")


def test_parquet_that_unfolds(tmp_path):
    path = argoverse.write_scenario(tmp_path) / argoverse.TRACKS
    table = pd.read_parquet(path)
    table.assign(track_id="x" * 1000).to_parquet(path)
    refused(scenes, path, "in one cell")
    pq.write_table(pa.table({"track_id": pa.nulls(limits.STATES + 1, pa.string())}), path)
    refused(scenes, path, "rows")


def test_lanes_that_unfold(tmp_path):
    sides = ("left_lane_boundary", "right_lane_boundary")
    long = dict.fromkeys(sides, argoverse.line((0, 0), (9000, 0)))
    path = argoverse.write_scenario(tmp_path) / argoverse.MAP
    path.write_text(
        json.dumps({"lane_segments": {n: argoverse.lane(n, 0) | long for n in range(999)}})
    )
    refused(scenes, path, "lane points")


class Allocation:
    def __reduce__(self):
        return np.ndarray, ((1 << 33,),)


@pytest.mark.parametrize(
    "content",
    [b"Nr\xff\xff\xff\x7f.", b"\x96" + struct.pack("<Q", 1 << 33), pickle.dumps(Allocation())],
)
def test_a_pickle_that_asks_for_memory(tmp_path, content):
    (tmp_path / "a.pkl").write_bytes(content)
    refused(unpickle.load, tmp_path / "a.pkl", "not a whole pickle")


def test_a_damaged_type_never_reaches_numpy(tmp_path):
    """With a shorter state, NumPy's own unpickling reads outside its memory."""
    content = pickle.dumps(np.arange(3.0), 2)
    for kept in (b"", b"N", b"NN"):
        (tmp_path / "a.pkl").write_bytes(content.replace(b"NNNJ", kept + b"J"))
        assert unpickle.load(tmp_path / "a.pkl").tolist() == [0, 1, 2]
