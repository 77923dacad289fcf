"""GPUDrive's scene files, tensors and checkpoints, and a simple policy."""

import io
import pickle
import sys
import types
import zipfile
from unittest import mock

import jax.numpy as jnp
import numpy as np

import jaxfeat as jf
from jaxfeat.scene.codes import FIRST_WAYMO_CODE


def seeker(observations):
    """Steers for the goal at about 8 m/s."""
    speed, bearing = observations[:, 0] * 100, jnp.arctan2(observations[:, 4], observations[:, 3])
    steering = jnp.where(bearing > 0.15, 7, jnp.where(bearing < -0.15, 5, 6))
    return 13 * jnp.where(speed < 7.5, 5, jnp.where(speed > 8.5, 1, 3)) + steering


def scene_json(scene, name="scene.json"):
    agents, lines, lights = scene.agents, scene.polylines, scene.lights
    ids, world = jf.unpack_ids(agents.id).tolist(), jf.to_world(scene, agents.position)

    def hidden(values, row):
        return np.where(agents.valid[row], values.T, -10000).T.tolist()

    def points(rows):
        return [dict(zip("xyz", row, strict=False)) for row in rows]

    def agent(row):
        last = np.flatnonzero(agents.valid[row])[-1]
        return {
            "id": ids[row],
            "type": jf.AgentType(agents.type[row]).name.lower(),
            **dict(
                zip(("length", "width", "height"), agents.size[row, last].tolist(), strict=True)
            ),
            "goalPosition": points([world[row, last].tolist()])[0],
            "position": points(hidden(world[row], row)),
            "velocity": points(hidden(agents.velocity[row], row)),
            "heading": hidden(agents.heading[row], row),
            "valid": agents.valid[row].tolist(),
        }

    def road(row):
        own = scene.points.position[scene.points.polyline == row]
        return {
            "id": row,
            "type": jf.PolylineKind(lines.kind[row]).name.lower(),
            "map_element_id": FIRST_WAYMO_CODE[lines.kind[row]] + int(lines.type[row]),
            "geometry": points(jf.to_world(scene, own).tolist()),
        }

    def light(row):
        stops = jf.to_world(scene, lights.stop_point[row]).T.tolist()
        states = [jf.LightState(state).name.lower() for state in lights.state[row]]
        return {"state": states, "time_index": list(range(len(states)))} | points([stops])[0]

    return {
        "name": name,
        "scenario_id": jf.unpack_text(scene.id),
        "objects": [agent(row) for row in range(len(ids))],
        "roads": [road(row) for row in range(len(lines.exists))],
        "tl_states": {str(id): light(row) for row, id in enumerate(jf.unpack_ids(lights.lane_id))},
        "metadata": {
            "sdc_track_index": int(agents.is_ego.argmax()),
            "objects_of_interest": np.compress(agents.of_interest, ids).tolist(),
            "tracks_to_predict": [
                {"track_index": row, "difficulty": 0}
                for row in np.flatnonzero(agents.to_predict).tolist()
            ],
        },
    }


def tensors(junk=0.0):
    """One world whose mean is (1000.25, -0.5). Agent id 0 stands at x = 0, and id 7 walks.

    Road 0 is an edge of two segments, 5 a crosswalk, and 6 a stop sign.
    """
    own, log = np.full((64, 14), junk), np.full((64, 1456), junk)
    own[:2], log[:2] = 0, 0
    own[:2, 8:] = [[9, 0, 4, 2, 1.5, 0], [3, 9, 1, 1, 2, 7]]
    log[1, :182], log[:2, 455:546] = np.c_[np.full(91, 3), np.arange(91) / 10].ravel(), 1
    log[1, 2:4], log[1, 456] = -11000, 0
    roads = np.full((10_000, 9), junk)
    roads[:4] = [
        [1, 5, 1, 0.1, 0.1, 0, 1, 0, 15],
        [2, 7, 2, 0.1, 0.1, np.pi / 2, 1, 0, 15],
        [10, 0, 3, 1, 0.1, 0, 4, 5, 18],
        [20, 0, 0.2, 0.2, 1, 0, 6, 6, -1],
    ]
    filler = 12345 if junk else -1
    roles, info, controlled = (np.full((64, n), filler) for n in (4, 5, 1))
    roles[:2], info[:2, 4], controlled[:2, 0] = [[1, 0, 0, 0], [0, 0, 1, 2]], [7, 8], [1, 0]
    floats = {"absolute_self_observation": own, "expert_trajectory": log, "map_observation": roads}
    floats["world_means"] = [1000.25, -0.5, 0]
    integers = {"metadata": roles, "info": info, "controlled_state": controlled, "shape": [2, 4]}
    integers |= {"map_name": list(b"a.json".ljust(32, b"\0")), "scenario_id": list(b"f" * 32)}
    arrays = {name: np.array([values], np.float32) for name, values in floats.items()}
    arrays |= {name: np.array([values], np.int32) for name, values in integers.items()}
    return {f"{name}_tensor": values for name, values in arrays.items()}


def save_as_torch(path, content):
    """The layout of `torch.save`, with each float32 array stored transposed, as views can be."""
    rebuild, storage = (type(name, (), {}) for name in ("_rebuild_tensor_v2", "FloatStorage"))
    rebuild.__module__, storage.__module__ = "torch._utils", "torch"
    modules = {
        kind.__module__: types.SimpleNamespace(**{kind.__name__: kind})
        for kind in (rebuild, storage)
    }
    stored = []

    class Writer(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, memoryview):
                stored.append(value)
                return "storage", storage, str(len(stored)), "cuda:0", len(value) // 4
            return None

        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            strides = tuple(n // 4 for n in np.asfortranarray(value).strides)
            return rebuild, (memoryview(value.tobytes("F")), 0, value.shape, strides, False, {})

    with mock.patch.dict(sys.modules, modules), zipfile.ZipFile(path, "w") as archive:
        Writer(buffer := io.BytesIO(), 2).dump(content)
        archive.writestr("model/data.pkl", buffer.getvalue())
        for number, data in enumerate(stored, 1):
            archive.writestr(f"model/data/{number}", bytes(data))
    return path
