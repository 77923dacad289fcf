"""Waymo files and records to scenes."""

import os
from collections.abc import Callable, Iterator

import numpy as np

from jaxfeat.errors import DataError, located
from jaxfeat.scene import Scene

from .. import tfrecord
from .example import decode_example
from .scenario import SCENARIO, scenario_scene


def read(
    path: str | os.PathLike[str], *, on_error: Callable[[DataError], object] | None = None
) -> Iterator[Scene]:
    """The scenes of a TFRecord file, one at a time, unpadded.

    The file may be plain or gzipped, have any name, and hold `Scenario` or `tf.Example` records.
    A fault raises `DataError`, naming the file, the record (counted from 0) and the cause. With
    `on_error`, a fault within one record is handed to that instead, and reading goes on.
    """
    return (scene for scene, _ in read_with_records(path, on_error))


def read_with_records(
    path: str | os.PathLike[str], on_error: Callable[[DataError], object] | None
) -> Iterator[tuple[Scene, bytes]]:
    """`read`, with each scene's record."""
    for index, (record, intact) in enumerate(tfrecord.checked_records(path)):
        try:
            with located(tfrecord.place(path, index)):
                scene = decode(tfrecord.required(record, intact))
        except DataError as error:
            if on_error is None:
                raise
            on_error(error)
        else:
            yield scene, record


def decode(record: object) -> Scene:
    """One `Scenario` or `tf.Example` as an unpadded scene.

    `record` is bytes, a protobuf message, or a scalar TensorFlow string tensor.
    """
    data = _serialised(record)
    try:
        tables = SCENARIO.decode(data)
    except DataError as error:
        raise DataError(f"{error}, so neither a Waymo Scenario nor a tf.Example") from None
    # A tf.Example has field 1 alone, so it reads as a Scenario without tracks.
    return scenario_scene(tables, data) if tables["root"]["tracks"][0] else decode_example(data)


def _serialised(record: object) -> bytes:
    content = record
    if hasattr(content, "SerializeToString"):
        content = content.SerializeToString()
    elif hasattr(content, "numpy"):
        content = content.numpy()
    if isinstance(content, np.ndarray) and content.dtype == object and content.size == 1:
        content = content.item()
    if not isinstance(content, bytes | bytearray | memoryview):
        raise TypeError(
            "expected one record, as bytes, a protobuf message or an eager string tensor, "
            f"not {type(record).__name__}; for a file, use womd.read"
        )
    return bytes(content)
