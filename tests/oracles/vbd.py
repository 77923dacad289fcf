"""VBD's arrays from an unpadded scene, one element at a time."""

import numpy as np

from tests.oracles import ops
from tests.oracles.smart import light_at, points_of

FIRST_CODE = {0: 0, 1: 5, 2: 14, 3: 17, 4: 18, 5: 19, 6: 20}


def features(scene, anchors, num_agents, num_polylines, num_lights, nearest_points, mask=None):
    agents, now = scene.agents, int(scene.current_step)
    present = np.flatnonzero(agents.valid[:, now] & (True if mask is None else mask))
    xy = np.float64(agents.position[:, now, :2])
    by_distance = sorted(present, key=lambda n: np.linalg.norm(xy[n] - _centre(scene)))
    chosen = sorted(by_distance[:num_agents])

    def gap(places):
        return min((np.linalg.norm(p[:2] - xy[n]) for p in places for n in chosen), default=0)

    owner, places = scene.points.polyline, scene.points.position[:, :2]
    coded = scene.polylines.kind[owner] <= 6
    near = {
        owner[p] for n in chosen for _, p in ops.nearest(xy[n], places, coded, nearest_points)[0]
    }
    lines = sorted(sorted(near), key=lambda row: gap(points_of(scene, row)))[:num_polylines]
    lit = np.flatnonzero(scene.lights.valid[:, now])
    lights = sorted(sorted(lit, key=lambda n: gap([scene.lights.stop_point[n, now]]))[:num_lights])

    out = {
        "agents_id": np.full(num_agents, -1),
        "agents_interested": np.zeros(num_agents),
        "agents_type": np.zeros(num_agents),
        "agents_history": np.zeros((num_agents, 11, 8)),
        "agents_future": np.zeros((num_agents, 81, 5)),
        "anchors": np.zeros((num_agents, *anchors["vehicle"].shape)),
        "polylines": np.zeros((num_polylines, 30, 5)),
        "polylines_valid": np.arange(num_polylines) < len(lines),
        "traffic_light_points": np.zeros((num_lights, 3)),
    }
    elements = {}
    for slot, n in enumerate(chosen):
        out["agents_id"][slot] = n
        out["agents_interested"][slot] = 10 if agents.to_predict[n] or agents.of_interest[n] else 1
        if name := {1: "vehicle", 2: "pedestrian", 3: "cyclist"}.get(agents.type[n]):
            out["agents_type"][slot], out["anchors"][slot] = agents.type[n], anchors[name]
        out["agents_history"][slot] = [_state(agents, n, t) for t in range(now - 10, now + 1)]
        out["agents_future"][slot] = [_state(agents, n, t)[:5] for t in range(now, now + 81)]
        elements[slot] = _state(agents, n, now)[:3]
    for slot, row in enumerate(lines):
        code = FIRST_CODE[scene.polylines.kind[row]] + scene.polylines.type[row]
        out["polylines"][slot, :, :3] = ops.by_index(points_of(scene, row)[:, :2], 30)
        out["polylines"][slot, :, 3:] = light_at(scene, row), code
        elements[num_agents + slot] = out["polylines"][slot, 0, :3]
    first_light = num_agents + num_polylines
    for slot, n in enumerate(lights):
        stop = scene.lights.stop_point[n, now, :2]
        out["traffic_light_points"][slot] = *stop, scene.lights.state[n, now]
        elements[first_light + slot] = [*stop, 0]

    out["relations"] = np.zeros((first_light + num_lights,) * 2 + (3,))
    for i, a in elements.items():
        for j, b in elements.items():
            angle = ops.wrap(a[2] - b[2]) if max(i, j) < first_light else 0
            out["relations"][i, j] = 0.01 if i == j else (*ops.to_frame(a, [*b[:2], a[2]]), angle)
    return out, (len(present) - len(chosen), len(near) - len(lines), len(lit) - len(lights))


def _centre(scene):
    agents, history = scene.agents, scene.agents.valid[:, : scene.current_step + 1]
    seen = np.flatnonzero(history.any(1))
    rows = seen[agents.is_ego[seen]] if agents.is_ego[seen].any() else seen
    return np.mean([agents.position[n, np.flatnonzero(history[n])[-1], :2] for n in rows], axis=0)


def _state(agents, n, step):
    if not 0 <= step < agents.valid.shape[1] or not agents.valid[n, step]:
        return np.zeros(8)
    at = n, step
    return np.r_[agents.position[at][:2], agents.heading[at], agents.velocity[at], agents.size[at]]
