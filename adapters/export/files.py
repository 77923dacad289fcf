"""Exported dictionaries as files, one a scene."""

import importlib
import io
import operator
import pickle
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxfeat.errors import DataError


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


def as_npz(exported: Mapping[Any, Any]) -> bytes:
    """The content of an `.npz` file."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **flatten(exported))
    return buffer.getvalue()


def as_pickle(exported: Mapping[Any, Any]) -> bytes:
    """A pickle that loads with torch tensors for the arrays, under any torch and NumPy."""

    def converted(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: converted(each) for key, each in value.items()}
        if not isinstance(value, np.ndarray | np.generic):
            return value
        if value.dtype.kind == "U" or value.ndim == 0:
            return value.tolist()
        array = _Call(np.ndarray, value.shape, value.dtype.str, bytearray(value.tobytes()))
        return _Call(_Call(operator.methodcaller, "from_numpy", array), torch)

    torch = _Call(importlib.import_module, "torch")
    return pickle.dumps(converted(exported), 4)


class _Call:
    """Unpickles as the call's result. Writing then needs no torch, and is repeatable."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __call__(self) -> None:
        """Pickle accepts only callables as functions."""

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call
