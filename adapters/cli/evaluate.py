"""`jaxfeat evaluate`: a GPUDrive policy in closed loop."""

from pathlib import Path
from typing import Annotated

import typer

from ..compilation import keep_compilations
from .common import Inputs, Maps, input_files, policy_named, require_free


def evaluate(
    scenes: Inputs,
    policy: Annotated[
        str, typer.Option(metavar="FILE", help="A .pt or .safetensors checkpoint, or 'random'.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CSV", help="Where to write.")],
    config: Annotated[
        Path | None,
        typer.Option(metavar="YAML", help="Settings, as in GPUDrive's eval_config.yaml."),
    ] = None,
    collision_behavior: Annotated[
        str | None, typer.Option(help="ignore (as published), stop or remove; overrides --config.")
    ] = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Take the likeliest action, not a sample.")
    ] = False,
    seed: Annotated[int, typer.Option(help="For sampled actions.")] = 0,
    dataset: Annotated[str, typer.Option(help="The text of the dataset column.")] = "test",
    maps: Maps = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the CSV file.")] = False,
) -> None:
    """Run a policy on scenes, write one row for each, and show a summary."""
    from .. import gpudrive
    from ..gpudrive.evaluation import PUBLISHED
    from ..gpudrive.results import write_csv

    require_free(output, overwrite)
    files, settings = input_files(scenes), gpudrive.load_config(config) if config else PUBLISHED
    keep_compilations()
    network = policy_named(policy, settings)
    output.parent.mkdir(parents=True, exist_ok=True)

    table = gpudrive.evaluate(
        network,
        files,
        collision_behavior,
        deterministic,
        config=settings,
        seed=seed,
        dataset=dataset,
        maps=maps,
    )
    write_csv(table, output)
    counted = int((table["controlled_agents_in_scene"] > 0).sum())
    typer.echo(f"Wrote {len(table):,} {'scene' if len(table) == 1 else 'scenes'} to {output}")
    if counted:
        typer.echo(f"Fractions of controlled agents, over the {counted:,} with any. They overlap:")
        typer.echo(gpudrive.summarise(table).to_string(float_format="{:.3f}".format, na_rep=""))
