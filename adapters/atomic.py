"""Files that appear whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file or folder to make, which takes the place of `path` if the block succeeds.

    A block that leaves none changes nothing.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if draft.exists():
            draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)
