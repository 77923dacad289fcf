"""The simulator's settings, under GPUDrive's names."""

import dataclasses
import math
import numbers
import typing
from typing import Literal

from ..errors import DataError

SLOTS = 64
"""Agents in a world."""
ROAD_ROWS_SEEN = 200
PARTNER_COLUMNS, ROAD_COLUMNS = 6, 13
BOX_SCALE = 0.7
"""What the simulator shrinks a logged length and width to, in contacts and observations."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A world's rules. They are static under `jit`."""

    init_mode: Literal["all_non_trivial", "all_valid", "all_objects", "womd_tracks_to_predict"] = (
        "all_non_trivial"
    )
    remove_non_vehicles: bool = True
    max_controlled_agents: int = SLOTS
    polyline_reduction_threshold: float = 0.1
    episode_len: int = 91

    dynamics_model: Literal["classic", "bicycle", "delta_local", "state"] = "classic"
    action_space_accel_disc: int = 7
    action_space_steer_disc: int = 13
    collision_behavior: Literal["remove", "stop", "ignore"] = "remove"
    dist_to_goal_threshold: float = 2.0

    reward_type: Literal[
        "weighted_combination", "sparse_on_goal_achieved", "reward_conditioned"
    ] = "weighted_combination"
    collision_weight: float = -0.5
    goal_achieved_weight: float = 1.0
    off_road_weight: float = -0.5

    ego_state: bool = True
    partner_obs: bool = True
    road_map_obs: bool = True
    norm_obs: bool = True
    obs_radius: float = 50.0
    road_obs_algorithm: Literal["linear", "k_nearest_roadpoints"] = "linear"

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), typing.get_args(field.type)
            if choices or field.type is bool:
                choices = choices or (True, False)
                allowed, needed = value in choices, f"one of {', '.join(map(str, choices))}"
            else:
                whole = field.type is int
                least = (
                    -math.inf if "weight" in field.name else int(whole and "max" not in field.name)
                )
                number = isinstance(value, numbers.Integral if whole else numbers.Real)
                allowed = number and not isinstance(value, bool) and least <= value < math.inf
                needed = f"a {'whole' if whole else 'finite'} number, {least} or more"
            if not allowed:
                raise DataError(f"{field.name} is {value!r}, but must be {needed}")
        if not (self.ego_state or self.partner_obs or self.road_map_obs):
            raise DataError("ego_state, partner_obs and road_map_obs are all false")

    @property
    def observation_size(self) -> int:
        """The length of one agent's observation."""
        ego = 9 if self.reward_type == "reward_conditioned" else 6
        partners, roads = (SLOTS - 1) * PARTNER_COLUMNS, ROAD_ROWS_SEEN * ROAD_COLUMNS
        return self.ego_state * ego + self.partner_obs * partners + self.road_map_obs * roads
