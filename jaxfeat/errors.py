"""The errors that jaxfeat raises on the host."""

from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["CapacityError", "DataError"]


class DataError(ValueError):
    """Input that cannot be read, or cannot be used as it is."""


class CapacityError(DataError):
    """A scene that is larger than the capacity given for it."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any `DataError` raised inside the block."""
    try:
        yield
    except DataError as error:
        error.args = (f"{place}: {error}",)
        raise


def describe(error: Exception) -> str:
    """An error in one line."""
    message = str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    return " ".join(message.splitlines())
