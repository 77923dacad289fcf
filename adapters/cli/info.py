"""`jaxfeat info`: what is in a dataset, and the capacity that holds it."""

from collections import Counter
from pathlib import Path
from typing import Any

import typer

from ..formats import STORE_MANIFEST
from ..sources import read_input
from .common import Inputs, Maps, Scale, StepSeconds, Stride, input_files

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

    from jaxfeat.scene import Capacity

    if len(inputs) == 1 and Path(inputs[0], STORE_MANIFEST).expanduser().exists():
        from .. import store

        opened = store.open(inputs[0])
        ids, columns, dropped = opened.ids, opened.sizes, Counter[str]()
    else:
        ids, columns, dropped = _survey(inputs, maps=maps, stride=stride, dt=dt, scale=scale)

    shown = ", ".join(map(repr, ids[:_IDS_SHOWN])) + (", ..." if len(ids) > _IDS_SHOWN else "")
    typer.echo(f"{len(ids):,} {'scene' if len(ids) == 1 else 'scenes'}: {shown}")
    if not ids:
        return
    typer.echo(" " * 10 + "".join(f"{name:>9}" for name in _PERCENTILES))
    for axis, values in columns.items():
        row = np.percentile(values, list(_PERCENTILES.values()), method="higher")
        typer.echo(f"{axis:<10}" + "".join(f"{value:>9,}" for value in row))
    typer.echo(
        f"Fits in {Capacity(**{axis: int(n.max()) for axis, n in columns.items()}).bucket()}"
    )
    if +dropped:
        typer.echo("Left out on reading: " + ", ".join(f"{n:,} {a}" for a, n in (+dropped).items()))


def _survey(inputs: list[str], **reading: Any) -> tuple[list[str], dict[str, Any], Counter[str]]:
    import numpy as np
    from tqdm import tqdm

    from jaxfeat.scene import Capacity, unpack_text

    ids, sizes, dropped = [], [], Counter[str]()
    for source in tqdm(input_files(inputs), unit="file", disable=None, leave=False):
        for scene in read_input(source, None, **reading):
            ids.append(unpack_text(scene.id))
            sizes.append(list(Capacity.of(scene).sizes().values()))
            dropped.update({name: int(count) for name, count in vars(scene.dropped).items()})
    return ids, dict(zip(Capacity.__dataclass_fields__, np.transpose(sizes), strict=False)), dropped
