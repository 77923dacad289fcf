import dataclasses
import itertools

import numpy as np
import pytest
import shapely
from hypothesis import given

import jaxfeat as jf
from jaxfeat.adapters import nuplan
from jaxfeat.adapters.nuplan.city import Graph, sorted_pairs
from tests.support.checks import assert_close
from tests.support.nuplan import CITY, CORNER, write_road
from tests.support.scenes import seeds

WHOLE = list(range(100, 107))


def at(*poses):
    return np.array(poses) + np.append(CORNER, 0)


def straight(x, y, length):
    return np.c_[np.minimum(x + np.arange(120), length), np.full(120, y), np.zeros(120)]


def test_a_gap_is_bridged_by_default(road):
    poses, routes = at((3.5, 0.5, 0)), [[100, 102]]
    assert nuplan.plan_routes(road, poses, routes) == [[100, 101, 102]]
    bridged, broken = (nuplan.centerlines(road, poses, routes, fix) for fix in (True, False))
    assert_close(bridged.poses[0], straight(0, -0.5, 56.5), 1e-4)
    assert (bridged.found[0], bridged.valid.sum()) == (True, 57)
    assert (broken.found[0], broken.valid.sum()) == (False, 17)


def test_a_route_that_starts_ahead_is_led_back(road):
    assert nuplan.plan_routes(road, at((3, 0, 0)), [[103, 104]]) == [WHOLE[:5]]


def test_a_far_route_gives_its_line_and_its_distance(road):
    lines = nuplan.centerlines(road, at((10.25, 200, 0)), [WHOLE])
    assert_close(lines.poses[0], straight(0, -200, 200), 1e-3)
    assert_close(lines.distance, [200], 1e-3)


def test_northings_a_decimetre_apart_stay_so(road):
    lines = nuplan.centerlines(road, at((3, 0.2, 0), (3, 0.3, 0)), [WHOLE] * 2)
    assert_close(lines.poses[:, 0, 1], [-0.2, -0.3], 1e-5)


@pytest.mark.parametrize("correct", [False, True])
def test_one_bad_query_never_stops_a_batch(road, correct):
    good = [WHOLE, [-1, 100, 1000, 100, *WHOLE, -1], np.array(WHOLE), list(map(str, WHOLE))]
    good += [" ".join(map(str, WHOLE))]
    bad = [[], [-1, -1], [""], None, 7, [[100]], [float("nan")], [2**80]]
    poses = at(*[(3, 0, 0)] * len(good + bad), (np.nan, 0, 0), (1e30, 0, 0))
    lines = nuplan.centerlines(road, poses, [*good, *bad, WHOLE, WHOLE], correct)
    assert lines.status.tolist() == [0] * len(good) + [1] * len(bad) + [2, 2]
    assert_close(lines.poses[: len(good)], [straight(0, 0, 200)] * len(good), 1e-4)
    assert not any(values[len(good) :].any() for values in (lines.poses, lines.valid, lines.found))


def test_no_queries_and_wrong_shapes(road):
    assert nuplan.centerlines(road, [], []).poses.shape == (0, 120, 3)
    with pytest.raises(jf.DataError, match=r"poses of shape \(2, 3\), not \(1, 3\)"):
        nuplan.centerlines(road, at((0, 0, 0)), [WHOLE] * 2)


def test_results_keep_their_order_across_batches(road):
    rng = np.random.default_rng(0)
    y, blocks = rng.uniform(-1, 1, 9000), rng.integers(1, 8, 9000)
    lines = nuplan.centerlines(road, at(*np.c_[y * 0 + 0.5, y, y * 0]), [WHOLE[:n] for n in blocks])
    assert_close(lines.poses[:, 0, 1], -y, 1e-4)
    assert_close(lines.valid.sum(1), np.minimum(20 * blocks, 120))


def test_points_two_centimetres_apart_on_long_lanes(tmp_path):
    write_road(tmp_path, blocks=3, length=100, spacing=0.02)
    city, poses = nuplan.read_map(tmp_path, CITY), at((95.013, -3, 0), (12.345, 30, 0))
    lines = nuplan.centerlines(city, poses, [WHOLE] * 2)
    assert_close(lines.poses, [straight(0, -0.5, 200), straight(0, -30, 200)], 1e-3)


def test_a_route_of_200_blocks_in_a_city_8_km_long(tmp_path):
    write_road(tmp_path, blocks=201, length=40, spacing=2)
    city, route = nuplan.read_map(tmp_path, CITY), list(range(100, 300))
    lines = nuplan.centerlines(city, at((1.3, 0, 0), (7900.7, 0, 0)), [route] * 2, spacing=10)
    expected = [straight(0, 0, 120) * 10, straight(0, 0, 9.93) * 10]
    assert_close(lines.poses, expected, 1e-3)
    assert lines.found.all()


def with_blocks(city, links, outlines, is_connector):
    ids = np.arange(len(outlines))
    blocks = Graph(id=ids, geometry=outlines, is_connector=is_connector, links=sorted_pairs(links))
    return dataclasses.replace(city, blocks=blocks)


def exhaustive_search(successors, source, target, levels):
    """Breadth first with no visited set, as the spec of PDM's search has it."""
    level, parents = [source], []
    while target not in level and len(parents) < levels:
        parents.append({new: block for block in level for new in successors[block]})
        level = [new for block in level for new in successors[block]]
    path = [target]
    for parent in reversed(parents if target in level else []):
        path.insert(0, parent[path[0]])
    return path if target in level else [source, target]


@given(seeds)
def test_bridges_are_those_of_the_exhaustive_search(road, seed):
    rng = np.random.default_rng(seed)
    links = [(block, other) for block in range(10) for other in rng.choice(10, 2)]
    places = shapely.points(CORNER + np.arange(10)[:, None] * 9)
    city = with_blocks(road, links, places, np.zeros(10, bool))
    planned = nuplan.plan_routes(city, at(*[(0, 0, 0)] * 9), [[0, n] for n in range(1, 10)])
    assert planned == [exhaustive_search(city.blocks.successors, 0, n, 9) for n in range(1, 10)]


def test_an_unreachable_block_costs_no_exponential_time(road):
    places = shapely.points(CORNER + np.arange(21)[:, None] * 9)
    city = with_blocks(road, itertools.permutations(range(20), 2), places, np.zeros(21, bool))
    assert nuplan.plan_routes(city, at((0, 0, 0)), [[0, 20]]) == [[0, 20]]


def test_a_route_is_cut_where_it_crosses_itself(road):
    west = CORNER[0] + np.array([0, 10, 20, 12, 30])
    outlines = shapely.box(west, CORNER[1], west + 5, CORNER[1] + 5)
    city = with_blocks(road, itertools.pairwise(range(5)), outlines, np.arange(5) % 2 == 1)
    assert nuplan.plan_routes(city, at((1, 1, 0)), [range(5)]) == [[0, 1, 2]]
