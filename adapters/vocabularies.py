"""SMART's and CAT-K's token vocabularies, from their own files."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxfeat.errors import DataError, located
from jaxfeat.features import Vocabulary

from . import unpickle
from .sources import PathLike

_AGENT_TYPES = ("veh", "ped", "cyc")


def load(*paths: PathLike) -> Vocabulary:
    """The tokens in `.npz` files or upstream's pickles, which are read as data only.

    A map vocabulary has `traj_src`. An agent vocabulary has `veh`, `ped` and `cyc`, which in a
    pickle lie under `token_all`. Pass one of each, in any order.
    """
    parts: dict[str, np.ndarray] = {}
    for path in (Path(each).expanduser() for each in paths):
        content = unpickle.load_npz(path) if path.suffix.lower() == ".npz" else unpickle.load(path)
        with located(str(path)):
            found = _parts(content)
            if repeated := set(found) & set(parts):
                raise DataError(f"it is a second {repeated.pop()} vocabulary")
            parts |= found
    return Vocabulary(**parts)


def _parts(content: Any) -> dict[str, np.ndarray]:
    content = content if isinstance(content, dict) else {}
    agents, parts = content.get("token_all", content), {}
    if "traj_src" in content:
        parts["map"] = _tokens("traj_src", content["traj_src"], (11, 2))
    if isinstance(agents, dict) and set(_AGENT_TYPES) <= set(agents):
        tables = [_tokens(name, agents[name], (6, 4, 2)) for name in _AGENT_TYPES]
        if len(set(counts := list(map(len, tables)))) > 1:
            raise DataError(f"{_AGENT_TYPES} must have equally many tokens, not {counts}")
        parts["agent"] = np.stack(tables)
    if not parts:
        raise DataError(f"it is no vocabulary: it has neither 'traj_src' nor {_AGENT_TYPES}")
    return parts


def _tokens(name: str, table: Any, shape: tuple[int, ...]) -> np.ndarray:
    numeric = isinstance(table, np.ndarray) and table.dtype.kind in "fiu"
    if not numeric or table.shape[1:] != shape or not len(table) or not np.isfinite(table).all():
        found = getattr(table, "shape", type(table).__name__)
        raise DataError(f"{name} must be finite numbers, {shape} for each token; it is {found}")
    return np.asarray(table, np.float32)
