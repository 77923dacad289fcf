"""`jaxfeat info`: what is in a dataset, and the capacity that holds it."""

from collections import Counter

import typer

from .common import Inputs, Maps, Scale, StepSeconds, Stride, scenes_with_progress

_PERCENTILES = {"min": 0, "median": 50, "95%": 95, "max": 100}
_IDS_SHOWN = 3


def info(
    inputs: Inputs,
    stride: Stride = None,
    dt: StepSeconds = None,
    scale: Scale = None,
    maps: Maps = None,
) -> None:
    """Count the scenes, and show their sizes and the capacity that holds them all."""
    import numpy as np

    from jaxfeat.scene import Capacity, unpack_text

    ids, sizes, dropped = [], [], Counter[str]()
    for _, scene in scenes_with_progress(inputs, maps=maps, stride=stride, dt=dt, scale=scale):
        ids.append(unpack_text(scene.id))
        sizes.append(Capacity.of(scene).sizes())
        dropped.update({name: int(count) for name, count in vars(scene.dropped).items()})

    shown = ", ".join(map(repr, ids[:_IDS_SHOWN])) + (", ..." if len(ids) > _IDS_SHOWN else "")
    typer.echo(f"{len(ids):,} {'scene' if len(ids) == 1 else 'scenes'}: {shown}")
    if not ids:
        return
    columns = {axis: [each[axis] for each in sizes] for axis in sizes[0]}
    typer.echo(" " * 10 + "".join(f"{name:>9}" for name in _PERCENTILES))
    for axis, values in columns.items():
        row = np.percentile(values, list(_PERCENTILES.values()), method="higher")
        typer.echo(f"{axis:<10}" + "".join(f"{value:>9,}" for value in row))
    typer.echo(f"Fits in {Capacity(**{axis: max(n) for axis, n in columns.items()}).bucket()}")
    if +dropped:
        typer.echo("Left out on reading: " + ", ".join(f"{n:,} {a}" for a, n in (+dropped).items()))
