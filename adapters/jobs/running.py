"""A job over many inputs: skip what is done, run the rest, and list what failed."""

import contextlib
import functools
import importlib.metadata
import json
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
from tqdm import tqdm

from jaxfeat.errors import DataError

from ..atomic import replacing
from ..sources import Source
from . import executors
from .units import Job, Unit, make_unit, run_unit

RECORDS = ".jaxfeat"


@dataclass(frozen=True, kw_only=True)
class Where:
    """Where a job runs."""

    workers: int | None = None
    """Spawned processes; by default one a core. A single one is this process itself."""
    shard: tuple[int, int] = (0, 1)
    """(i, n) takes every n-th input from the i-th on, counted from 0."""
    ray: str | None = None
    """A Ray cluster's address, or "auto" for the one that is running."""


@dataclass
class Report:
    """What a run did."""

    scenes: int = 0
    inputs_skipped: int = 0
    failures: list[str] = field(default_factory=list)
    failures_file: Path | None = None
    notes: list[str] = field(default_factory=list)


class Ledger:
    """The receipts of an output folder."""

    def __init__(
        self, job: Job, folder: Path, records: Path | None = None, label: str = ""
    ) -> None:
        self.job, self.folder, self.label = job, folder.absolute(), label
        self.records = (records or folder / RECORDS).absolute()
        self.receipts = self.records / "receipts"

    def units(self, sources: Sequence[Source]) -> list[Unit]:
        """One for each input."""
        settings = pickle.dumps((importlib.metadata.version("jaxfeat"), self.job), 4)
        return [make_unit(s, self.job.kind, settings, self.folder, self.receipts) for s in sources]

    @contextlib.contextmanager
    def locked(self, where: Where) -> Iterator[None]:
        """Keep out a second run of the same shard. The system frees the lock if this one dies."""
        index, count = where.shard
        if not 0 <= index < count:
            raise DataError(
                f"shard {index}/{count} does not exist: they count from 0 to {count - 1}"
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        self.receipts.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.records / f"{index}-of-{count}.lock")
            held = lock.acquire(blocking=False)
        except filelock.Timeout:
            raise DataError(f"{self.folder}: another run is writing here; wait for it") from None
        with held:
            for draft in self.folder.rglob(".*.partial") if count == 1 else ():
                draft.unlink(missing_ok=True)
            yield

    def run(
        self,
        units: Sequence[Unit],
        where: Where,
        *,
        overwrite: bool = False,
        before_work: Callable[[], object] = lambda: None,
    ) -> Report:
        """Do this shard's units that are not done."""
        index, count = where.shard
        waiting = [unit for unit in units[index::count] if not unit.is_done()]
        report, failed = Report(inputs_skipped=len(units[index::count]) - len(waiting)), []
        if waiting:
            before_work()
        (marker := self.records / "started").touch()  # by the clock of the file system
        work = functools.partial(
            run_unit, self.job, overwrite_before=overwrite and marker.stat().st_mtime_ns
        )
        workers = min(where.workers or _cores(), len(waiting))
        with tqdm(total=len(waiting), unit="file", disable=None, leave=False, miniters=0) as bar:
            results: executors.Results
            if where.ray and waiting:
                results = executors.on_ray(work, waiting, where.ray)
            elif workers > 1:
                results = executors.in_processes(work, waiting, workers)
            else:
                results = ((unit, work(unit, tick=_counter(bar, report))) for unit in waiting)
            with contextlib.closing(results):
                for unit, outcome in results:
                    report.scenes += outcome.scenes
                    failed += [(str(unit.source), cause) for cause in outcome.failures]
                    bar.set_postfix_str(f"{report.scenes:,} scenes", refresh=False)
                    bar.update()

        listing = self.records / f"failures{self.label}{f'-{index}' * (count > 1)}.jsonl"
        listing.unlink(missing_ok=True)
        if failed := sorted(failed, key=lambda failure: failure[0]):
            with replacing(listing) as draft:
                draft.write_text(
                    "".join(json.dumps({"input": i, "cause": c}) + "\n" for i, c in failed)
                )
            report.failures, report.failures_file = [cause for _, cause in failed], listing
        return report


def _counter(bar: "tqdm[Any]", report: Report) -> Callable[[], None]:
    count = report.scenes

    def tick() -> None:
        nonlocal count
        count += 1
        bar.set_postfix_str(f"{count:,} scenes", refresh=False)
        bar.update(0)

    return tick


def _cores() -> int:
    """Those that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
