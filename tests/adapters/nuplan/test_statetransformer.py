import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jaxfeat.adapters import unpickle
from jaxfeat.adapters.nuplan.index_files import read_table
from tests.support.checks import assert_close, assert_same_angle
from tests.support.commands import run
from tests.support.nuplan import CITY, CORNER

ROWS = [
    {"file_name": "a", "map": CITY, "frame_id": frame, "route_ids": route, "note": "=kept ü"}
    for frame, route in [(0, [100, 102, -1]), (19, [100]), (6, [])]
]


@pytest.fixture
def command(dataset):
    """The ego of log "a" drives east at a metre a pose, from (0.5, 0.5)."""
    pose = np.zeros((10, 4), np.float32)
    pose[:, :2] = CORNER + np.c_[np.arange(10), np.zeros(10)] + 0.5
    (dataset / "val" / CITY).mkdir(parents=True)
    (dataset / "val" / CITY / "a.pkl").write_bytes(pickle.dumps({"agent": {"ego": {"pose": pose}}}))
    places = "--pickles", dataset / "val", "--maps", dataset / "maps"
    return lambda index, output: run("centerlines", index, "-o", output, *places)


def write_index(path, rows=ROWS):
    table = pa.Table.from_pylist(rows)
    if path.suffix.startswith(".json"):
        lines = "\r\n".join(map(json.dumps, rows)) if path.suffix == ".jsonl" else json.dumps(rows)
        path.write_text(lines, "utf-8-sig")
    elif path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".arrow":
        with pa.ipc.new_file(path, table.schema) as file:
            file.write_table(table)
    else:
        for number, part in enumerate((table[:1], table[1:])):
            (path / str(number)).mkdir(parents=True)
            state = {"_data_files": [{"filename": "rows.arrow"}], "_format_type": "torch"}
            (path / str(number) / "state.json").write_text(json.dumps(state))
            with pa.ipc.new_stream(path / str(number) / "rows.arrow", table.schema) as file:
                file.write_table(part)
    return path


@pytest.mark.parametrize("suffix", ["", ".arrow", ".parquet", ".json", ".jsonl"])
def test_an_index_comes_back_with_centerlines(tmp_path, command, suffix, monkeypatch):
    loads, load = [], unpickle.load
    monkeypatch.setattr(unpickle, "load", lambda path: loads.append(path) or load(path))
    index, output = write_index(tmp_path / f"index{suffix}"), tmp_path / f"new/out{suffix}"
    assert "Wrote 3 samples" in command(index, output).output
    table = read_table(output)
    assert table.select(list(ROWS[0])).to_pylist() == ROWS
    assert table["centerline_status"].to_pylist() == [0, 0, 1]
    assert table["centerline_found"].to_pylist() == [True, True, False]
    assert np.sum(table["centerline_valid"].to_pylist(), axis=1).tolist() == [60, 11, 0]
    assert_close(table["centerline"][1].as_py()[10:12], [[10, -0.5, 0], [10.5, -0.5, 0]], 1e-4)
    assert len(loads) == 1
    assert "exists already" in command(index, output).error
    if not suffix:
        assert json.loads((output / "state.json").read_text())["_format_type"] == "torch"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"frame_id": 20}, "a.pkl: row 0 of the index asks for frame 20, but the log has frames 0"),
        ({"frame_id": -1}, "asks for frame -1"),
        ({"frame_id": 1.5}, "'frame_id' is not of type int64"),
        ({"frame_id": None}, "row 0 of the index has no frame_id"),
        ({"file_name": "b"}, "b.pkl: No such file"),
        ({"file_name": "../a"}, "not a plain name"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(tmp_path, command, change, cause):
    index = write_index(tmp_path / "index.json", [ROWS[0] | change])
    assert cause in command(index, tmp_path / "new/out").error
    assert not list(tmp_path.glob("new/*"))


@pytest.mark.parametrize("suffix", [".arrow", ".parquet", ".json"])
def test_a_damaged_index_is_named(tmp_path, command, suffix):
    index = write_index(tmp_path / f"index{suffix}")
    index.write_bytes(index.read_bytes()[:-30])
    assert f"{index}: it is not a readable index" in command(index, tmp_path / "out").error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({"agent": print}), "it names builtins.print"),
        (pickle.dumps(np.load), "it names numpy.load"),
        (pickle.dumps({"agent": {}}), "it has no array"),
        (pickle.dumps(np.zeros(99))[:-9], "it is not a whole pickle"),
    ],
    ids=["function", "numpy function", "no ego", "truncated"],
)
def test_a_bad_pickle_is_named(tmp_path, dataset, command, content, cause):
    (dataset / "val" / CITY / "a.pkl").write_bytes(content)
    assert f"a.pkl: {cause}" in command(write_index(tmp_path / "i.json"), tmp_path / "out").error


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_data_loads_under_any_protocol(tmp_path, protocol):
    content = {"array": np.float16([[1, 2]]), "scalar": np.int64(3), "set": {1}, "none": None}
    content |= {"empty": np.zeros((0, 2)), "turned": np.arange(6, dtype=">i4").reshape(2, 3).T}
    (tmp_path / "p").write_bytes(pickle.dumps(content, protocol))
    np.testing.assert_equal(unpickle.load(tmp_path / "p"), content)


def test_the_scripts_own_results(data, tmp_path):
    """The script's anchor is one pose early, so its frame f is our frame f - 2."""
    inputs, script = data / "nuplan/inputs", np.load(data / "nuplan/golden/statetransformer.npz")
    rows = json.loads((inputs / "statetransformer/index_rows.json").read_text())
    kept = np.flatnonzero((script["error"] == "") & (script["frame_id"] < 310))
    index = write_index(
        tmp_path / "i.json", [rows[n] | {"frame_id": rows[n]["frame_id"] - 2} for n in kept]
    )
    places = "--pickles", inputs / "statetransformer/val", "--maps", inputs / "maps"
    run("centerlines", index, "-o", tmp_path / "out", *places, "--no-correct-route")
    lines = np.array(read_table(tmp_path / "out")["centerline"].to_pylist())
    assert_close(lines[..., :2], script["centerline"][kept, :, :2], 5e-3)
    assert_same_angle(lines[..., 2], script["centerline"][kept, :, 2], 2e-3)
