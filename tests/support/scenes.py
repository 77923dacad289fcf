"""Small random scenes, full of awkward cases, and ways to tamper with a scene."""

import numpy as np
from hypothesis import strategies as st

import jaxfeat as jf
from jaxfeat.scene.codes import TYPES_PER_KIND
from tests.support.checks import spoil

CAPACITY = jf.Capacity(agents=9, steps=24, points=96, polylines=13, links=20, lights=6, route=2)
seeds = st.integers(0, 2**32 - 1)


def random_arrays(seed, offset=(0.0, 0.0)):
    """Arguments for `build_scene` that fit `CAPACITY`."""
    rng = np.random.default_rng(seed)
    agents, steps = rng.integers(1, 9), rng.integers(1, 25)
    lines = rng.integers(0, 13) * (rng.random() < 0.9)

    def places(*shape):
        return rng.uniform(-40, 40, (*shape, 3)) + np.append(offset, 0)

    tracks = jf.TrackArrays(
        places(agents, 1) + rng.normal(0, 1, (agents, steps, 3)).cumsum(1),
        valid=rng.random((agents, steps)) < rng.choice([0, 0.2, 0.7, 0.9, 1], (agents, 1)),
        heading=rng.uniform(-8, 8, (agents, steps)),
        velocity=rng.normal(0, 5, (agents, steps, 2)),
        size=rng.uniform(0.5, 5, (agents, steps, 3)),
        type=rng.integers(0, 5, agents),
        id=2**40 + rng.permutation(agents),
        is_ego=np.arange(agents) == rng.integers(agents + 1),
        of_interest=rng.random(agents) < 0.2,
        to_predict=rng.random(agents) < 0.3,
    )
    count = rng.integers(0, 8, lines)
    kind = rng.choice([0, 0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 7], lines)
    points = places(count.sum())
    for row in np.flatnonzero(rng.random(len(points)) < 0.1):
        points[row] = points[row - 1]
    lanes = np.flatnonzero(kind == 0)
    links = [
        (rng.choice(lanes), rng.choice([*lanes, 77]), rng.integers(1, 7))
        for _ in range(rng.integers(20) * (len(lanes) > 0))
    ]
    types = rng.integers(0, np.take(TYPES_PER_KIND, kind))
    reports = rng.integers(0, 3) * steps * 2
    lights = jf.LightArrays(
        step=rng.integers(0, steps, reports),
        lane_id=rng.choice([*lanes[:4], 77], reports),
        state=rng.integers(0, 9, reports),
        stop_point=places(reports),
    )
    return {
        "tracks": tracks,
        "road_map": jf.MapArrays(points, count, kind=kind, type=types, links=links),
        "lights": lights,
        "id": f"random-{seed}",
        "current_step": int(rng.integers(steps)),
    }


def random_scene(seed, **settings):
    return jf.build_scene(**random_arrays(seed, **settings))


def padded_scene(seed, **settings):
    return jf.pad(random_scene(seed, **settings), capacity=CAPACITY)


def with_junk(scene, junk=np.nan):
    """The scene with junk in its padding rows and in every masked value."""
    tables = {}
    for name, table in scene.tables().items():
        fields = {}
        for field, values in vars(table).items():
            if field in table.per_step and field != "valid":
                values = spoil(values, table.valid, junk)
            fields[field] = values if field == "exists" else spoil(values, table.exists, junk)
        tables[name] = table.replace(**fields)
    return scene.replace(**tables)


def with_another_future(arrays, seed):
    """The arguments of `build_scene` with all that follows the current step drawn again."""
    rng, now, tracks = np.random.default_rng(seed), arrays["current_step"], arrays["tracks"]
    changed = {}
    for name in ("position", "heading", "velocity", "size", "valid"):
        values = changed[name] = getattr(tracks, name).copy()
        noise = rng.random(values[:, now + 1 :].shape)
        values[:, now + 1 :] = noise < 0.6 if name == "valid" else values[:, now + 1 :] + 9 * noise
    lights = arrays["lights"]
    later = lights.step > now
    return arrays | {
        "tracks": jf.TrackArrays(**vars(tracks) | changed),
        "lights": jf.LightArrays(
            lights.step,
            np.where(later, rng.permutation(lights.lane_id), lights.lane_id),
            np.where(later, 8 - lights.state, lights.state),
            lights.stop_point + 5 * later[:, None],
        ),
    }
