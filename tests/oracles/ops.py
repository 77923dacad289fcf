"""The kernels again, as plain float64 loops over the valid rows."""

import itertools

import numpy as np


def wrap(angle):
    return (np.asarray(angle, np.float64) + np.pi) % (2 * np.pi) - np.pi


def to_frame(xy, frame):
    turned = complex(xy[0] - frame[0], xy[1] - frame[1]) * np.exp(-1j * float(frame[2]))
    return np.array([turned.real, turned.imag])


def relation(frame, other):
    return np.append(to_frame(other, frame), wrap(float(other[2]) - float(frame[2])))


def nearest(query, points, valid, k, radius=np.inf):
    """(distance, row) pairs, nearest first, and how many more were in range."""
    found = [(np.linalg.norm(np.float64(points[n]) - query), n) for n in np.flatnonzero(valid)]
    found = sorted(pair for pair in found if pair[0] <= radius)
    return found[:k], len(found[k:])


def resample(values, valid, times, new_times, now=None, max_gap=np.inf, angular=False):
    out, known = np.zeros((len(new_times), *values.shape[1:])), np.zeros(len(new_times), bool)
    for sample, time in enumerate(new_times):
        before = [n for n in np.flatnonzero(valid) if times[n] <= time]
        after = [n for n in np.flatnonzero(valid) if times[n] >= time]
        if not before or not after:
            continue
        a, b = before[-1], after[0]
        if times[b] - times[a] > max_gap or (now is not None and time <= now < times[b]):
            continue
        change = np.float64(values[b]) - values[a]
        share = (time - times[a]) / (times[b] - times[a]) if b > a else 0
        out[sample] = values[a] + share * (wrap(change) if angular else change)
        known[sample] = True
    return out, known


def fill_gaps(values, valid, now=None, angular=False):
    steps = np.arange(len(valid))
    return resample(values, valid, steps, steps, now, angular=angular)


def derivative(values, valid, dt, angular=False):
    out, known = np.zeros(values.shape), np.zeros(len(valid), bool)
    for a, b in itertools.pairwise(np.flatnonzero(valid)):
        change = np.float64(values[b]) - values[a]
        out[b], known[b] = (wrap(change) if angular else change) / ((b - a) * dt), True
    return out, known


def unwrap(angles, valid):
    out = np.zeros(len(valid))
    out[valid] = np.unwrap(np.float64(angles[valid]))
    return out


def pieces(line):
    """(start, step, length, arc length at the start) of each segment that has a length."""
    along, found = 0.0, []
    for start, end in itertools.pairwise(np.float64(line)):
        if length := np.linalg.norm(end - start):
            found.append((start, end - start, length, along))
            along += length
    return found


def length(line):
    return sum(piece[2] for piece in pieces(line))


def interpolate(line, distance):
    """The position, and the headings that are right there: two at a vertex. None if outside."""
    if len(line) == 0 or not -1e-4 <= distance <= length(line) + 1e-4:
        return None
    near = [p for p in pieces(line) if p[3] - 1e-3 <= distance <= p[3] + p[2] + 1e-3]
    if not near:
        return line[0], [0.0]
    start, step, size, along = next((p for p in near if distance <= p[3] + p[2]), near[-1])
    return start + step * (distance - along) / size, [np.arctan2(p[1][1], p[1][0]) for p in near]


def distance_to(line, query):
    candidates = list(np.float64(line))
    for start, step, size, _ in pieces(line):
        candidates.append(start + step * np.clip((query - start) @ step / size**2, 0, 1))
    return min(np.linalg.norm(query - place) for place in candidates)


def by_index(line, count):
    """x, y and heading of `count` of the line's own points."""
    out = np.zeros((count, 3))
    steps = np.diff(np.float64(line), axis=0)
    moving = np.flatnonzero(steps.any(1))
    for sample in range(count * (len(line) > 0)):
        row = sample * (len(line) - 1) // (count - 1)
        out[sample, :2] = line[row, :2]
        if len(moving):
            step = steps[next(iter(moving[moving >= row]), moving[-1])]
            out[sample, 2] = np.arctan2(step[1], step[0])
    return out
