"""Pickles of builtins and NumPy arrays, loaded without running what they name."""

import codecs
import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from jaxfeat.errors import DataError, located

_ARRAY = np.zeros(1)
_NUMPY = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": _ARRAY.__reduce__()[0],
    "_frombuffer": _ARRAY.__reduce_ex__(5)[0],
    "scalar": _ARRAY[0].__reduce__()[0],
}
_PYTHON: dict[tuple[str, str], object] = {
    ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin-1"),
    ("collections", "OrderedDict"): collections.OrderedDict,
    **{
        (module, kind.__name__): kind
        for module in ("builtins", "__builtin__")
        for kind in (set, frozenset, complex)
    },
}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _NUMPY.get(name) if module.split(".")[0] == "numpy" else _PYTHON.get((module, name))
        if found is None:
            raise DataError(f"it names {module}.{name}, and only plain data and arrays are loaded")
        return found


def load(path: Path) -> Any:
    """The pickle's content. One that names any other class or function is refused."""
    with path.open("rb") as file, located(str(path)):
        try:
            return _DataOnly(file).load()
        except (DataError, OSError):
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(f"it is not a whole pickle ({type(error).__name__}: {error})") from None
