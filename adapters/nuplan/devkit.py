"""Live objects of nuplan-devkit, through their public interface. The devkit is never imported."""

import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxfeat.scene import AgentType, LightState, Scene

from .city import ABSENT, CityMap, Graph, Lanes, Layer, StopLines, sorted_pairs
from .scenes import LIGHT_STATES, MOVING_TYPES, Boxes, Ego, Signals, Window, make_scene

_EVERYWHERE = types.SimpleNamespace(x=0.0, y=0.0), 1e9


@functools.lru_cache(4)
def from_map_api(map_api: Any) -> CityMap:
    """What `read_map` gives, from a `NuPlanMap`. It is far slower, so the result is remembered."""
    layers = {layer.name: layer for layer in map_api.get_available_map_objects()}

    def objects(*names: str) -> list[Any]:
        found = map_api.get_proximal_map_objects(*_EVERYWHERE, [layers[name] for name in names])
        return [each for name in names for each in sorted(found[layers[name]], key=_id)]

    def graph(name: str) -> tuple[list[Any], dict[str, Any]]:
        plain, connectors = objects(name), objects(f"{name}_CONNECTOR")
        both = plain + connectors
        return both, {
            "is_connector": np.arange(len(both)) >= len(plain),
            "links": sorted_pairs((_id(a), _id(b)) for a in both for b in a.outgoing_edges),
        }

    (lanes, lane_graph), (blocks, block_graph) = graph("LANE"), graph("ROADBLOCK")
    stop_lines = objects("STOP_LINE")
    sides = [(lane.left_boundary, lane.right_boundary) for lane in lanes]
    boundaries = sorted({_id(side): side for pair in sides for side in pair}.values(), key=_id)
    return CityMap(
        name=map_api.map_name,
        lanes=Lanes(
            **_layer(lanes, lambda lane: lane.baseline_path.linestring),
            **lane_graph,
            outline=_layer(lanes)["geometry"],
            block_id=np.array([int(lane.get_roadblock_id()) for lane in lanes], np.int64),
            neighbour_ids=_id_pairs(lane.adjacent_edges for lane in lanes),
            boundary_ids=_id_pairs(sides),
            speed_limit=np.array([lane.speed_limit_mps for lane in lanes], np.float64),
            has_lights=np.array([lane.has_traffic_lights() for lane in lanes], bool),
            stop_lines=sorted_pairs((_id(a), _id(b)) for a in lanes for b in a.stop_lines),
        ),
        blocks=Graph(**_layer(blocks), **block_graph),
        boundaries=Layer(**_layer(boundaries, lambda side: side.linestring)),
        stop_lines=StopLines(
            **_layer(stop_lines), type=np.array([s.stop_line_type for s in stop_lines], np.int64)
        ),
        crosswalks=Layer(**_layer(objects("CROSSWALK"))),
        intersections=Layer(**_layer(objects("INTERSECTION"))),
        walkways=Layer(**_layer(objects("WALKWAYS"))),
        car_parks=Layer(**_layer(objects("CARPARK_AREA"))),
    )


def from_scenario(
    scenario: Any,
    *,
    iteration: int = 0,
    city_map: CityMap | None = None,
    history_steps: int = 10,
    future_steps: int = 80,
    rate: float = 10,
    radius: float = 150.0,
) -> Scene:
    """What `read` gives for the frame of `iteration`, from a `NuPlanScenario`.

    The route and the goal are the scenario's. Passing `city_map` saves converting its map.
    """
    window = Window(
        history_steps=history_steps, future_steps=future_steps, rate=rate, radius=radius
    )

    def over_time(past: Callable[..., Any], now: Any, future: Callable[..., Any]) -> list[Any]:
        """(step, value) pairs. Asked for one sample, the devkit takes the wrong row."""
        before, after = (
            list(source(iteration, max(steps, 2) / rate, max(steps, 2))) if steps else []
            for source, steps in ((past, history_steps), (future, future_steps))
        )
        steps = enumerate([*before, now, *after], history_steps - len(before))
        return [(step, value) for step, value in steps if 0 <= step < window.steps]

    ego = over_time(
        scenario.get_ego_past_trajectory,
        scenario.get_ego_state_at_iteration(iteration),
        scenario.get_ego_future_trajectory,
    )
    frames = over_time(
        scenario.get_past_tracked_objects,
        scenario.get_tracked_objects_at_iteration(iteration),
        scenario.get_future_tracked_objects,
    )
    lights = over_time(
        scenario.get_past_traffic_light_status_history,
        types.SimpleNamespace(
            traffic_lights=scenario.get_traffic_light_status_at_iteration(iteration)
        ),
        scenario.get_future_traffic_light_status_history,
    )
    reports = [
        (
            step,
            light.lane_connector_id,
            LIGHT_STATES.get(light.status.name.lower(), LightState.UNKNOWN),
        )
        for step, frame in lights
        for light in frame.traffic_lights
    ]
    goal = scenario.get_mission_goal()
    return make_scene(
        city_map or from_map_api(scenario.map_api),
        window,
        Ego(np.array([step for step, _ in ego]), np.array([_ego_state(each) for _, each in ego])),
        _boxes([(step, each) for step, frame in frames for each in frame.tracked_objects]),
        Signals(*np.array(reports, np.int64).reshape(-1, 3).T),
        token=scenario.get_scenario_tokens()[iteration],
        route=scenario.get_route_roadblock_ids(),
        goal=None if goal is None else (goal.x, goal.y),
    )


def _id(item: Any) -> int:
    return ABSENT if item is None else int(item.id)


def _id_pairs(pairs: Iterable[Any]) -> np.ndarray:
    return np.array([[_id(each) for each in pair] for pair in pairs], np.int64).reshape(-1, 2)


def _layer(items: list[Any], shape: Callable[[Any], Any] = lambda x: x.polygon) -> dict[str, Any]:
    return {
        "id": np.array([_id(each) for each in items], np.int64),
        "geometry": np.array([shape(each) for each in items], object),
    }


def _ego_state(state: Any) -> tuple[float, ...]:
    pose, velocity = state.rear_axle, state.dynamic_car_state.rear_axle_velocity_2d
    return pose.x, pose.y, pose.heading, velocity.x, velocity.y


def _boxes(objects: list[tuple[int, Any]]) -> Boxes:
    def state(item: Any) -> tuple[float, ...]:
        centre, velocity, box = item.center, item.velocity, item.box
        size = box.length, box.width, box.height
        return centre.x, centre.y, centre.heading, velocity.x, velocity.y, *size

    names = [each.tracked_object_type.name.lower() for _, each in objects]
    return Boxes(
        step=np.array([step for step, _ in objects], np.int64),
        track=np.array([int(each.track_token, 16) for _, each in objects], np.uint64),
        type=np.array([MOVING_TYPES.get(name, AgentType.OTHER) for name in names], np.int64),
        state=np.array([state(each) for _, each in objects], np.float64).reshape(-1, 8),
    )
