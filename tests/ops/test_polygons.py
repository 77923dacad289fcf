import numpy as np
import shapely
from hypothesis import given

from jaxfeat import ops
from jaxfeat.ops.polygons import squared_gap_to_box
from jaxfeat.ops.runs import sums_within_runs
from tests.oracles.sim import rectangle
from tests.support.checks import assert_close
from tests.support.strategies import grid, masks


@given(grid(8, 2, reach=2), masks(8), grid(30, 2, reach=2))
def test_in_polygon_includes_the_border(corners, valid, points):
    corners = corners[np.argsort(np.arctan2(*corners.T))]  # a star, which is mostly concave
    if valid.sum() > 2 and (polygon := shapely.Polygon(corners[valid])).is_valid:
        expected = shapely.intersects_xy(polygon, *points.T)
        assert_close(ops.in_polygon(corners, valid, points), expected)


def test_a_polygon_without_corners_holds_nothing():
    zeros = np.zeros((3, 2), np.float32)
    assert not ops.in_polygon(zeros, np.zeros(3, bool), zeros).any()


def test_distances_from_segments_to_a_box():
    ends = np.float32(np.random.default_rng(0).integers(-8, 9, (5000, 2, 2)) / 2)
    expected = shapely.distance(shapely.linestrings(ends), shapely.box(-2, -1, 2, 1))
    assert_close(np.sqrt(squared_gap_to_box(ends[:, 0], ends[:, 1], (2.0, 1.0))), expected, 1e-5)


def test_sums_stay_precise_in_the_last_run_of_a_city():
    steps = np.full(2_000_000, 0.0213, np.float32)
    steps[4999::5000] = 7000  # from one run to the next
    row = np.arange(len(steps), dtype=np.int32)
    sums = sums_within_runs(steps, row // 5000 * 5000)
    assert_close(sums[-5000:], np.arange(5000) * np.float64(steps[0]), 2e-4)


def test_boxes_overlap():
    boxes = np.float32(
        np.random.default_rng(0).uniform([-5, -5, -4, 0, 0], [5, 5, 4, 3, 1], (80, 5))
    )
    shapes = np.array([rectangle(*box) for box in boxes])
    assert_close(
        ops.boxes_overlap(boxes, boxes[:50]), shapely.intersects(shapes[:, None], shapes[:50])
    )
    assert ops.boxes_overlap(np.float32([[0, 0, 0, 1, 1]]), np.float32([[2, 2, 0, 1, 1]])).all()
