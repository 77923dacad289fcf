"""A batch of one scene's Trajectron++ samples, as the model's tuple or as named arrays."""

import importlib
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from jaxfeat.features.trajectron import TrajectronFeatures
from jaxfeat.features.trajectron.config import POSITION
from jaxfeat.features.trajectron.sample import TrajectronNeighbours
from jaxfeat.ops.tracing import Array
from jaxfeat.scene import Scene, unpack_ids, unpack_text

from .frame import exported, header


def trajectron(
    scene: Scene,
    features: TrajectronFeatures,
    *,
    arrays: Literal["numpy", "torch"] = "numpy",
) -> tuple[Any, ...]:
    """The nine fields that a Trajectron++ model takes, for samples stacked along the first axis.

    They are first_history_index, x, y, x_st, y_st, neighbours, edge values, robot and map. The
    focal agent's missing steps are NaN. Edge types are pairs of names, which equal the model's own.
    """
    features, config, name = jax.device_get(features), features.config, features.node_type.name
    wrap: Callable[..., Any] = (
        np.asarray if arrays == "numpy" else importlib.import_module("torch").tensor
    )

    def listed(values: Array, of: TrajectronNeighbours) -> list[Any]:
        ends = np.cumsum(of.exists.sum(1)).tolist()
        real = wrap(values[of.exists])
        return [real[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    edges = {(name, other): each for other, each in features.neighbours.items()}
    states = {edge: [list(rows) for rows in listed(of.states, of)] for edge, of in edges.items()}
    scales = {edge: listed(of.scale, of) for edge, of in edges.items() if config.dynamic_edges}
    optional = (
        None if each is None else wrap(each) for each in (features.robot_st, features.patch)
    )
    own = map(wrap, _focal(scene, features).values())
    return *own, *((states, scales) if config.edges else (None, None)), *optional


def trajectron_table(
    scene: Scene, steps: Array, agents: Array, features: TrajectronFeatures
) -> dict[str, Any]:
    """The same samples as arrays by name, with each type's neighbours padded to the longest list.

    `t` is the recording's step. `node` and `nb_<TYPE>_index`, which is -1 on padding, are rows of
    the scene, and `node_ids` holds the id of each row.
    """
    scene, features = jax.device_get((scene, features))
    count = np.count_nonzero(scene.agents.exists)
    named = zip(unpack_text(scene.agents.name[:count]), unpack_ids(scene.agents.id), strict=False)
    ids = np.array([name or str(number) for name, number in named], str)
    table = {
        **header(scene),
        "t": np.asarray(steps) + scene.window.first_step,
        "node": np.asarray(agents),
        "node_id": ids[agents],
        "node_ids": ids,
        **_focal(scene, features),
    }
    for name, of in compacted(features).neighbours.items():
        table |= {
            f"nb_{name}_index": np.where(of.exists, of.row, -1),
            f"nb_{name}_st": of.states,
            f"nb_{name}_valid": of.valid,
            f"nb_{name}_scale": of.scale,
            f"nb_{name}_weight": np.minimum(of.scale.sum(1), 1),
            f"nb_{name}_overflow": of.overflow,
        }
    optional = {
        "robot_st": features.robot_st,
        "robot_valid": features.robot_valid,
        "map": features.patch,
    }
    return table | {name: values for name, values in optional.items() if values is not None}


def compacted(features: TrajectronFeatures) -> TrajectronFeatures:
    """Samples on the host, with their real neighbours first and no more slots than they need."""

    def compact(of: TrajectronNeighbours) -> TrajectronNeighbours:
        longest = of.exists.sum(1).max(initial=0)
        at = np.arange(len(of.exists))[:, None], np.argsort(~of.exists, kind="stable")[:, :longest]
        result: TrajectronNeighbours = jax.tree.map(lambda v: v[at] if v.ndim > 1 else v, of)
        return result

    features = jax.device_get(features)
    return features.replace(neighbours={n: compact(of) for n, of in features.neighbours.items()})


def _focal(scene: Scene, features: TrajectronFeatures) -> dict[str, np.ndarray]:
    fields = {"first_history_index": np.asarray(features.first_history_index, np.int64)}
    for name in ("x", "y", "x_st", "y_st"):
        valid = getattr(features, f"{name[0]}_valid")
        fields[name] = np.where(valid[..., None], getattr(features, name), np.float32(np.nan))
    for name in ("x", "y")[: 1 + (features.node_type.target[:2] == POSITION)]:
        fields[name][..., :2] = exported(scene, fields[name][..., :2])
    return fields
