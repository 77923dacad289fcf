"""Making many objects, or large ones, at speed."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cycle collector, which would walk all of JAX's objects and find nothing."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def keep_freed_memory() -> None:
    """Have the C library reuse a scene's buffers, where it would map new pages for the next one.

    glibc keeps blocks up to the size of the largest that has been freed, to at most 32 MiB. The
    page faults are otherwise a third of the time that reading takes. No memory is touched here.
    """
    bytes(31 << 20)
