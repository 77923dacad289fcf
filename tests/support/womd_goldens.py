"""The real Waymo records, and upstream's results for them."""

import functools

import numpy as np

import jaxfeat as jf
from jaxfeat.adapters import womd

FILES = {
    "637f20cafde22ff8": "motion_data_one_scenario.tfrecord",
    "ee519cf571686d19": "womd_scenario_input.tfrecord",
    "2a1e44d405a6833f": "rebuilt_2a1e44d405a6833f.tfrecord.gz",
    "eb4b91b10ca94ff2": "rebuilt_eb4b91b10ca94ff2.tfrecord.gz",
}


@functools.cache
def read(data, case):
    scenes = womd.read(data / "womd/inputs" / FILES.get(case, "edge_cases.tfrecord.gz"))
    return next(scene for scene in scenes if jf.unpack_text(scene.id) == case)


def golden(data, case, kind):
    if case in FILES:
        return dict(np.load(data / f"womd/golden/{case}.{kind}.npz"))
    file, prefix = np.load(data / "womd/golden/edge_cases.npz"), f"{case}/{kind}/"
    return {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}
