"""`jaxfeat smart-dataset`: Waymo's split folders to the layout that SMART trains on."""

import functools
import json
from pathlib import Path
from typing import Annotated

import typer

from jaxfeat.errors import DataError

from . import common
from .features import PresentOnly

_SPLITS = ("training", "validation", "testing", "test")


def smart_dataset(
    waymo: Annotated[Path, typer.Argument(help="The folder that holds the split folders.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    split: Annotated[
        list[str] | None,
        typer.Option(help="Repeatable; by default training, validation and testing."),
    ] = None,
    present_only: PresentOnly = False,
    overwrite: common.Overwrite = False,
    workers: common.Workers = None,
    shard: common.Shard = "0/1",
    ray: common.Ray = False,
    ray_address: common.RayAddress = None,
) -> None:
    """Write SMART's pickles by split, each validation record alone, and meta_infos.json."""
    from ..jobs import Report, models
    from ..jobs.feature_files import FeatureJob, write_features

    names = split or [name for name in _SPLITS if (waymo / name).is_dir()]
    if not names or any(Path(name).name != name or name.startswith(".") for name in names):
        raise DataError(f"{waymo}: the splits must be folders in it, such as {_SPLITS}")
    sources = {name: common.input_files([str(waymo / name)]) for name in names}
    where, total = common.where(workers, shard, ray, ray_address), Report()
    for name in names:
        job = FeatureJob(
            kind="smart",
            features=functools.partial(models.smart, present_only=present_only),
            pickled=True,
            subfolder=name,
            record_folder="validation_tfrecords_splitted" if name == "validation" else None,
        )
        report = write_features(job, sources[name], output, where, overwrite)
        total.scenes += report.scenes
        total.inputs_skipped += report.inputs_skipped
        total.failures += report.failures
        total.failures_file = total.failures_file or report.failures_file
    _write_meta_infos(output)
    common.conclude(total, output)


def _write_meta_infos(output: Path) -> None:
    """From the receipts, so that no pickle is read back."""
    from ..atomic import replacing
    from ..export.files import file_stem
    from ..jobs.running import RECORDS
    from ..jobs.units import read_receipt

    splits: dict[str, dict[str, dict[str, int]]] = {}
    for receipt in filter(
        None, map(read_receipt, sorted((output / RECORDS).glob("receipts/*.json")))
    ):
        pickles = {Path(name).stem: Path(name) for name in receipt.outputs if name.endswith(".pkl")}
        for id, agents in receipt.scenes:
            if (file := pickles.get(file_stem(id))) and (output / file).exists():
                splits.setdefault(file.parent.name, {})[id] = {"num_agents": agents}
    with replacing(output / "meta_infos.json") as draft:
        draft.write_text(json.dumps(splits, indent=4))
