"""Waymo records and TFRecord files, written without the code that reads them.

A message is a dict by field number. An int is a varint, a float a double, a `np.float32` a float,
a dict a message, and a list a repeated field.
"""

import struct

import google_crc32c
import numpy as np

import jaxfeat as jf

_FEATURE_FIELD = dict(enumerate((3, 4, 5, 7, 8, 9, 10)))


def varint(value):
    value, out = int(value) % 2**64, bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def encode(message, order=sorted, packed=False, extra=b""):
    """`order` arranges each message's field numbers, and `extra` is appended to each message."""

    def wire_and_bytes(value):
        if isinstance(value, np.float32):
            return 5, struct.pack("<f", value)
        if isinstance(value, float):
            return 1, struct.pack("<d", value)
        if isinstance(value, dict):
            value = encode(value, order, packed, extra)
        return (2, varint(len(value)) + value) if isinstance(value, bytes) else (0, varint(value))

    out = []
    for number in order(list(message)):
        values = message[number] if isinstance(message[number], list) else [message[number]]
        repeated = values is message[number]
        if packed and repeated and not any(isinstance(v, dict | bytes) for v in values) and values:
            values = [b"".join(wire_and_bytes(value)[1] for value in values)]
        out += [varint(number << 3 | wire) + body for wire, body in map(wire_and_bytes, values)]
    return b"".join(out) + extra


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32)


def framed(*records):
    lengths = [struct.pack("<Q", len(record)) for record in records]
    return b"".join(
        length + checksum(length) + record + checksum(record)
        for length, record in zip(lengths, records, strict=True)
    )


def point(xyz):
    return dict(enumerate(map(float, xyz), 1))


def scenario(scene):
    """The `Scenario` message of an unpadded scene that has an ego."""
    agents, lights = scene.agents, scene.lights
    ids, world = jf.unpack_ids(agents.id), jf.to_world(scene, agents.position)
    stops, lanes = jf.to_world(scene, lights.stop_point), jf.unpack_ids(lights.lane_id)

    def state(row, step):
        if not agents.valid[row, step]:
            return {4: 0.25, 11: 0}
        rest = [*agents.size[row, step], agents.heading[row, step], *agents.velocity[row, step]]
        return dict(enumerate([*map(float, world[row, step]), *rest, 1], 2))

    def signals(step):
        shown = np.flatnonzero(lights.valid[:, step])
        return {
            1: [{1: lanes[n], 2: lights.state[n, step], 3: point(stops[n, step])} for n in shown]
        }

    steps = range(int(scene.num_steps))
    return {
        1: [0.1 * step for step in steps],
        2: [
            {1: ids[row], 2: agents.type[row], 3: [state(row, step) for step in steps]}
            for row in range(len(ids))
        ],
        4: list(ids[agents.of_interest]),
        5: jf.unpack_text(scene.id).encode(),
        6: agents.is_ego.argmax(),
        7: [signals(step) for step in steps],
        8: [_feature(scene, row) for row in range(len(scene.polylines.exists))],
        10: int(scene.current_step),
        11: [{1: row, 2: agents.difficulty[row]} for row in np.flatnonzero(agents.to_predict)],
    }


def _feature(scene, row):
    lines, links = scene.polylines, scene.links
    kind, own = lines.kind[row], scene.points.position[scene.points.polyline == row]
    points = [point(xyz) for xyz in jf.to_world(scene, own)]

    def linked(link):
        return list(jf.unpack_ids(links.target_id)[(links.source == row) & (links.kind == link)])

    if kind == jf.PolylineKind.LANE:
        body = {1: float(lines.speed_limit[row]) / 0.44704, 2: lines.type[row], 8: points}
        body |= {9: linked(1), 10: linked(2)}
        body |= {8 + link: [{1: n} for n in linked(link)] for link in (3, 4)}
        body |= {8 + link: [{3: n} for n in linked(link)] for link in (5, 6)}
    elif kind == jf.PolylineKind.STOP_SIGN:
        body = {1: linked(jf.LinkKind.CONTROLLED_LANE), 2: points}
    else:
        body = {1: lines.type[row], 2: points} if kind <= 2 else {1: points}
    return {1: jf.unpack_ids(lines.id[row])[()], _FEATURE_FIELD[kind]: body}


def example(lists):
    """The `tf.Example` message of a dict of bytes and arrays."""

    def feature(values):
        if isinstance(values, bytes):
            return {1: {1: values}}
        values = np.ravel(values)
        if values.dtype.kind == "f":
            return {2: {1: list(values.astype(np.float32))}}
        return {3: {1: list(values.astype(np.int64))}}

    return {1: {1: [{1: key.encode(), 2: feature(values)} for key, values in lists.items()]}}


def example_lists(future):
    """Three agent rows and five points, the last of each padding; two lights that swap slots."""
    lists = {
        "scenario/id": b"example",
        "state/id": [7.0, 8.0, -1.0],
        "state/type": [1.0, 2.0, -1.0],
        "state/is_sdc": [0, 1, -1],
        "state/tracks_to_predict": [1, 0, -1],
        "roadgraph_samples/xyz": np.arange(15.0),
        "roadgraph_samples/id": [5, 5, 6, 6, -1],
        "roadgraph_samples/type": [2, 2, 16, 16, -1],
        "roadgraph_samples/valid": [1, 1, 1, 1, 0],
    }
    names = ["x", "y", "z", "length", "width", "height", "bbox_yaw", "velocity_x", "velocity_y"]
    for period, steps in {"past": 2, "current": 1, **({"future": 3} if future else {})}.items():
        lists[f"state/{period}/valid"] = np.repeat([1, 1, 0], steps)
        lists |= {f"state/{period}/{name}": np.repeat([1.0, 2.0, -1.0], steps) for name in names}
        lanes = np.tile([9, 5] if period == "past" else [5, 9], steps)
        lights = {"id": lanes, "state": lanes - 3, "valid": lanes * 0 + 1}
        lights |= dict.fromkeys("xyz", lanes * 1.0)
        lists |= {f"traffic_light_state/{period}/{name}": v for name, v in lights.items()}
    return lists
