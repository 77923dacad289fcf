"""SMART's dictionary from an unpadded scene, one agent and one polygon at a time."""

import numpy as np

import jaxfeat as jf
from tests.oracles import ops

LIGHT = {1: 0, 4: 0, 7: 0, 3: 1, 6: 1, 2: 2, 5: 2, 8: 2}
LINE_POINT = dict(enumerate([14, 2, 9, 5, 3, 6, 8, 4, 0]))


def points_of(scene, row):
    return np.float64(scene.points.position[scene.points.polyline == row])


def light_at(scene, row):
    lights, now = scene.lights, scene.current_step
    return sum(lights.state[lights.has_lane & (lights.lane == row) & lights.valid[:, now], now])


def agents(scene, present_only, min_span):
    table, now, rows = scene.agents, int(scene.current_step), []
    for n, seen in enumerate(table.valid):
        steps = np.flatnonzero(seen)
        long_enough = len(steps) and steps[-1] - steps[0] + 1 >= min_span
        if not (table.is_ego[n] or seen[now] or (long_enough and not present_only)):
            continue
        position, filled = ops.fill_gaps(table.position[n], seen, now)
        sized = steps[steps <= now] if seen[: now + 1].any() else steps
        rows.append(
            {
                "row": n,
                "id": table.id[n],
                "type": (table.type[n] or jf.AgentType.OTHER) - 1,
                "role": [table.is_ego[n], table.of_interest[n], table.to_predict[n]],
                "valid_mask": filled,
                "observed_mask": seen,
                "position": position,
                "heading": ops.fill_gaps(ops.unwrap(table.heading[n], seen), seen, now)[0],
                "velocity": ops.fill_gaps(table.velocity[n], seen, now)[0],
                "shape": table.size[n, sized].sum(0) / max(len(sized), 1),
            }
        )
    return rows


def road_map(scene):
    """Rows of polygons, of points and of edges."""
    lines, links = scene.polylines, scene.links
    order = [n for k in (0, 2, 1, 4) for n in np.flatnonzero((lines.kind == k) & (lines.count > 1))]
    polygons, points = [], []
    for number, row in enumerate(order):
        kind, type = lines.kind[row], lines.type[row]
        polygon_type = 3 if kind == 4 else int(kind == 0 and type == jf.LaneType.BIKE)
        light = LIGHT.get(light_at(scene, row), 3)
        polygons.append(
            {"row": row, "id": lines.id[row], "type": polygon_type, "light_type": light}
        )
        own = points_of(scene, row)
        points += [
            {
                "polygon": number,
                "type": {0: 16, 2: 12, 4: 15, 1: LINE_POINT[type]}[kind],
                "position": position,
                "orientation": np.arctan2(step[1], step[0]),
                "magnitude": np.hypot(step[0], step[1]),
                "height": step[2],
            }
            for position, step in zip(own[:-1], np.diff(own, axis=0), strict=True)
        ]
    edges = [
        {"edge_index": [order.index(links.target[n]), order.index(lane)], "type": kind}
        for lane in order
        for kind in (1, 2, 3, 4)
        for n in np.flatnonzero((links.source == lane) & (links.kind == kind) & links.valid)
        if links.target[n] in order
    ]
    return polygons, points, edges
