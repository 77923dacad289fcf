"""`jaxfeat centerlines`: route centerlines for a StateTransformer index."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxfeat.errors import DataError, located

from ..compilation import keep_compilations
from .common import Samples, Spacing


def centerlines(
    index: Annotated[
        Path,
        typer.Argument(
            help="A saved Hugging Face dataset or a folder of them, or an .arrow, .parquet, .json "
            "or .jsonl file."
        ),
    ],
    pickles: Annotated[Path, typer.Option(metavar="DIR", help="Holds <map>/<file_name>.pkl.")],
    maps: Annotated[
        Path, typer.Option(metavar="DIR", envvar="NUPLAN_MAPS_ROOT", help="The maps' root.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A new file with one of those suffixes, or a new saved dataset."
        ),
    ],
    correct_route: Annotated[
        bool, typer.Option(help="Bridge gaps, and lead each route back to its pose.")
    ] = True,
    samples: Samples = 120,
    spacing: Spacing = 1.0,
) -> None:
    """Write a StateTransformer index back with a centerline for each sample."""
    import numpy as np
    from tqdm import tqdm

    from ..nuplan import index_files, statetransformer

    if output.exists():
        raise DataError(f"{output} exists already; remove it, or choose another name")
    keep_compilations()
    table, flagged = index_files.read_table(index), []
    settings = {"correct_route": correct_route, "samples": samples, "spacing": spacing}

    def pieces() -> Iterator[Any]:
        with tqdm(total=len(table), unit="sample", disable=None, leave=False) as bar:
            for piece in statetransformer.with_centerlines(table, pickles, maps, **settings):
                flagged.append(np.count_nonzero(piece["centerline_status"].to_numpy()))
                bar.update(len(piece))
                yield piece

    with located(str(index)):
        index_files.write_table(output, pieces(), like=index)
    typer.echo(f"Wrote {len(table):,} samples to {output}; {sum(flagged):,} have no centerline")
