"""The grid and its traffic, bent over a hill and observed with gaps, as a scene."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxfeat.scene import (
    DEFAULT_SIZES,
    LightArrays,
    MapArrays,
    PolylineKind,
    Scene,
    TrackArrays,
    build_scene,
)

from . import traffic
from .streets import Streets

_SPEED_LIMIT = 13.4
_Landscape = Callable[[np.ndarray], np.ndarray]
_streets = functools.cache(Streets)


def scene(
    seed: int = 0,
    *,
    agents: int = 48,
    blocks: int = 2,
    steps: int = 91,
    current_step: int = 10,
    offset: tuple[float, float] = (0.0, 0.0),
) -> Scene:
    """One unpadded scene at 10 Hz. The defaults give about the size of a Waymo scene.

    The town has `blocks` blocks of 80 m a side, with one corner at `offset`. Agent 0 is the ego;
    it is always observed and has a route. The map has the same sizes for every seed.

    >>> scene(seed=1, agents=5).agents.position.shape
    (5, 91, 3)
    """
    if agents < 1 or blocks < 1:
        raise ValueError(f"a town needs an agent and a block, not {agents=} and {blocks=}")
    rng, streets = np.random.default_rng(seed), _streets(blocks)
    landscape = _landscape(complex(*offset), rng)
    lights = traffic.light_states(streets, steps, rng)
    movers = traffic.movers(streets, lights, agents, steps, rng)
    return build_scene(
        _tracks(movers, landscape, current_step, rng),
        _map(streets, landscape, route=movers[0].lanes),
        LightArrays(
            step=np.tile(np.arange(steps), len(lights)),
            lane_id=np.repeat(list(lights), steps),
            state=np.ravel(list(lights.values())),
            stop_point=landscape(np.repeat([streets.features[n].points[0] for n in lights], steps)),
        ),
        id=f"town-{seed}",
        dt=traffic.DT,
        current_step=current_step,
    )


def scenes(count: int, *, seed: int = 0, **settings: Any) -> Iterator[Scene]:
    """The scenes of `count` seeds from `seed` on. `settings` are those of `scene`."""
    return (scene(seed + number, **settings) for number in range(count))


def _landscape(offset: complex, rng: np.random.Generator) -> _Landscape:
    """From the straight grid to (x, y, z): a slow wave along each axis, a turn and a hill."""
    phase, sway = rng.uniform(0, 2 * np.pi, 4), rng.uniform(3, 7, 2)

    def place(grid: np.ndarray) -> np.ndarray:
        wave = sway[0] * np.sin(grid.imag / 35 + phase[0])
        wave = wave + 1j * sway[1] * np.sin(grid.real / 35 + phase[1])
        flat = offset + (grid + wave) * np.exp(1j * phase[2])
        return np.stack([flat.real, flat.imag, 2 * np.sin(grid.real / 90 + phase[3])], axis=-1)

    return place


def _tracks(
    movers: list[traffic.Mover], landscape: _Landscape, now: int, rng: np.random.Generator
) -> TrackArrays:
    place, facing = np.array([m.place for m in movers]), np.array([m.facing for m in movers])
    types, number = np.array([m.type for m in movers]), np.arange(len(movers))
    position = landscape(place)
    forward = (landscape(place + 0.1 * facing) - position)[..., :2] / 0.1
    moved = np.abs(np.diff(place, axis=1, append=place[:, -1:]))
    moved[:, -1] = moved[:, max(-2, -place.shape[1])]
    size = np.array(DEFAULT_SIZES)[types] * rng.uniform(0.85, 1.1, (len(movers), 3))
    valid = _observed(len(movers), place.shape[1], rng)
    return TrackArrays(
        position + size[:, None] * [0, 0, 0.5],
        valid=valid,
        heading=np.arctan2(forward[..., 1], forward[..., 0]),
        velocity=forward * moved[..., None] / traffic.DT,
        size=size[:, None] * rng.uniform(0.99, 1.01, (*place.shape, 3)),
        type=types,
        id=100 + number,
        is_ego=number == 0,
        of_interest=number == 2,
        to_predict=np.isin(number, (1, 2, 3, 4)) & valid[:, now : now + 1].any(1),
    )


def _observed(agents: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """Some agents appear late, some leave early, and some are hidden for a moment."""

    def sometimes(low: int, high: int, share: float) -> np.ndarray:
        return rng.integers(low, high + 1, (agents, 1)) * (rng.random((agents, 1)) < share)

    step, gap = np.arange(steps), sometimes(0, steps, 1.0)
    valid = (step >= sometimes(0, steps // 2, 0.2)) & (step < steps - sometimes(0, steps // 2, 0.2))
    valid &= (step < gap) | (step >= gap + sometimes(1, 8, 0.5))
    valid[0] = True
    return np.asarray(valid)


def _map(streets: Streets, landscape: _Landscape, route: list[int]) -> MapArrays:
    kind = np.array([feature.kind for feature in streets.features])
    return MapArrays(
        landscape(np.concatenate([feature.points for feature in streets.features])),
        [len(feature.points) for feature in streets.features],
        kind=kind,
        type=[feature.type for feature in streets.features],
        speed_limit=_SPEED_LIMIT * (kind == PolylineKind.LANE),
        links=streets.links,
        route=route,
    )
