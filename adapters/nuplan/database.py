"""nuPlan's maps and logs are both SQLite files."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jaxfeat.errors import DataError, located

Query = Callable[..., list[tuple[Any, ...]]]
"""From SQL and its parameters to one tuple for each column."""

_MOST_STEPS_A_BYTE = 32  # of SQLite's machine; the constructed test files need under 1


@contextmanager
def opened(path: Path, kind: str) -> Iterator[Query]:
    """Query a file without writing to it or beside it. Errors inside the block name the file."""
    path.open("rb").close()  # SQLite's own message for a missing file names nothing
    address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
    with located(str(path)), closing(sqlite3.connect(address, uri=True)) as connection:
        # A view, or a join on repeated keys, could keep a query going for ever.
        steps = min(_MOST_STEPS_A_BYTE * path.stat().st_size + 1, 2**31 - 1)
        connection.set_progress_handler(lambda: True, steps)

        def query(sql: str, *parameters: object) -> list[tuple[Any, ...]]:
            cursor = connection.execute(sql, parameters)
            return list(zip(*cursor.fetchall(), strict=True)) or [()] * len(cursor.description)

        try:
            yield query
        except (sqlite3.Error, UnicodeDecodeError) as error:
            cause = (
                "a query gives far more rows than it holds"
                if "interrupted" in str(error)
                else error
            )
            raise DataError(f"it is not a whole nuPlan {kind}: {cause}") from None
