"""What all pictures are made of: the map, lights, boxes, tracks and the view."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array

from jaxfeat.scene import LineType, PolylineKind, Scene, unpack_text, unpad
from jaxfeat.scene.capacity import require_single

FIGURE: dict[str, Any] = {"figsize": (7, 7), "layout": "constrained"}
EGO, TARGET, MUTED = "#d62728", "#ff8c00", "#a6a6a6"
BY_AGENT_TYPE = to_rgba_array(["#7f7f7f", "#1f77b4", "#9a4fc4", "#12a08a", "#7f7f7f"])
_STOP, _CAUTION, _GO = "#e02020", "#f2b600", "#20b040"
BY_LIGHT_STATE = to_rgba_array([MUTED, *[_STOP, _CAUTION, _GO] * 2, _STOP, _CAUTION])

_BROKEN = (LineType.BROKEN_WHITE, LineType.BROKEN_YELLOW, LineType.DOUBLE_BROKEN_YELLOW)
_AREAS = {
    PolylineKind.DRIVABLE_AREA: "#f1f1f1",
    PolylineKind.ROADBLOCK: "#f1f1f1",
    PolylineKind.INTERSECTION: "#f1f1f1",
    PolylineKind.CAR_PARK: "#f1f1f1",
    PolylineKind.LANE_OUTLINE: "#ebebeb",
    PolylineKind.WALKWAY: "#eaf3e6",
    PolylineKind.DRIVEWAY: "#f3eee4",
    PolylineKind.CROSSWALK: "#dbe6f3",
    PolylineKind.SPEED_BUMP: "#f7e3b5",
    PolylineKind.STOP_LINE: "#f5cfcf",
}
# Half lengths and half widths: a box with a pointed front.
_OUTLINE = np.array([1, 0.7 + 1j, -1 + 1j, -1 - 1j, 0.7 - 1j])


def begin(scene: Scene, ax: Axes | None, faint: bool = False) -> tuple[Scene, Axes]:
    """The unpadded scene, and axes with its map on them."""
    require_single(scene)
    scene = unpad(jax.device_get(scene))
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(**FIGURE)[1]
    ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    ax.set_title(unpack_text(scene.id), parse_math=False, usetex=False)
    _map(ax, scene, 0.3 if faint else 1.0)
    return scene, ax


def _map(ax: Axes, scene: Scene, alpha: float) -> None:
    table, xy = scene.polylines, np.asarray(scene.points.position[:, :2])

    def of(chosen: Any) -> list[np.ndarray]:
        rows = np.flatnonzero(chosen & (table.count > 0))
        return [xy[table.start[row] : table.start[row] + table.count[row]] for row in rows]

    for kind, colour in _AREAS.items():
        axes = (table.kind == kind) & (table.count == 2)
        shapes = of((table.kind == kind) & ~axes)
        for (start, end), width in zip(of(axes), table.width[axes], strict=True):
            aside = (end - start)[::-1] * (-1, 1) * width / max(2 * np.hypot(*(end - start)), 1e-6)
            shapes.append(np.array([start - aside, end - aside, end + aside, start + aside]))
        ax.add_collection(PolyCollection(shapes, facecolors=colour, alpha=alpha, zorder=0))
    painted, broken = table.kind == PolylineKind.ROAD_LINE, np.isin(table.type, _BROKEN)
    yellow = table.type >= LineType.BROKEN_YELLOW
    style: dict[str, Any] = {"alpha": alpha, "zorder": 1}
    lines(ax, of(table.kind == PolylineKind.LANE), "#cfcfcf", 0.6, **style)
    for colour, own in (("#8c8c8c", painted & ~yellow), ("#d9a400", painted & yellow)):
        lines(ax, of(own & broken), colour, 0.6, linestyles="--", **style)
        lines(ax, of(own & ~broken), colour, 0.7, **style)
    lines(ax, of(table.kind == PolylineKind.ROAD_EDGE), "#262626", 0.9, **style)
    signs = np.reshape([each.mean(0) for each in of(table.kind == PolylineKind.STOP_SIGN)], (-1, 2))
    ax.scatter(signs[:, 0], signs[:, 1], 24, "w", marker="8", edgecolors=_STOP, **style)


def lines(ax: Axes, paths: Iterable[Any], colours: Any, width: float, **style: Any) -> None:
    """Paths of (x, y, ...). NaN leaves a gap."""
    flat = [np.asarray(path)[:, :2] for path in paths]
    ax.add_collection(LineCollection(flat, colors=colours, linewidths=width, **style))


def tracks(ax: Axes, xy: Any, valid: Any, colours: Any, future: bool = False) -> None:
    """[agents, steps, 2 or more]. The past is a bold line, and the future a thin one."""
    paths = np.where(np.asarray(valid)[..., None], xy, np.nan)
    lines(ax, paths, colours, 0.8 if future else 2.0, alpha=0.6, zorder=3)


def outlines(xy: Any, heading: Any, size: Any) -> np.ndarray:
    """[agents, 5, 2]"""
    shape = (_OUTLINE.real * size[:, :1] + 1j * _OUTLINE.imag * size[:, 1:2]) / 2
    return placed(np.stack([shape.real, shape.imag], -1), xy[:, None], heading[:, None])


def placed(points: Any, xy: Any, heading: Any) -> np.ndarray:
    """`ops.from_frame` in NumPy, which would compile again for every picture's sizes."""
    turned = (points[..., 0] + 1j * points[..., 1]) * np.exp(1j * heading)
    return np.asarray(np.stack([turned.real, turned.imag], -1) + xy[..., :2])


def boxes(ax: Axes, shapes: np.ndarray, colours: Any) -> PolyCollection:
    """Shapes from `outlines`."""
    drawn = PolyCollection(list(shapes), facecolors=colours, edgecolors="k", lw=0.3, zorder=5)
    ax.add_collection(drawn)
    return drawn


def lights(ax: Axes, xy: Any, state: Any) -> Any:
    """Stop points in the colour of their `LightState`."""
    colours = BY_LIGHT_STATE[np.asarray(state, int)]
    return ax.scatter(xy[:, 0], xy[:, 1], 16, colours, edgecolors="k", linewidths=0.3, zorder=4)


def agent_colours(scene: Scene) -> np.ndarray:
    """By type; but red for the ego, and orange for those to predict."""
    colours = BY_AGENT_TYPE[np.asarray(scene.agents.type)]
    colours[np.asarray(scene.agents.to_predict)] = to_rgba_array(TARGET)
    colours[np.asarray(scene.agents.is_ego)] = to_rgba_array(EGO)
    return np.asarray(colours)


def view(ax: Axes, centre: Any, radius: float) -> Axes:
    """Show a square."""
    x, y = map(float, centre[:2])
    ax.set(xlim=(x - radius, x + radius), ylim=(y - radius, y + radius))
    return ax


def fit(ax: Axes, *places: Any) -> Axes:
    """Show a square round these places."""
    xy = np.concatenate([np.asarray(each)[..., :2].reshape(-1, 2) for each in places])
    low, high = (xy.min(0), xy.max(0)) if len(xy) else np.zeros((2, 2))
    return view(ax, (low + high) / 2, 0.52 * float((high - low).max()) + 2)
