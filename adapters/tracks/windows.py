"""A long recording as overlapping scenes, so that memory follows its rows."""

from collections.abc import Iterator

import numpy as np

from jaxfeat.scene import Scene, TrackArrays, Window, build_scene

from .. import limits
from .rows import Rows

_MOST_OWNED_STEPS = 192
_USUAL_CURRENT_STEP = 10


def windows(rows: Rows, id: str, margin: int, max_tracks: int) -> Iterator[Scene]:
    """Scenes of equal length. Each step that has a row is owned by exactly one of them."""
    if margin < 0 or max_tracks < 1:
        raise ValueError(
            f"margin must be 0 or more and max_tracks 1 or more: {margin}, {max_tracks}"
        )
    total = int(rows.step.max()) + 1
    if len(rows.ids) <= max_tracks and total <= _MOST_OWNED_STEPS + 2 * margin:
        yield _scene(rows, np.arange(len(rows.step)), 0, total, id, 0)
        return
    by_step = np.argsort(rows.step, kind="stable")
    earlier = np.where(np.diff(rows.track, prepend=-1) == 0, np.roll(rows.step, 1), -2 * margin - 1)
    step, earlier = rows.step[by_step], earlier[by_step]
    # A sample costs what its window has tracks, so take fewer while most of a window is its own.
    for limit in (max_tracks // 4, max_tracks // 2, max_tracks):
        spans = _owned_spans(step, earlier, margin, limit, give_up=limit < max_tracks)
        if spans:
            break
    steps = max(end - start for start, end in spans) + 2 * margin
    for start, end in spans:
        first = max(start - margin, 0)
        inside = by_step[slice(*step.searchsorted([first, end + margin]))]
        scene = _scene(rows, inside, first, steps, f"{id}-{start:06d}", start - first)
        numbers = first, start - first, end - first, margin
        yield scene.replace(window=Window(*(np.array(n, np.int32) for n in numbers)))


def _owned_spans(
    step: np.ndarray, earlier: np.ndarray, margin: int, limit: int, give_up: bool
) -> list[tuple[int, int]]:
    """Each window owns as many steps as it can within `limit` tracks."""
    spans, row = [], 0
    while row < len(step):
        start = int(step[row])
        reach = slice(*step.searchsorted([start - margin, start + _MOST_OWNED_STEPS + margin]))
        arrivals = step[reach][earlier[reach] < start - margin]
        end = int(arrivals[limit]) - margin if len(arrivals) > limit else start + _MOST_OWNED_STEPS
        if give_up and end - start < margin:
            return []
        # A crowd that is larger than the limit cannot be split.
        end = min(end if end > start else start + max(margin, 1), int(step[-1]) + 1)
        spans.append((start, end))
        row = int(step.searchsorted(end))
    return spans


def _scene(
    rows: Rows, chosen: np.ndarray, first: int, steps: int, id: str, owned_from: int
) -> Scene:
    tracks, agent = np.unique(rows.track[chosen], return_inverse=True)
    limits.check_states(len(tracks), steps)

    def over_time(values: np.ndarray) -> np.ndarray:
        table = np.zeros((len(tracks), steps, *values.shape[1:]), values.dtype)
        table[agent, rows.step[chosen] - first] = values[chosen]
        return table

    arrays = TrackArrays(
        over_time(rows.position),
        valid=over_time(rows.valid),
        heading=None if rows.heading is None else over_time(rows.heading),
        type=rows.types[tracks],
        id=rows.ids[tracks],
        name=None if rows.names is None else rows.names[tracks].tolist(),
        is_ego=rows.is_ego[tracks],
    )
    current = min(max(owned_from, _USUAL_CURRENT_STEP), steps - 1)
    return build_scene(arrays, id=id, dt=rows.dt, current_step=current)
