import numpy as np
import pytest
from hypothesis import given

import jaxfeat as jf
from jaxfeat.adapters import town
from tests.support.checks import assert_close, assert_same
from tests.support.scenes import CAPACITY, random_arrays, random_scene, seeds, with_another_future

SMALL = jf.Capacity(agents=3, points=15, polylines=5, links=4, lights=2)


@pytest.mark.parametrize(
    ("cap", "kept"),
    [(128, [0, 1, *range(4, 130)]), (8, [0, 1, *range(124, 130)]), (1, [129])],
)
def test_the_ego_and_the_targets_are_kept_first(cap, kept):
    row = np.arange(130)
    position = np.broadcast_to(row[:, None, None], (130, 91, 2))
    scene = jf.build_scene(jf.TrackArrays(position, is_ego=row == 129, to_predict=row < 2))
    cropped = jf.crop(scene, jf.Capacity(agents=cap))
    assert jf.unpack_ids(cropped.agents.id).tolist() == kept
    assert cropped.agents.is_ego[-1]
    assert cropped.dropped.agents == 130 - cap


@given(seeds)
def test_rows_still_point_at_the_same_things(seed):
    scene = random_scene(seed)
    cropped = jf.crop(scene, SMALL)
    before, after = jf.Capacity.of(scene).sizes(), jf.Capacity.of(cropped).sizes()
    assert SMALL.holds(jf.Capacity.of(cropped))
    assert all(before[axis] - n == getattr(cropped.dropped, axis) for axis, n in after.items())
    lines, links, lights = cropped.polylines, cropped.links, cropped.lights
    for row, original in enumerate(jf.unpack_ids(lines.id)):
        own = slice(lines.start[row], lines.start[row] + lines.count[row])
        whole = scene.points.position[scene.points.polyline == original]
        assert_close(cropped.points.position[own], whole)
        assert (cropped.points.polyline[own] == row).all()
    assert_close(lines.id[links.target[links.valid]], links.target_id[links.valid])
    assert_close(lines.id[lights.lane[lights.has_lane]], lights.lane_id[lights.has_lane])
    assert_same(jf.crop(scene, CAPACITY), scene)


@given(seeds)
def test_the_future_has_no_say(seed):
    arrays = random_arrays(seed)
    first, second = (
        jf.crop(jf.build_scene(**each), SMALL) for each in (arrays, with_another_future(arrays, 1))
    )
    assert_same((first.agents.id, first.polylines), (second.agents.id, second.polylines))


def test_the_route_and_the_current_step_stay():
    scene = town.scene(seed=0)
    cropped = jf.crop(scene, jf.Capacity(polylines=10, steps=11))
    route = scene.polylines.id[scene.route.polyline]
    assert_close(cropped.polylines.id[cropped.route.polyline], route)
    assert_close(cropped.agents.position, scene.agents.position[:, :11])
    with pytest.raises(jf.CapacityError, match="current step"):
        jf.crop(scene, jf.Capacity(steps=10))
