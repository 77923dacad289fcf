"""Who moves where on the town's straight grid, and what its lights show."""

import dataclasses

import numpy as np

from jaxfeat.scene import AgentType, LightState

from .streets import Streets

DT = 0.1
_CYCLE, _GREEN, _AMBER = 20.0, 7.0, 2.0  # seconds; each axis has half of the cycle
_ACCELERATION, _BRAKING = 2.0, 3.0
_STOP_SHORT = 3.5  # metres from a waiting vehicle's centre to its stop line
_CRUISING = {AgentType.VEHICLE: (6.0, 12.0), AgentType.CYCLIST: (3.0, 6.0)}


@dataclasses.dataclass
class Mover:
    """One agent's places, and the way it faces at each, as complex numbers."""

    type: AgentType
    place: np.ndarray
    facing: np.ndarray
    lanes: list[int] = dataclasses.field(default_factory=list)


def light_states(streets: Streets, steps: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """The state at each step, by signalled lane."""
    offsets = rng.uniform(0, _CYCLE, len(streets.lanes))
    shown = np.array([LightState.GO, LightState.CAUTION, LightState.STOP])
    states = {}
    for lane, signal in streets.signals.items():
        clock = np.arange(steps) * DT + offsets[signal.junction] + signal.east_west * _CYCLE / 2
        states[lane] = shown[np.digitize(clock % _CYCLE, [_GREEN, _GREEN + _AMBER])]
    return states


def movers(
    streets: Streets,
    lights: dict[int, np.ndarray],
    count: int,
    steps: int,
    rng: np.random.Generator,
) -> list[Mover]:
    """Mostly driving vehicles, the first always one; then walkers, cyclists and parked cars."""
    lanes = rng.permutation([lane for pair in streets.lanes.values() for lane in pair])
    first_kerbside = rng.integers(len(streets.kerbsides))
    result = []
    for number in range(count):
        if number % 8 == 3 and streets.crossings:
            start, way = streets.crossings[rng.integers(len(streets.crossings))]
            walked = rng.uniform(0, 3) + rng.uniform(0.8, 1.5) * DT * np.arange(steps)
            start += way * 1j * rng.uniform(-1, 1)
            result.append(Mover(AgentType.PEDESTRIAN, start + way * walked, np.full(steps, way)))
        elif number % 8 == 5:
            spot, way = streets.kerbsides[(first_kerbside + number // 8) % len(streets.kerbsides)]
            result.append(Mover(AgentType.VEHICLE, np.full(steps, spot), np.full(steps, way)))
        else:
            type = AgentType.CYCLIST if number % 8 == 7 else AgentType.VEHICLE
            result.append(
                _drive(streets, lights, int(lanes[number % len(lanes)]), type, steps, rng)
            )
    return result


def _drive(
    streets: Streets,
    lights: dict[int, np.ndarray],
    first_lane: int,
    type: AgentType,
    steps: int,
    rng: np.random.Generator,
) -> Mover:
    """Take random turns at a cruising speed, and wait at lights. Other agents are ignored."""
    cruising, along = rng.uniform(*_CRUISING[type]), rng.uniform(0, 40)
    lanes, starts = [first_lane], [0.0]
    while starts[-1] <= along + cruising * DT * steps:
        starts.append(starts[-1] + np.abs(np.diff(streets.features[lanes[-1]].points)).sum())
        options = streets.successors[lanes[-1]]
        lanes.append(options[rng.integers(len(options))])
    stops = [
        (at - _STOP_SHORT, lights[n]) for n, at in zip(lanes, starts, strict=True) if n in lights
    ]

    speed, travelled = cruising, []
    for step in range(steps):
        travelled.append(along)
        limit = min(cruising, speed + _ACCELERATION * DT)
        for line, states in stops:
            if states[step] != LightState.GO and line - along > speed**2 / (4 * _BRAKING) - 0.5:
                limit = min(limit, (2 * _BRAKING * max(line - along, 0)) ** 0.5)
        speed = max(limit, speed - 2 * _BRAKING * DT)
        along += speed * DT

    path = np.concatenate([streets.features[lane].points[:-1] for lane in lanes])
    distance = np.append(0, np.cumsum(np.abs(np.diff(path))))
    behind, here, ahead = (np.interp(np.add(travelled, d), distance, path) for d in (-1, 0, 1))
    return Mover(type, here, (ahead - behind) / np.abs(ahead - behind), lanes)
