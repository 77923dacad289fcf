import numpy as np
import pytest
from hypothesis import given

from jaxfeat import ops
from tests.oracles import ops as oracle
from tests.support.checks import assert_close, assert_same_angle
from tests.support.strategies import grid, masks

lines = grid(7, 2, reach=1) | grid(7, 2)


def assert_samples(samples, line, distances):
    for position, heading, valid, distance in zip(
        *map(np.asarray, samples), distances, strict=True
    ):
        expected = oracle.interpolate(line, distance)
        assert valid == (expected is not None)
        place, headings = expected or (np.zeros(2), [0.0])
        assert_close(position, place, 1e-4)
        assert np.abs(oracle.wrap(heading - np.array(headings))).min() < 1e-5


@given(lines, masks(7))
def test_lengths(points, valid):
    expected = [oracle.length(points[: n + 1][valid[: n + 1]]) * valid[n] for n in range(7)]
    assert_close(ops.arc_lengths(points, valid), expected, 1e-4)
    assert_close(ops.polyline_length(points, valid), oracle.length(points[valid]), 1e-4)


@given(lines, masks(7), grid(6, reach=30))
def test_interpolate_polyline(points, valid, distances):
    assert_samples(ops.interpolate_polyline(points, valid, distances), points[valid], distances)


@given(lines, masks(7))
def test_resample_polyline(points, valid):
    line = points[valid]
    evenly = np.linspace(0, oracle.length(line), 6)
    assert_samples(ops.resample_polyline(points, valid, count=6), line, evenly)
    spaced = ops.resample_polyline(points, valid, count=6, spacing=1.5)
    assert_samples(spaced, line, 1.5 * np.arange(6))


@pytest.mark.parametrize("count", [2, 10])
@given(lines, masks(7))
def test_resample_by_index(count, points, valid):
    samples = ops.resample_by_index(points, valid, count=count)
    expected = oracle.by_index(points[valid], count)
    assert_close(samples.position, expected[:, :2])
    assert_same_angle(samples.heading, expected[:, 2], 1e-6)
    assert_close(samples.valid, np.full(count, valid.any()))


@given(lines, masks(7), grid(2))
def test_project_to_polyline(points, valid, query):
    hit, line = ops.project_to_polyline(points, valid, query), points[valid]
    assert hit.valid == valid.any()
    if valid.any():
        assert_close(abs(hit.offset), oracle.distance_to(line, query), 1e-4)
        assert_close(abs(hit.offset), np.linalg.norm(query - hit.position), 1e-4)
        assert_close(hit.position, oracle.interpolate(line, float(hit.arc_length))[0], 1e-4)
        left = oracle.to_frame(query, [*np.asarray(hit.position), hit.heading])[1]
        assert left * hit.offset >= -1e-3 or oracle.length(line) == 0


def test_repeated_points():
    line = np.float32([[0, 0], [1, 0], [1, 0], [2, 0]])
    samples = ops.resample_polyline(line, np.ones(4, bool), count=5)
    assert samples.position[:, 0].tolist() == [0, 0.5, 1, 1.5, 2]
    assert not samples.heading.any()


def test_a_single_point_has_no_segment():
    point, valid = np.float32([[3, 4, 5]]), np.ones(1, bool)
    assert not ops.segments(point, valid).valid.any()
    assert_close(ops.resample_polyline(point, valid, count=2).position, [[3, 4, 5]] * 2)
