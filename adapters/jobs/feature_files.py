"""Any inputs to one file of a model's features for each scene."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxfeat.errors import DataError, located
from jaxfeat.scene import Capacity, Scene, pad

from .. import tfrecord
from ..compilation import keep_compilations
from ..export.files import as_npz, as_pickle, file_stem
from ..export.smart import script_keys
from ..sources import OnError, Source, local_file, read_input
from .outputs import Outputs
from .running import RECORDS, Ledger, Report, Where
from .units import Receipt, Unit

# It only grows in each process: a compilation costs as much as padding thousands of scenes.
_largest = Capacity()


@dataclass(frozen=True, kw_only=True)
class FeatureJob:
    """`features` takes a padded scene to its exported dictionary, and must be picklable."""

    kind: str
    features: Callable[[Scene], Mapping[Any, Any]]
    reading: Mapping[str, Any] = field(default_factory=dict)
    pickled: bool = False
    subfolder: str = ""
    record_folder: str | None = None
    """Where to write each Waymo record on its own."""

    def run(self, unit: Unit, receipt: Receipt, overwrite_before: int) -> Iterator[None]:
        """The receipt notes each scene's number of agents, where its features give one."""
        keep_compilations()
        outputs = Outputs(unit, receipt, overwrite_before)
        for scene, record in self._scenes(unit.source, lambda e: receipt.failures.append(str(e))):
            try:
                with located(str(unit.source)):
                    exported = self.features(_padded(scene))
                    self._write(outputs, exported, record)
            except DataError as error:
                receipt.failures.append(str(error))
            else:
                agents = exported.get("agent", {}).get("num_nodes")
                receipt.scenes.append([exported["scenario_id"], agents])
                yield

    def _scenes(self, source: Source, on_error: OnError) -> Iterator[tuple[Scene, bytes]]:
        if not self.record_folder:
            yield from ((scene, b"") for scene in read_input(source, on_error, **self.reading))
            return
        from ..womd.reader import read_with_records

        with local_file(source, on_error) as (file, report):
            yield from read_with_records(file, report)

    def _write(self, outputs: Outputs, exported: Mapping[Any, Any], record: bytes) -> None:
        id = exported["scenario_id"]
        name = Path(self.subfolder, file_stem(id)).as_posix()
        if self.pickled:
            kept = script_keys(exported) if self.kind in ("smart", "catk") else exported
            outputs.write(f"{name}.pkl", as_pickle(kept), id)
        else:
            outputs.write(f"{name}.npz", as_npz(exported), id)
        if self.record_folder:
            outputs.write(
                f"{self.record_folder}/{file_stem(id)}.tfrecords", tfrecord.framed(record), id
            )


def write_features(
    job: FeatureJob, sources: Sequence[Source], folder: Path, where: Where, overwrite: bool
) -> Report:
    """Run the job. A folder of pickles holds nothing else, since models' datasets list it whole."""
    whole = folder.resolve()
    beside = (
        whole.with_name(f".{whole.name}{RECORDS}") if job.pickled and not job.subfolder else None
    )
    ledger = Ledger(job, folder, beside, job.subfolder and f"-{job.subfolder}")
    with ledger.locked(where):
        return ledger.run(ledger.units(sources), where, overwrite=overwrite)


def _padded(scene: Scene) -> Scene:
    global _largest
    _largest |= Capacity.of(scene).bucket()
    return pad(scene, capacity=_largest)
