"""SMART's dictionary for one scenario."""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jaxfeat.features import SmartFeatures
from jaxfeat.features.smart import SmartAgents, SmartPoints, SmartPolygons
from jaxfeat.scene import LinkKind, PolylineKind, Scene, unpack_ids
from jaxfeat.scene.capacity import require_single

from .frame import exported, header

_Part = TypeVar("_Part", SmartAgents, SmartPoints, SmartPolygons)
_AREAS = (PolylineKind.CROSSWALK, PolylineKind.SPEED_BUMP, PolylineKind.DRIVEWAY)


def smart(scene: Scene, features: SmartFeatures) -> dict[Any, Any]:
    """One scene's features without padding, under SMART's keys and with its types.

    `av_idx` is -1 if the scene has no ego. Beside SMART's own keys are `origin`, the agents'
    `observed_mask`, the polygons' `id`, and the stop signs, crosswalks, bumps and driveways.
    """
    require_single(scene)
    scene, features = jax.device_get((scene, features))
    polygons, points = _real_rows(features.map_polygon), _real_rows(features.map_point)
    edges, point_count = features.map_edge, len(points.exists)
    agents = agent_table(scene, features.agent, steps := int(scene.num_steps))
    return {
        **header(scene),
        "agent": agents
        | {
            "av_idx": int(next(iter(np.flatnonzero(agents["role"][:, 0])), -1)),
            "category": agents["role"][:, 2].astype(np.uint8),
            "shape": np.repeat(agents["shape"][:, None], steps, axis=1),
        },
        "map_polygon": {
            "num_nodes": len(polygons.exists),
            "id": unpack_ids(polygons.id),
            "type": polygons.type.astype(np.uint8),
            "light_type": polygons.light_type.astype(np.uint8),
        },
        "map_point": {
            "num_nodes": point_count,
            "position": exported(scene, points.position),
            "orientation": points.orientation,
            "magnitude": points.magnitude,
            "height": points.height,
            "type": points.type.astype(np.uint8),
        },
        ("map_point", "to", "map_polygon"): {
            "edge_index": np.stack([np.arange(point_count), points.polygon], dtype=np.int64)
        },
        ("map_polygon", "to", "map_polygon"): {
            "edge_index": edges.edge_index[:, : edges.exists.sum()].astype(np.int64),
            "type": edges.type[edges.exists].astype(np.uint8),
        },
        **_landmarks(scene),
    }


def script_keys(exported: Mapping[Any, Any]) -> dict[Any, Any]:
    """`smart`'s or `catk`'s result with the model's keys only, and `origin` unless it is zero."""
    added = {"stop_sign", *(kind.name.lower() for kind in _AREAS)}
    added |= set() if exported["origin"].any() else {"origin"}
    kept = {key: value for key, value in exported.items() if key not in added}
    for part, key in (("agent", "observed_mask"), ("map_polygon", "id")):
        if part in kept:
            kept[part] = {name: value for name, value in kept[part].items() if name != key}
    return kept


def agent_table(scene: Scene, padded: SmartAgents, steps: int) -> dict[str, Any]:
    """What SMART and CAT-K both have under `agent`."""
    agents = _real_rows(padded)
    return {
        "num_nodes": len(agents.exists),
        "id": unpack_ids(agents.id),
        "type": agents.type.astype(np.uint8),
        "role": agents.role,
        "valid_mask": agents.valid_mask[:, :steps],
        "observed_mask": agents.observed_mask[:, :steps],
        "position": exported(scene, agents.position, agents.valid_mask)[:, :steps],
        "heading": agents.heading[:, :steps],
        "velocity": agents.velocity[:, :steps],
        "shape": agents.shape,
    }


def _real_rows(part: _Part) -> _Part:
    count = np.count_nonzero(part.exists)
    return part.replace(**{name: values[:count] for name, values in vars(part).items()})


def _landmarks(scene: Scene) -> dict[str, dict[str, np.ndarray]]:
    """One row for each stop sign, each lane that a sign controls, and each corner of an area."""
    points, links, ids = scene.points, scene.links, unpack_ids(scene.polylines.id)
    owner = np.asarray(points.polyline)[points.exists]
    kinds = np.asarray(scene.polylines.kind)

    def rows(kind: PolylineKind, name: str) -> dict[str, np.ndarray]:
        own = np.flatnonzero(kinds[owner] == kind)
        return {"id": ids[owner[own]], name: exported(scene, points.position[own])}

    controls = np.flatnonzero(links.exists & (links.kind == LinkKind.CONTROLLED_LANE))
    controls = controls[kinds[links.source[controls]] == PolylineKind.STOP_SIGN]
    lanes = np.stack([ids[links.source[controls]], unpack_ids(links.target_id[controls])], axis=1)
    return {
        "stop_sign": {**rows(PolylineKind.STOP_SIGN, "position"), "lane": lanes},
        **{kind.name.lower(): rows(kind, "corner") for kind in _AREAS},
    }
