"""Which files are inputs, and which reader each one needs."""

import errno
import glob
import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jaxfeat.errors import DataError

from . import tfrecord

if TYPE_CHECKING:
    from jaxfeat.scene import Scene

PathLike = str | os.PathLike[str]


def _is_nuplan_log(path: Path) -> bool:
    return path.suffix.lower() == ".db"


def _is_gpudrive_scene(path: Path) -> bool:
    """Other JSON, such as a list of map versions, often lies beside a dataset."""
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return "tfrecord" in path.name or any(key in start for key in (b'"objects"', b'"geometry"'))


# Each reader's module, which is imported when first needed, and how to tell its files.
_READERS: dict[str, Callable[[Path], bool]] = {
    "nuplan": _is_nuplan_log,
    "gpudrive": _is_gpudrive_scene,
    "womd": tfrecord.recognises,
}


def read(path: PathLike, *, maps: PathLike | None = None) -> Iterator["Scene"]:
    """The scenes of a file, a folder or a glob pattern, from whichever reader fits each file.

    `maps` is for nuPlan logs. For a reader's other settings, call that reader.
    """
    settings = {"nuplan": {"maps": maps}}
    for file in find_inputs([path]):
        # Waymo shards can have any name, and their reader explains what else a file may be.
        name = _reader_for(file) or ("gpudrive" if file.suffix.lower() == ".json" else "womd")
        reader = importlib.import_module(f".{name}", __package__)
        yield from reader.read(file, **settings.get(name, {}))


def find_inputs(
    patterns: Iterable[PathLike], on_skip: Callable[[Path], object] = lambda path: None
) -> list[Path]:
    """The input files that files, folders and glob patterns name, each once.

    Folders are searched to any depth, in sorted order. Hidden files in them are passed over, and
    so are files that no reader knows, each of which is handed to `on_skip`.
    """
    found: dict[Path, Path] = {}
    for pattern in patterns:
        files = [file for match in _matches(pattern) for file in _inputs_at(match, on_skip)]
        if not files:
            raise DataError(f"{pattern}: there is no dataset file in this folder")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _matches(pattern: PathLike) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.exists():
        return [path]
    if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        return [Path(match) for match in matches]
    raise FileNotFoundError(errno.ENOENT, "no such file or folder", str(pattern))


def _inputs_at(path: Path, on_skip: Callable[[Path], object]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if child.name.startswith("."):
            continue
        if child.is_dir() or _reader_for(child):
            yield from _inputs_at(child, on_skip)
        else:
            on_skip(child)


def _reader_for(path: Path) -> str | None:
    if not path.is_file() and path.exists():  # a pipe can be read only once
        return None
    return next((name for name, recognises in _READERS.items() if recognises(path)), None)
