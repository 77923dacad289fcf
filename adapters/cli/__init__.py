"""The `jaxfeat` command. Commands import inside their bodies, so that `--help` is quick."""

import sys

import typer

from jaxfeat.errors import DataError, describe

from . import centerlines, convert, demo, evaluate, features, info, plot, smart_dataset

app = typer.Typer(
    help="Driving datasets to model inputs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(info.info)
app.command()(plot.plot)
app.command()(centerlines.centerlines)
app.command()(evaluate.evaluate)
app.command()(convert.convert)
app.command()(smart_dataset.smart_dataset)
app.add_typer(features.app, name="features")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A fault in its input or output ends it with one line and status 1."""
    try:
        app(arguments, prog_name="jaxfeat")
    except (DataError, OSError) as error:
        sys.exit(f"jaxfeat: error: {describe(error)}")
