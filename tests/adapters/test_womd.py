import copy
import functools
import gzip
import random
import types

import numpy as np
import pytest

import jaxfeat as jf
from jaxfeat.adapters import town, womd
from tests.support import waymo
from tests.support.checks import assert_close, assert_same

# A field of each wire type, and a group, under numbers that no Waymo message uses.
UNKNOWN = b"".join(
    [
        waymo.encode({15: 7, 99: 1.5, 100: np.float32(2), 2000: b"\x08" * 200}),
        waymo.varint(30 << 3 | 3) + waymo.encode({1: 5, 2: {1: 6}}) + waymo.varint(30 << 3 | 4),
    ]
)


@functools.cache
def source():
    scene = town.scene(seed=2, agents=6, blocks=2, steps=12, offset=(-7000, 3000))
    return jf.crop(scene, jf.Capacity(polylines=60, route=0))


@functools.cache
def _message():
    return waymo.scenario(source())


@pytest.fixture
def message():
    return copy.deepcopy(_message())


@functools.cache
def record():
    return waymo.encode(_message())


def decode(message):
    return womd.decode(waymo.encode(message))


def test_a_record_gives_back_its_scene():
    scene = womd.decode(record())
    assert not any(vars(scene.dropped).values())
    assert_same(scene.replace(dropped=source().dropped), source(), 1e-5)


@pytest.mark.parametrize(
    "style",
    [
        {"order": reversed},
        {"order": lambda fields: random.Random(len(fields)).sample(fields, len(fields))},
        {"packed": True},
        {"extra": UNKNOWN},
    ],
    ids=["descending", "shuffled", "packed", "unknown fields"],
)
def test_the_encoding_makes_no_difference(message, style):
    message |= {3: b"", 12: [b"lidar" * 1000], 13: [{1: 4}]}
    assert_same(womd.decode(waymo.encode(message, **style)), womd.decode(record()))


@pytest.mark.parametrize(
    "wrap",
    [
        bytearray,
        memoryview,
        lambda data: types.SimpleNamespace(SerializeToString=lambda: data),
        lambda data: types.SimpleNamespace(numpy=lambda: data),
    ],
)
def test_messages_and_tensors_are_records(wrap):
    assert_same(womd.decode(wrap(record())), womd.decode(record()))


def test_a_path_is_not_a_record():
    with pytest.raises(TypeError, match=r"womd\.read"):
        womd.decode("shard.tfrecord")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_of_any_name_are_streamed(tmp_path, pack):
    (tmp_path / "notes.txt").write_bytes(pack(waymo.framed(record(), record(), b"\xff")))
    scenes = womd.read(tmp_path / "notes.txt")
    assert_same([next(scenes), next(scenes)], [womd.decode(record())] * 2)
    with pytest.raises(jf.DataError, match=r"notes\.txt, record 2: it is not a valid protobuf"):
        next(scenes)


def test_later_kinds_of_feature_are_skipped_and_counted(message):
    corners = [waymo.point([n, n % 2, 0]) for n in range(4)]
    message[8] = [
        {1: 1, 3: {8: corners}},
        {1: 2},
        {1: 3, 10: {1: corners}},
        {1: 4, 11: {1: corners}},
    ]
    scene = decode(message)
    assert scene.polylines.kind.tolist() == [jf.PolylineKind.LANE, jf.PolylineKind.DRIVEWAY]
    assert (len(scene.points.exists), scene.dropped.polylines) == (8, 2)


def test_no_map_and_no_lights(message):
    scene = decode(message | {7: [{}] * 12, 8: []})
    assert jf.Capacity.of(scene) == jf.Capacity(
        agents=6, steps=12, points=0, polylines=0, links=0, lights=0, route=0
    )


def test_the_tracks_settle_the_step_count(message):
    assert decode(message | {1: message[1][:7]}).num_steps == 12
    message[2][3][3].pop()
    with pytest.raises(jf.DataError, match="track 100 has 12 states and track 103 has 11"):
        decode(message)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({6: 6}, "sdc_track_index names track index 6"),
        ({11: [{1: -1}]}, "tracks_to_predict names track index -1"),
        ({10: 12}, "current step is 12"),
        ({5: b"\xff"}, "not UTF-8"),
        ({2: []}, "neither a Waymo Scenario nor a Waymo motion tf.Example"),
    ],
)
def test_inconsistent_records_are_named(message, change, error):
    with pytest.raises(jf.DataError, match=error):
        decode(message | change)


def test_damaged_records_decode_or_raise_our_error():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(400):
        damaged = np.frombuffer(record(), np.uint8)[
            : rng.choice([None, rng.integers(1, 9000)])
        ].copy()
        damaged[rng.integers(min(len(damaged), 9000), size=2)] = rng.integers(256, size=2)
        try:
            outcomes.add(type(womd.decode(damaged.tobytes())))
        except jf.DataError:
            outcomes.add(jf.DataError)
    assert outcomes == {jf.Scene, jf.DataError}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("future", [False, True])
def test_an_example_takes_its_sizes_from_the_data(future, packed):
    scene = womd.decode(waymo.encode(waymo.example(waymo.example_lists(future)), packed=packed))
    steps = 6 if future else 3
    assert (jf.unpack_text(scene.id), scene.current_step, scene.num_steps) == ("example", 2, steps)
    assert jf.unpack_ids(scene.agents.id).tolist() == [7, 8]
    assert scene.agents.is_ego.tolist() == [False, True]
    assert_close(jf.to_world(scene, scene.agents.position)[:, -1], [[1, 1, 1], [2, 2, 2]])
    assert_close(jf.to_world(scene, scene.points.position), np.arange(12).reshape(4, 3))
    assert (scene.polylines.kind.tolist(), scene.polylines.type.tolist()) == ([0, 2], [2, 2])
    assert scene.lights.state.tolist() == [[6] * steps, [2] * steps]
    assert scene.lights.has_lane.tolist() == [False, True]


def test_an_example_with_a_short_list_names_the_key():
    with pytest.raises(jf.DataError, match="state/past/x has 1 values"):
        decode(waymo.example(waymo.example_lists(True) | {"state/past/x": [1.0]}))
