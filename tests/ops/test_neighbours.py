import functools

import jax
import numpy as np
import pytest
from hypothesis import given

from jaxfeat import ops
from tests.oracles import ops as oracle
from tests.support.checks import assert_close
from tests.support.strategies import grid, masks


@pytest.mark.parametrize(("k", "radius"), [(1, np.inf), (4, 3.0), (15, np.inf)])
@given(grid(3, 3, reach=2), grid(12, 3, reach=2), masks(12))
def test_nearest(k, radius, queries, points, valid):
    found = ops.nearest(queries, points, valid, k=k, radius=radius)
    mask = ops.nearest_mask(queries, points, valid, k=k, radius=radius)
    for n, query in enumerate(queries):
        pairs, overflow = oracle.nearest(query, points, valid, k, radius)
        distance, rows = np.reshape(pairs + [(0, 0)] * (k - len(pairs)), (k, 2)).T
        assert_close(found.rows[n], rows)
        assert_close(found.valid[n], np.arange(k) < len(pairs))
        assert_close(found.distance[n], distance, 1e-5)
        assert found.overflow[n] == overflow
        assert np.flatnonzero(mask[n]).tolist() == sorted(row for _, row in pairs)


@pytest.mark.parametrize("k", [0, 1, 127, 128, 700, 2999, 3000])
@pytest.mark.parametrize("distinct", [1, 7, 10**6])
def test_ties_go_to_the_lower_row_in_long_rows(k, distinct):
    rng = np.random.default_rng(k)
    keys = (rng.integers(0, distinct, (4, 3000)) - distinct // 2).astype(np.float32)
    keys[:, ::2] *= -1  # -0.0 equals 0.0
    valid = rng.random(keys.shape) < [[1.0], [0.6], [0.01], [0.0]]
    order = np.argsort(np.where(valid, keys, np.inf), axis=1, kind="stable")
    assert_close(ops.smallest_mask(keys, valid, k=k), valid & (np.argsort(order, axis=1) < k))
    kept = np.take_along_axis(valid, order, axis=1)[:, :k]
    assert_close(ops.smallest(keys, valid, k=k).rows, order[:, :k] * kept)


@pytest.mark.parametrize("by_pair", [False, True])
def test_a_large_search_goes_in_blocks(by_pair):
    rng = np.random.default_rng(0)
    queries, points = (rng.integers(-99, 99, (2, n, 2)).astype(np.float32) for n in (43, 30_000))
    valid = rng.random((2, 43, 30_000) if by_pair else (2, 30_000)) < 0.8
    found = jax.vmap(functools.partial(ops.nearest, k=150, radius=9.0))(queries, points, valid)
    squared = ((queries[:, :, None] - points[:, None]) ** 2).sum(-1)
    eligible = (squared <= 81) & (valid if by_pair else valid[:, None])
    order = np.argsort(np.where(eligible, squared, np.inf), kind="stable")[..., :150]
    assert_close(found.rows, order * np.take_along_axis(eligible, order, -1))
    assert_close(found.overflow, np.maximum(eligible.sum(-1) - 150, 0))
    assert 0 < np.mean(np.asarray(found.overflow) > 0) < 1


def test_height_tells_an_overpass_from_the_road_below():
    lanes, agent = np.float32([[1, 0, 0], [0, 0, 6]]), np.zeros((1, 3), np.float32)
    for has_height, lane in ((True, 0), (False, 1)):
        found = ops.nearest(agent, lanes, np.ones(2, bool), k=1, height_weight=np.array(has_height))
        assert found.rows.item() == lane


@pytest.mark.parametrize("points", [np.float32([[500, 0]]), np.zeros((0, 2), np.float32)])
def test_nothing_within_the_radius(points):
    arguments = np.zeros((1, 2), np.float32), points, np.ones(len(points), bool)
    assert not ops.nearest(*arguments, k=3, radius=50.0).valid.any()
    assert not ops.nearest_mask(*arguments, k=3, radius=50.0).any()
