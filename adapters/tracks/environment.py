"""A Trajectron++ `Environment` that the user has loaded."""

import dataclasses
import os
from typing import Any, NamedTuple

import numpy as np

from jaxfeat.errors import DataError, located
from jaxfeat.features.trajectron import (
    ETH_UCY,
    NUSCENES,
    NodeType,
    Raster,
    TrajectronConfig,
    place_raster,
)
from jaxfeat.features.trajectron.config import COLUMNS
from jaxfeat.scene import AgentType, Scene

from .reader import MARGIN, MAX_TRACKS
from .rows import Rows, agent_type
from .settings import load_config
from .windows import windows


class Environment(NamedTuple):
    """`rasters[i]` holds the maps of `scenes[i]`, by node type."""

    scenes: list[Scene]
    config: TrajectronConfig
    rasters: list[dict[str, Raster]]


def from_environment(
    environment: Any,
    config: str | os.PathLike[str] | None = None,
    *,
    margin: int = MARGIN,
    max_tracks: int = MAX_TRACKS,
) -> Environment:
    """Its scenes, windowed as by `read`, and settings with its types, radii and scales.

    `config` is the model's `config.json`, for all the other settings. States are derived afresh
    from the nodes' positions and headings.
    """
    settings = _settings(environment)
    codes = {each.name: each.agent_types[0] for each in settings.types}
    result = Environment([], load_config(config, settings) if config else settings, [])
    for number, source in enumerate(environment.scenes):
        name = f"{number}-{source.name}" if source.name else str(number)
        with located(f"scene {name!r}"):
            for scene in (
                windows(_rows(source, codes), name, margin, max_tracks) if source.nodes else ()
            ):
                maps = (source.map or {}).items()
                result.scenes.append(scene)
                result.rasters.append(
                    {
                        str(k): place_raster(scene, m.data, m.homography)
                        for k, m in maps
                        if str(k) in codes
                    }
                )
    return result


def _settings(environment: Any) -> TrajectronConfig:
    names = [str(each) for each in environment.NodeType]
    radii = {(str(a), str(b)): float(r) for (a, b), r in environment.attention_radius.items()}
    if len(names) > len(AgentType):
        raise DataError(f"a scene tells {len(AgentType)} types apart, not {len(names)}")
    codes: dict[str, AgentType] = {}
    for name in sorted(names, key=lambda name: name not in AgentType.__members__):
        options = agent_type(name), *reversed(AgentType)
        codes[name] = next(code for code in options if code not in codes.values())

    def node_type(name: str) -> NodeType:
        groups = environment.standardization[name]
        table = {
            f"{group}.{part}": each for group in groups for part, each in groups[group].items()
        }
        if shifted := [c for c, each in table.items() if each["mean"] and "position" not in c]:
            raise DataError(f"the mean of {name}'s {shifted[0]} is not 0, which is not supported")
        with_heading = set(COLUMNS[:8]) <= set(table)
        return NodeType(
            name=name,
            agent_types=(codes[name],),
            state=tuple(
                column for column in COLUMNS[: 8 if with_heading else 6] if column in table
            ),
            scales=tuple((column, float(each["std"])) for column, each in table.items()),
            radii=tuple(radii.get((name, other), 0.0) for other in names),
            patch_heading=(6,) if with_heading else (2, 3) if COLUMNS[2] in table else (),
        )

    robot = environment.robot_type and str(environment.robot_type)
    preset = NUSCENES if "VEHICLE" in names else ETH_UCY
    return dataclasses.replace(preset, types=tuple(map(node_type, names)), robot_type=robot)


def _rows(source: Any, codes: dict[str, AgentType]) -> Rows:
    nodes = source.nodes

    def column(node: Any, *name: str) -> np.ndarray:
        header = [tuple(each) for each in node.data.header]
        values = np.asarray(node.data.data, np.float64)
        return values[:, header.index(name)] if name in header else np.zeros(len(values))

    def joined(*name: str) -> np.ndarray:
        return np.concatenate([column(node, *name) for node in nodes])

    position, lengths = (
        np.c_[joined("position", "x"), joined("position", "y")],
        [len(n.data.data) for n in nodes],
    )
    return Rows(
        track=np.repeat(np.arange(len(nodes)), lengths),
        step=np.concatenate(
            [n.first_timestep + np.arange(size) for n, size in zip(nodes, lengths, strict=True)]
        ),
        valid=~np.isnan(position).any(1),
        position=position,
        heading=joined("heading", "°"),
        ids=np.arange(len(nodes)),
        names=np.array([str(node.id) for node in nodes]),
        types=np.array([codes[str(node.type)] for node in nodes]),
        is_ego=np.array([node is source.robot for node in nodes]),
        dt=float(source.dt),
    )
