"""From scenes to worlds: who takes part, who is controlled, and the reduced roads. NumPy only."""

from collections.abc import Iterable
from typing import TypeVar

import jax
import numpy as np

from ..errors import CapacityError, DataError
from ..scene import AgentType, Scene, unpad, unstack
from .config import SLOTS, Config
from .roads import road_rows
from .world import Entity, Slots, World

_MAX_OBJECTS = 515
_STATIC_METRES = 0.2
_FEWEST_ROWS = 512
_Tree = TypeVar("_Tree")


def prepare(
    scenes: Scene | Iterable[Scene], config: Config = Config(), *, road_rows: int | None = None
) -> World:
    """The world of one scene, or a batch of worlds for a batch or a list of scenes.

    An episode starts at the scene's step 0. An agent's size is its last logged one, and its goal,
    unless the scene has one, its last logged position. `road_rows` fixes the padded size, half of
    which may be edges and stop signs; by default it is a power of two.

    >>> from jaxfeat.adapters import town
    >>> prepare(town.scenes(2, blocks=1)).slots.controlled.shape
    (2, 64)
    """
    single = isinstance(scenes, Scene) and scenes.origin.ndim == 1
    if isinstance(scenes, Scene):
        scenes = [scenes] if single else unstack(scenes)
    worlds = [unpadded_world(scene, config) for scene in scenes]
    if not worlds:
        raise DataError("there are no scenes to prepare")
    batch = stack_worlds(worlds, road_rows or max(map(road_bucket, worlds)))
    return unstack(batch)[0] if single else batch


def unpadded_world(scene: Scene, config: Config) -> World:
    """A world whose roads have their own sizes."""
    scene = unpad(jax.device_get(scene))
    roads, dropped_road_rows = road_rows(scene, config.polyline_reduction_threshold)
    solid = np.isin(roads.entity, (Entity.ROAD_EDGE, Entity.STOP_SIGN))
    qualified = _qualified(scene, config)
    agents = jax.tree.map(lambda field: field[qualified[:SLOTS]], scene.agents)
    log = np.dstack([agents.position[..., :2], agents.heading, agents.velocity])
    log = np.where(agents.valid[..., None], log, 0)
    slots = _slots(scene, qualified[:SLOTS], config)
    return World(
        config=config,
        dt=scene.dt,
        slots=_padded(slots, SLOTS),
        log=_padded(_padded(log, SLOTS).swapaxes(0, 1), config.episode_len),
        log_valid=_padded(_padded(agents.valid, SLOTS).T, config.episode_len),
        roads=roads,
        obstacles=jax.tree.map(lambda field: field[solid], roads),
        dropped_agents=np.array(max(len(qualified) - SLOTS, 0), np.int32),
        dropped_road_rows=np.array(dropped_road_rows, np.int32),
    )


def road_bucket(world: World) -> int:
    """The smallest standard `road_rows` that holds an unpadded world."""
    return max(1 << (_rows_needed(world) - 1).bit_length(), _FEWEST_ROWS)


def stack_worlds(worlds: list[World], rows: int) -> World:
    """Unpadded worlds as one batch."""
    if rows < (needed := max(map(_rows_needed, worlds))):
        raise CapacityError(f"the roads do not fit: road_rows must be {needed}, not {rows}")
    padded = [
        each.replace(roads=_padded(each.roads, rows), obstacles=_padded(each.obstacles, rows // 2))
        for each in worlds
    ]
    batch: World = jax.tree.map(lambda *leaves: np.stack(leaves), *padded)
    return batch


def _rows_needed(world: World) -> int:
    return max(len(world.roads.x), 2 * len(world.obstacles.x), 2)


def _qualified(scene: Scene, config: Config) -> np.ndarray:
    """The rows of the agents that the mode creates, in slot order."""
    agents = scene.agents
    rank = np.select([agents.is_ego, agents.to_predict, agents.of_interest], [0, 1, 2], 3)
    order = np.argsort(rank, kind="stable")[:_MAX_OBJECTS]
    created = (agents.type >= AgentType.VEHICLE) & (agents.type <= AgentType.CYCLIST)
    if config.init_mode in ("all_non_trivial", "all_valid"):
        created &= agents.valid[:, 0]
        created &= (agents.type == AgentType.VEHICLE) | (not config.remove_non_vehicles)
    return np.asarray(order[np.asarray(created)[order]], np.int32)


def _slots(scene: Scene, rows: np.ndarray, config: Config) -> Slots:
    agents = jax.tree.map(lambda field: field[rows], scene.agents)
    seen = agents.valid[:, : config.episode_len]
    last = np.arange(len(rows)), seen.shape[1] - 1 - seen[:, ::-1].argmax(1)
    end, size = (
        np.where(seen[last][:, None], each[last][:, :2], 0)
        for each in (agents.position, agents.size)
    )
    goal = np.where(agents.has_goal[:, None], agents.goal[:, :2], end)
    static = np.linalg.norm(goal - agents.position[:, 0, :2], axis=1) < _STATIC_METRES
    static &= config.init_mode == "all_non_trivial"
    willing = (
        agents.to_predict if config.init_mode == "womd_tracks_to_predict" else agents.controllable
    )
    able = willing & seen[:, 0] & ~static
    weights = config.collision_weight, config.goal_achieved_weight, config.off_road_weight
    return Slots(
        exists=np.ones(len(rows), bool),
        row=rows,
        controlled=able & (np.cumsum(able) <= config.max_controlled_agents),
        static=static,
        is_vehicle=agents.type == AgentType.VEHICLE,
        size=size,
        goal=goal,
        reward_weights=np.tile(np.array(weights, np.float32), (len(rows), 1)),
    )


def _padded(tree: _Tree, rows: int) -> _Tree:
    """Each leaf cut, or filled with zeros, to this many rows."""

    def fitted(values: np.ndarray) -> np.ndarray:
        result = np.zeros((rows, *values.shape[1:]), values.dtype)
        result[: len(values)] = values[:rows]
        return result

    padded: _Tree = jax.tree.map(fitted, tree)
    return padded
