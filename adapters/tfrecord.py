"""TFRecord framing: length, its checksum, payload, its checksum."""

import gzip
import itertools
import os
import struct
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import google_crc32c

from jaxfeat.errors import DataError, located

MAX_RECORD_BYTES = 256 << 20
"""A Waymo record is about 1 MB, and some tens with sensor data."""

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_GZIP_MAGIC = b"\x1f\x8b"


def records(path: str | os.PathLike[str]) -> Iterator[bytes]:
    """The payloads of a plain or gzipped file, one at a time, with both checksums verified."""
    for index, checked in enumerate(checked_records(path)):
        with located(place(path, index)):
            payload = required(*checked)
        yield payload


def required(payload: bytes, intact: bool) -> bytes:
    """The payload, if it is intact."""
    if not intact:
        raise DataError("the data fails its CRC, so the file is damaged; download it again")
    return payload


def checked_records(path: str | os.PathLike[str]) -> Iterator[tuple[bytes, bool]]:
    """Each payload, and whether it passes its checksum. Damage that hides the next one raises."""
    with Path(path).open("rb") as file:
        start = file.peek(_HEADER.size)[: _HEADER.size]
        # A plain file can begin with gzip's two bytes by chance; its checksum settles that.
        zipped = start.startswith(_GZIP_MAGIC) and not _is_header(start)
        stream = gzip.GzipFile(fileobj=file) if zipped else file
        for index in itertools.count():
            with located(place(path, index)):
                try:
                    payload = _next_payload(stream, first=index == 0)
                except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                    raise DataError(f"the gzip stream is truncated or damaged ({error})") from None
            if payload is None:
                return
            yield payload


def framed(payload: bytes) -> bytes:
    """A file of one record."""
    length = len(payload).to_bytes(8, "little")
    return length + _checksum(length) + payload + _checksum(payload)


def offsets(path: Path) -> list[int] | None:
    """Where the records of a file that has been read start; None if it is gzipped."""
    starts = [0]
    with path.open("rb") as file:
        while _is_header(header := file.read(_HEADER.size)) and header:
            starts.append(file.seek(_HEADER.unpack(header)[0] + _CHECKSUM.size, os.SEEK_CUR))
    return starts[:-1] or None


def record_at(path: Path, offset: int) -> bytes:
    """The payload of the record that starts there."""
    with path.open("rb") as file, located(f"{path}, byte {offset:,}"):
        file.seek(offset)
        return required(*_next_payload(file, first=False) or (b"", False))


def place(path: str | os.PathLike[str], index: int) -> str:
    """How errors name a record."""
    return f"{path}, record {index}"


def recognises(path: Path) -> bool:
    """Whether a file is named like a TFRecord file or starts like one."""
    if "tfrecord" in path.name.lower():
        return True
    with path.open("rb") as file:
        start = file.read(_HEADER.size)
    return _is_header(start) or start.startswith(_GZIP_MAGIC)


def _next_payload(stream: BufferedIOBase, first: bool) -> tuple[bytes, bool] | None:
    header = stream.read(_HEADER.size)
    if not header:
        if first:
            raise DataError("the file is empty; download it again")
        return None
    if len(header) < _HEADER.size:
        raise DataError(f"the file ends {len(header)} bytes into a header, so it is truncated")
    length = _HEADER.unpack(header)[0]
    if not _is_header(header):
        verdict = "not a TFRecord file, or damaged" if first else "damaged"
        raise DataError(f"the length field ({length:,}) fails its CRC, so the file is {verdict}")
    if length > MAX_RECORD_BYTES:
        raise DataError(f"its length is {length:,} bytes, above the limit of {MAX_RECORD_BYTES:,}")
    payload, checksum = stream.read(length), stream.read(_CHECKSUM.size)
    if len(checksum) < _CHECKSUM.size:
        missing = length + _CHECKSUM.size - len(payload) - len(checksum)
        raise DataError(f"the file is truncated, {missing:,} bytes short; download it again")
    return payload, checksum == _checksum(payload)


def _is_header(header: bytes) -> bool:
    return header[8:] == _checksum(header[:8])


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
