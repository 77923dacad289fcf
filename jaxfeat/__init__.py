"""Driving datasets to model inputs, as pure JAX functions."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

# Lets `jaxfeat.adapters`, which lives in a folder of its own, resolve from a checkout too.
__path__ = pkgutil.extend_path(__path__, __name__)

if TYPE_CHECKING:
    from . import ops as ops
    from . import sim as sim
    from . import transforms as transforms
    from .errors import CapacityError as CapacityError
    from .errors import DataError as DataError
    from .features import *  # noqa: F403
    from .scene import *  # noqa: F403
else:
    # Names load on first use, so that `jaxfeat --help` does not wait for JAX.
    _SUBPACKAGES = ("ops", "transforms", "sim", "adapters")
    _HOMES = ("errors", "scene", "features")

    def _homes():
        return (importlib.import_module(f".{home}", __name__) for home in _HOMES)

    def __getattr__(name):
        if name in _SUBPACKAGES:
            return importlib.import_module(f".{name}", __name__)
        if name == "__all__":
            return [*_SUBPACKAGES[:-1], *(public for home in _homes() for public in home.__all__)]
        for home in () if name.startswith("_") else _homes():
            if name in home.__all__:
                return globals().setdefault(name, getattr(home, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted(__getattr__("__all__"))
