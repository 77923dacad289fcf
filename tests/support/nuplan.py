"""Small nuPlan maps and logs, with only the tables and columns that the devkit reads."""

import collections
import contextlib
import sqlite3
import struct

import numpy as np
import pyproj
import shapely

CITY, CORNER = "test-city", np.array([664_000.0, 4_690_000.0])
_TO_DEGREES = pyproj.Transformer.from_crs(32619, 4326, always_xy=True).transform
_SIDES = "left_boundary_fid right_boundary_fid"
_AREAS = ("crosswalks", "intersections", "walkways", "carpark_areas", "lane_groups_polygons")
_MAP_TABLES = {
    "lanes_polygons": f"lane_group_fid lane_index speed_limit_mps {_SIDES}",
    "lane_connectors": "exit_lane_fid entry_lane_fid lane_group_connector_fid speed_limit_mps "
    "traffic_light_stop_line_fids",
    "gen_lane_connectors_scaled_width_polygons": f"lane_connector_fid {_SIDES}",
    "baseline_paths": "lane_fid lane_connector_fid",
    "lane_group_connectors": "from_lane_group_fid to_lane_group_fid",
    "stop_polygons": "stop_polygon_type_fid",
    **dict.fromkeys(("boundaries", *_AREAS), ""),
}


def write_tables(path, columns, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as file, file:
        for table, names in columns.items():
            file.execute(f"CREATE TABLE {table} ({', '.join(names.split())})")
            marks = ", ".join("?" * len(names.split()))
            file.executemany(f"INSERT INTO {table} VALUES ({marks})", rows[table])
    return path


def execute(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as file, file:
        file.executescript(sql)


def blob(geometry):
    degrees = shapely.transform(geometry, lambda xy: np.transpose(_TO_DEGREES(*(xy + CORNER).T)))
    return b"GP\0\3" + struct.pack("<i4d", 4326, 0, 0, 0, 0) + degrees.wkb


def strip(line, width=3.5):
    return shapely.LineString(line).buffer(width / 2, cap_style="flat")


def write_road(root, blocks=7, length=20.0, spacing=0.5):
    """A road east from `CORNER`. Block 100 + n has lane 1000 + n at y = 0.

    Lane 2000 + n is to its right, and odd blocks are connectors. Lane 1001 has a light, and lists
    stop lines 1, which it misses, and 2.
    """
    rows = collections.defaultdict(list, meta=[("projectedCoordSystem", "epsg:32619")])
    for n in range(blocks):
        x = np.linspace(n * length, (n + 1) * length, round(length / spacing) + 1)
        whole = blob(strip([(x[0], -1.75), (x[-1], -1.75)], 7))
        if n % 2:
            rows["lane_group_connectors"].append((100 + n, whole, 99 + n, 101 + n))
        else:
            rows["lane_groups_polygons"].append((100 + n, whole))
        for side in range(3):
            line = shapely.LineString([(x[0], 1.75 - 3.5 * side), (x[-1], 1.75 - 3.5 * side)])
            rows["boundaries"].append((1000 + 3 * n + side, blob(line)))
        for index in (1, 2):
            lane, points = 1000 * index + n, np.c_[x, np.full(len(x), 3.5 - 3.5 * index)]
            path, outline = blob(shapely.LineString(points)), blob(strip(points[[0, -1]]))
            sides = 999 + 3 * n + index, 1000 + 3 * n + index
            rows["baseline_paths"].append((lane + 7, path, *[lane, None][:: -1 if n % 2 else 1]))
            if n % 2:
                stops = "1, 2" if lane == 1001 else ""
                rows["lane_connectors"].append(
                    (lane, path, lane - 1, lane + 1, 100 + n, None, stops)
                )
                rows["gen_lane_connectors_scaled_width_polygons"].append(
                    (-lane, outline, lane, *sides)
                )
            else:
                rows["lanes_polygons"].append((lane, outline, 100 + n, index, 11.0, *sides))
    rows["stop_polygons"] = [
        (n, blob(shapely.box(n * 10 - 1, -1, n * 10 + 1, 1)), 2) for n in (1, 2)
    ]
    rows["crosswalks"] = [(1, blob(shapely.box(22, -6, 25, 2)))]
    columns = {table: f"fid geom {names}" for table, names in _MAP_TABLES.items()}
    return write_tables(root / CITY / "1.0/map.gpkg", columns | {"meta": "key value"}, rows)


def token(number):
    return struct.pack(">Q", 2**63 + number)


def write_log(path, frames=60):
    """The ego's rear axle starts at (5, 0) facing north, and its logged velocity is (10, 0).

    A cyclist is there from frame 4 to 29, and a cone throughout. The light turns red at frame 30.
    """
    rows = collections.defaultdict(list, log=[(CITY,)])
    rows["scene"] = [(b"s", token(frames - 1), "100 101 102 103")]
    rows["category"] = [(b"b", "bicycle"), (b"c", "traffic_cone")]
    rows["track"] = [(token(1), b"b"), (token(2), b"c")]
    for n in reversed(range(frames)):
        rows["lidar_pc"].append((token(n), token(n), b"s", 1_600_000_000_000_000 + 50_000 * n))
        rows["ego_pose"].append(
            (token(n), *CORNER + np.array([5, 0.5 * n]), 0.5**0.5, 0, 0, 0.5**0.5, 10, 0)
        )
        rows["traffic_light_status"].append((token(n), 1001, "green" if n < 30 else "red"))
        for track in (1, 2)[not 4 <= n < 30 :]:
            rows["lidar_box"].append(
                (token(n), token(track), *CORNER + track, 0.5, 3, 4, 2, 1, 1.5)
            )
    columns = {
        "log": "map_version",
        "scene": "token goal_ego_pose_token roadblock_ids",
        "category": "token name",
        "track": "token category_token",
        "lidar_pc": "token ego_pose_token scene_token timestamp",
        "ego_pose": "token x y qw qx qy qz vx vy",
        "traffic_light_status": "lidar_pc_token lane_connector_id status",
        "lidar_box": "lidar_pc_token track_token x y yaw vx vy length width height",
    }
    return write_tables(path, columns, rows)
