"""A Trajectron++ sample from an unpadded scene, one track and one step at a time."""

import itertools

import numpy as np

from tests.oracles import ops


def runs(seen, shortest):
    groups = (
        list(steps) for on, steps in itertools.groupby(range(len(seen)), seen.__getitem__) if on
    )
    return [steps for steps in groups if len(steps) >= shortest]


def states(scene, row, config, known_until=None, rotation=0.0):
    """x, y, vx, vy, ax, ay, heading and its rate by step, from the steps up to `known_until`."""

    def rate(values, angular=False):
        change = np.diff(values, axis=0)
        change = ops.wrap(change) if angular else change
        return np.concatenate([change[:1], change]) / float(scene.dt) if len(change) else 0 * values

    found = {}
    for steps in runs(scene.agents.valid[row], config.min_track_steps):
        steps = [step for step in steps if known_until is None or step <= known_until]
        xy = (np.float64(scene.agents.position[row, steps, :2]) @ [1, 1j]) * np.exp(1j * rotation)
        heading, velocity = (
            ops.wrap(np.float64(scene.agents.heading[row, steps]) + rotation),
            rate(xy),
        )
        vectors = np.c_[xy, velocity, rate(velocity)].view(np.float64)
        found |= zip(steps, np.c_[vectors, heading, rate(heading, angular=True)], strict=True)
    return found


def type_of(scene, row, config):
    return next((t for t in config.types if scene.agents.type[row] in t.agent_types), None)


def samples(scene, config, focal):
    ahead = config.future if config.min_future is None else config.min_future
    return sorted(
        (step, row)
        for row, seen in enumerate(scene.agents.valid)
        if type_of(scene, row, config) == focal
        and not (config.robot_type and scene.agents.is_ego[row])
        for steps in runs(seen, config.min_track_steps)
        for step in steps
        if steps[0] <= step - config.min_history and step + ahead <= steps[-1]
    )


def scaled(track, steps, kind, base, radius):
    width = len(kind.state)
    rows = np.zeros((len(steps), width))
    for n, step in enumerate(steps):
        if step in track:
            rows[n] = track[step][:width] - np.pad(base, (0, 8))[:width]
    rows[:, 6:7] = ops.wrap(rows[:, 6:7])
    return rows / [radius, radius, *(scale for _, scale in kind.scales[2:width])]


def edge_scale(own, other, step, radius, config):
    def near(t):
        return t in own and t in other and np.linalg.norm(own[t][:2] - other[t][:2]) <= radius

    def added(t):
        return near(t) * min(1, sum(w * near(t - k) for k, w in enumerate(config.addition_filter)))

    return min(1, sum(w * added(step - k) for k, w in enumerate(config.removal_filter)))


def sample(scene, step, row, config, rotation):
    focal, rows = type_of(scene, row, config), range(len(scene.agents.exists))
    radii = dict(zip(config.types, focal.radii, strict=True))
    (unbroken,) = (steps for steps in runs(scene.agents.valid[row], 1) if step in steps)
    past = [states(scene, n, config, step, rotation) for n in rows]
    whole = [states(scene, n, config, None, rotation) for n in rows]
    history = range(step - config.history, step + 1)
    now, own = past[row][step][: len(focal.state)], {t: past[row].get(t) for t in unbroken}
    future = [
        whole[row][t][:2] - now[:2] if t in own else [0, 0]
        for t in step + 1 + np.arange(config.future)
    ]
    result = {
        "first_history_index": max(0, config.history - step + unbroken[0]),
        "x_st": scaled(own, history, focal, now[:2], radii[focal]),
        "y_st": np.array(future) / focal.scales[0][1],
        "neighbours": {kind.name: {} for kind in config.types},
    }
    for n in rows:
        kind = type_of(scene, n, config)
        if (
            n != row
            and kind
            and (scale := edge_scale(past[row], past[n], step, radii[kind], config)) > 0.01
        ):
            seen = [t in past[n] for t in history]
            result["neighbours"][kind.name][n] = (
                scale,
                scaled(past[n], history, kind, now, radii[kind]),
                seen,
            )
        if (
            scene.agents.is_ego[n]
            and (kind := type_of(scene, n, config))
            and kind.name == config.robot_type
        ):
            result["robot_st"] = scaled(
                whole[n], range(step, step + config.future + 1), kind, now, radii[kind]
            )
    return result
