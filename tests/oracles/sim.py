"""The simulator again, one agent at a time, with Shapely for contacts."""

import dataclasses

import numpy as np
import shapely

from tests.oracles import ops


def rectangle(x, y, heading, half_length, half_width):
    corners = np.array([1, -1, -1, 1]) * half_length + np.array([1j, 1j, -1j, -1j]) * half_width
    corners = complex(x, y) + corners * np.exp(1j * float(heading))
    return shapely.MultiPoint(np.c_[corners.real, corners.imag]).convex_hull


def reduce_line(points, threshold):
    points, dropped = list(points), len(points) >= 11
    while dropped:
        at, dropped = 0, False
        while at + 2 < len(points):
            a, b, c = points[at : at + 3]
            if abs((a[0] - c[0]) * (b[1] - a[1]) - (a[0] - b[0]) * (c[1] - a[1])) / 2 < threshold:
                dropped = points.pop(at + 1) is not None
            at += 1
    return np.array(points)


@dataclasses.dataclass
class Agent:
    slot: int
    place: complex
    heading: float
    velocity: complex
    present: bool
    done: bool = False
    goal: bool = False
    hits: frozenset = frozenset()


class Simulator:
    def __init__(self, world):
        self.world, self.slots, self.time = world, world.slots, 0
        self.agents = [self._logged(n) for n in np.flatnonzero(world.slots.exists)]
        for agent in self.agents:
            agent.velocity *= not self.slots.static[agent.slot]
        roads = world.roads
        boxes = zip(
            roads.x, roads.y, roads.heading, roads.half_length, roads.half_width, strict=True
        )
        self.roads = [(kind, box) for kind, box in zip(roads.entity, boxes, strict=True) if kind]
        self.solid = [(kind, rectangle(*box)) for kind, box in self.roads if kind in (1, 6)]
        self._find_contacts()

    def _logged(self, n):
        x, y, heading, vx, vy = map(float, self.world.log[self.time, n])
        return Agent(n, complex(x, y), heading, complex(vx, vy), self.world.log_valid[self.time, n])

    def step(self, actions):
        rule = self.world.config.collision_behavior
        for n, agent in enumerate(self.agents):
            if agent.hits and rule == "ignore":
                agent.hits = frozenset()
            elif agent.hits:
                agent.done, agent.present = True, agent.present and rule == "stop"
            if self.slots.static[n]:
                continue
            if agent.done:
                agent.present = False
            elif self.slots.controlled[n]:
                self._drive(agent, *map(float, actions[n]))
            else:
                flags = {"done": agent.done, "goal": agent.goal, "hits": agent.hits}
                self.agents[n] = dataclasses.replace(self._logged(n), **flags)
        self._find_contacts()
        self.time += 1
        for agent in self.agents:
            agent.goal |= (
                agent.present and abs(agent.place - complex(*self.slots.goal[agent.slot])) < 2
            )
            agent.done |= agent.goal or self.time == self.world.config.episode_len

    def _drive(self, agent, a, b, c):
        model, facing = self.world.config.dynamics_model, np.exp(1j * agent.heading)
        speed = abs(agent.velocity)
        if model == "delta_local":
            agent.velocity = complex(a, b) * facing / 0.1
            agent.place, agent.heading = agent.place + agent.velocity * 0.1, agent.heading + c
            return
        if model == "bicycle":
            a, b = np.clip(a, -6, 6), np.clip(b, -3, 3)
            agent.place += agent.velocity * 0.1 + facing * a * 0.005
            agent.heading += b * (speed + a * 0.05) * 0.1
        else:
            slip, way = np.arctan(np.tan(b) / 2), (speed + a * 0.05) * 0.1
            agent.place += way * facing * np.exp(1j * slip)
            agent.heading += way * np.cos(slip) * np.tan(b) / self.slots.size[agent.slot, 0]
        agent.velocity = (speed + a * 0.1) * np.exp(1j * agent.heading)

    def _find_contacts(self):
        slots, logged = self.slots, self.world.log_valid[self.time]
        shapes = {
            n: rectangle(a.place.real, a.place.imag, a.heading, *slots.size[n] * 0.35)
            for n, a in enumerate(self.agents)
            if a.present and (slots.controlled[n] or logged[n])
        }
        for n, shape in shapes.items():
            for m, other in shapes.items():
                if m != n and not (slots.static[n] and slots.static[m]) and shape.intersects(other):
                    self.agents[n].hits |= {"vehicle" if slots.is_vehicle[m] else "other"}
            for kind, road in self.solid * (not slots.static[n]):
                if (kind == 6 or slots.is_vehicle[n]) and shape.intersects(road):
                    self.agents[n].hits |= {"road"}

    def observe(self, n):
        me, config, size = self.agents[n], self.world.config, self.slots.size * 0.7 / [30, 15]
        pose = me.place.real, me.place.imag, me.heading

        def seen(x, y, heading):
            return ops.relation(pose, (x, y, heading)) / [1000, 1000, 2 * np.pi]

        ego = [abs(me.velocity) / 100, *size[n], *seen(*self.slots.goal[n], 0)[:2], bool(me.hits)]
        partners = [
            [abs(a.velocity) / 100, *seen(a.place.real, a.place.imag, a.heading), *size[a.slot]]
            for a in self.agents
            if a.present and a is not me and abs(a.place - me.place) <= config.obs_radius
        ]
        gaps = [abs(complex(*box[:2]) - me.place) for _, box in self.roads]
        near = [row for row, gap in enumerate(gaps) if gap <= config.obs_radius]
        if config.road_obs_algorithm != "linear":
            near.sort(key=gaps.__getitem__)
        roads = []
        for kind, box in map(self.roads.__getitem__, sorted(near[:200])):
            x, y, turn = seen(*box[:3])
            sizes = np.array([*box[3:], 1 if kind == 6 else 0.1]) / 100
            roads.append([x, y, *sizes, turn, *np.eye(7)[kind]])
        partners += [np.zeros(6)] * (63 - len(partners))
        roads += [np.eye(13)[6]] * (200 - len(roads))
        return np.concatenate([ego, *partners, *roads])
