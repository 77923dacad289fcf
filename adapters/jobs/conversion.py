"""Any inputs to a store."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxfeat.errors import DataError

from ..atomic import replacing
from ..formats import STORE_MANIFEST
from ..sources import PathLike, find_inputs, read_input
from .running import RECORDS, Ledger, Report, Where
from .units import Receipt, Unit, digest, read_receipt, stamp


@dataclass(frozen=True)
class _Conversion:
    reading: Mapping[str, Any]
    kind: str = "store"

    def run(self, unit: Unit, receipt: Receipt, overwrite_before: int) -> Iterator[None]:
        from ..store import folder, shards

        name = f"{folder.SHARDS}/{unit.receipt_file.stem}-{unit.fingerprint[:8]}.arrow"
        (path := unit.folder / name).parent.mkdir(exist_ok=True)
        scenes = read_input(unit.source, lambda e: receipt.failures.append(str(e)), **self.reading)
        previous = unit.receipt()
        with replacing(path) as draft:
            receipt.scenes = shards.write(draft, scenes)
            if receipt.failures and previous and len(previous.scenes) > len(receipt.scenes):
                raise DataError(f"{unit.source}: the store keeps the scenes that it had from it")
        receipt.outputs[name] = stamp(path)
        yield


def convert(
    inputs: PathLike | Iterable[PathLike],
    store: PathLike,
    *,
    where: Where | None = None,
    **reading: Any,
) -> Report:
    """Add the inputs' scenes to a store, or update them. `reading` is for `adapters.read`.

    Bad records are left out and reported. The store opens once all inputs that any run has been
    given are converted, and holds their scenes by the inputs' paths.
    """
    from ..store import folder

    path, where = Path(store).expanduser(), where or Where()
    sources = find_inputs([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    if any(isinstance(s, Path) and s.resolve().is_relative_to(path.resolve()) for s in sources):
        raise DataError(f"{path}: a store cannot be an input of itself")
    if (path / STORE_MANIFEST).exists():
        folder.manifest(path)
        if not (path / RECORDS).exists():
            raise DataError(f"{path}: without its {RECORDS} folder, a store cannot be added to")
    elif path.is_dir() and not (path / RECORDS).exists() and any(path.iterdir()):
        raise DataError(f"{path}: the folder is neither empty nor a store")

    ledger = Ledger(_Conversion({k: v for k, v in reading.items() if v is not None}), path)
    with ledger.locked(where):
        units = ledger.units(sources)
        plan = json.dumps({unit.receipt_file.name: unit.fingerprint for unit in units})
        plan_file = ledger.records / f"plan-{digest(plan.encode())}.json"
        with replacing(plan_file) as draft:
            draft.write_text(plan)
        report = ledger.run(units, where, before_work=lambda: folder.write_manifest(path, None))
        report.notes += _finish(ledger, units, set(units[where.shard[0] :: where.shard[1]]))
    return report


def _finish(ledger: Ledger, units: list[Unit], tried: set[Unit]) -> Iterator[str]:
    """Write the index if nothing is left to do, and say what a user should know."""
    from ..store import folder

    plans = {plan: json.loads(plan.read_bytes()) for plan in ledger.records.glob("plan-*.json")}
    receipts = {file.name: read_receipt(file) for file in ledger.receipts.glob("*.json")}
    wanted = {name for plan in plans.values() for name in plan} | set(receipts)
    # Another task of the same array may not have got to its changed inputs yet.
    stale = {u.receipt_file.name: u.fingerprint for u in units if u not in tried}
    outdated = {
        n for n, r in receipts.items() if r and stale.get(n, r.fingerprint) != r.fingerprint
    }
    if missing := sorted(name for name in wanted if receipts.get(name) is None or name in outdated):
        others = [str(plan) for plan, names in plans.items() if missing[0] in names]
        yield (
            f"The store is unfinished: {len(missing):,} of {len(wanted):,} inputs remain. Convert "
            f"them, or to do without, remove {' and '.join(others) or missing[0]} and run again"
        )
        return
    done = sorted(filter(None, receipts.values()), key=lambda receipt: receipt.source)
    shards = {Path(name).name: each.scenes for each in done for name in each.outputs if each.scenes}
    folder.finish(ledger.folder, shards)
    ids = [row[0] for rows in shards.values() for row in rows]
    if earlier := len(done) - len(units):
        yield f"The store also holds {earlier:,} inputs of earlier runs, {len(ids):,} scenes in all"
    if repeated := len(ids) - len(set(ids)):
        yield f"{repeated:,} scenes repeat another's id; they are kept, and open by position only"
