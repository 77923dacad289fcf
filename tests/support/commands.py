import contextlib
import io
from typing import NamedTuple

from jaxfeat.adapters import cli


class Outcome(NamedTuple):
    output: str
    error: str | None
    """The line that the process would print as it exits with status 1."""


def run(*arguments):
    """The command line, in this process. Any exception but an exit would be a traceback."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            cli.main([str(each) for each in arguments])
        except SystemExit as exit:
            return Outcome(output.getvalue(), exit.code or None)
    raise AssertionError("the command did not exit")
