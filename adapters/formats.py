"""Which reader a file needs. No reader is imported to find out."""

import re
from collections.abc import Callable
from pathlib import Path, PurePath

from . import tfrecord

STORE_MANIFEST = "store.json"

_ARGOVERSE_MAP = "log_map_archive_"
_BY_SUFFIX = {
    ".arrow": "store",
    ".json": "gpudrive",
    ".parquet": "argoverse",
    **dict.fromkeys((".txt", ".csv", ".tsv", ".ndjson"), "tracks"),
}


def _start(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _is_gpudrive_scene(path: Path) -> bool:
    """Other JSON, such as a list of map versions, often lies beside a dataset."""
    if path.suffix.lower() != ".json" or path.name.startswith(_ARGOVERSE_MAP):
        return False
    return "tfrecord" in path.name or bool(
        re.search(b'"objects"|"geometry"', _start(path, 1 << 16))
    )


def _is_table(path: Path) -> bool:
    """A text file with a line of three numbers or more, unlike a README."""
    if _BY_SUFFIX.get(path.suffix.lower()) != "tracks":
        return False
    lines = _start(path, 4096).replace(b"\0", b"").splitlines()
    numbers = (re.split(rb'[\s,;|":{}]+', line) for line in lines)
    return any(sum(bool(re.fullmatch(rb"[-+.\deE]*\d", n)) for n in each) >= 3 for each in numbers)


_READERS: dict[str, Callable[[Path], bool]] = {
    "nuplan": lambda path: path.suffix.lower() == ".db",
    "store": lambda path: path.suffix == ".arrow" and path.parent.name == "shards",
    "argoverse": lambda path: path.match("scenario_*.parquet"),
    "gpudrive": _is_gpudrive_scene,
    "womd": tfrecord.recognises,
    "tracks": _is_table,
}


def reader_for(path: Path) -> str | None:
    """The module of the reader that recognises the file."""
    if not path.is_file() and path.exists():  # a pipe can be read only once
        return None
    return next((name for name, recognises in _READERS.items() if recognises(path)), None)


def likeliest_reader(path: Path) -> str:
    """For a file that was named but not recognised: the reader that can best say what is wrong."""
    is_map = path.name.startswith(_ARGOVERSE_MAP)
    return "argoverse" if is_map else _BY_SUFFIX.get(path.suffix.lower(), "womd")


def main_file(path: Path) -> Path:
    """The file that stands for an input of several: an Argoverse map's scenario."""
    scenario = path.with_name(f"scenario_{path.stem.removeprefix(_ARGOVERSE_MAP)}.parquet")
    return scenario if path.name.startswith(_ARGOVERSE_MAP) and scenario.exists() else path


def companions(path: PurePath) -> list[PurePath]:
    """The other files that are read with this one."""
    name = f"{_ARGOVERSE_MAP}{path.stem.removeprefix('scenario_')}.json"
    return [path.with_name(name)] if path.match("scenario_*.parquet") else []


def known_by_name(path: PurePath) -> bool:
    """Whether a file that is too far away to look into seems to be an input."""
    if path.name.lower().startswith((".", "readme", "license", _ARGOVERSE_MAP)):
        return False
    return "tfrecord" in path.name.lower() or path.suffix.lower() in (*_BY_SUFFIX, ".db")
