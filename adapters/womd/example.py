"""The Waymo Open Motion Dataset's `tf.Example` records. All sizes come from the data."""

import numpy as np

from jaxfeat.errors import DataError
from jaxfeat.scene import (
    AgentType,
    LightArrays,
    LightState,
    MapArrays,
    Scene,
    TrackArrays,
    build_scene,
)
from jaxfeat.scene.codes import split_waymo_codes

from ..protobuf import Fields, Inline, Rows, Schema, integer, single, span
from .conventions import STEP_SECONDS, known_or, scenario_id

_LISTS: Fields = {
    1: Inline({1: span("text")}),
    2: Inline({1: Rows("floats", single("value"))}),
    3: Inline({1: Rows("integers", integer("value"))}),
}
_EXAMPLE = Schema({1: Inline({1: Rows("entries", {1: span("key"), 2: Inline(_LISTS)})})})
_PERIODS = ("past", "current", "future")


class Lists:
    """An example's flat lists, by key."""

    def __init__(self, record: bytes) -> None:
        self._record, self._tables = record, _EXAMPLE.decode(record)
        self._entries = entries = self._tables["entries"]
        self._rows = {record[a:b]: row for row, (a, b) in enumerate(entries["key"].tolist())}
        self._ends = {kind: np.cumsum(entries[kind]) for kind in ("floats", "integers")}

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._rows

    def text(self, key: str) -> bytes:
        """The list's string."""
        return self._record[slice(*self._entries["text"][self._row(key)])]

    def numbers(self, key: str, *shape: int, required: bool = True) -> np.ndarray:
        """The list's floats or integers in `shape`. If it is absent and not required, zeros."""
        if not required and key not in self:
            return np.zeros([max(size, 0) for size in shape])
        row = self._row(key)
        kind = "floats" if self._entries["floats"][row] else "integers"
        end = self._ends[kind][row]
        values = self._tables[kind]["value"][end - self._entries[kind][row] : end]
        try:
            return values.reshape(shape)
        except ValueError:
            raise DataError(f"{key} has {len(values)} values, which do not fit {shape}") from None

    def integers(self, key: str, *shape: int, required: bool = True) -> np.ndarray:
        """`numbers` that must be whole. Agents' ids and types are stored as floats."""
        values = self.numbers(key, *shape, required=required)
        if values.dtype.kind == "f" and not (np.abs(values) < 2.0**63).all():
            raise DataError(f"{key} holds a value that is not a whole number")
        return values.astype(np.int64)

    def _row(self, key: str) -> int:
        if key not in self:
            some = b", ".join(sorted(self._rows)[:3]).decode(errors="replace")[:100]
            raise DataError(
                f"it is neither a Waymo Scenario nor a Waymo motion tf.Example: it has no tracks, "
                f"and no key {key!r}" + (f" (its keys start with {some!r})" if some else "")
            )
        return self._rows[key.encode()]


def decode_example(record: bytes) -> Scene:
    """A serialised motion `tf.Example` as a scene. It has no lane links and no speed limits."""
    lists = Lists(record)
    ids = lists.integers("state/id", -1)
    if len(ids) == 0:
        raise DataError("state/id is empty, so the example has no tracks")
    steps = {
        period: lists.numbers(f"state/{period}/valid", len(ids), -1).shape[1]
        for period in _PERIODS
        if period == "current" or f"state/{period}/valid" in lists  # a test split has no future
    }
    road_map, skipped = _map(lists)
    return build_scene(
        _tracks(lists, ids, steps),
        road_map,
        _lights(lists, steps),
        id=scenario_id(lists.text("scenario/id")),
        dt=STEP_SECONDS,
        current_step=steps.get("past", 0) + steps["current"] - 1,
        skipped_polylines=skipped,
    )


def _tracks(lists: Lists, ids: np.ndarray, steps: dict[str, int]) -> TrackArrays:
    def series(name: str) -> np.ndarray:
        parts = [lists.numbers(f"state/{when}/{name}", len(ids), n) for when, n in steps.items()]
        return np.concatenate(parts, axis=1)

    valid = series("valid") > 0
    real = valid.any(1) | (ids >= 0)  # padding rows hold -1 throughout

    def vectors(*names: str) -> np.ndarray:
        return np.stack([series(name)[real] for name in names], axis=-1)

    def per_track(name: str, required: bool = False) -> np.ndarray:
        return lists.integers(f"state/{name}", len(ids), required=required)[real]

    return TrackArrays(
        vectors("x", "y", "z"),
        valid=valid[real],
        heading=series("bbox_yaw")[real],
        velocity=vectors("velocity_x", "velocity_y"),
        size=vectors("length", "width", "height"),
        type=known_or(AgentType.OTHER, per_track("type", required=True), len(AgentType)),
        id=ids[real],
        is_ego=per_track("is_sdc", required=True) > 0,
        of_interest=per_track("objects_of_interest") > 0,
        to_predict=per_track("tracks_to_predict") > 0,
        difficulty=np.maximum(per_track("difficulty_level"), 0),
    )


def _map(lists: Lists) -> tuple[MapArrays | None, int]:
    """The map, and the number of features of an unknown type."""
    if "roadgraph_samples/xyz" not in lists:
        return None, 0
    points = lists.numbers("roadgraph_samples/xyz", -1, 3)
    ids, codes, valid = (
        lists.integers(f"roadgraph_samples/{name}", len(points)) for name in ("id", "type", "valid")
    )
    rows = np.flatnonzero(valid > 0)
    _, first, feature, count = np.unique(
        ids[rows], return_index=True, return_inverse=True, return_counts=True
    )
    kind, types, known = split_waymo_codes(codes[rows[first]])
    # Features keep the order in which they first appear, even if their points are scattered.
    kept = np.flatnonzero(known)[np.argsort(first[known])]
    grouped = rows[known[feature]][np.argsort(first[feature][known[feature]], kind="stable")]
    road_map = MapArrays(
        points[grouped], count[kept], kind=kind[kept], type=types[kept], id=ids[rows[first[kept]]]
    )
    return road_map, len(known) - len(kept)


def _lights(lists: Lists, steps: dict[str, int]) -> LightArrays | None:
    """A column of these lists is a slot, whose lane changes over time."""
    reports, start = [], 0
    for period, count in steps.items():
        prefix = f"traffic_light_state/{period}"
        if count and f"{prefix}/valid" in lists:
            valid = lists.numbers(f"{prefix}/valid", count, -1) > 0
            ids, states = (lists.integers(f"{prefix}/{n}", *valid.shape) for n in ("id", "state"))
            stops = np.stack([lists.numbers(f"{prefix}/{n}", *valid.shape) for n in "xyz"], axis=-1)
            states = known_or(LightState.UNKNOWN, states, len(LightState))
            reports.append((start + np.nonzero(valid)[0], ids[valid], states[valid], stops[valid]))
        start += count
    return LightArrays(*map(np.concatenate, zip(*reports, strict=True))) if reports else None
