"""`jaxfeat convert`: parse a dataset once."""

from pathlib import Path
from typing import Annotated

import typer

from . import common


def convert(
    inputs: common.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="STORE", help="Its folder.")],
    stride: common.Stride = None,
    dt: common.StepSeconds = None,
    scale: common.Scale = None,
    margin: Annotated[int | None, typer.Option(min=0, help="Steps, for a table's windows.")] = None,
    maps: common.Maps = None,
    workers: common.Workers = None,
    shard: common.Shard = "0/1",
    ray: common.Ray = False,
    ray_address: common.RayAddress = None,
) -> None:
    """Convert scenes to a store. Running it again finishes the store, or brings it up to date."""
    from .. import jobs

    sources, where = common.input_files(inputs), common.where(workers, shard, ray, ray_address)
    reading = {"stride": stride, "dt": dt, "scale": scale, "margin": margin}
    report = jobs.convert(sources, output, where=where, maps=maps and maps.absolute(), **reading)
    common.conclude(report, output)
