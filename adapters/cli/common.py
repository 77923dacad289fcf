"""What the commands share: options, and reporting."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxfeat.errors import DataError, located

from ..sources import Source, find_inputs

if TYPE_CHECKING:
    from jaxfeat.sim.config import Config
    from jaxfeat.sim.episode import Policy

    from ..jobs import Report, Where

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Dataset files, folders or glob patterns.")
]
Maps = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="nuPlan's maps, if they are not in a folder above the logs."),
]
Stride = Annotated[
    int | None, typer.Option(min=1, help="Frames a step, for tables and Argoverse scenarios.")
]
StepSeconds = Annotated[float | None, typer.Option(help="Seconds a step, for tables.")]
Scale = Annotated[float | None, typer.Option(help="Metres a unit, for tables.")]


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise typer.BadParameter("it must be a positive number")
    return value


Samples = Annotated[int, typer.Option(min=1, help="Poses on each centerline.")]
Spacing = Annotated[float, typer.Option(callback=_positive, help="Metres between them.")]


Workers = Annotated[int | None, typer.Option(min=1, help="Processes; by default one a core.")]
Shard = Annotated[
    str, typer.Option(metavar="I/N", help="Do every N-th input from the I-th, counted from 0.")
]
Ray = Annotated[bool, typer.Option("--ray", help="Run on the Ray cluster that has been started.")]
RayAddress = Annotated[str | None, typer.Option(help="Run on the Ray cluster at this address.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace other runs' files where they differ.")
]


def input_files(patterns: list[str]) -> list[Source]:
    """The files that the arguments name. Says which files in folders were passed over."""
    skipped: list[Path] = []
    files = find_inputs(patterns, skipped.append)
    if skipped:
        others = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        typer.echo(f"Skipping what no reader knows: {skipped[0]}{others}", err=True)
    return files


def require_free(output: Path, overwrite: bool) -> None:
    """Raise if writing this file would replace one without leave."""
    if output.is_dir() or (output.exists() and not overwrite):
        raise DataError(f"{output} exists already; choose another name or pass --overwrite")


def policy_named(name: str, config: "Config") -> "Policy":
    """A checkpoint's network, or the random baseline, checked against the settings."""
    from jaxfeat.sim.episode import check_policy, random_policy

    from ..gpudrive import load_policy

    policy = random_policy(config) if name in ("random", "random_baseline") else load_policy(name)
    with located(name):
        check_policy(policy, config)
    return policy


def where(workers: int | None, shard: str, ray: bool, ray_address: str | None) -> "Where":
    """The options that say where a job runs."""
    from ..jobs import Where

    if not (parts := re.fullmatch(r"(\d+)/(\d+)", shard)):
        raise DataError(f"--shard is {shard!r}, but must be like 0/8")
    address = ray_address or ("auto" if ray else None)
    return Where(workers=workers, shard=(int(parts[1]), int(parts[2])), ray=address)


def conclude(report: "Report", output: Path) -> None:
    """Say what a job did, and raise if any of it failed."""
    skipped = f"; {report.inputs_skipped:,} inputs were done already" * bool(report.inputs_skipped)
    if report.scenes or not report.failures:
        typer.echo(
            f"Wrote {report.scenes:,} scene{'s' * (report.scenes != 1)} to {output}{skipped}"
        )
    for note in report.notes:
        typer.echo(note)
    if report.failures:
        count = len(report.failures)
        listed = f"{count:,} failure{'s' * (count != 1)} listed in {report.failures_file}"
        raise DataError(f"{report.failures[0]} ({listed})")
