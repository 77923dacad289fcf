"""CAT-K's segments and tokens, one at a time, with points as complex numbers."""

import numpy as np

import jaxfeat as jf
from tests.support.tokens import HALF_BOXES, corners


def flat(xy):
    return np.asarray(xy, float)[..., 0] + 1j * np.asarray(xy, float)[..., 1]


def there_and_back(start, end):
    length = np.linalg.norm(end - start)
    side = [start + (end - start) * metre / (length or 1) for metre in range(int(length) + 1)]
    return [*side, end, end, *reversed(side)]


def runs_of(points, kind):
    if kind >= jf.PolylineKind.CROSSWALK:
        a, b, c, d = (points[n * len(points) // 4] for n in range(4))
        ends = (b, d) if abs(flat(a - b)) > abs(flat(b - c)) else (d, b)
        points = np.array(there_and_back(a, ends[0]) + there_and_back(c, ends[1]))
    elif np.abs(np.diff(flat(points))).mean() > 1.5:
        return [flat(points)]
    line = flat(points)[:-1]
    return np.split(line, np.flatnonzero(np.abs(np.diff(line)) > 3) + 1) if len(line) > 2 else []


def segments(scene):
    """Each one's polyline, three points, and first half metre."""
    lines, result = scene.polylines, []
    for kinds in ((0,), (2,), (1,), (4, 5, 6)):
        for row in np.flatnonzero(np.isin(lines.kind, kinds) & (lines.count > 1)):
            points = scene.points.position[lines.start[row] :][: lines.count[row]].astype(float)
            for run in runs_of(points, lines.kind[row]):
                along = np.append(0, np.abs(np.diff(run)).cumsum())
                samples = np.append(
                    np.interp(np.arange(0, along[-1] - 5e-5, 0.5), along, run), run[-1]
                )
                whole, rest = divmod(len(samples) - 1, 10)
                spans = [10] * whole + [rest] * (rest >= 3 or (whole, rest) == (0, 2))
                for number, span in enumerate(spans):
                    own = samples[10 * number :]
                    result.append((row, own[[0, span // 2, span]], own[1] - own[0]))
    return result


def map_costs(places, heading, table):
    local = (flat(places) - flat(places[0])) * np.exp(-1j * heading)
    return (np.abs(flat(table[:, ::5]) - local) ** 2).sum(1)


def logged_poses(agents, row, now):
    """A track's pose at every fifth step, or None."""
    valid, heading = agents.valid_mask[row], agents.heading[row].astype(float)
    for step in range(1, len(valid)):
        turn = np.angle(np.exp(1j * (heading[step] - heading[step - 1])))
        if valid[step - 1] and valid[step] and abs(turn) > 1.5:
            heading[step] = heading[step - 1]
    place, first = flat(agents.position[row]), valid.argmax()
    poses = {step: (place[step], heading[step]) for step in np.flatnonzero(valid)}
    for step in range(now - 5 if first == now else first // 5 * 5, first):
        poses[step] = (
            place[first] - flat(agents.velocity[row, first]) * (first - step) / 10,
            heading[first],
        )
    return [poses.get(step) for step in range(0, len(valid), 5)]


def agent_costs(pose, target, agent_type, table):
    """Each token's summed corner distances from the target, and the pose that it leads to."""
    kind = (0, 1, 2, 1)[agent_type]
    boxes = pose[0] + np.exp(1j * pose[1]) * flat(table[kind, :, -1])
    true = target[0] + np.exp(1j * target[1]) * corners(HALF_BOXES[kind])
    return np.abs(boxes - true).sum(1), boxes.mean(1), np.angle(boxes[:, 0] - boxes[:, 3])
