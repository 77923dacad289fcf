"""Pickles and archives of builtins and NumPy arrays, loaded without running what they name."""

import codecs
import collections
import io
import math
import pickle
import pickletools
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxfeat.errors import DataError, located

from . import limits


class _Type:
    """Stands in for a dtype, whose own `__setstate__` crashes the process on a damaged state."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    """An array that takes a shape only together with the values that fill it."""

    def __setstate__(self, state: Any) -> None:
        _, shape, kind, is_fortran, values = state
        size = 1 if isinstance(values, list) else kind.dtype.itemsize
        if math.prod(map(int, shape)) * size != len(values):
            raise pickle.UnpicklingError("an array's values do not fill its shape")
        super().__setstate__((1, shape, kind.dtype, is_fortran, values))


_ARRAY: Any = np.zeros(1)
_NUMPY = {
    "ndarray": "only named, never called",
    "dtype": _Type,
    "_reconstruct": lambda *_: _Array(0),
    "_frombuffer": _ARRAY.__reduce_ex__(5)[0],
    "scalar": lambda kind, value: _ARRAY[0].__reduce__()[0](kind.dtype, value),
}
_PYTHON: dict[tuple[str, str], object] = {
    ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin-1"),
    ("__builtin__", "bytes"): lambda: b"",
    ("collections", "OrderedDict"): collections.OrderedDict,
    **{
        (module, kind.__name__): kind
        for module in ("builtins", "__builtin__")
        for kind in (set, frozenset, complex)
    },
}


_STORAGES = {
    f"{name}Storage": f"<{kind}"
    for name, kind in {
        "Float": "f4",
        "Double": "f8",
        "Half": "f2",
        "Long": "i8",
        "Int": "i4",
        "Byte": "u1",
        "Bool": "b1",
    }.items()
}


class _DataOnly(pickle.Unpickler):
    def __init__(self, file: BinaryIO) -> None:
        # The unpickler makes room for any memo number or length that it reads.
        for count, (operation, number, _) in enumerate(pickletools.genops(file)):
            if operation.name.endswith("PUT") and number is not None and number > count:
                raise pickle.UnpicklingError(f"memo entry {number} comes too early")
        file.seek(0)
        super().__init__(file)

    def find_class(self, module: str, name: str) -> Any:
        found = _NUMPY.get(name) if module.split(".")[0] == "numpy" else _PYTHON.get((module, name))
        if found is None:
            raise DataError(f"it names {module}.{name}, and only plain data and arrays are loaded")
        return found


class _TorchArchive(_DataOnly):
    """`torch.save` writes a zip file: a pickle, and each tensor's storage beside it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._folder = archive, archive.namelist()[0].split("/")[0]
        super().__init__(io.BytesIO(archive.read(f"{self._folder}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor_v2", "_rebuild_parameter"):
            return _tensor if name == "_rebuild_tensor_v2" else lambda tensor, *_: tensor
        return super().find_class(module, name)

    def persistent_load(self, storage: Any) -> np.ndarray:
        return np.frombuffer(self._archive.read(f"{self._folder}/data/{storage[2]}"), storage[1])


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: Any) -> np.ndarray:
    size = storage.itemsize
    limits.check(math.prod(map(int, shape)) * size, "bytes", limits.ARRAY_BYTES)
    return np.ndarray(shape, storage.dtype, storage, offset * size, [n * size for n in strides])


def load(path: Path) -> Any:
    """The pickle's content. One that names any other class or function is refused."""
    return _load(path, "pickle", lambda file: _DataOnly(file).load())


def load_torch(path: Path) -> Any:
    """The content of a file from `torch.save`, with NumPy arrays for its tensors."""
    return _load(path, "torch checkpoint", lambda file: _TorchArchive(_archive(file)).load())


def load_npz(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an `.npz` file."""

    def arrays(file: BinaryIO) -> dict[str, np.ndarray]:
        archive = _archive(file)
        members = {name.removesuffix(".npy"): archive.open(name) for name in archive.namelist()}
        return {name: np.lib.format.read_array(member) for name, member in members.items()}

    return dict(_load(path, ".npz file", arrays))


def _archive(file: BinaryIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    limits.check(sum(each.file_size for each in archive.infolist()), "bytes", limits.ARRAY_BYTES)
    return archive


def _load(path: Path, kind: str, reader: Callable[[BinaryIO], Any]) -> Any:
    with path.open("rb") as file, located(str(path)):
        try:
            return reader(file)
        except DataError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(f"it is not a whole {kind} ({type(error).__name__}: {error})") from None
