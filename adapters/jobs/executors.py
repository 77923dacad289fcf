"""Where units run: here, in spawned processes, or on Ray. Each yields units with their outcomes."""

import importlib
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from jaxfeat.errors import DataError

from .units import Outcome, Unit

Work = Callable[[Unit], Outcome]
Results = Generator[tuple[Unit, Outcome], None, None]


def in_processes(work: Work, units: Iterable[Unit], workers: int) -> Results:
    """When a worker dies, the units that were running are tried again one by one."""
    remaining = iter(units)
    while suspects := (yield from _until_a_death(work, remaining, workers)):
        for unit in suspects:
            if (yield from _until_a_death(work, iter([unit]), 1)):
                yield unit, _died(unit)


def _until_a_death(
    work: Work, units: Iterator[Unit], workers: int
) -> Generator[tuple[Unit, Outcome], None, list[Unit]]:
    others, running = set(multiprocessing.active_children()), dict[Future[Outcome], Unit]()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        while True:
            for unit in itertools.islice(units, 2 * workers - len(running)):
                try:
                    running[pool.submit(work, unit)] = unit
                except BrokenProcessPool:
                    return [*running.values(), unit]
            if not running:
                return []
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                if isinstance(future.exception(), BrokenProcessPool):
                    return list(running.values())
                yield running.pop(future), future.result()
    finally:
        # Outputs are atomic, so on Ctrl-C there is nothing to wait for.
        for child in set(multiprocessing.active_children()) - others if running else ():
            child.kill()
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["JAX_PLATFORMS"] = "cpu"  # each process would otherwise claim most of a GPU
    importlib.import_module("jax").config.update("jax_platforms", "cpu")

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def on_ray(work: Work, units: Iterable[Unit], address: str) -> Results:
    """Every node must see the inputs and the output folder at the same paths."""
    try:
        ray = importlib.import_module("ray")
        if not ray.is_initialized():
            ray.init(address, logging_level="ERROR")
    except ImportError:
        raise DataError("Ray is not installed: pip install 'jaxfeat[ray]'") from None
    except (ConnectionError, ValueError):
        raise DataError(f"there is no Ray cluster at {address!r}; run 'ray start --head'") from None
    task, shared = ray.remote(max_retries=1)(_call), ray.put(work)
    running = {task.remote(shared, unit): unit for unit in units}
    try:
        while running:
            (done,), _ = ray.wait(list(running))
            unit = running.pop(done)
            try:
                yield unit, ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError:
                yield unit, _died(unit)
    finally:
        for waiting in running:
            ray.cancel(waiting, force=True)


def _call(work: Work, unit: Unit) -> Outcome:
    return work(unit)


def _died(unit: Unit) -> Outcome:
    return Outcome(failures=[f"{unit.source}: its worker died twice, perhaps for lack of memory"])
