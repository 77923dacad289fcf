import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

from jaxfeat import ops
from tests.oracles import ops as oracle
from tests.support.checks import assert_close, assert_same_angle
from tests.support.strategies import grid, masks


@given(grid(16, reach=40))
def test_wrap_angle(angles):
    assert_close(ops.wrap_angle(angles), oracle.wrap(angles), 1e-5)


def test_wrap_angle_is_half_open_and_keeps_what_is_inside():
    pi = np.float32(np.pi)
    assert ops.wrap_angle(jnp.array([pi, -pi, 1e-9])).tolist() == [-pi, -pi, np.float32(1e-9)]


def test_headings_beyond_the_documented_range_wrap():
    assert_close(ops.wrap_angle(jnp.array([7.77, 9.12])), [1.4868, 2.8368], 1e-4)


def test_direction_is_as_exact_as_float32_allows():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(50_000, 2)) * 10 ** rng.uniform(-6, 6, (50_000, 2))).astype("f4")
    vectors[:4] = [[1, 0], [0, 1], [-1, 0], [0, -1]]
    assert_close(ops.direction(vectors), np.arctan2(*np.float64(vectors).T[::-1]), 4e-7)


@given(grid(6, 3), grid(6, 3))
def test_norm_and_dot(a, b):
    assert_close(ops.norm(a), np.linalg.norm(a, axis=1), 1e-5)
    assert_close(ops.dot(a, b), (a * b).sum(1))


@given(grid(5, 3), grid(3))
def test_frames_and_their_inverses(poses, frame):
    expected = np.array([oracle.relation(frame, pose) for pose in poses])
    frame = frame[None]
    seen = ops.pose_to_frame(poses, frame)
    assert_close(seen, expected, 2e-5)
    assert_close(ops.to_frame(poses, frame), np.c_[expected[:, :2], poses[:, 2]], 2e-5)
    assert_close(ops.from_frame(ops.to_frame(poses, frame), frame), poses, 2e-5)
    back = ops.pose_from_frame(seen, frame)
    assert_close(back[:, :2], poses[:, :2], 2e-5)
    assert_same_angle(back[:, 2], poses[:, 2], 2e-5)
    assert_close(ops.pose_from_frame(ops.invert_pose(poses), poses), np.zeros((5, 3)), 5e-5)


@given(grid(6, 3), masks(6))
def test_relations(poses, valid):
    pairs = valid[:, None] & valid
    expected = np.array([[oracle.relation(a, b) for b in poses] for a in poses]) * pairs[..., None]
    assert_close(ops.relations(poses, valid).pose, expected, 2e-5)
    assert_close(ops.relations(poses, valid).valid, pairs)


@pytest.mark.parametrize("k", [2, 9])
@given(grid(6, 3), masks(6))
def test_nearest_relations_are_the_dense_ones_of_the_nearest(k, poses, valid):
    seen, others = ops.nearest_relations(poses, valid, k=k, radius=25.0)
    dense = np.asarray(ops.relations(poses, valid).pose)
    for row in range(6):
        eligible = valid & valid[row] & (np.arange(6) != row)
        rows = [n for _, n in oracle.nearest(poses[row, :2], poses[:, :2], eligible, k, 25)[0]]
        assert np.asarray(others.rows[row])[np.asarray(seen.valid[row])].tolist() == rows
        assert_close(seen.pose[row], np.r_[dense[row, rows], np.zeros((k - len(rows), 3))], 2e-5)
