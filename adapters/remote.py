"""Inputs at addresses such as `gs://` and `s3://`, through fsspec."""

import errno
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from jaxfeat.errors import DataError

from . import formats


def is_address(source: object) -> bool:
    """Whether this is an address rather than a path."""
    return isinstance(source, str) and bool(re.match(r"[a-z][a-z0-9+]+://", source))


def find(pattern: str) -> list[str]:
    """The files at an address or a pattern. In a folder, only their names tell what they are."""
    system, path = _open(pattern)
    if system.isfile(path):
        return [pattern]
    matches = [path] if system.isdir(path) else system.glob(path)
    files = sorted({file for match in matches for file in system.find(match)})
    if not files:
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", pattern)
    known = (file for file in files if formats.known_by_name(PurePosixPath(file)))
    return [system.unstrip_protocol(file) for file in known]


def version(address: str) -> str:
    """Something that changes when the file does."""
    system, path = _open(address)
    return str(system.ukey(path))


@contextmanager
def local_copy(address: str) -> Iterator[Path]:
    """The file, with any that belongs to it, in a temporary folder."""
    system, path = _open(address)
    with tempfile.TemporaryDirectory(prefix="jaxfeat-") as folder:
        for file in (remote := PurePosixPath(path), *formats.companions(remote)):
            system.get_file(str(file), str(Path(folder, file.name)))
        yield Path(folder, remote.name)


def _open(address: str) -> tuple[Any, str]:
    import fsspec

    try:
        system, path = fsspec.core.url_to_fs(address)
    except (ImportError, ValueError) as error:
        raise DataError(f"{address}: {error}") from None
    return system, path
