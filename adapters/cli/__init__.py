"""The `jaxfeat` command. Commands import inside their bodies, so that `--help` is quick."""

import sys

import typer

from jaxfeat.errors import DataError

from . import centerlines, demo, evaluate, features, info, trajectron

app = typer.Typer(
    help="Driving datasets to model inputs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(info.info)
app.command()(centerlines.centerlines)
app.command()(evaluate.evaluate)
features.app.command()(trajectron.trajectron)
app.add_typer(features.app, name="features")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A fault in its input or output ends it with one line and status 1."""
    try:
        app(arguments, prog_name="jaxfeat")
    except (DataError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        sys.exit(f"jaxfeat: error: {' '.join(message.splitlines())}")
