"""A small scenario in Argoverse 2's files."""

import json

import pandas as pd

TRACKS, MAP = "scenario_ab.parquet", "log_map_archive_ab.json"


def line(*xy):
    return [{"x": 1000 + x, "y": y, "z": 20} for x, y in xy]


def lane(id, y, **links):
    sides = {
        "left_lane_boundary": line((0, y + 2), (9, y + 2)),
        "right_lane_boundary": line((0, y - 2), (9, y - 2)),
    }
    marks = {
        "left_lane_mark_type": "DASHED_WHITE",
        "right_lane_mark_type": "DASHED_WHITE" if y else "NONE",
    }
    return (
        {"id": id, "lane_type": "VEHICLE", "predecessors": [], "successors": []}
        | sides
        | marks
        | links
    )


def write_scenario(folder):
    rows = [("AV", "vehicle", 1, step, 1000.0 + step) for step in range(12)]
    rows += [("77", "motorcyclist", 3, step, 1001.0) for step in (2, 9)]
    table = pd.DataFrame(
        rows, columns=["track_id", "object_type", "object_category", "timestep", "position_x"]
    )
    rest = dict.fromkeys(("position_y", "heading", "velocity_x", "velocity_y"), 0.0)
    table.assign(observed=table.timestep < 8, scenario_id="ab", **rest).to_parquet(folder / TRACKS)
    content = {
        "lane_segments": {"1": lane(1, 0, left_neighbor_id=2, successors=[99]), "2": lane(2, 4)},
        "pedestrian_crossings": {
            "1": {"id": 1, "edge1": line((0, 0), (0, 5)), "edge2": line((2, 0), (2, 5))}
        },
    }
    (folder / MAP).write_text(json.dumps(content))
    return folder
