import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfeat import ops
from tests.oracles import ops as oracle
from tests.support.checks import assert_close, assert_same
from tests.support.strategies import grid, masks

ALL = np.ones(4, bool)


@pytest.mark.parametrize("angular", [False, True])
@given(grid(10, 2), masks(10), st.none() | st.integers(0, 9))
def test_fill_gaps(angular, values, valid, now):
    filled = ops.fill_gaps(values, valid, current_step=now, angular=angular)
    assert_same(tuple(filled), oracle.fill_gaps(values, valid, now, angular), 1e-5)


@pytest.mark.parametrize("angular", [False, True])
@given(grid(8), masks(8), grid(9, reach=4), st.none() | st.sampled_from([0.0, 1.25, 2.0]))
def test_resample_track(angular, values, valid, new_times, now):
    times = np.float32([0, 0.5, 1, 1.25, 2, 2.5, 3, 3.75])
    track = ops.resample_track(
        values, valid, times, new_times, current_time=now, max_gap=1.5, angular=angular
    )
    expected = oracle.resample(values, valid, times, new_times, now, 1.5, angular)
    assert_same(tuple(track), expected, 1e-5)


@pytest.mark.parametrize("angular", [False, True])
@given(grid(10, 2), masks(10))
def test_derivative(angular, values, valid):
    rate = ops.derivative(values, valid, 0.5, angular=angular)
    assert_same(tuple(rate), oracle.derivative(values, valid, 0.5, angular), 2e-5)


@given(grid(10), masks(10))
def test_unwrap_angles(angles, valid):
    assert_close(ops.unwrap_angles(angles, valid), oracle.unwrap(angles, valid), 1e-5)


def test_headings_are_filled_across_the_seam():
    filled = ops.fill_gaps(np.float32([3.1, 0, -3.1]), np.array([1, 0, 1], bool), angular=True)
    assert_close(abs(filled.values[1]), np.pi, 1e-6)


@pytest.mark.parametrize("filler", [-1, 0, np.nan, np.inf])
def test_fillers_are_never_used(filler):
    filled = ops.fill_gaps(np.float32([filler, 2, filler, 4, filler]), np.arange(5) % 2 == 1)
    assert filled.values.tolist() == [0, 2, 3, 4, 0]
    assert filled.valid.tolist() == [False, True, True, True, False]


def test_the_future_reaches_neither_a_derivative_nor_a_filled_step():
    x = np.float32([0, 1, 2, 10])
    assert ops.derivative(x, ALL, 1.0).values[2] == 1
    assert not ops.fill_gaps(x, np.arange(4) != 2, current_step=2).valid[2]


def test_times_that_differ_by_rounding_are_the_same():
    times = np.float32(0.1) * np.arange(4, dtype=np.float32)
    track = ops.resample_track(times, ALL, times, np.float32([0.3]), current_time=0.3)
    assert track.valid.all()
