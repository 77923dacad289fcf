import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely
from hypothesis import given

import jaxfeat as jf
from jaxfeat.adapters import town, womd
from tests.oracles import routing as oracle
from tests.support.checks import assert_close, assert_same, assert_same_angle
from tests.support.scenes import seeds

CAPACITY = jf.Capacity(agents=1, points=4096, polylines=48, links=96, lights=0, route=6)
NOBODY = jf.TrackArrays([[[0.0, 0.0]]])


def winding_road(rng):
    """Blocks of one or two wavy lanes with random links. Lanes overlap, and joints have gaps."""
    paths, blocks = [], []
    for block in range(rng.integers(1, 6)):
        blocks.append([len(paths) + n for n in range(rng.integers(1, 3))])
        for _ in blocks[-1]:
            x = np.linspace(0, 19.5, rng.choice([2, 9, 64, 65, 150]))
            y = rng.uniform(-3, 3) + rng.uniform(0.3, 1) * np.sin(x / 5 + rng.uniform(0, 6))
            paths.append(np.c_[20 * block + x, y].astype(np.float32).astype(float))
    outlines = [shapely.LineString(path).buffer(2, cap_style="flat") for path in paths]
    onward = [blocks[(n + 1) % len(blocks)] for n, block in enumerate(blocks) for _ in block]
    successors = [[lane for lane in options if rng.random() < 0.8] for options in onward]
    return paths, outlines, successors, blocks


def scene_of(paths, outlines, successors, blocks):
    size, kinds = len(paths), jf.PolylineKind
    corners = [shapely.get_coordinates(outline)[:-1] for outline in outlines]
    shapes = [*paths, *corners, *[np.zeros((0, 2))] * len(blocks)]
    links = [(a, b, jf.LinkKind.SUCCESSOR) for a in range(size) for b in successors[a]]
    links += [(lane, size + lane, jf.LinkKind.OUTLINE) for lane in range(size)]
    links += [(a, 2 * size + n, jf.LinkKind.ROADBLOCK) for n, own in enumerate(blocks) for a in own]
    road_map = jf.MapArrays(
        np.concatenate(shapes),
        list(map(len, shapes)),
        kind=np.repeat(
            [kinds.LANE, kinds.LANE_OUTLINE, kinds.ROADBLOCK], [size, size, len(blocks)]
        ),
        links=links,
        route=2 * size + np.arange(len(blocks)),
    )
    return jf.pad(jf.build_scene(NOBODY, road_map), capacity=CAPACITY)


def follower(scene, **settings):
    graph, route = jf.lane_graph(scene), jf.scene_route(scene)
    return functools.partial(jf.route_centerline, graph, route, **settings)


def lanes_of(line):
    return np.asarray(line.lanes)[np.asarray(line.lanes_valid)].tolist()


@given(seeds)
def test_equals_the_oracle(seed):
    rng = np.random.default_rng(seed)
    road = winding_road(rng)
    follow = follower(scene_of(*road), samples=40, spacing=1.5)
    for pose in rng.uniform([-10, -8, -4], [100, 8, 4], (8, 3)).astype(np.float32):
        line = follow(pose)
        poses, valid, lanes, found = oracle.centerline(*road, np.float64(pose), 40, 1.5)
        assert (lanes_of(line), line.found) == (lanes, found)
        assert_close(line.valid, valid)
        assert_close(line.poses[:, :2], np.array(poses)[:, :2], 1e-3)
        assert_same_angle(line.poses[:, 2], np.array(poses)[:, 2], 1e-3)


def test_it_steers_a_vehicle_inside_a_scan():
    scene = town.scene(0, blocks=1)
    follow = follower(scene, samples=2)

    def drive(pose, _):
        line = follow(pose)
        return jf.ops.pose_from_frame(line.poses[1], pose), (line.distance, line.valid[1])

    start = jf.ops.as_pose(scene.agents.position[0, 0], scene.agents.heading[0, 0]) + 0.3
    end, (distance, moving) = jax.lax.scan(drive, start, length=300)
    last = scene.points.position[scene.points.polyline == scene.route.polyline[-1]][-1]
    assert_close(end[:2], last[:2], 1e-3)
    assert distance[1:].max() < 1e-3
    assert moving[0] and not moving[-1]


def test_the_gradient_in_the_pose_is_the_finite_difference():
    follow = follower(scene_of(*winding_road(np.random.default_rng(3))), samples=8)
    pose, step = jnp.array([5.3, 0.4, 0.2]), 5e-3
    exact = jax.jacrev(lambda pose: follow(pose).poses)(pose)
    nudged = [follow(pose + d).poses - follow(pose - d).poses for d in step * jnp.eye(3)]
    assert_close(exact, np.stack(nudged, axis=-1) / (2 * step), 1e-2)


def test_a_one_point_lane_connects_its_neighbours():
    points = [[0, 0], [5, 0], [5, 0], [5, 0], [5, 0], [9, 0]]
    road_map = jf.MapArrays(points, [2, 1, 3], links=[(0, 1, 2), (1, 2, 2)], route=[0, 1, 2])
    line = follower(jf.build_scene(NOBODY, road_map), samples=10)(jnp.zeros(3))
    assert (lanes_of(line), line.found) == ([0, 1, 2], True)
    assert_close(line.poses, np.c_[np.arange(10), np.zeros((10, 2))], 1e-4)


def test_max_blocks_sets_the_goal():
    line = follower(town.scene(0), max_blocks=2)(jnp.zeros(3))
    assert (line.lanes_valid.sum(), line.found) == (2, True)


def test_successors_that_find_no_slot_are_counted():
    road_map = jf.MapArrays(np.zeros((4, 2)), [1] * 4, links=[(0, n, 2) for n in (1, 2, 3)])
    graph = jf.lane_graph(jf.build_scene(NOBODY, road_map), max_successors=2)
    assert (graph.successors[0].tolist(), graph.overflow) == ([1, 2], 1)


def distances_to_track(scene, agent, line):
    """From each later logged position to the centerline."""
    agents, now = scene.agents, int(scene.current_step)
    pose = jf.ops.as_pose(agents.position[agent, now], agents.heading[agent, now])
    path = jf.ops.from_frame(line.poses[:, :2], pose[None])
    track = agents.position[agent, now:, :2][agents.valid[agent, now:]]
    return shapely.distance(shapely.LineString(path), shapely.points(track))


@pytest.mark.parametrize("seed", range(3))
def test_a_derived_route_follows_the_logged_track(seed):
    scene = town.scene(seed, agents=16)
    driving = [n for n in range(1, 16) if n % 8 not in (3, 5) and scene.agents.valid[n, 10]]
    for agent in driving:
        line = jf.centerline_features(scene, agent)
        assert distances_to_track(scene, agent, line).max() < 0.2
        assert_close(line.poses[0], np.zeros(3), 0.1)


def test_a_route_to_a_goal_does_not_read_the_future():
    scene = town.scene(0, agents=16)
    goal = scene.points.position[scene.points.polyline == scene.route.polyline[-1]][5, :2]
    blind = scene.replace(
        agents=scene.agents.replace(valid=scene.agents.valid & (np.arange(91) <= 10))
    )
    line = jf.centerline_features(scene, goal=goal)
    assert lanes_of(line) == lanes_of(jf.centerline_features(scene))
    assert_same(jf.centerline_features(blind, goal=goal), line)


def test_what_is_missing_gives_a_status():
    scene = town.scene(0, agents=16)
    absent = int(np.argmin(scene.agents.valid[:, 10]))
    assert jf.centerline_features(scene, absent).status == jf.RouteStatus.NO_POSE
    assert jf.centerline_features(scene, 99).status == jf.RouteStatus.NO_POSE
    line = jf.centerline_features(jf.build_scene(NOBODY), 0)
    assert (line.status, line.valid.any()) == (jf.RouteStatus.NO_ROUTE, False)


@pytest.mark.parametrize(
    "file", ["motion_data_one_scenario.tfrecord", "womd_scenario_input.tfrecord"]
)
def test_real_vehicles_stay_near_their_derived_routes(data, file):
    (scene,) = womd.read(data / "womd/inputs" / file)
    agents = scene.agents
    fast = np.linalg.norm(agents.velocity[:, 10], axis=1) > 2
    rows = np.flatnonzero(fast & (agents.type == jf.AgentType.VEHICLE))
    lines = [jf.centerline_features(scene, row, spacing=2.0) for row in rows]
    gaps = [np.median(distances_to_track(scene, *each)) for each in zip(rows, lines, strict=True)]
    assert np.median(gaps) < 1.0
