"""Which files are inputs, and which reader each one needs."""

import errno
import glob
import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from jaxfeat.errors import DataError

from . import formats, remote

if TYPE_CHECKING:
    from jaxfeat.scene import Scene

PathLike = str | os.PathLike[str]
Source = Path | str
"""A local file, or an address such as `gs://bucket/file`."""
OnError = Callable[[DataError], object]

_SETTINGS = {
    "nuplan": ("maps",),
    "argoverse": ("stride",),
    "tracks": ("stride", "dt", "scale", "margin"),
}


def read(
    path: PathLike,
    *,
    maps: PathLike | None = None,
    stride: int | None = None,
    dt: float | None = None,
    scale: float | None = None,
    margin: int | None = None,
) -> Iterator["Scene"]:
    """The scenes of a file, folder, store, glob pattern or address, from whichever reader fits.

    `maps` is for nuPlan logs, `stride` for tables and Argoverse scenarios, and the rest for tables.
    For a reader's other settings, call that reader.
    """
    for source in find_inputs([path]):
        yield from read_input(
            source, None, maps=maps, stride=stride, dt=dt, scale=scale, margin=margin
        )


def read_input(source: Source, on_error: OnError | None, **settings: object) -> Iterator["Scene"]:
    """One input's scenes. With `on_error`, faults go there, and what can still be read is read."""
    with local_file(source, on_error) as (file, report):
        name = formats.reader_for(file) or formats.likeliest_reader(file)
        given = {
            key: settings[key] for key in _SETTINGS.get(name, ()) if settings.get(key) is not None
        }
        given |= {"on_error": report} if name == "womd" else {}
        yield from importlib.import_module(f".{name}", __package__).read(file, **given)


@contextmanager
def local_file(source: Source, on_error: OnError | None) -> Iterator[tuple[Path, OnError]]:
    """The input on this machine, and a way to report faults under its own name.

    A `DataError` inside the block is reported so too. Without `on_error`, reporting raises.
    """
    with nullcontext(source) if isinstance(source, Path) else remote.local_copy(source) as file:

        def report(error: DataError) -> None:
            error.args = (
                (str(error).replace(str(file), str(source)),) if file != source else error.args
            )
            if on_error is None:
                raise error
            on_error(error)

        try:
            yield file, report
        except DataError as error:
            report(error)


def find_inputs(
    patterns: Iterable[PathLike], on_skip: Callable[[Path], object] = lambda path: None
) -> list[Source]:
    """The input files that files, folders, stores, glob patterns and addresses name, each once.

    Folders are searched to any depth, in sorted order. Hidden files in them are passed over, and
    so are files that no reader knows, each of which is handed to `on_skip`.
    """
    found: dict[Source, Source] = {}
    for pattern in patterns:
        files: Sequence[Source]
        if remote.is_address(pattern):
            files = remote.find(str(pattern))
        else:
            files = [file for match in _matches(pattern) for file in _inputs_at(match, on_skip)]
        if not files:
            raise DataError(f"{pattern}: there is no dataset file in this folder")
        for file in files:
            found.setdefault(file.resolve() if isinstance(file, Path) else file, file)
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
    if (path / formats.STORE_MANIFEST).exists():
        yield from importlib.import_module(".store", __package__).open(path).shard_files
        return
    for child in sorted(path.iterdir()):
        if child.name.startswith("."):
            continue
        if child.is_dir() or formats.reader_for(formats.main_file(child)):
            yield from _inputs_at(child, on_skip)
        else:
            on_skip(child)
