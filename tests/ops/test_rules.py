"""What every kernel promises: it transforms, ignores masked values and has finite gradients."""

import functools

import jax
import numpy as np
import pytest

from jaxfeat import ops
from tests.support.checks import (
    assert_finite,
    assert_lowers_for_accelerators,
    assert_same,
    assert_transforms_agree,
    gradient_of,
    spoil,
)

TIMES, QUERY = np.arange(8, dtype=np.float32), np.float32([1, 2, 0.5])
POINTS = np.float32(np.c_[TIMES, -TIMES] / 4)
PIXELS = ops.pack_pixels(np.arange(9, dtype=np.uint8).reshape(1, 3, 3))
BOX = np.float32([[0, 0, 1, 2, 1]])
FORKS = np.int32(np.c_[TIMES + 1, TIMES + 2] % 8)

# Each takes rows [8, 3] and their mask.
KERNELS = {
    "frames": lambda x, m: ops.pose_from_frame(ops.invert_pose(ops.masked(x, m)), QUERY[None]),
    "polar": lambda x, m: (ops.norm(ops.masked(x, m)), ops.direction(ops.masked(x, m))),
    "compact": lambda x, m: ops.gather(x, *ops.compact(m)),
    "relations": ops.relations,
    "nearest_relations": lambda x, m: ops.nearest_relations(x, m, k=3),
    "nearest": lambda x, m: ops.nearest(QUERY[None], x, m, k=10, radius=4.0),
    "nearest_mask": lambda x, m: ops.masked(x, ops.nearest_mask(QUERY[None], x, m, k=3)[0]),
    "fill_gaps": lambda x, m: ops.fill_gaps(x, m, current_step=3, angular=True),
    "resample_track": lambda x, m: ops.resample_track(x, m, TIMES, TIMES * 0.75),
    "derivative": lambda x, m: ops.derivative(x, m, 0.1),
    "unwrap_angles": lambda x, m: ops.unwrap_angles(x[:, 0] * 3, m),
    "polyline_length": ops.polyline_length,
    "interpolate_polyline": lambda x, m: ops.interpolate_polyline(x, m, TIMES),
    "resample_polyline": lambda x, m: ops.resample_polyline(x, m, count=5),
    "resample_by_index": lambda x, m: ops.resample_by_index(x, m, count=5),
    "boxes_overlap": lambda x, m: ops.masked(
        x, m & ops.boxes_overlap(ops.masked(x, m)[:, [0, 1, 2, 2, 2]], BOX)[:, 0]
    ),
    "in_polygon": lambda x, m: ops.masked(ops.masked(x, m), ops.in_polygon(x[:, :2], m, POINTS)),
    "shortest_paths": lambda x, m: ops.shortest_paths(
        FORKS, abs(x[:, 0]), m, sources=TIMES < 2, goals=TIMES > 6
    ),
    "patch": lambda x, m: ops.patch(
        PIXELS, ops.masked(x, m)[0, :2], ops.masked(x, m)[0, 2], channels=1, size=(1, 1, 1, 2)
    ),
    "project_to_polyline": lambda x, m: ops.project_to_polyline(x, m, QUERY),
}
kernels = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def inputs(seed, share=0.7):
    rng = np.random.default_rng(seed)
    rows = rng.normal(0, 2, (8, 3)).astype(np.float32)
    rows[2], rows[5] = rows[1], QUERY
    return rows, rng.random(8) < share


@kernels
def test_transforms_agree(kernel):
    assert_transforms_agree(kernel, inputs(0), inputs(1))


@kernels
def test_it_lowers_for_accelerators(kernel):
    assert_lowers_for_accelerators(kernel, *inputs(0))


@pytest.mark.parametrize("k", [1, 200])
def test_an_accelerator_selects_with_top_k(k):
    select = functools.partial(ops.smallest, valid=np.array(True), k=k)
    for text in assert_lowers_for_accelerators(select, np.zeros((8, 900), np.float32)):
        assert "top_k" in text.replace("topk", "top_k")
        assert "while" not in text


@kernels
def test_uncompiled_equals_compiled(kernel):
    with jax.disable_jit():
        uncompiled = kernel(*inputs(0))
    assert_same(kernel(*inputs(0)), uncompiled, 1e-5)


@kernels
def test_masked_values_reach_no_output_and_no_gradient(kernel):
    gradient = gradient_of(kernel)
    for rows, valid in [inputs(0), inputs(1, 1), inputs(2, 0), (np.zeros((8, 3), "f4"), TIMES > 2)]:
        assert_finite((kernel(rows, valid), gradient(rows, valid)))
        for junk in (np.nan, np.inf, -1e30):
            assert_same(kernel(spoil(rows, valid, junk), valid), kernel(rows, valid))
            assert_same(gradient(spoil(rows, valid, junk), valid), gradient(rows, valid))
