"""Exported dictionaries as files, one a scene."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxfeat.errors import DataError

from ..atomic import replacing
from ..sources import PathLike


def flatten(nested: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """The keys of an `.npz` file: nested keys are joined with `/`, and a tuple's with `__`."""
    flat: dict[str, np.ndarray] = {}
    for key, value in nested.items():
        name = "__".join(key) if isinstance(key, tuple) else key
        if isinstance(value, Mapping):
            flat |= {f"{name}/{inner}": array for inner, array in flatten(value).items()}
        else:
            flat[name] = np.asarray(value)
    return flat


def file_stem(scene_id: str) -> str:
    """The id, with whatever could mean something in a path percent-encoded."""
    if not scene_id:
        raise DataError("a scene has no id to name its file after")
    return re.sub(r"[^\w.-]|^\.", lambda found: "%" + found[0].encode().hex("%").upper(), scene_id)


class OutputFolder:
    """Writes `<scene id>.npz` files, and never lets one scene take another's place.

    A file from an earlier run is kept if it is the same, and replaced only with `overwrite`.
    """

    def __init__(self, path: PathLike, *, overwrite: bool = False) -> None:
        self.path, self._overwrite = Path(path), overwrite
        self._written: set[str] = set()

    def __len__(self) -> int:
        return len(self._written)

    def write(self, exported: Mapping[Any, Any]) -> Path:
        """Save one scene's exported dictionary."""
        scene_id, buffer = exported["scenario_id"], io.BytesIO()
        target = self.path / f"{file_stem(scene_id)}.npz"
        np.savez(buffer, allow_pickle=False, **flatten(exported))
        if not target.exists():
            self.path.mkdir(parents=True, exist_ok=True)
        elif target.read_bytes() != buffer.getvalue():
            # Some file systems ignore letter case.
            if target.name.casefold() in self._written:
                raise DataError(
                    f"two different scenes have the id {scene_id!r}; {target} holds the first. "
                    "Give their inputs separate output folders"
                )
            if not self._overwrite:
                raise DataError(
                    f"{target} holds another scene of this id, or other features; "
                    "choose another folder or pass --overwrite"
                )
        with replacing(target) as draft:
            draft.write_bytes(buffer.getbuffer())
        self._written.add(target.name.casefold())
        return target
