import numpy as np
import pytest
from hypothesis import given

from jaxfeat import ops
from tests.support.checks import assert_close
from tests.support.strategies import grid, masks


@pytest.mark.parametrize("size", [1, 31, 32, 33, 91, 128, 129, 300])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_previous_and_next_valid(size, share):
    valid = np.random.default_rng(size).random(size) < share
    rows = np.flatnonzero(valid)
    for found, candidates in (
        (ops.previous_valid(valid), [rows[rows <= n][-1:] for n in range(size)]),
        (ops.next_valid(valid), [rows[rows >= n][:1] for n in range(size)]),
    ):
        assert_close(found.rows, [each.sum() for each in candidates])
        assert_close(found.valid, [len(each) > 0 for each in candidates])


@pytest.mark.parametrize("size", [3, 40, 80])
@given(masks(70))
def test_compact(size, keep):
    rows = np.flatnonzero(keep)[:size]
    assert_close(ops.compact(keep, size=size).rows, np.pad(rows, (0, size - len(rows))))
    assert_close(ops.compact(keep, size=size).valid, np.arange(size) < len(rows))


@given(grid(6, reach=1))
def test_run_numbers(lengths):
    lengths = np.abs(lengths * 4).astype(np.int32)
    expected = np.r_[np.arange(6).repeat(lengths), np.full(15, 6)][:15]
    assert_close(ops.run_numbers(lengths, size=15), expected)


def test_gather_from_nothing():
    assert_close(ops.gather(np.zeros((0, 2), "f4"), np.int32([0]), np.array([False])), [[0, 0]])
