"""Map images for Trajectron++'s patches: drawn from a scene's own map, or read from a file."""

import os
from pathlib import Path
from typing import Literal

import numpy as np
import shapely
from PIL import Image, ImageDraw

from jaxfeat.errors import DataError
from jaxfeat.features.centerline.start import HALF_LANE_WIDTH
from jaxfeat.features.trajectron import Raster, place_raster
from jaxfeat.ops.tracing import Array
from jaxfeat.scene import EdgeType, LineType, LinkKind, PolylineKind, Scene, to_world, unpad
from jaxfeat.scene.columns import first_unusable

_PAVED = [
    PolylineKind[name]
    for name in (
        "DRIVABLE_AREA",
        "LANE_OUTLINE",
        "ROADBLOCK",
        "INTERSECTION",
        "CAR_PARK",
        "DRIVEWAY",
    )
]
_SIDE_STEP, _LONGEST_SIDE, _LINE_METRES = 512, 16_384, 2 / 3
_UNSEEN_PIXELS = 0.25


def draw_map(
    scene: Scene,
    layers: Literal["vehicle", "pedestrian"] = "vehicle",
    *,
    pixels_per_metre: float = 3.0,
    reach: float = 50.0,
) -> Raster:
    """The scene's map as Trajectron++'s three layers, as far as `reach` metres from any agent.

    For vehicles they are the drivable area, road dividers and lane dividers. For pedestrians they
    are walkways, crossings and the drivable area. A lane without an outline is drawn 3.5 m wide.
    """
    scene = unpad(scene)
    lines, links, kind = scene.polylines, scene.links, np.asarray(scene.polylines.kind)
    outlined = np.isin(
        np.arange(len(kind)), links.source[links.valid & (links.kind == LinkKind.OUTLINE)]
    )
    drivable = np.isin(kind, _PAVED) | ((kind == PolylineKind.LANE) & ~outlined)
    is_line, yellow = kind == PolylineKind.ROAD_LINE, lines.type >= LineType.BROKEN_YELLOW
    median = (kind == PolylineKind.ROAD_EDGE) & (lines.type == EdgeType.MEDIAN)
    members = {
        "vehicle": (drivable, (is_line & yellow) | median, is_line & ~yellow),
        "pedestrian": (kind == PolylineKind.WALKWAY, kind == PolylineKind.CROSSWALK, drivable),
    }[layers]

    def unmoved(positions: Array) -> np.ndarray:
        return np.asarray(to_world(scene, positions[:, :2]) - np.asarray(scene.origin)[:2])

    places = unmoved(scene.agents.position[scene.agents.valid])
    places = (places if len(places) else np.zeros((1, 2))) * pixels_per_metre
    corner = np.floor(places.min(0) - reach * pixels_per_metre)
    # Sizes come in steps, so that few of them are compiled for.
    sides = _SIDE_STEP * np.ceil((places.max(0) + reach * pixels_per_metre - corner) / _SIDE_STEP)
    if sides.max() > _LONGEST_SIDE:
        raise DataError(
            f"the agents spread over {sides.max():.0f} pixels; the limit is {_LONGEST_SIDE}"
        )
    # An image's rows are our x.
    pixels = (unmoved(scene.points.position) * pixels_per_metre - corner)[:, ::-1]

    def drawn(rows: np.ndarray) -> np.ndarray:
        image = Image.new("L", (int(sides[1]), int(sides[0])))
        pen = ImageDraw.Draw(image)
        for row in np.flatnonzero(rows & (lines.count > 1)):
            points = pixels[lines.start[row] : lines.start[row] + lines.count[row]]
            if kind[row] >= PolylineKind.CROSSWALK and lines.count[row] > 2:
                pen.polygon(points.round().ravel().tolist(), fill=255)
            else:
                metres = 2 * HALF_LANE_WIDTH if kind[row] == PolylineKind.LANE else _LINE_METRES
                width = max(round((float(lines.width[row]) or metres) * pixels_per_metre), 1)
                # Each joint is a shape to draw, so keep only those that show.
                line = shapely.simplify(
                    shapely.linestrings(points), _UNSEEN_PIXELS, preserve_topology=False
                )
                pen.line(
                    shapely.get_coordinates(line).round().ravel().tolist(),
                    fill=255,
                    width=width,
                    joint="curve",
                )
        return np.asarray(image)

    homography = np.diag([pixels_per_metre] * 3)
    homography[:2, 2] = -corner - np.asarray(scene.origin)[:2] * pixels_per_metre
    return place_raster(scene, np.stack([drawn(rows) for rows in members]), homography)


def read_png(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    """The image and homography, for `place_raster`, of a nuScenes raster in AgentFormer's form.

    The PNG's rows are x, and its layers are its blue, green and red. Beside it, `meta_<name>.txt`
    holds its corner's x and y, and its pixels a metre.
    """
    path = Path(path).expanduser()
    meta = path.with_name(f"meta_{path.stem}.txt")
    try:
        x, y, scale = map(float, meta.read_text("utf-8-sig").split())
        if first_unusable(np.array([x, y, scale])) or scale <= 0:
            raise ValueError
    except ValueError:
        raise DataError(f"{meta}: it must hold three numbers: x, y and pixels a metre") from None
    with path.open("rb") as file:
        try:
            image = np.asarray(Image.open(file, formats=["PNG"]).convert("RGB"))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise DataError(f"{path}: it is not a readable PNG image ({error})") from None
    return image.transpose(2, 0, 1)[::-1], scale * np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]])
