"""Procedural scenes of three sizes, and every core function as a job on one of them."""

import functools

import jax
import numpy as np

import jaxfeat as jf
from jaxfeat import ops, sim, transforms
from jaxfeat.adapters import rasters, town
from tests.support.tokens import random_vocabulary

SIZES = {
    "small": {"agents": 8, "blocks": 1},
    "usual": {"agents": 48, "blocks": 2},
    "ten times": {"agents": 480, "blocks": 7},
}
KEY = np.uint32([0, 1])
VOCABULARY = random_vocabulary(1024, 2048)
CROPPED = jf.Capacity(agents=32, points=4096, polylines=128, links=512)
partial, vmap = functools.partial, jax.vmap


@functools.cache
def scenes(size):
    """Two, so that jobs can take turns on them."""
    return [town.scene(seed, **SIZES[size]) for seed in (701, 702)]


def whole(scene):
    return (scene,)


def tracks(scene):
    return scene.agents.position, scene.agents.valid


def line(scene):
    """The whole map as one polyline."""
    return scene.points.position[:, :2], scene.points.exists


def poses(scene):
    agents = scene.agents
    return np.c_[agents.position[:, 10, :2], agents.heading[:, 10]], agents.valid[:, 10]


def queries(scene):
    return scene.agents.position[:32, 10, :2], *line(scene)


def flags(scene):
    return (scene.points.exists & (scene.points.position[:, 0] > 0),)


def runs(scene):
    return scene.points.position[:, :2], scene.polylines.start, scene.polylines.count


def graph(scene):
    lanes = jax.device_get(jf.lane_graph(scene))
    return lanes.successors, lanes.length, lanes.is_lane


def routed(scene):
    return jax.device_get((jf.lane_graph(scene), jf.scene_route(scene), poses(scene)[0][0]))


def samples(scene):
    return scene, *np.resize(
        np.transpose(jf.trajectron_samples(scene, config=jf.NUSCENES)), (32, 2)
    ).T


def catk(scene):
    return (jax.device_get(jf.catk_features(scene)),)


def started(scene):
    world = sim.prepare(scene, road_rows=16384 if len(scene.agents.exists) > 400 else 2048)
    return world, jax.device_get(sim.reset(world))


def trajectron(scene, steps, agents, raster=None):
    one = partial(jf.trajectron_features, scene, config=jf.NUSCENES, raster=raster)
    return vmap(one)(steps, agents)


def search(successors, length, is_lane):
    first = np.arange(len(length)) == is_lane.argmax()
    tree = ops.shortest_paths(successors, length, is_lane, sources=first, goals=first & False)
    return ops.trace_path(tree, tree.end)


_TIMES, _POSE = np.arange(91, dtype="f4") / 10, np.float32([3, 4, 0.5])
_PLACES, _BOX = np.arange(120, dtype="f4"), np.float32([[2.4, 1]])

# A function, and what makes its arguments from a padded scene.
OPS = {
    "wrap_angle": (ops.wrap_angle, lambda s: (s.agents.heading,)),
    "norm": (ops.norm, lambda s: line(s)[:1]),
    "direction": (ops.direction, lambda s: line(s)[:1]),
    "rotate": (ops.rotate, lambda s: (s.points.position, _POSE[2])),
    "to_frame": (ops.to_frame, lambda s: (s.points.position, _POSE)),
    "from_frame": (ops.from_frame, lambda s: (s.points.position, _POSE)),
    "pose_to_frame": (ops.pose_to_frame, lambda s: (s.points.position, _POSE)),
    "pose_from_frame": (ops.pose_from_frame, lambda s: (s.points.position, _POSE)),
    "invert_pose": (ops.invert_pose, lambda s: (s.points.position,)),
    "relations": (ops.relations, poses),
    "nearest_relations": (partial(ops.nearest_relations, k=8), poses),
    "nearest, k=1": (partial(ops.nearest, k=1), queries),
    "nearest, k=32": (partial(ops.nearest, k=32), queries),
    "nearest, k=1000": (partial(ops.nearest, k=1000), queries),
    "nearest_mask, k=3000": (partial(ops.nearest_mask, k=3000), queries),
    "fill_gaps": (vmap(ops.fill_gaps), tracks),
    "resample_track": (vmap(lambda x, m: ops.resample_track(x, m, _TIMES, _TIMES / 2)), tracks),
    "derivative": (vmap(lambda x, m: ops.derivative(x, m, 0.1)), tracks),
    "unwrap_angles": (vmap(ops.unwrap_angles), lambda s: (s.agents.heading, s.agents.valid)),
    "segments": (ops.segments, line),
    "arc_lengths": (ops.arc_lengths, line),
    "interpolate_polyline": (ops.interpolate_polyline, lambda s: (*line(s), _PLACES)),
    "resample_polyline": (partial(ops.resample_polyline, count=120), line),
    "resample_by_index": (partial(ops.resample_by_index, count=120), line),
    "sample_runs": (partial(ops.sample_runs, count=30), runs),
    "project_to_polyline": (ops.project_to_polyline, lambda s: (*line(s), _POSE[:2])),
    "in_polygon": (ops.in_polygon, lambda s: (*line(s), queries(s)[0])),
    "boxes_overlap": (
        ops.boxes_overlap,
        lambda s: [np.c_[poses(s)[0], _BOX.repeat(len(s.agents.id), 0)]] * 2,
    ),
    "shortest_paths, trace_path": (search, graph),
    "compact": (ops.compact, flags),
    "previous_valid": (ops.previous_valid, flags),
    "gather": (ops.gather, lambda s: (s.polylines.id, s.points.polyline, s.points.exists)),
}
FEATURES = {
    "smart_features": (jf.smart_features, whole),
    "vbd_features": (jf.vbd_features, whole),
    "catk_features": (jf.catk_features, whole),
    "map_tokens": (partial(jf.map_tokens, vocabulary=jax.device_put(VOCABULARY)), catk),
    "agent_tokens": (partial(jf.agent_tokens, vocabulary=jax.device_put(VOCABULARY)), catk),
    "trajectron_features, 32 samples": (trajectron, samples),
    "with patches": (trajectron, lambda s: (*samples(s), rasters.draw_map(s))),
    "lane_graph": (jf.lane_graph, whole),
    "route_centerline": (jf.route_centerline, routed),
    "centerline_features": (jf.centerline_features, whole),
}
TRANSFORMS = {
    "recentre": (transforms.recentre, whole),
    "random_rotation": (partial(transforms.random_rotation, KEY), whole),
    "random_mirror": (partial(transforms.random_mirror, KEY), whole),
    "window": (partial(transforms.window, history_steps=4, future_steps=30, dt=0.25), whole),
    "crop": (partial(transforms.crop, capacity=CROPPED), whole),
    "drop_history": (partial(transforms.drop_history, KEY), whole),
    "drop_agents": (partial(transforms.drop_agents, KEY), whole),
}
SIMULATOR = {
    "sim.step": (sim.step, lambda s: (*started(s), np.full(64, 45, np.int32))),
    "sim.observe": (sim.observe, started),
    "sim.write_state": (sim.write_state, lambda s: (s, *started(s))),
    "sim.rollout": (
        lambda world: sim.rollout(world, sim.random_policy(), KEY),
        lambda s: started(s)[:1],
    ),
}
CORE = OPS | FEATURES | TRANSFORMS | SIMULATOR
