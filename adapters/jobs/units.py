"""The unit of work: one input file to its outputs, and a receipt that says it is done."""

import errno
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, Protocol

import msgspec

from jaxfeat.errors import DataError, describe

from .. import formats, remote
from ..atomic import replacing
from ..sources import Source

Stamp = tuple[int, int]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class Receipt(msgspec.Struct):
    """What a unit left. Outputs are named from the output folder."""

    source: str
    fingerprint: str = ""
    outputs: dict[str, Stamp] = {}
    scenes: list[list[Any]] = []
    """One row a scene: its id, and what the job notes of it."""
    failures: list[str] = []


@dataclass(frozen=True)
class Unit:
    """`fingerprint` changes with the input and with the settings."""

    source: Source
    folder: Path
    receipt_file: Path
    fingerprint: str

    @property
    def journal_file(self) -> Path:
        """The names of the outputs written since the last receipt."""
        return self.receipt_file.with_suffix(".journal")

    def receipt(self) -> Receipt | None:
        """The latest one, whatever it was made from."""
        return read_receipt(self.receipt_file)

    def is_done(self) -> bool:
        """Whether it all succeeded with today's input and settings, and its outputs are there."""
        receipt = self.receipt()
        if receipt is None or receipt.fingerprint != self.fingerprint or receipt.failures:
            return False
        return all(stamp(self.folder / name) == was for name, was in receipt.outputs.items())


class Job(Protocol):
    """What to do with an input. It is pickled, to reach workers and to tell when it changes."""

    @property
    def kind(self) -> str:
        """Receipts of different kinds are kept apart."""

    def run(self, unit: Unit, receipt: Receipt, overwrite_before: int) -> Iterator[None]:
        """Fill in the receipt, yielding after each scene.

        Files that the unit did not write may be replaced if older than `overwrite_before`.
        """


@dataclass
class Outcome:
    """What a worker reports."""

    scenes: int = 0
    failures: list[str] = field(default_factory=list)


def make_unit(source: Source, kind: str, settings: bytes, folder: Path, receipts: Path) -> Unit:
    """The unit of an input. Its name is the same wherever the command is run from."""
    if isinstance(source, Path):
        source = source.absolute()
        identity = str(source.resolve())
        version = repr([stamp(file) for file in (source, *formats.companions(source))])
    else:
        identity, version = source, remote.version(source)
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", PurePath(identity).name)[-60:]
    name = f"{stem}-{digest(f'{kind} {identity}'.encode(errors='surrogateescape'))}.json"
    return Unit(source, folder, receipts / name, digest(settings + version.encode()))


def run_unit(job: Job, unit: Unit, overwrite_before: int, tick: Any = lambda: None) -> Outcome:
    """Do the unit. Only a full disk, which would stop every other unit too, is raised."""
    previous, receipt = unit.receipt(), Receipt(printable(str(unit.source)), unit.fingerprint)
    try:
        for _ in job.run(unit, receipt, overwrite_before):
            tick()
        receipt.failures[:] = map(printable, receipt.failures)
        with replacing(unit.receipt_file) as draft:
            draft.write_bytes(msgspec.json.encode(receipt))
        unit.journal_file.unlink(missing_ok=True)
    except (OSError, DataError) as error:
        if getattr(error, "errno", None) in _NO_ROOM:
            raise
        return Outcome(failures=[*receipt.failures, describe(error)])
    # What a changed input no longer gives goes, unless the input may only be damaged.
    for name, was in previous.outputs.items() if previous and not receipt.failures else ():
        if name not in receipt.outputs and stamp(unit.folder / name) == was:
            (unit.folder / name).unlink(missing_ok=True)
    return Outcome(len(receipt.scenes), receipt.failures)


def read_receipt(path: Path) -> Receipt | None:
    """None if it is absent or damaged, so that its unit is done again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def stamp(path: PurePath) -> Stamp:
    """A file's size and time of change."""
    try:
        status = Path(path).stat()
    except FileNotFoundError:
        return -1, -1
    return status.st_size, status.st_mtime_ns


def digest(content: bytes) -> str:
    """A short name for these bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def printable(text: str) -> str:
    """With a file name's bytes that are not UTF-8 escaped."""
    return text.encode(errors="backslashreplace").decode()
