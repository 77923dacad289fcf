"""A table as a saved Hugging Face dataset, or as an Arrow, Parquet, JSON or JSON Lines file."""

import itertools
import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from jaxfeat.errors import DataError, located

from ..atomic import replacing

_STATE, _INFO, _ROWS = "state.json", "dataset_info.json", "data-00000-of-00001.arrow"
_ARROW_FILE = b"ARROW1"
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    OSError,
    RecursionError,
    pa.ArrowException,
)


def read_table(path: Path) -> pa.Table:
    """The rows of a file, of a saved dataset, or of a folder of saved datasets in name order."""
    with located(str(path)):
        try:
            table = pa.concat_tables(map(_read_file, _files(path)), promote_options="permissive")
            table.validate(full=True)
            return table
        except (DataError, FileNotFoundError):
            raise
        except _DAMAGE as error:
            raise DataError(f"it is not a readable index ({error})") from None


def write_table(path: Path, parts: Iterator[pa.Table], *, like: Path) -> None:
    """Write the parts, whole or not at all, in the format that the suffix names.

    Any other name becomes a saved dataset, with the output format of `like` if that is one too.
    """
    first, suffix = next(parts), path.suffix.lower()
    parts = itertools.chain([first], parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        if suffix in (".json", ".jsonl"):
            _write_json(draft, parts, lines=suffix == ".jsonl")
            return
        if suffix not in (".parquet", ".arrow"):
            _describe(draft, _state(_saved(like)[0]) if like.is_dir() else {})
            draft /= _ROWS
        writer = pq.ParquetWriter if suffix == ".parquet" else pa.ipc.new_stream
        with writer(str(draft), first.schema) as file:
            for part in parts:
                file.write_table(part)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    listed = ((folder, _state(folder)["_data_files"]) for folder in _saved(path))
    return [folder / each["filename"] for folder, files in listed for each in files]


def _saved(path: Path) -> list[Path]:
    states = sorted(path.glob(_STATE)) or sorted(path.glob(f"*/{_STATE}"))
    if not states:
        raise DataError(f"neither it nor its folders hold a saved dataset's {_STATE}")
    return [state.parent for state in states]


def _state(folder: Path) -> Any:
    return json.loads((folder / _STATE).read_bytes())


def _read_file(path: Path) -> pa.Table:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _from_rows(json.loads(path.read_bytes()))
    if suffix == ".jsonl":
        return _from_rows(
            [json.loads(row) for row in path.read_bytes().splitlines() if row.strip()]
        )
    with path.open("rb") as file:
        start = file.read(len(_ARROW_FILE))
    if suffix == ".parquet":
        return pq.ParquetFile(path).read()
    reader = pa.ipc.open_file if start == _ARROW_FILE else pa.ipc.open_stream
    return reader(pa.memory_map(str(path))).read_all()


def _from_rows(rows: Any) -> pa.Table:
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise DataError("it must hold a list of objects, one for each sample")
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return pa.table({name: [row.get(name) for row in rows] for name in names})


def _write_json(path: Path, parts: Iterator[pa.Table], lines: bool) -> None:
    opening, between, closing = ("", "\n", "\n") if lines else ("[\n", ",\n", "\n]\n")
    with path.open("w", encoding="utf-8") as file:
        file.write(opening)
        for number, row in enumerate(row for part in parts for row in part.to_pylist()):
            try:
                file.write(between * (number > 0) + json.dumps(row))
            except TypeError as error:
                raise DataError(f"the index does not fit in JSON ({error}); use Parquet") from None
        file.write(closing)


def _describe(folder: Path, source: dict[str, Any]) -> None:
    """Without listed features, `datasets.load_from_disk` takes them from the Arrow schema."""
    state = {
        "_data_files": [{"filename": _ROWS}],
        "_fingerprint": uuid.uuid4().hex[:16],
        "_format_columns": None,
        "_format_kwargs": source.get("_format_kwargs", {}),
        "_format_type": source.get("_format_type"),
        "_output_all_columns": False,
        "_split": source.get("_split"),
    }
    folder.mkdir()
    (folder / _STATE).write_text(json.dumps(state, indent=2))
    (folder / _INFO).write_text("{}")
