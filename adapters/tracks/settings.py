"""A Trajectron++ model's `config.json`."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxfeat.errors import DataError, located
from jaxfeat.features.trajectron import ETH_UCY, NUSCENES, NodeType, TrajectronConfig

from .. import limits


def load_config(
    path: str | os.PathLike[str], base: TrajectronConfig | None = None
) -> TrajectronConfig:
    """The model's settings. The file holds no radii and no scales, so those come from `base`.

    By default that is `NUSCENES` if the model has vehicles, and otherwise `ETH_UCY`.
    """
    with located(str(path)):
        content = limits.bounded_file(Path(path).expanduser(), limits.SETTINGS_BYTES).read_bytes()
        try:
            return _config(json.loads(content), base)
        except DataError:
            raise
        except KeyError as error:
            raise DataError(f"it has no {error}, or names it where it is not known") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise DataError(f"it is not a Trajectron++ config.json ({error})") from None


def _config(file: Mapping[str, Any], base: TrajectronConfig | None) -> TrajectronConfig:
    base = base or (NUSCENES if "VEHICLE" in file["state"] else ETH_UCY)
    kept = [base.node_type(name) for name in file["state"]]
    kept.sort(key=base.types.index)
    radii = {(a.name, b.name): a.radii[base.types.index(b)] for a in kept for b in kept}
    for override in file.get("override_attention_radius", ()):
        first, second, radius = override.split()
        radii[base.node_type(first).name, base.node_type(second).name] = float(radius)
    patches = file.get("map_encoder", {}) if file.get("use_map_encoding") else {}

    def node_type(own: NodeType) -> NodeType:
        patch = patches.get(own.name, {})
        heading = patch.get("heading_state_index", [])
        return dataclasses.replace(
            own,
            state=_columns(file["state"][own.name]),
            target=_columns(file["pred_state"].get(own.name, {})),
            radii=tuple(radii[own.name, other.name] for other in kept),
            patch_size=tuple(patch.get("patch_size", own.patch_size)),
            patch_heading=tuple(heading) if isinstance(heading, list) else (heading,),
        )

    return dataclasses.replace(
        base,
        types=tuple(map(node_type, kept)),
        history=file["maximum_history_length"],
        future=file["prediction_horizon"],
        min_history=file["minimum_history_length"],
        addition_filter=tuple(map(float, file.get("edge_addition_filter", base.addition_filter))),
        removal_filter=tuple(map(float, file.get("edge_removal_filter", base.removal_filter))),
        edges=bool(file.get("edge_encoding", True)),
        dynamic_edges=file.get("dynamic_edges", "yes") == "yes",
        robot_type=(base.robot_type or kept[0].name) if file.get("incl_robot_node") else None,
        use_map=bool(patches),
    )


def _columns(groups: Mapping[str, list[str]]) -> tuple[str, ...]:
    return tuple(f"{group}.{part}" for group, parts in groups.items() for part in parts)
