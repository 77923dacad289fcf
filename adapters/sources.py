"""Which files are inputs, and which reader each one needs."""

import errno
import glob
import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jaxfeat.errors import DataError

from . import formats

if TYPE_CHECKING:
    from jaxfeat.scene import Scene

PathLike = str | os.PathLike[str]


def read(
    path: PathLike,
    *,
    maps: PathLike | None = None,
    stride: int | None = None,
    dt: float | None = None,
    scale: float | None = None,
    margin: int | None = None,
) -> Iterator["Scene"]:
    """The scenes of a file, a folder or a glob pattern, from whichever reader fits each file.

    `maps` is for nuPlan logs, `stride` for tables and Argoverse scenarios, and the rest for tables.
    For a reader's other settings, call that reader.
    """
    settings: dict[str, dict[str, object]] = {
        "nuplan": {"maps": maps},
        "argoverse": {"stride": stride},
        "tracks": {"stride": stride, "dt": dt, "scale": scale, "margin": margin},
    }
    for file in find_inputs([path]):
        name = formats.reader_for(file) or formats.likeliest_reader(file)
        given = {key: value for key, value in settings.get(name, {}).items() if value is not None}
        yield from importlib.import_module(f".{name}", __package__).read(file, **given)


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
        yield formats.main_file(path)
        return
    for child in sorted(path.iterdir()):
        if child.name.startswith("."):
            continue
        if child.is_dir() or formats.reader_for(formats.main_file(child)):
            yield from _inputs_at(child, on_skip)
        else:
            on_skip(child)
