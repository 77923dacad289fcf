"""What the commands share: arguments, reading with a progress bar, and the compilation cache."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..sources import find_inputs, read

if TYPE_CHECKING:
    from jaxfeat.scene import Scene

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


def input_files(patterns: list[str]) -> list[Path]:
    """The files that the arguments name. Says which files in folders were passed over."""
    skipped: list[Path] = []
    files = find_inputs(patterns, skipped.append)
    if skipped:
        others = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        typer.echo(f"Skipping what no reader knows: {skipped[0]}{others}", err=True)
    return files


def scenes_with_progress(patterns: list[str], **reading: Any) -> Iterator[tuple[Path, "Scene"]]:
    """Every scene with its file. On a terminal, a bar counts files and scenes."""
    from tqdm import tqdm

    count = 0
    with tqdm(input_files(patterns), unit="file", disable=None, leave=False, miniters=0) as bar:
        for file in bar:
            for scene in read(file, **reading):
                yield file, scene
                count += 1
                bar.set_postfix_str(f"{count:,} scenes", refresh=False)
                bar.update(0)


def keep_compilations() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given another."""
    import jax
    import platformdirs

    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxfeat"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
