"""Dijkstra's search with a heap, and PDM's centerline with Shapely, in float64."""

import heapq
import itertools

import numpy as np
import shapely
from shapely import affinity

from tests.oracles import ops


def shortest_path(successors, cost, allowed, start, goals):
    """The nodes of the path, and whether it reaches a goal."""
    order = itertools.count()
    queue, seen, deepest = [(cost[start], next(order), [start])], {start}, []
    while queue:
        total, _, path = heapq.heappop(queue)
        if path[-1] in goals:
            return path, True
        deepest = max(deepest, path, key=len)
        for node in successors[path[-1]]:
            if node in allowed and node not in seen:
                seen.add(node)
                heapq.heappush(queue, (total + cost[node], next(order), [*path, node]))
    return deepest, False


def with_headings(points):
    heading = np.arctan2(*np.diff(points, axis=0).T[::-1])
    return np.c_[points, np.append(heading, heading[-1])]


def starting_lane(paths, outlines, lanes, pose):
    def error(lane):
        nearest = np.linalg.norm(paths[lane] - pose[:2], axis=1).argmin()
        return abs(ops.wrap(with_headings(paths[lane])[nearest, 2] - pose[2]))

    if holding := [lane for lane in lanes if outlines[lane].intersects(shapely.Point(pose[:2]))]:
        return min(holding, key=error)
    box = shapely.box(1.461 - 2.588, -1.1485, 1.461 + 2.588, 1.1485)
    box = affinity.translate(affinity.rotate(box, pose[2], (0, 0), use_radians=True), *pose[:2])
    holding = [lane for lane in lanes if outlines[lane].contains(box.centroid)]
    return next(iter(holding), min(lanes, key=lambda lane: outlines[lane].distance(box)))


def centerline(paths, outlines, successors, blocks, pose, samples, spacing):
    """The poses, their mask, the lanes, and whether the goal was reached."""
    lanes = [lane for block in blocks for lane in block]
    start = starting_lane(paths, outlines, lanes, pose)
    length = [ops.length(path) for path in paths]
    chosen, found = shortest_path(successors, length, lanes, start, blocks[-1])
    path = np.concatenate([with_headings(paths[lane]) for lane in chosen])
    along = np.append(0, np.linalg.norm(np.diff(path[:, :2], axis=0), axis=1).cumsum())
    wanted = shapely.LineString(path[:, :2]).project(shapely.Point(pose[:2]))
    wanted += spacing * np.arange(samples)
    columns = path[:, 0], path[:, 1], np.unwrap(path[:, 2])
    poses = np.transpose([np.interp(np.maximum(wanted, 1e-5), along, each) for each in columns])
    return [ops.relation(pose, each) for each in poses], wanted <= along[-1] + 1e-9, chosen, found
